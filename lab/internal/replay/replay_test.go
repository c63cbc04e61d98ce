package replay

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/cellshift/cellshift/trace"
)

// spaced returns n DATA cells, so far apart.
func spaced(n int, gap time.Duration) *trace.Trace {
	t := &trace.Trace{}
	for i := range n {
		t.Cells = append(t.Cells, trace.Cell{Time: int64(i) * gap.Microseconds(), Dir: trace.ToClient, Relay: trace.RelayData})
	}
	return t
}

func TestWhatIsPlayed(t *testing.T) {
	for name, c := range map[string]struct {
		trace       *trace.Trace
		cells, acts int
		cut, blind  bool
	}{
		"only DATA": {
			trace: &trace.Trace{Cells: []trace.Cell{{Relay: trace.RelayBegin}, {Relay: trace.RelayData}, {Relay: trace.RelaySendme}, {}}},
			cells: 1, acts: 1,
		},
		"no relay commands": {
			trace: &trace.Trace{Cells: []trace.Cell{{Cmd: trace.CmdCreate2}, {Cmd: trace.CmdRelayEarly}, {}, {Cmd: trace.CmdDestroy}}},
			cells: 2, acts: 1, blind: true,
		},
		"at the limit of cells":   {trace: spaced(MaxCells, 0), cells: MaxCells, acts: 1},
		"past the limit of cells": {trace: spaced(MaxCells+1, 0), cells: MaxCells, acts: 1, cut: true},
		"a long drip":             {trace: spaced(1000, time.Second), cells: 601, acts: 1, cut: true},
		"idle for days":           {trace: spaced(100, time.Hour), cells: 100, acts: 100},
		"idle too often":          {trace: spaced(1000, time.Hour), cells: 301, acts: 301, cut: true},
	} {
		s := NewScript(c.trace)
		if s.Cells() != c.cells || len(s.acts) != c.acts || s.Cut != c.cut || s.Blind != c.blind {
			t.Errorf("%s: %d cells in %d acts, cut %v, blind %v", name, s.Cells(), len(s.acts), s.Cut, s.Blind)
		}
	}
	for _, cells := range [][]trace.Cell{nil, {{Relay: trace.RelayBegin}}, {{Cmd: trace.CmdDestroy}}} {
		if NewScript(&trace.Trace{Cells: cells}) != nil {
			t.Errorf("%v has a script", cells)
		}
	}
}

// packaged is how many cells tor makes of bytes that it reads so many at a time.
func packaged(bytes, read int, p Payload) (cells int) {
	for ; bytes > 0; bytes -= read {
		cells += (min(bytes, read) + int(p) - 1) / int(p)
	}
	return cells
}

func TestAWriteMakesAsManyCellsAsItsBurstHas(t *testing.T) {
	for _, p := range []Payload{LegacyPayload, CGOPayload} {
		for n := 1; n <= 5000; n++ {
			up, down := packaged(p.bytes(n, trace.ToServer), 1<<30, p), packaged(p.bytes(n, trace.ToClient), exitRead, p)
			if up != n || down != n {
				t.Fatalf("payload %d: a burst of %d makes %d cells at the client and %d at the exit", p, n, up, down)
			}
		}
	}
}

func TestRestoreMovesWhatFollowsEachSkip(t *testing.T) {
	cells := []trace.Cell{{Time: 100}, {Time: 140}, {Time: 160}, {Time: 400}}
	Skips{{at: 50, length: 1000}, {at: 200, length: 20_000}}.Restore(cells, 100)
	if expected := []trace.Cell{{Time: 100}, {Time: 140}, {Time: 1160}, {Time: 21_400}}; !slices.Equal(cells, expected) {
		t.Errorf("got %v", cells)
	}
}

func TestPlayEndsWithItsContextOrItsStream(t *testing.T) {
	script := NewScript(spaced(100, 4*time.Second))
	pipe := func() *Stream {
		client, server := net.Pipe()
		return &Stream{client: client, server: server, payload: CGOPayload}
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pipe().Play(ctx, script); err == nil {
		t.Error("it played on after its context")
	}

	broken := pipe()
	broken.CloseServer()
	if _, err := broken.Play(t.Context(), script); err == nil || errors.Is(err, context.Canceled) {
		t.Errorf("on a broken stream: %v", err)
	}
}
