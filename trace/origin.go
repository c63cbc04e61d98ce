package trace

import (
	"errors"
	"strings"
)

// How an Origin starts says what the trace's ID was made of.
const (
	FileOrigin = "file-" // the name of its file
	RowOrigin  = "row-"  // the number of its row or line
	// GroupOrigin starts the Origin of a trace whose file name declares its group. The GroupKey follows.
	GroupOrigin = "group-"
)

// ErrNumbered reports two traces that have nothing in common but a number.
var ErrNumbered = errors.New("a file with no ids only numbers its traces, so they can't be paired with another file's; " +
	"give both sets ids, or convert them again from a format that has them")

// CheckPair returns ErrNumbered unless t and other, which have one ID, may be
// taken for one circuit.
func (t *Trace) CheckPair(other *Trace) error {
	if (t.Numbered() || other.Numbered()) && t.Origin != other.Origin {
		return ErrNumbered
	}
	return nil
}

// Numbered reports whether t comes from a file with no ids. Another trace with
// its ID is then the same circuit only if it has its Origin too.
func (t *Trace) Numbered() bool { return strings.HasPrefix(t.Origin, RowOrigin) }
