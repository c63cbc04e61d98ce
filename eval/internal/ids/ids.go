// Package ids has the checks of an input's ids that experiments and data sets share.
package ids

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// NoteRepeated counts the traces that an input holds twice, as it does beside a conflicted copy of a file.
const NoteRepeated = "traces that repeat the id of an earlier one, and so count twice (merge drops them)"

// ErrLabelHint ends the error for an input with no label at all.
var ErrLabelHint = option.Errorf("name its files LABEL-N or LABEL/N, list captures in a CSV file with {capture-labels}, or, " +
	"if its rows have only the id of their parent, name the file that has the labels with {parents} FILE")

// A Checker remembers the ids of one input. Its zero value is ready.
type Checker struct {
	RepeatCount int
	models      map[uint64]string // by a hash of the id and the group
}

// Add counts a repeated id, and refuses one that an earlier trace has under another model.
// Files with no ids name their traces alike, so an id counts only together with its group.
func (c *Checker) Add(id string, group trace.GroupKey, model string) error {
	if c.models == nil {
		c.models = map[uint64]string{}
	}
	key := 3*xxhash.Sum64String(id) ^ uint64(group)
	earlier, repeated := c.models[key]
	switch {
	case id == "":
	case !repeated:
		c.models[key] = model
	case earlier == model:
		c.RepeatCount++
	default:
		return option.Errorf("the id %.60q is there under the models %.60q and %.60q; choose one with {only-model}",
			id, cmp.Or(earlier, "none"), cmp.Or(model, "none"))
	}
	return nil
}
