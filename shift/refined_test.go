package shift_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func created(t *trace.Trace) *trace.Trace {
	for i := range t.Cells {
		t.Cells[i].Time += 5
	}
	t.Cells = slices.Insert(t.Cells, 0, trace.Cell{Dir: 1, Cmd: trace.CmdCreate2}, trace.Cell{Time: 5, Dir: -1, Cmd: trace.CmdCreated2})
	return t
}

func TestRefinedBuildsTheCircuit(t *testing.T) {
	// Every link takes 100, and a handshake 5.
	exit := created(build(0, step{600, 1, trace.RelayBegin, 1}, step{600, -1, trace.RelayConnected, 1}, step{1200, 1, trace.RelayData, 1}))
	for to, want := range map[trace.Position]string{
		trace.Middle: "0/10 5/11 405/9 610/3 1010/3 1210/3 1610/3 ",
		trace.Entry:  "0/10 5/11 205/9 410/3 610/9 1015/3 1215/3 1615/3 1815/3 ",
		trace.Client: "0/10 205/11 205/9 610/3 610/9 1215/3 1215/3 1815/3 1815/3 ",
	} {
		s := shift.Shifter{Model: shift.Refined}
		moved, err := s.Move(nil, exit, to)
		got := ""
		for _, c := range moved.Cells {
			got += fmt.Sprintf("%d/%d ", c.Time, c.Cmd)
		}
		if err != nil || got != want {
			t.Errorf("at %s: got %s, %v; want %s", to, got, err, want)
		}
	}
}

func TestRefinedKeepsEveryCellInOrder(t *testing.T) {
	s := shift.Shifter{Model: shift.Refined}
	kinds := func(cells []trace.Cell, dir int8) (kept []trace.Cell) {
		for _, c := range cells {
			c.Time = 0
			if c.Dir == dir {
				kept = append(kept, c)
			}
		}
		return kept
	}
	tracetest.Property(t, func(t *rapid.T) {
		for range 10 {
			exit, building := exitTrace.Draw(t, "exit"), 0
			rest := slices.Clone(exit.Cells)
			if rapid.Bool().Draw(t, "from creation") {
				exit, building = created(exit), 6
			}
			prop := rapid.Int64Range(0, 1e7).Draw(t, "prop")
			other := s.RoundTripTimes(exitTrace.Draw(t, "other"))
			path := shift.Path{Prop: prop, Congestion: shift.Congestion(nil, other)}
			if len(s.RoundTripTimes(exit)) == 0 {
				continue
			}
			got, err := s.Shift(nil, exit, rapid.SampledFrom([]trace.Position{trace.Entry, trace.ISP, trace.Client}).Draw(t, "to"), path)
			if err != nil || got.Check() != nil {
				t.Fatalf("got %v, %v", err, got.Check())
			}
			for _, dir := range []int8{1, -1} {
				if !slices.Equal(kinds(got.Cells[building:], dir), kinds(rest, dir)) {
					t.Fatalf("direction %d changed: %v became %v", dir, exit.Cells, got.Cells)
				}
			}
			for _, e := range s.RoundTripTimes(exit) {
				if e.Trigger >= 2 && placeOf(e.Index, exit, &got) < placeOf(e.Trigger, exit, &got) {
					t.Fatalf("cell %d came before cell %d, which it answers: %v became %v", e.Index, e.Trigger, exit.Cells, got.Cells)
				}
			}
		}
	})
}

// placeOf returns the index in moved of the exit's cell i. It counts from the end, which the building cells don't change.
func placeOf(i int, exit, moved *trace.Trace) int {
	dir, later := exit.Cells[i].Dir, 0
	for _, c := range exit.Cells[i+1:] {
		if c.Dir == dir {
			later++
		}
	}
	for at, c := range slices.Backward(moved.Cells) {
		if c.Dir != dir {
			continue
		}
		if later == 0 {
			return at
		}
		later--
	}
	return -1
}

func TestRefinedShiftsShortTraces(t *testing.T) {
	const begin, data = trace.RelayBegin, trace.RelayData
	second := []step{{1.01e6, 1, begin, 1}, {1.011e6, 1, data, 1}, {1.2e6, 1, data, 1}}
	hello := []step{{9e5, 1, begin, 1}, {9e5, 1, data, 1}, {9.1e5, -1, trace.RelayConnected, 1}, {1e6, -1, data, 3}}
	for name, c := range map[string]struct {
		trace *trace.Trace
		want  string
	}{
		"a reply":            {build(0, append(hello, step{1.2e6, 1, data, 1})...), "[{200000 6}]"},
		"another stream":     {build(0, append(hello, second...)...), "[{200000 8}]"},
		"slower than can be": {created(build(0, append(hello, step{9e6, 1, data, 1})...)), "[{900000 8}]"},
		"no reply":           {created(build(0, hello...)), "[]"},
	} {
		if got := timesAndIndexes((&shift.Shifter{Model: shift.Refined}).RoundTripTimes(c.trace)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestRefinedIsCloserToTheGuard(t *testing.T) { tracetest.FewThenAll(t, refinedIsCloserToTheGuard) }

func refinedIsCloserToTheGuard(t *testing.T, pairs tracetest.PairsFunc) {
	for set, most := range map[string][2]float64{"standard": {0.50, 0.93}, "optimistic": {1, 1}, "legacy": {1, 1}, "conflux": {1, 1}} {
		exit, truth := pairs(t, set, "exit"), pairs(t, set, "entry")
		paper, refined := compare(t, moveAll(t, shift.Paper, exit), truth), compare(t, moveAll(t, shift.Refined, exit), truth)
		canberra, levenshtein := refined.Canberra.Mean/paper.Canberra.Mean, refined.Levenshtein.Mean/paper.Levenshtein.Mean
		for i, r := range []*distance.Report{compare(t, exit, truth), paper, refined} {
			t.Logf("%s, %s: %.1f / %.1f", set, [...]string{"unshifted", "paper", "refined"}[i], r.Canberra.Mean, r.Levenshtein.Mean)
		}
		if canberra > most[0] || levenshtein > most[1] {
			t.Errorf("%s: %.3f / %.3f of the paper's model, want at most %v", set, canberra, levenshtein, most)
		}
	}
}
