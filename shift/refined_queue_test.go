package shift_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// clumps describes an exit trace as the guard sees it: MILLISECONDS:CELLS for each run of cells of one time and direction.
func clumps(t *testing.T, exit *trace.Trace) string {
	cells := moveAll(t, shift.Refined, []trace.Trace{*exit})[0].Cells
	var runs []string
	for start, end := 0, 1; start < len(cells); end++ {
		if end == len(cells) || cells[end].Time != cells[start].Time || cells[end].Dir != cells[start].Dir {
			runs = append(runs, fmt.Sprintf("%v:%+d", float64(cells[start].Time)/1000, (end-start)*int(cells[start].Dir)))
			start = end
		}
	}
	return strings.Join(runs, " ")
}

func TestRefinedTimesTheDownload(t *testing.T) {
	const data, sendme = trace.RelayData, trace.RelaySendme
	// This shows a propagation delay of 120 ms. A third of that lies between the exit and the guard, each way.
	idle := []step{{2e6, -1, data, 31}, {2.12e6, 1, sendme, 1}}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"a brief queue of 60 ms holds the trigger's record for 30, and its reply for 10": {
			[]step{{0, -1, data, 31}, {180e3, 1, sendme, 1}}, "40:-23 70:-8 130:+1",
		},
		"of 300 ms, the 180 past the propagation delay lie wholly before the guard": {
			[]step{{0, -1, data, 31}, {420e3, 1, sendme, 1}}, "40:-23 280:-8 360:+1",
		},
		"replies 31 ms apart show a link that takes 1 ms a cell, and the records follow at half that": {
			[]step{{0, -1, data, 62}, {150e3, 1, sendme, 1}, {181e3, 1, sendme, 1}},
			"43:-7 47:-8 51:-8 55:-8 59:-8 63:-8 67:-8 70.5:-7 105:+1 130.833:+1",
		},
		"a cell that is due in a short pause goes to the long one beside it": {
			[]step{{0, -1, data, 5}, {5e3, -1, data, 26}, {82e3, 1, data, 1}, {125e3, 1, sendme, 1}}, "40:+1 40:-5 45:-26 85:+1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := strings.TrimSuffix(clumps(t, build(31, append(c.steps, idle...)...)), " 2040:-31 2080:+1")
			if got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestRefinedIsCloserOnABusyNetwork(t *testing.T) {
	exit, truth := tracetest.Pairs(t, "busy", "exit"), tracetest.Pairs(t, "busy", "entry")
	paper, refined := compare(t, moveAll(t, shift.Paper, exit), truth), compare(t, moveAll(t, shift.Refined, exit), truth)
	canberra, levenshtein := refined.Canberra.Mean/paper.Canberra.Mean, refined.Levenshtein.Mean/paper.Levenshtein.Mean
	if canberra > 0.72 || levenshtein > 0.9 {
		t.Errorf("%.3f / %.3f of the paper's model", canberra, levenshtein)
	}
}
