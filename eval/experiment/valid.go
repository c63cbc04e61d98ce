package experiment

// This file adds a validation set to a dataset.

import (
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
)

// newEmpty returns a dataset with d's setting and classes, and no rows.
func (d *labeledDataset) newEmpty() *labeledDataset {
	newEmpty := *d
	newEmpty.Set, newEmpty.samples, newEmpty.label, newEmpty.trained = classify.Set{}, nil, nil, 0
	return &newEmpty
}

func (d *labeledDataset) all() []int { return sequence(0, len(d.Rows)) }

// newValidDataset returns the instances of valid in d's classes. It refuses a set that
// shares a page load with d's training rows, since those may be tested on too.
func (e *Experiment) newValidDataset(d *labeledDataset, valid Data) (*labeledDataset, error) {
	groups, err := e.readGroups(valid)
	if err != nil {
		return nil, err
	}
	v := d.newEmpty()
	groups, err = v.capBackground(e, groups)
	if err != nil {
		return nil, err
	}
	if err := v.add(e, groups, validRole); err != nil {
		return nil, err
	}
	if len(v.Class) == 0 || slices.Min(v.Class) == slices.Max(v.Class) {
		return nil, fmt.Errorf("the %s set has fewer than two of the classes", validRole)
	}
	return v, e.checkDisjoint(inputSamples{trainRole, d.samples[:d.trained]}, inputSamples{validRole, v.samples})
}
