package experiment

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/ids"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// A labeledDataset is an experiment's instances, each with its class. Those to train on
// come first, then those of the test set, if there is one.
type labeledDataset struct {
	classify.Set
	setting    string
	width      int
	missing    *float32 // the value of a feature that a row lacks, if the set has one
	trained    int
	samples    []sample
	label      []string        // of each row; empty if the user calls it background
	names      []string        // of each class
	background map[string]bool // the labels that are read as none
	pool       string          // a label that stands for any number of background sites
	baseRate   float64
	valid      *labeledDataset // has no rows unless a validation set is given
	testName   string          // empty unless there are several test sets
}

// What a set is for, as errors name it.
const (
	trainRole = "training"
	validRole = "validation"
	testRole  = "test"
)

// newDatasets returns a dataset for each test set, all with the same training rows, or the one dataset to cross-validate.
func (e *Experiment) newDatasets(train Data, valid *Data, tests []Data) ([]*labeledDataset, error) {
	if train.Len() == 0 || train.Cols == 0 {
		return nil, errors.New("there are no instances to train on")
	}
	train, valid, tests, err := e.sameColumns(train, valid, tests)
	if err != nil {
		return nil, err
	}
	base, err := e.newTrainingDataset(train)
	if err != nil {
		return nil, err
	}
	base.valid = base.newEmpty()
	if valid != nil {
		base.valid, err = e.newValidDataset(base, *valid)
		if err != nil {
			return nil, err
		}
	}
	if len(tests) == 0 {
		return []*labeledDataset{base}, nil
	}

	datasets := make([]*labeledDataset, len(tests))
	for i, test := range tests {
		d := base.clone()
		if len(tests) > 1 {
			d.testName = fmt.Sprintf("test set %d of %d", i+1, len(tests))
		}
		if err := d.addTests(e, test, valid); err != nil {
			return nil, d.wrapError(err)
		}
		datasets[i] = d
	}
	return datasets, nil
}

// clone returns a copy of d to which rows can be added.
func (d *labeledDataset) clone() *labeledDataset {
	clone := *d
	clone.Rows, clone.Class, clone.Group = slices.Clip(d.Rows), slices.Clip(d.Class), slices.Clip(d.Group)
	clone.samples, clone.label = slices.Clip(d.samples), slices.Clip(d.label)
	return &clone
}

// wrapError names d's test set in err, if it is one of several.
func (d *labeledDataset) wrapError(err error) error {
	if d.testName == "" {
		return err
	}
	return fmt.Errorf("%s: %w", d.testName, err)
}

func (e *Experiment) newTrainingDataset(train Data) (*labeledDataset, error) {
	d := &labeledDataset{setting: e.Setting, width: train.Cols, missing: train.MissingValue()}
	d.baseRate = cmp.Or(e.BaseRate, metrics.DefaultBaseRate)
	groups, err := e.readGroups(train)
	if err != nil {
		return nil, err
	}
	if err := d.chooseClasses(e, groups); err != nil {
		return nil, err
	}
	if groups, err = d.capBackground(e, groups); err != nil {
		return nil, err
	}
	if err := d.add(e, groups, trainRole); err != nil {
		return nil, err
	}
	d.trained = len(d.Rows)
	d.joinSites(0)
	return d, nil
}

func (d *labeledDataset) addTests(e *Experiment, test Data, valid *Data) error {
	samples, err := e.readSamples(test)
	if err != nil {
		return err
	}
	// No guess depends on the other test rows, so their order matters only to the cap.
	groups := groupSamples(samples)
	if e.MaxBackground > 0 {
		shuffleGroups(groups, e.Seed)
	}
	groups, err = d.capBackground(e, groups)
	if err != nil {
		return err
	}
	if err := d.add(e, groups, testRole); err != nil {
		return err
	}
	if d.trained == len(d.Rows) {
		return errors.New("the test set has no instance to test on")
	}
	d.joinSites(d.trained)
	if valid == nil {
		return nil
	}
	return e.checkDisjoint(inputSamples{validRole, d.valid.samples}, inputSamples{testRole, d.samples[d.trained:]})
}

// add gives each sample its class, and each group a number.
func (d *labeledDataset) add(e *Experiment, groups [][]sample, role string) error {
	classOf := map[string]int{}
	for class, name := range d.names {
		classOf[name] = class
	}
	d.reserve(groups)
	for _, members := range groups {
		group := len(d.Rows)
		for _, s := range members {
			label := s.label
			if d.background[label] {
				label = ""
			}
			class := classOf[label]
			if class == classify.Background && label != "" && e.Monitored == nil && d.setting != Natural {
				if d.setting == Closed {
					return option.Errorf("the %s set has the label %.60q, and the training set has no instance of it; "+
						"name the labels to keep with {monitored}", role, label)
				}
				e.Notes.Add(role+" instances taken as background, since no training instance has their label", 1)
			}
			if class == classify.Background && d.setting == Closed {
				e.Notes.Add("background instances left out of the closed world", 1)
				continue
			}
			d.Rows, d.Class, d.Group = append(d.Rows, s.values), append(d.Class, class), append(d.Group, group)
			d.samples, d.label = append(d.samples, s), append(d.label, label)
		}
	}
	return nil
}

// reserve spares the copies that appending millions of rows would leave behind.
func (d *labeledDataset) reserve(groups [][]sample) {
	n := 0
	for _, members := range groups {
		n += len(members)
	}
	d.Rows, d.Class, d.Group = slices.Grow(d.Rows, n), slices.Grow(d.Class, n), slices.Grow(d.Group, n)
	d.samples, d.label = slices.Grow(d.samples, n), slices.Grow(d.label, n)
}

func (d *labeledDataset) pick(rows []int) []sample {
	samples := make([]sample, len(rows))
	for i, row := range rows {
		samples[i] = d.samples[row]
	}
	return samples
}

// matchAll makes sure that all the sets hold the same features.
func (e *Experiment) matchAll(train Data, valid *Data, tests []Data) error {
	others, roles := slices.Clone(tests), slices.Repeat([]string{testRole}, len(tests))
	if valid != nil {
		others, roles = append(others, *valid), append(roles, validRole)
	}
	// One set can widen the training set, after which the earlier ones need widening too.
	for range 2 {
		for i, other := range others {
			if err := errors.Join(e.match(train.Table, other.Table, roles[i]), e.match(train.First, other.First, roles[i])); err != nil {
				return err
			}
		}
	}
	for _, other := range others {
		if labels := train.Classes.Differing(other.Classes); len(labels) > 0 {
			note := fmt.Sprintf("labels matched by name since the two files number them differently, such as %.60q", labels[0])
			e.Notes.Add(note, len(labels))
		}
	}
	return nil
}

// match makes sure that two tables hold the same features.
func (e *Experiment) match(train, test *features.Table, role string) error {
	switch {
	case train == nil:
	case train.Names == nil || test.Names == nil:
		// Only libsvm text, which has no names, may leave out its last zeros.
		for _, pair := range [][2]*features.Table{{train, test}, {test, train}} {
			if pair[0].Names == nil {
				e.Notes.Add("columns of zeros added to libsvm text to match the other set", max(0, pair[1].Cols-pair[0].Cols))
				if err := pair[0].Widen(pair[1].Cols); err != nil {
					return err
				}
			}
		}
		fallthrough
	case train.Cols != test.Cols:
		if train.Cols != test.Cols {
			return option.Errorf("the training set has %d features and the %s set %d; "+
				"make both with the same {set}", train.Cols, role, test.Cols)
		}
	default:
		for i, name := range train.Names {
			if !strings.EqualFold(name, test.Names[i]) {
				return option.Errorf("feature %d is %.40q in the training set and %.40q in the %s set; "+
					"make both with the same {set}", i+1, name, test.Names[i], role)
			}
		}
	}
	return nil
}

// findLabels returns the labels that the user named, however they are spaced and their accents encoded.
func findLabels(names []string, present map[string]bool, kind string) (map[string]bool, error) {
	spellings := map[string][]string{}
	for label := range present {
		plain := list.Plain(label)
		spellings[plain] = append(spellings[plain], label)
	}
	found := map[string]bool{}
	for _, name := range names {
		labels := spellings[list.Plain(name)]
		if labels == nil && name != "" {
			return nil, fmt.Errorf("no training instance has the %s label %.60q", kind, name)
		}
		for _, label := range labels {
			found[label] = true
		}
	}
	delete(found, "")
	return found, nil
}

// chooseClasses settles the monitored labels and the setting, from the training set.
func (d *labeledDataset) chooseClasses(e *Experiment, groups [][]sample) (err error) {
	present := map[string]bool{}
	for _, members := range groups {
		for _, s := range members {
			present[s.label] = true
		}
	}
	if d.background, err = findLabels(e.Background, present, "background"); err != nil {
		return err
	}
	for label := range d.background {
		delete(present, label)
		present[""] = true
		if len(d.background) == 1 {
			d.pool = label
		}
	}
	monitored := maps.Clone(present)
	delete(monitored, "")
	if e.Monitored != nil {
		if monitored, err = findLabels(e.Monitored, present, "monitored"); err != nil {
			return err
		}
	}
	d.names = append([]string{""}, slices.SortedFunc(maps.Keys(monitored), trace.CompareLabels)...)
	open := len(present) > len(monitored)
	if d.setting == "" {
		d.setting = Closed
		if open {
			d.setting = MultiLabel
		}
	}
	switch {
	case len(monitored) == 0:
		return fmt.Errorf("no training instance has a label; %w", ids.ErrLabelHint)
	case len(d.names) > classify.MaxClasses:
		return option.Errorf("there are more than %d labels; name the monitored ones with {monitored}", classify.MaxClasses-1)
	case d.setting == Closed && len(monitored) == 1:
		return fmt.Errorf("%.60q is the only label, and a closed world needs two", d.names[1])
	case d.setting == TwoStage && !present[""]:
		return option.Errorf("the first stage needs pages that are not queries: " +
			"instances with no label, or with one that {background} names")
	case (d.setting == MultiLabel || d.setting == BinaryLabel) && !open:
		return option.Errorf("an open world needs background, but every label is monitored; use {monitored} or {background}")
	}
	return nil
}
