package identity

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cellshift/cellshift/trace"
)

// Kept is what a format of only times and directions keeps beside a trace.
type Kept struct {
	File string `json:"file,omitempty"` // in a folder, the trace's
	Fields
	// Begin is the index and the relay command of the cell that starts the first
	// stream, without which the idle time before it couldn't be told from the load.
	Begin []int `json:"begin,omitempty"`
	// Check is a digest of the cells as stored, which shows if they were changed.
	Check string `json:"check"`
}

// Keep returns what to keep of t, whose cells are stored with that digest.
func Keep(t *trace.Trace, stored Digest) Kept {
	k := Kept{Fields: FieldsOf(t), Check: stored.String()}
	if i := trace.FirstBegin(t.Cells); i >= 0 {
		k.Begin = []int{i, int(t.Cells[i].Relay)}
	} else if i := t.FindLoadStart(); i >= 0 && t.Cells[0].Cmd != 0 {
		// A guard's set-up was found with the help of cell commands, which are not stored.
		k.Begin = []int{i, trace.RelayBegin}
	}
	return k
}

// AppendLine appends k as a line of JSON.
func (k *Kept) AppendLine(dst []byte) []byte {
	line, _ := json.Marshal(k) // every field can be marshalled
	return append(append(dst, line...), '\n')
}

// Parse reads a line that AppendLine wrote.
func Parse(line []byte) (*Kept, error) {
	var k Kept
	if err := json.Unmarshal(line, &k); err != nil {
		return nil, fmt.Errorf("a trace's identity is damaged: %w", err)
	}
	return &k, nil
}

// ErrStale reports cells other than those that an identity was kept for.
var ErrStale = errors.New("its cells were changed or moved after its id was recorded")

// Restore returns the trace that k was kept of, given the cells read and their digest.
func (k *Kept) Restore(cells []trace.Cell, stored Digest) (trace.Trace, error) {
	if k.Check != stored.String() {
		return trace.Trace{}, ErrStale
	}
	if len(k.Begin) == 2 && uint(k.Begin[0]) < uint(len(cells)) {
		cells[k.Begin[0]].Relay = uint8(k.Begin[1])
	}
	return k.Trace(cells)
}
