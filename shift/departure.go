package shift

import "github.com/cellshift/cellshift/trace"

// A departure is a case in which the paper's own program estimates the RTT wrongly, so that this package doesn't follow it.
type departure uint8

// The departures. docs/algorithm.md gives their rules.
const (
	noDeparture departure = iota
	firstEstimateDropped
	legacyFlowControl
	confluxLeg
)

var departureDescriptions = [...]string{
	firstEstimateDropped: "traces whose first RTT estimate was dropped (a departure from the paper's program)",
	legacyFlowControl:    "traces with legacy flow control (a departure from the paper's program)",
	confluxLeg:           "conflux legs (a departure from the paper's program)",
}

// CountDeparture adds to notes the departure of the trace that s measured last, if it took one under the paper's model.
func (s *Shifter) CountDeparture(notes *trace.Notes) {
	if m, _ := findModel(s.Model); m.name == Paper && s.departure != noDeparture {
		notes.Add(departureDescriptions[s.departure], 1)
	}
}
