package defense

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// anyLoad draws bursts, pauses and silences, in one direction or both.
var anyLoad = rapid.Custom(func(t *rapid.T) (load trace.Trace) {
	now := rapid.Int64Range(0, 1e7).Draw(t, "start")
	for range rapid.IntRange(1, 30).Draw(t, "bursts") {
		c := trace.Cell{Dir: rapid.SampledFrom([]int8{1, -1}).Draw(t, "dir"), Cmd: trace.CmdRelay, Relay: trace.RelayData}
		now += rapid.Int64Range(0, 5e6).Draw(t, "pause")
		gap := rapid.Int64Range(0, 20_000).Draw(t, "gap")
		for range rapid.IntRange(1, 60).Draw(t, "length") {
			now += gap
			c.Time = now
			load.Cells = append(load.Cells, c)
		}
	}
	return load
})

func only(dir int8, cells []trace.Cell) []trace.Cell {
	return slices.DeleteFunc(slices.Clone(cells), func(c trace.Cell) bool { return c.Dir != dir })
}

func TestNoCellIsDroppedReorderedOrMarked(t *testing.T) {
	for _, d := range testDefenses {
		tracetest.Property(t, func(t *rapid.T) {
			in := anyLoad.Draw(t, "load")
			link := rapid.SampledFrom([]Link{{}, {}, {Down: 1, Up: 0.1}}).Draw(t, "link")
			s := Simulator{Options: Options{Defense: d, Seed: rapid.Uint64().Draw(t, "seed"), KeepSetupCells: true}}
			if _, err := s.Defend(t.Context(), &in); err != nil {
				t.Fatal(err)
			}
			checkWire(t, d, &s.wires[0], in.Cells)
			sent := slices.Clone(s.wires[0].packets)

			s.Link = link
			paths, err := s.Defend(t.Context(), &in)
			if err != nil {
				t.Fatal(err)
			}
			checkSeen(t, paths, sent, link)
		})
	}
}

// checkWire checks that each real cell has a packet, in order and in good time.
func checkWire(t *rapid.T, d Defense, w *Wire, cells []trace.Cell) {
	if err := w.checkOrder(""); err != nil || !slices.IsSorted(w.carried) {
		t.Fatalf("%+v sent packets out of order: %v", d, err)
	}
	var carriers []trace.Cell
	for _, i := range w.carried {
		carriers = append(carriers, w.packets[i])
	}
	for _, dir := range []int8{trace.ToServer, trace.ToClient} {
		due, went, packets := only(dir, cells), only(dir, carriers), len(only(dir, w.packets))
		if len(went) != len(due) || packets*w.PacketSize < len(due)*trace.CellSize {
			t.Fatalf("%+v: %d packets carried %d of %d cells", d, packets, len(went), len(due))
		}
		for i := range due {
			if delay := went[i].Time - due[i].Time; delay < 0 || delay > longestDelay(d, dir) {
				t.Fatalf("%+v delayed cell %d of direction %d by %d µs", d, i, dir, delay)
			}
		}
		if _, padded := d.(Tamaraw); padded && packets%100 != 0 {
			t.Fatalf("Tamaraw sent %d cells one way", packets)
		}
	}
}

func longestDelay(d Defense, dir int8) int64 {
	switch d := d.(type) {
	case FRONT, WTFPAD, TrafficSliver:
		return 0
	case RegulaTor:
		if dir == trace.ToServer {
			return d.withPreset().DelayCap.Microseconds()
		}
	}
	return never
}

// checkSeen checks that the paths show each packet that was sent, unmarked, and no sooner or denser than the link allows.
func checkSeen(t *rapid.T, paths []trace.Trace, sent []trace.Cell, link Link) {
	var seen []trace.Cell
	for _, path := range paths {
		if err := path.Check(); err != nil {
			t.Fatal(err)
		}
		seen = append(seen, path.Cells...)
	}
	slices.SortFunc(seen, func(a, b trace.Cell) int { return cmp.Compare(a.Time, b.Time) })
	for _, dir := range []int8{trace.ToServer, trace.ToClient} {
		before, after := only(dir, sent), only(dir, seen)
		if len(after) != len(before) {
			t.Fatalf("%d of %d packets are seen", len(after), len(before))
		}
		for i, c := range after {
			moved := c.Time > before[i].Time+1 // a path that lasts an instant is given a microsecond
			crowded := i > 0 && c.Time-after[i-1].Time < 2000
			if c.Cmd != 0 || c.Relay != 0 || c.Time < before[i].Time || link == (Link{}) && moved || link != (Link{}) && crowded {
				t.Fatalf("packet %d, %+v, is seen as %+v on the link %v", i, before[i], c, link)
			}
		}
	}
}
