package crawl

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// A Report counts a crawl's instances, with those of earlier runs.
type Report struct {
	Planned   int `json:"planned"`
	Succeeded int `json:"succeeded"`
	Resumed   int `json:"resumed"` // had succeeded before this run
	// Loads counts the loads of this run by outcome.
	Loads map[Outcome]int `json:"loads"`
	// Truncated counts the loads of this run whose traces end at the exit's CellTraceMaxCells.
	Truncated int `json:"truncated"`
}

func (r *Report) add(e *Entry) {
	r.Loads[e.Outcome]++
	if e.Truncated {
		r.Truncated++
	}
}

// CountFailedLoads counts the loads of this run that did not succeed.
func (r *Report) CountFailedLoads() (count int) {
	for outcome, n := range r.Loads {
		if outcome != OK {
			count += n
		}
	}
	return count
}

// WriteText prints the report as a table.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%-12s %8s\n", "outcome", "loads")
	for _, outcome := range slices.Sorted(maps.Keys(r.Loads)) {
		fmt.Fprintf(&text, "%-12s %8d\n", outcome, r.Loads[outcome])
	}
	_, err := io.WriteString(w, text.String())
	return err
}
