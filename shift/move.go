package shift

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// ErrNoRTT reports a trace that can't be shifted, because none of its cells
// measure a round trip.
var ErrNoRTT = errors.New("the trace has no RTT estimate")

// Errors for a trace that has lost what its RTTs are measured by.
var (
	ErrUntimed = errors.New("it holds directions but no times; shift a copy that has times")
	ErrTrimmed = errors.New("the cells before its first BEGIN were cut off, and RTTs depend on them; shift first, then cut")
)

// A Shifter holds working memory, so that once it has seen its longest trace
// it allocates nothing. The zero Shifter is ready; use one per goroutine.
type Shifter struct {
	Model string // one of Models; empty is Paper

	departure departure // of the trace that was measured last

	// Only the capacity of these matters from one call to the next.
	scratch struct {
		sets     []uint64
		toServer []int32
		triggers []int
		rtts     []Estimate
		arrivals []int64
		download download
	}
}

// A Path is the delay of the circuit that a trace is shifted onto.
type Path struct {
	Prop int64 // the round trip's propagation delay, in microseconds
	// Congestion is the delay on top of Prop, in rising order of index, as the
	// function Congestion returns it. It may be empty.
	Congestion []Estimate
	// Period is the cell count of the trace that Congestion was measured in. It repeats
	// after that many cells. If Period is 0, its last estimate applies to the end.
	Period int
}

// Move is TraceMove (Pseudocode 7): it returns the exit trace t as seen at
// position to, with its own RTTs. The result's cells overwrite dst, which is
// grown if it is too small and must not overlap t.Cells.
func (s *Shifter) Move(dst []trace.Cell, t *trace.Trace, to trace.Position) (trace.Trace, error) {
	exit := s.measure(t)
	// The paper splits the RTTs into propagation delay and congestion, which shift adds up again.
	return s.onto(dst, &exit, to, Path{Congestion: exit.rtts})
}

// Shift is like Move, but replaces the trace's own RTTs by those of path.
func (s *Shifter) Shift(dst []trace.Cell, t *trace.Trace, to trace.Position, path Path) (trace.Trace, error) {
	exit := s.measure(t)
	return s.onto(dst, &exit, to, path)
}

// CheckTarget reports whether traces can be shifted to a position.
func CheckTarget(to trace.Position) error {
	if to < trace.Middle || to > trace.Client {
		return fmt.Errorf("can't shift to position %q; use middle, entry, isp or client", to)
	}
	return nil
}

// CheckSource reports whether t is a kind of trace that can be shifted.
func CheckSource(t *trace.Trace) error {
	switch {
	case t.Position != trace.Exit && t.Position != trace.Unknown:
		return fmt.Errorf("trace %q is already at position %s; only exit traces can be shifted", t.ID, t.Position)
	case t.Untimed:
		return fmt.Errorf("trace %q can't be shifted: %w", t.ID, ErrUntimed)
	case t.Trimmed:
		return fmt.Errorf("trace %q can't be shifted: %w", t.ID, ErrTrimmed)
	}
	return nil
}

// Room returns the most cells that a shift of t can have.
func (s *Shifter) Room(t *trace.Trace) int {
	m, _ := findModel(s.Model)
	return len(t.Cells) + m.extraCells
}

// A measured trace has all that a shift needs. It is valid until the next one is measured.
type measured struct {
	*trace.Trace
	toServer []int32 // the indexes of the client's cells
	rtts     []Estimate
}

// measure finds the RTT estimates of t under the Shifter's model.
func (s *Shifter) measure(t *trace.Trace) measured {
	x := s.index(t)
	m, _ := findModel(s.Model)
	rtts, departure := s.roundTripTimes(&x, m)
	if len(rtts) == 0 && m.lastResort != nil {
		if e, ok := m.lastResort(t.Cells); ok {
			rtts = append(rtts, e)
		}
	}
	s.scratch.rtts, s.departure = rtts, departure
	return measured{t, x.toServer, rtts}
}

var noCongestion = []Estimate{{}}

// onto shifts a trace onto a path under the Shifter's model, and checks what goes in and what comes out.
func (s *Shifter) onto(dst []trace.Cell, exit *measured, to trace.Position, path Path) (trace.Trace, error) {
	if err := CheckTarget(to); err != nil {
		return trace.Trace{}, err
	}
	if err := CheckSource(exit.Trace); err != nil {
		return trace.Trace{}, err
	}
	if len(exit.rtts) == 0 {
		return trace.Trace{}, ErrNoRTT
	}
	m, known := findModel(s.Model)
	if !known {
		return trace.Trace{}, CheckModel(s.Model)
	}
	if len(path.Congestion) == 0 {
		path.Congestion = noCongestion
	}

	d := delays{halfHops: halfHops[to], own: exit.rtts, prop: path.Prop, congestion: path.Congestion, period: path.Period}
	dst = slices.Grow(dst[:0], len(exit.Cells)+m.extraCells)
	shifted := *exit.Trace
	shifted.Cells = m.shift(s, dst, exit.Cells, exit.toServer, d)
	shifted.Model, shifted.Position, shifted.Wire = m.name, to, nil

	if len(shifted.Cells) > trace.MaxCells {
		shifted.Cells, shifted.Truncated = shifted.Cells[:trace.MaxCells], true
	}
	if shifted.Cells[len(shifted.Cells)-1].Time > trace.MaxTime {
		return trace.Trace{}, fmt.Errorf("trace %q: a shifted time passes the limit of %d seconds", exit.ID, trace.MaxTime/1_000_000)
	}
	return shifted, nil
}
