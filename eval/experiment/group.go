package experiment

// This file collects the rows of each page load from the groups and ids that they
// declare. The rows' values never decide a group.

import (
	"cmp"
	"fmt"

	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/trace"
)

// disjointSets is a union-find structure over the integers from 0.
type disjointSets []int

func newDisjointSets(size int) disjointSets { return sequence(0, size) }

func (s disjointSets) find(i int) int {
	for s[i] != i {
		s[i] = s[s[i]]
		i = s[i]
	}
	return i
}

func (s disjointSets) union(a, b int) { s[s.find(a)] = s.find(b) }

// unionByKey joins i to the first index that came with the same key.
func unionByKey[K comparable](sets disjointSets, firstIndex map[K]int, key K, i int) {
	if first, found := firstIndex[key]; found {
		sets.union(i, first)
	} else {
		firstIndex[key] = i
	}
}

// groupKeys are the keys under which other rows may refer to a row's page load.
type groupKeys struct {
	group trace.GroupKey
	// id is the group of a copy that names this row as its parent, but not this row's set or parent.
	id trace.GroupKey
}

func getGroupKeys(in *features.Instance) groupKeys {
	group := cmp.Or(in.Group, in.ID)
	key := trace.HashGroup(group)
	name, origin := trace.SplitGroup(group)
	// A table that numbers both its rows and its groups has two unrelated sequences.
	if name == in.ID || in.ID == "" || text.AllDigits(in.ID) && text.AllDigits(name) {
		return groupKeys{key, key}
	}
	row := trace.Trace{ID: in.ID, Origin: origin}
	return groupKeys{key, trace.HashGroup(row.Group())}
}

// groupSamples returns the sets of samples that must stay on one side of any split, in the order of their first rows.
func groupSamples(samples []sample) (groups [][]sample) {
	sets, firstIndex := newDisjointSets(len(samples)), make(map[trace.GroupKey]int, len(samples))
	for i, s := range samples {
		unionByKey(sets, firstIndex, s.keys.group, i)
	}
	for i, s := range samples {
		if child, found := firstIndex[s.keys.id]; found {
			sets.union(i, child)
		}
	}

	groupNumbers := make([]int, len(samples)) // by root, from 1
	for i, s := range samples {
		root := sets.find(i)
		if groupNumbers[root] == 0 {
			groups = append(groups, nil)
			groupNumbers[root] = len(groups)
		}
		groups[groupNumbers[root]-1] = append(groups[groupNumbers[root]-1], s)
	}
	return groups
}

// inputSamples are the samples of one input.
type inputSamples struct {
	role    string
	samples []sample
}

// checkDisjoint refuses a later input that shares a group or an id with an earlier one.
func (e *Experiment) checkDisjoint(earlier, later inputSamples) error {
	if e.Independent {
		return nil
	}
	seen := make(map[trace.GroupKey]bool, len(earlier.samples))
	for _, s := range earlier.samples {
		seen[s.keys.group], seen[s.keys.id] = true, true
	}
	sharedCount, example := 0, ""
	for _, s := range later.samples {
		if seen[s.keys.group] || seen[s.keys.id] {
			sharedCount++
			example = min(cmp.Or(example, s.ID), s.ID)
		}
	}
	if sharedCount == 0 {
		return nil
	}
	return fmt.Errorf("the %s set overlaps the %s set: %d of its %d instances, such as %.60q, have the id, parent or set of one there; %w",
		later.role, earlier.role, sharedCount, len(later.samples), example,
		option.Errorf("use other page loads, or give {independent} if these are different loads with equal ids"))
}

// checkTrialDisjoint is checkDisjoint for a trial whose training and test rows come from two inputs.
func (e *Experiment) checkTrialDisjoint(d *labeledDataset, t trial) error {
	train, test := d.samples[:d.trained], d.samples[d.trained:]
	if len(t.train) < len(train) {
		train = d.pick(t.train)
	}
	if len(t.test) < len(test) {
		test = d.pick(t.test)
	}
	return e.checkDisjoint(inputSamples{trainRole, train}, inputSamples{testRole, test})
}
