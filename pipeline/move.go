package pipeline

import (
	"errors"

	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// NoteNoRTT counts the traces that a shift left out.
const NoteNoRTT = "traces left out for having no RTT estimate"

// A Target says where traces are shifted to, and by which model.
type Target struct {
	Position trace.Position
	Model    string // one of shift.Models
}

func (to Target) shifter() *shift.Shifter { return &shift.Shifter{Model: to.Model} }

// Move returns a maker of the Stage that applies TraceMove.
func Move(to Target, notes *trace.Notes) func() Stage {
	return func() Stage {
		s := to.shifter()
		return func(t *trace.Trace, out *Emitter) error {
			moved, err := s.Move(out.Alloc(s.Room(t)), t, to.Position)
			s.CountDeparture(notes)
			if err != nil {
				return skipNoRTT(err, notes)
			}
			return out.Emit(moved)
		}
	}
}

func skipNoRTT(err error, notes *trace.Notes) error {
	if errors.Is(err, shift.ErrNoRTT) {
		notes.Add(NoteNoRTT, 1)
		return nil
	}
	return err
}
