package shift_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func TestPapersWorkedExample(t *testing.T) {
	exit := trace.Trace{Cells: []trace.Cell{
		{Time: 0, Dir: -1}, {Time: 10, Dir: -1}, {Time: 20, Dir: -1},
		{Time: 50, Dir: 1}, {Time: 60, Dir: 1}, {Time: 70, Dir: 1},
	}}
	want := []trace.Cell{
		{Time: 10, Dir: 1}, {Time: 20, Dir: 1}, {Time: 30, Dir: 1},
		{Time: 40, Dir: -1}, {Time: 50, Dir: -1}, {Time: 60, Dir: -1},
	}
	if got, err := shift.MoveWithRTT(&exit, trace.Entry, 120); err != nil || !slices.Equal(got.Cells, want) {
		t.Errorf("got %v, %v; want %v", got.Cells, err, want)
	}
}

// A step is n cells of one kind at one time.
type step struct {
	time  int64
	dir   int8
	relay uint8
	n     int
}

const destroy, streamSendme = 254, 255

func build(inc uint8, steps ...step) *trace.Trace {
	t := &trace.Trace{SendmeInc: inc}
	for _, s := range steps {
		c := trace.Cell{Time: s.time, Dir: s.dir, Cmd: trace.CmdRelay, Relay: s.relay}
		switch s.relay {
		case destroy:
			c.Cmd, c.Relay = trace.CmdDestroy, 0
		case streamSendme:
			c.Relay, c.Stream = trace.RelaySendme, true
		}
		t.Cells = append(t.Cells, slices.Repeat([]trace.Cell{c}, s.n)...)
	}
	return t
}

func TestRoundTripTimes(t *testing.T) {
	const connected, data, sendme = trace.RelayConnected, trace.RelayData, trace.RelaySendme
	for _, c := range []struct {
		name  string
		inc   uint8
		want  string
		steps []step
	}{
		{"no cells", 0, "[]", nil},
		{"connected, then sendme", 0, "[{90 1} {120 33}]", []step{
			{0, -1, connected, 1}, {90, 1, data, 1}, {100, -1, data, 30}, {110, -1, data, 1}, {230, 1, sendme, 1},
		}},
		{"optimistic data", 0, "[{85 2}]", []step{
			{0, 1, data, 1}, {5, -1, connected, 1}, {90, 1, data, 1},
		}},
		{"data at the time of connected", 0, "[]", []step{
			{5, -1, connected, 1}, {5, 1, data, 1}, {90, 1, data, 1},
		}},
		{"data crossed connected", 0, "[{100 33}]", []step{
			{0, -1, connected, 1}, {24, 1, data, 1}, {100, -1, data, 31}, {200, 1, sendme, 1},
		}},
		{"exactly a quarter", 0, "[{25 1} {100 33}]", []step{
			{0, -1, connected, 1}, {25, 1, data, 1}, {100, -1, data, 31}, {200, 1, sendme, 1},
		}},
		{"server speaks first", 0, "[{100 32}]", []step{
			{0, -1, connected, 1}, {1, -1, data, 31}, {101, 1, sendme, 1}, {150, 1, data, 1},
		}},
		{"recorded increment", 100, "[{100 101}]", []step{
			{0, -1, data, 99}, {10, -1, data, 1}, {60, 1, streamSendme, 1}, {110, 1, sendme, 2},
		}},
		{"legacy by a stray", 0, "[{9 1}]", []step{
			{0, -1, connected, 1}, {9, 1, data, 1}, {100, -1, data, 31}, {200, 1, sendme, 2},
		}},
		{"legacy by destroy", 0, "[{80 100}]", []step{
			{0, -1, data, 31}, {20, -1, data, 69}, {100, 1, sendme, 2}, {141, 1, destroy, 1},
		}},
		{"destroyed in time", 0, "[{100 100} {80 101}]", []step{
			{0, -1, data, 31}, {20, -1, data, 69}, {100, 1, sendme, 2}, {140, 1, destroy, 1},
		}},
		{"conflux leg", 0, "[{70 1}]", []step{
			{0, -1, trace.RelayLinked, 1}, {70, 1, trace.RelayLinkedAck, 1}, {80, -1, connected, 1}, {900, 1, data, 1},
		}},
	} {
		if got := timesAndIndexes(new(shift.Shifter).RoundTripTimes(build(c.inc, c.steps...))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func timesAndIndexes(rtts []shift.Estimate) string {
	pairs := make([]struct{ time, index int64 }, len(rtts))
	for i, e := range rtts {
		pairs[i].time, pairs[i].index = e.Time, int64(e.Index)
	}
	return fmt.Sprint(pairs)
}

// exitTrace draws traces dense in the cells that matter, and in ties.
var exitTrace = rapid.Custom(func(t *rapid.T) *trace.Trace {
	relays := []uint8{2, 2, 2, 2, 5, 5, 5, 4, 1, 20, 21, 0, 77, destroy, streamSendme}
	scale := rapid.SampledFrom([]int64{2, 30, 1e6}).Draw(t, "scale")
	var steps []step
	var now int64
	for range rapid.IntRange(0, 60).Draw(t, "steps") {
		now += rapid.Int64Range(0, scale).Draw(t, "gap")
		s := step{now, rapid.SampledFrom([]int8{1, -1}).Draw(t, "dir"), rapid.SampledFrom(relays).Draw(t, "relay"), 1}
		if s.relay == trace.RelayData {
			s.n = rapid.SampledFrom([]int{1, 2, 17, 31, 45}).Draw(t, "n")
		}
		steps = append(steps, s)
	}
	return build(rapid.SampledFrom([]uint8{0, 0, 1, 3, 31, 100}).Draw(t, "inc"), steps...)
})

var hops = map[trace.Position]float64{trace.Middle: 1, trace.Entry: 2, trace.ISP: 2.5, trace.Client: 3}

func TestEqualsThePseudocode(t *testing.T) {
	var s shift.Shifter // reused, as callers do
	tracetest.Property(t, func(t *rapid.T) {
		for range 10 {
			exit, donor := exitTrace.Draw(t, "exit"), exitTrace.Draw(t, "donor")
			other, period := roundTripTimes(donor), len(donor.Cells)
			prop := rapid.Int64Range(0, 1e6).Draw(t, "prop")
			for to, h := range hops {
				want := literalMove(exit, h)
				got, err := s.Move(nil, exit, to)
				if errors.Is(err, shift.ErrNoRTT) != (want == nil) || !slices.Equal(got.Cells, want) {
					t.Fatalf("Move to %s: got %v, %v; want %v", to, got.Cells, err, want)
				}
				if want == nil || len(other) == 0 {
					continue
				}
				got, err = s.Shift(nil, exit, to, shift.Path{Prop: prop, Congestion: shift.Congestion(nil, other), Period: period})
				if want = literalShift(exit, h, prop, congestion(other), period); err != nil || !slices.Equal(got.Cells, want) {
					t.Fatalf("Shift to %s: got %v, %v; want %v", to, got.Cells, err, want)
				}
			}
		}
	})
}

func moveAll(t *testing.T, model string, exit []trace.Trace) []trace.Trace {
	t.Helper()
	s := shift.Shifter{Model: model}
	moved := make([]trace.Trace, len(exit))
	for i := range exit {
		var err error
		if moved[i], err = s.Move(nil, &exit[i], trace.Entry); err != nil {
			t.Fatalf("%s: %v", exit[i].ID, err)
		}
	}
	return moved
}

func TestEqualsTheReference(t *testing.T) { tracetest.FewThenAll(t, equalsTheReference) }

func equalsTheReference(t *testing.T, pairs tracetest.PairsFunc) {
	for _, c := range []struct {
		set, side string
		maxCells  int
	}{{"standard", "moved", 5000}, {"optimistic", "moved", 5000}, {"optimistic", "moved-first-30", 30}} {
		exit, expected := pairs(t, c.set, "exit"), pairs(t, c.set, c.side)
		for i := range expected {
			exit[i].Cells = exit[i].Cells[:min(len(exit[i].Cells), c.maxCells)]
			expected[i].Position, expected[i].Model = trace.Entry, shift.Paper
		}
		tracetest.Equal(t, moveAll(t, shift.Paper, exit), expected)
		t.Logf("%s/%s: compared %d traces", c.set, c.side, len(expected))
	}
}

func TestCountsDepartures(t *testing.T) {
	const connected, data, sendme = trace.RelayConnected, trace.RelayData, trace.RelaySendme
	crossed := build(0, step{0, -1, connected, 1}, step{24, 1, data, 1}, step{100, -1, data, 31}, step{200, 1, sendme, 1})
	for _, c := range []struct {
		traces   []trace.Trace
		expected string // in the one phrase that counts every trace; empty for none
	}{
		{tracetest.Pairs(t, "standard", "exit"), ""},
		{tracetest.Pairs(t, "optimistic", "exit"), ""},
		{tracetest.Pairs(t, "legacy", "exit"), "legacy flow control"},
		{[]trace.Trace{*build(100, step{0, -1, data, 100}, step{90, 1, sendme, 1})}, "legacy flow control"},
		{tracetest.Pairs(t, "conflux", "exit"), "conflux legs"},
		{[]trace.Trace{*crossed}, "first RTT estimate was dropped"},
	} {
		var s shift.Shifter
		var notes trace.Notes
		for i := range c.traces {
			s.RoundTripTimes(&c.traces[i])
			s.CountDeparture(&notes)
		}
		lines := strings.Join(notes.Lines(), "; ")
		countsAll := strings.Contains(lines, c.expected) && strings.HasSuffix(lines, fmt.Sprintf("): %d", len(c.traces)))
		if c.expected == "" && lines != "" || c.expected != "" && !countsAll {
			t.Errorf("got %q for %d traces, expected %q", lines, len(c.traces), c.expected)
		}
	}
}

func compare(t *testing.T, a, b trace.Slice) *distance.Report {
	t.Helper()
	report, err := distance.Compare(t.Context(), &a, &b)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestCloserToTheGuard(t *testing.T) {
	for _, set := range []string{"legacy", "conflux"} {
		exit, truth := tracetest.Pairs(t, set, "exit"), tracetest.Pairs(t, set, "entry")
		before, after := compare(t, exit, truth).Levenshtein.Mean, compare(t, moveAll(t, shift.Paper, exit), truth).Levenshtein.Mean
		if after > 0.7*before {
			t.Errorf("%s: Levenshtein went from %.1f to %.1f, want at most 0.7 times", set, before, after)
		}
	}
}

func TestRefusals(t *testing.T) {
	var s shift.Shifter
	exit := tracetest.Loads(1, 1, tracetest.PageLength)
	entry := &moveAll(t, shift.Paper, exit)[0]
	if _, err := s.Move(nil, entry, trace.Entry); err == nil || !strings.Contains(err.Error(), "already at position entry") {
		t.Errorf("a second move gave %v", err)
	}
	if _, err := s.Move(nil, &exit[0], trace.Exit); err == nil {
		t.Error("a move to the exit was accepted")
	}
	const end, data = trace.MaxTime, trace.RelayData
	late := build(0, step{0, -1, trace.RelayConnected, 1}, step{end, 1, data, 1}, step{end, -1, data, 1})
	if _, err := s.Move(nil, late, trace.Entry); err == nil {
		t.Error("a time past the limit was returned")
	}
}

// kernel returns a function that moves every trace into one reused buffer.
func kernel(model string, traces []trace.Trace) func() {
	s := shift.Shifter{Model: model}
	dst := make([]trace.Cell, 6000)
	return func() {
		for i := range traces {
			_, _ = s.Move(dst, &traces[i], trace.Entry)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	for _, model := range shift.Models {
		if n := testing.AllocsPerRun(3, kernel(model, tracetest.Loads(1, 50, tracetest.GTT23Length))); n != 0 {
			t.Errorf("%s: %v allocations, want none", model, n)
		}
	}
}

func BenchmarkTargetKernel(b *testing.B) {
	traces := tracetest.Loads(1, 1000, tracetest.PageLength)
	cells := float64(tracetest.Cells(traces))
	ours := float64(speed.Best(20, kernel(shift.Paper, traces))) / cells
	literal := float64(speed.Best(3, func() {
		for i := range traces {
			literalMove(&traces[i], 2)
		}
	})) / cells
	speed.Report(b, speed.Row{
		Work: "Shift kernel", Ours: fmt.Sprintf("%.1f ns/cell, %v allocations", ours, testing.AllocsPerRun(1, kernel(shift.Paper, traces))),
		Baseline: fmt.Sprintf("the literal pseudocode, %.1f ns/cell", literal), Score: literal / ours, Unit: "x", Must: 8,
	})
	speed.Report(b, speed.Row{Work: "Shift kernel, time for a cell", Score: ours, Unit: " ns", Aim: 3, AtMost: true})
}
