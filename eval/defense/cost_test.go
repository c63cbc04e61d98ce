package defense

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func TestPaddingDelaysRealCellsOnALink(t *testing.T) {
	padded := script(func(w *Wire) {
		send(w, 10, -20)
		w.Put(20_000, trace.ToClient)
		w.Put(20_000, trace.ToClient)
		send(w, -20, 25)
	})
	// A cell takes 10 ms down and 1 ms up. Undefended, the second incoming cell goes at 30.
	got, cost := defendOne(t, Options{Defense: padded, Link: Link{Down: 0.4112, Up: 4.112}}, cellsAt(10, -20, -20, 25))
	if !slices.Equal(got[0].Cells, cellsAt(10, -20, 25, -30, -40, -50)) {
		t.Errorf("got %v", got[0].Cells)
	}
	if cost.Latency != 1 || *cost.MeanDelay != 0.005 || cost.BandwidthIn != 1 || cost.BandwidthOut != 0 {
		t.Errorf("the report is %+v", cost)
	}
	if cost.Link != "0.4112/4.112 Mbit/s" {
		t.Errorf("the report is %+v", cost)
	}
}

func TestTheLinksOwnDelayIsNoOverhead(t *testing.T) {
	cost := defendAll(t, Options{Defense: TrafficSliver{5, 50, 70}, Link: Link{0.1, 0.1}}, tracetest.Loads(1, 5, tracetest.PageLength))
	if cost.Latency != 0 || *cost.MeanDelay != 0 {
		t.Errorf("the report is %+v", cost)
	}
}

func TestLinkAsText(t *testing.T) {
	for text, expected := range map[string]Link{"10": {10, 10}, "10/0.5": {10, 0.5}, "Unlimited": {}} {
		var got, again Link
		if got.Set(text) != nil || again.Set(got.String()) != nil || got != expected || again != expected {
			t.Errorf("%s gave %v, then %v", text, got, again)
		}
	}
	for _, text := range []string{"", "0", "-1", "NaN", "1/NaN", "inf", "1/", "1/2/3", "10kbit"} {
		if new(Link).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestCopiesDifferAndAreOneGroup(t *testing.T) {
	load := tracetest.Loads(1, 1, tracetest.PageLength)[0]
	for _, d := range []Defense{WTFPAD{}, TrafficSliver{5, 50, 70}} {
		for _, parent := range []string{"", "morphed"} {
			load.Parent = parent
			sibling := load
			sibling.ID = "sibling"
			once, thrice := Simulator{Options: Options{Defense: d}}, Simulator{Options: Options{Defense: d, Copies: 3}}
			first, err := once.Defend(t.Context(), &load)
			if err != nil {
				t.Fatal(err)
			}
			first[0] = first[0].Clone()
			group, firstCells := first[0].Group(), first[0].Cells
			copies, err := thrice.Defend(t.Context(), &load)
			if err != nil || thrice.Report.Traces != 3 || !slices.Equal(copies[0].Cells, firstCells) {
				t.Fatalf("%T: the first of %d copies is not the default one (%v)", d, thrice.Report.Traces, err)
			}
			for i, c := range copies[1:] {
				if c.Group() != group || c.ID == copies[i].ID || slices.Equal(c.Cells, firstCells) {
					t.Errorf("%T: %s is of group %q, not %q, or is no new copy", d, c.ID, c.Group(), group)
				}
			}
			other, err := once.Defend(t.Context(), &sibling)
			if err != nil || (other[0].Group() == group) != (parent != "") {
				t.Errorf("%T: with parent %q, a sibling is of group %q (%v)", d, parent, other[0].Group(), err)
			}
		}
	}
}

func measure(t *testing.T, originals, defended trace.Slice, notes *trace.Notes) (*Report, error) {
	return Measure(t.Context(), &originals, &defended, MeasureOptions{Notes: notes})
}

func TestMeasureAgreesWithTheSimulator(t *testing.T) {
	loads := tracetest.Loads(1, 10, tracetest.PageLength)
	for _, opt := range []Options{
		{Defense: WTFPAD{}}, {Defense: WTFPAD{}, KeepSetupCells: true},
		{Defense: RegulaTor{}, Copies: 2}, {Defense: TrafficSliver{5, 50, 70}, Copies: 2},
	} {
		s := Simulator{Options: opt}
		var defended []trace.Trace
		for i := range loads {
			made, err := s.Defend(t.Context(), &loads[i])
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range made {
				defended = append(defended, m.Clone())
			}
		}
		slices.Reverse(defended)
		got, err := measure(t, loads, defended, nil)
		if err != nil {
			t.Fatal(err)
		}
		expected := s.Report
		hasSameCounts := got.Traces == expected.Traces && got.sent == expected.sent && got.useful == expected.useful
		if !hasSameCounts || math.Abs(got.Latency-expected.Latency) > 1e-9 {
			t.Errorf("%+v: measured %+v, simulated %+v", opt, got, expected)
		}
	}
}

func TestMeasureCountsOrRefusesWhatDoesNotPair(t *testing.T) {
	a, b, c := trace.Trace{ID: "a", Cells: cellsAt(10, -20)}, trace.Trace{ID: "b"}, trace.Trace{ID: "c"}
	notes := &trace.Notes{}
	got, err := measure(t, trace.Slice{a, b}, trace.Slice{c, {ID: "a", Cells: cellsAt(100, -110, -130)}}, notes)
	if err != nil || got.Traces != 1 || got.BandwidthIn != 1 || got.Latency != 2 || got.MeanDelay != nil || len(notes.Lines()) != 2 {
		t.Errorf("got %+v, %v and %v", got, notes.Lines(), err)
	}
	for expected, defended := range map[string]trace.Slice{
		"no id in common": {b},
		"occurs twice":    {a, a},
		"too few":         {{ID: "a", Cells: cellsAt(10, 20, 30)}},
		"was truncated":   {{ID: "a", Truncated: true, Cells: a.Cells}},
		"no times":        {{ID: "a", Untimed: true}},
	} {
		if _, err := measure(t, trace.Slice{a}, defended, nil); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}
