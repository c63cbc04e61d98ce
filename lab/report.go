package lab

import (
	"fmt"
	"io"
	"strings"

	"github.com/cellshift/cellshift/eval/distance"
)

// A Report says how far a run's traces are from what the guard saw.
type Report struct {
	Unpublished bool `json:"-"` // NATS did not take every trace

	Loads    int `json:"loads"`
	Retried  int `json:"retried"`  // attempts that failed, whose circuits are left out
	Circuits int `json:"circuits"` // more than Loads under conflux
	NoRTT    int `json:"no_rtt"`   // circuits that couldn't be shifted

	Conditions

	// Both are over the circuits that could be shifted.
	Unshifted distance.Report `json:"unshifted"`
	Shifted   distance.Report `json:"shifted"`
	// Ratio is the mean Levenshtein distance of Shifted over that of Unshifted.
	Ratio float64 `json:"ratio"`
}

// Conditions are what the loads of a run met.
type Conditions struct {
	CompetingRate  float64 `json:"competing_bits_per_second"` // that the competing downloads received, all together
	SchedulerDelay float64 `json:"lateness_seconds"`          // the guard's and the exit's mean wait for a core
}

// Slowed reports whether the CPU was so full that it added to the RTTs.
func (c Conditions) Slowed() bool { return c.SchedulerDelay > 2*maxSchedulerDelay.Seconds() }

// WriteText prints the report as a table.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%-12s %10s %10s %7s\n", "distance", "unshifted", "shifted", "ratio")
	shifted := r.Shifted.All()
	for i, before := range r.Unshifted.All() {
		fmt.Fprintf(&text, "%-12s %10.4f %10.4f %7.2f\n", distance.Names[i], before.Mean, shifted[i].Mean, shifted[i].Mean/before.Mean)
	}
	fmt.Fprintf(&text, "\nShifted traces are %.2f times as far from the guard's as unshifted ones (Levenshtein).\n", r.Ratio)
	_, err := io.WriteString(w, text.String())
	return err
}
