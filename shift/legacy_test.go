package shift_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func TestLegacyTraceCutShort(t *testing.T) {
	const connected, data, sendme = trace.RelayConnected, trace.RelayData, trace.RelaySendme
	opening := []step{{0, -1, connected, 1}, {100, 1, data, 1}}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"more than a window":  {[]step{{200, -1, data, 125}, {330, 1, sendme, 1}}, "[{100 1}]"},
		"exactly a window":    {[]step{{200, -1, data, 124}, {330, 1, sendme, 1}}, "[{100 1} {130 126}]"},
		"a wider window":      {[]step{{200, -1, data, 124}, {330, 1, sendme, 1}, {330, -1, data, 62}}, "[{100 1} {130 126}]"},
		"more than that":      {[]step{{200, -1, data, 124}, {330, 1, sendme, 1}, {330, -1, data, 63}}, "[{100 1}]"},
		"a congested circuit": {[]step{{200, -1, data, 70}, {550, 1, sendme, 1}}, "[{100 1} {350 72}]"},
		"late, but whole":     {[]step{{200, -1, data, 50}, {600, 1, sendme, 1}, {601, 1, destroy, 1}}, "[{100 1} {400 52}]"},
	} {
		rtts := new(shift.Shifter).RoundTripTimes(build(0, slices.Concat(opening, c.steps)...))
		if got := timesAndIndexes(rtts); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// Each reference trace is cut at every seventh cell after its first SENDME. With
// 31 recorded as its increment, no trace is taken for legacy.
func TestTellsCutTracesApart(t *testing.T) { tracetest.FewThenAll(t, tellsCutTracesApart) }

func tellsCutTracesApart(t *testing.T, pairs tracetest.PairsFunc) {
	var s shift.Shifter
	for _, set := range []string{"standard", "optimistic", "conflux", "legacy"} {
		var cuts, taken int
		for _, whole := range pairs(t, set, "exit") {
			first := slices.IndexFunc(whole.Cells, func(c trace.Cell) bool {
				return c.Dir == trace.ToServer && c.Relay == trace.RelaySendme
			})
			for n := first + 1; first >= 0 && n < len(whole.Cells); n += 7 {
				byCount := slices.Clone(s.RoundTripTimes(&trace.Trace{Cells: whole.Cells[:n], SendmeInc: 31}))
				cuts++
				if !slices.Equal(s.RoundTripTimes(&trace.Trace{Cells: whole.Cells[:n]}), byCount) {
					taken++
				}
			}
		}
		t.Logf("%s: %d of %d cuts taken for legacy", set, taken, cuts)
		if set == "legacy" && taken < cuts*8/10 || set != "legacy" && taken > 0 {
			t.Errorf("%s: %d of %d cuts taken for legacy", set, taken, cuts)
		}
	}
}

func TestCutLegacyTracesComeCloser(t *testing.T) { tracetest.FewThenAll(t, cutLegacyTracesComeCloser) }

func cutLegacyTracesComeCloser(t *testing.T, pairs tracetest.PairsFunc) {
	exit, entry := pairs(t, "legacy", "exit"), pairs(t, "legacy", "entry")
	// levenshtein moves the traces that are longer than n, cut to n, and compares as many cells.
	levenshtein := func(n int, inc uint8) float64 {
		var cut []trace.Trace
		var seen trace.Slice
		for i, whole := range exit {
			if len(whole.Cells) > n && len(entry[i].Cells) > n {
				cut = append(cut, trace.Trace{ID: whole.ID, SendmeInc: inc, Cells: whole.Cells[:n]})
				seen = append(seen, trace.Trace{ID: entry[i].ID, Cells: entry[i].Cells[:n]})
			}
		}
		moved := trace.Slice(moveAll(t, shift.Paper, cut))
		report, err := distance.Compare(t.Context(), &moved, &seen)
		if err != nil {
			t.Fatal(err)
		}
		return report.Levenshtein.Mean
	}
	for _, n := range []int{150, 250, 500, 1000, 2000} {
		if n == 2000 && len(exit) < 45 {
			continue // only the whole set has such traces
		}
		by31, told := levenshtein(n, 31), levenshtein(n, 0)
		t.Logf("%d cells: Levenshtein %.1f counting by 31, %.1f as told", n, by31, told)
		if told > by31 {
			t.Errorf("%d cells: %.1f is farther than %.1f", n, told, by31)
		}
	}
}

func TestRefusesWhatHasLostItsRTTs(t *testing.T) {
	for want, spoil := range map[error]func(*trace.Trace){
		shift.ErrTrimmed: func(t *trace.Trace) { t.Trimmed = true },
		shift.ErrUntimed: func(t *trace.Trace) { t.Untimed = true },
	} {
		exit := &tracetest.Loads(1, 1, tracetest.PageLength)[0]
		spoil(exit)
		var s shift.Shifter
		_, moveErr := s.Move(nil, exit, trace.Entry)
		_, sampleErr := s.Sample(exit)
		if !errors.Is(moveErr, want) || !errors.Is(sampleErr, want) {
			t.Errorf("got %v and %v, want %v", moveErr, sampleErr, want)
		}
	}
}
