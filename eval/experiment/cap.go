package experiment

import (
	"slices"

	"github.com/cellshift/cellshift/internal/option"
)

// capBackground leaves out whole groups of background, until at most e.MaxBackground of
// its instances remain. The groups must be shuffled, which makes the choice a random one.
func (d *labeledDataset) capBackground(e *Experiment, groups [][]sample) ([][]sample, error) {
	if e.MaxBackground == 0 || d.setting == Closed {
		return groups, nil
	}
	if d.setting == Natural {
		return nil, option.Misusef("the natural world keeps its real base rates, so it takes no {max-background}")
	}
	monitored := map[string]bool{}
	for _, name := range d.names[1:] {
		monitored[name] = true
	}
	kept, dropped, full := 0, 0, false
	groups = slices.DeleteFunc(groups, func(members []sample) bool {
		if slices.ContainsFunc(members, func(s sample) bool { return monitored[s.label] }) {
			return false
		}
		// Stopping at the first that is too large favours no size of group.
		full = full || kept+len(members) > e.MaxBackground
		if full {
			dropped += len(members)
		} else {
			kept += len(members)
		}
		return full
	})
	if kept == 0 && dropped > 0 {
		return nil, option.Errorf("a background trace and its copies are more than %d instances; raise {max-background}", e.MaxBackground)
	}
	e.Notes.Add("background instances left out by the cap", dropped)
	return groups, nil
}
