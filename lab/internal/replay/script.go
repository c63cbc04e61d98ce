// Package replay plays the DATA cells of an exit trace over one Tor stream, as
// Retracer does. Each end sends by its own clock, whatever has arrived.
package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/cellshift/cellshift/trace"
)

// Limits on what is played of one trace. The rest is cut off.
const (
	MaxCells    = 50_000
	MaxDuration = 10 * time.Minute // with each long idle period counted as quietTime
)

const (
	longIdle  = 5 * time.Second // a longer wait between two cells is skipped
	quietTime = 2 * time.Second // what is left of it, in which the circuit comes to rest
)

// A Script is what is played of one trace.
type Script struct {
	Cut   bool // the trace goes on past a limit
	Blind bool // the trace has no relay commands, so all its cells are played

	acts [][]trace.Cell // the cells, parted at long idle periods
}

// Check reports whether t is a kind of trace that can be replayed.
func Check(t *trace.Trace) error {
	switch {
	case t.Position != trace.Exit && t.Position != trace.Unknown:
		return fmt.Errorf("trace %.60q is already at position %s; only exit traces can be replayed", t.ID, t.Position)
	case t.Untimed:
		return fmt.Errorf("trace %.60q has directions but no times, so it can't be replayed", t.ID)
	}
	return nil
}

// NewScript returns the script of t, which shares no memory with it, or nil if t has nothing to play.
func NewScript(t *trace.Trace) *Script {
	s := &Script{Blind: !slices.ContainsFunc(t.Cells, func(c trace.Cell) bool { return c.Relay != 0 })}
	var played time.Duration
	var last int64
	cells := 0
	for _, c := range t.Cells {
		if !s.plays(c) {
			continue
		}
		wait := c.Time - last
		newAct := cells == 0 || wait > longIdle.Microseconds()
		if !newAct {
			played += time.Duration(wait) * time.Microsecond
		} else if cells > 0 {
			played += quietTime
		}
		if cells == MaxCells || played > MaxDuration {
			s.Cut = true
			break
		}
		if newAct {
			s.acts = append(s.acts, nil)
		}
		act := &s.acts[len(s.acts)-1]
		*act = append(*act, c)
		last = c.Time
		cells++
	}
	if cells == 0 {
		return nil
	}
	return s
}

func (s *Script) plays(c trace.Cell) bool {
	if s.Blind {
		return c.Cmd == 0 || c.Cmd == trace.CmdRelay || c.Cmd == trace.CmdRelayEarly
	}
	return c.Relay == trace.RelayData
}

// Cells returns the number of cells that s plays.
func (s *Script) Cells() (n int) {
	for _, act := range s.acts {
		n += len(act)
	}
	return n
}

// A burst is the cells that one end writes at once.
type burst struct {
	at    time.Duration // since the first cell of its act
	cells int
}

// burstSpan is as fine as a sleep can be relied on.
const burstSpan = time.Millisecond

func burstsOf(act []trace.Cell, dir int8) (bursts []burst) {
	for _, c := range act {
		if c.Dir != dir {
			continue
		}
		at := time.Duration(c.Time-act[0].Time) * time.Microsecond
		if len(bursts) == 0 || at-bursts[len(bursts)-1].at >= burstSpan {
			bursts = append(bursts, burst{at: at})
		}
		bursts[len(bursts)-1].cells++
	}
	return bursts
}

// A Payload is the number of bytes that fill a DATA cell.
type Payload int

// The payloads of tor's two formats of relay cell.
const (
	LegacyPayload Payload = 498
	CGOPayload    Payload = 488 // from tor 0.4.9, on circuits with congestion control
)

const (
	// randomBytes is the room that tor sometimes keeps in a cell, to make a SENDME unpredictable.
	randomBytes = 20
	// exitRead is the most that an exit reads from a server at once. Each read ends a cell.
	exitRead = 32 * 498
)

// bytes returns how much to write for tor to make n cells of it. The count
// holds, but for rounding, when writes queue up and tor reads them together.
func (p Payload) bytes(n int, dir int8) int {
	size := n*int(p) - randomBytes
	if dir == trace.ToServer {
		return size
	}
	cellsPerRead := (exitRead + int(p) - 1) / int(p)
	return min(size, n*exitRead/cellsPerRead)
}
