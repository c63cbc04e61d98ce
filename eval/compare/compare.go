// Package compare runs every defense against every attack on the same folds,
// with the attacker trained on defended traces. It renders the results as a page,
// a CSV file, a LaTeX table and plots, and resumes an interrupted run from a cache.
//
// Each result is one experiment on its own features, so none depends on another.
// The command eval is a comparison with one result.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// A Comparison says what to compare, and how.
type Comparison struct {
	Defenses []Defense
	Attacks  []Attack
	// Experiment has the setting, the folds and the seed. Each result runs a copy with its own classifier.
	Experiment experiment.Experiment
	// Simulation is how each defense is run. Its Defense and Seed are not used, and only training takes Copies.
	Simulation defense.Options
	// SkipCosts leaves the cost of None empty, which saves a copy of every trace.
	SkipCosts bool

	// The rest may be nil.
	Cache *Cache
	// Watch is called before the first training, and returns what to call after the last.
	Watch func(progress func() (done, total int64)) (stop func())
	// OnResult is given each result as soon as it is known, with its report, which is too large to keep.
	OnResult func(*Result, *experiment.Report) error
}

// An Input is a set of traces or of features. Only one of its functions is set.
type Input struct {
	Name string
	// ReadTraces makes one pass. The first complete pass is the one to count warnings in.
	ReadTraces func(ctx context.Context, isFirstPass bool, use func(trace.Reader) error) error
	// ReadFeatures returns a table for each set. Features can't be defended.
	ReadFeatures func(ctx context.Context, sets []features.Set) ([]*features.Table, error)
}

// Inputs are what a comparison runs on. Each of Train is tested on each of Test, or cross-validated if there is none.
type Inputs struct {
	Train, Test []Input
	Valid       *Input // for a deep attack; by default it holds out some of the training set
}

func (c *Comparison) simulation(d Defense) defense.Options {
	options := c.Simulation
	options.Defense, options.Seed = d.Defense, c.Experiment.Seed
	return options
}

// A runner is a comparison in progress.
type runner struct {
	*Comparison
	Inputs
	sets [][]features.Set // of each attack; a second one is for the first of two stages

	results      *Results
	noteCounts   map[string]int64 // the greatest count that any result has of each note
	done         atomic.Int64
	stopWatching func()
}

// Run holds the features of one defense at a time.
func (c *Comparison) Run(ctx context.Context, inputs Inputs) (*Results, error) {
	r := &runner{Comparison: c, Inputs: inputs, noteCounts: map[string]int64{}}
	r.results = &Results{simulation: c.Simulation, seed: c.Experiment.Seed}
	if err := r.validate(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if r.stopWatching != nil {
			r.stopWatching()
		}
	}()

	task := work.New(ctx, &r.done).Part(1 / float64(len(r.Defenses)*len(r.Train)*len(r.Attacks)))
	for i, d := range r.Defenses {
		err := r.runDefense(ctx, task, d, i == 0)
		if err = cmp.Or(err, r.simulation(d).Close()); err != nil {
			return nil, wrapIf(d.Defense != nil, err, "defense %.80q", d.Name)
		}
	}
	for note, count := range r.noteCounts {
		c.Experiment.Notes.Add(note, int(count))
	}
	r.results.conclude()
	r.results.notes = c.Experiment.Notes.Lines()
	return r.results, nil
}

// wrapIf puts a prefix before err, if that is needed to say where it arose.
func wrapIf(needed bool, err error, format, name string) error {
	if err == nil || !needed {
		return err
	}
	return fmt.Errorf(format+": %w", name, err)
}

func (r *runner) runDefense(ctx context.Context, task work.Task, d Defense, isFirstPass bool) error {
	inputs := slices.Concat(r.Train, r.Test)
	if r.Valid != nil {
		inputs = append(inputs, *r.Valid)
	}
	var all []*defendedFeatures
	for i, in := range inputs {
		f, err := r.extract(ctx, in, d, i < len(r.Train), isFirstPass)
		if err != nil {
			return err
		}
		defer f.close()
		all = append(all, f)
	}
	trains, others := all[:len(r.Train)], all[len(r.Train):]
	if isFirstPass && len(trains) > 1 {
		if err := r.validateTrainingSets(trains, others[:len(r.Test)]); err != nil {
			return err
		}
	}

	for _, train := range trains {
		for a, attack := range r.Attacks {
			if err := r.runAttack(task, d, a, train, others); err != nil {
				return wrapIf(len(r.Attacks) > 1, err, "classifier %.80q", attack.Name)
			}
		}
	}
	return nil
}

// runAttack trains the a-th attack on one set. The others are the test sets, and then any validation set.
func (r *runner) runAttack(task work.Task, d Defense, a int, train *defendedFeatures, others []*defendedFeatures) error {
	if r.Watch != nil && r.stopWatching == nil {
		r.stopWatching = r.Watch(func() (done, total int64) { return r.done.Load(), work.TotalUnits })
	}
	attack, sets := r.Attacks[a], r.sets[a]
	ctx, progress := task.Delegate()
	e := r.Experiment
	e.Classifier, e.Notes, e.Progress = attack.Classifier, &trace.Notes{}, progress
	if r.Cache != nil {
		e.Intercept = r.Cache.wrap(attack)
	}
	if e.Log != nil && len(r.Attacks)*len(r.Defenses) > 1 {
		e.Log = func(message string) { r.Experiment.Log(attack.Name + " against " + d.Name + ": " + message) }
	}

	tests, data := others[:len(r.Test)], getAllData(others, sets)
	var valid *experiment.Data
	if r.Valid != nil {
		valid = &data[len(tests)]
	}
	reports, err := e.RunEach(ctx, train.getData(sets), valid, data[:len(tests)])
	if err != nil {
		return err
	}
	for note, count := range e.Notes.Counts() {
		r.noteCounts[note] = max(r.noteCounts[note], count)
	}

	if len(tests) == 0 {
		tests = []*defendedFeatures{train}
	}
	for i, report := range reports {
		result := newResult(d, attack, train, tests[i], report)
		result.FeatureSet = sets[0].Name
		r.results.Results = append(r.results.Results, result)
		if r.OnResult == nil {
			continue
		}
		if err := r.OnResult(result, report); err != nil {
			return err
		}
	}
	return nil
}

// CheckOptions refuses a comparison that is empty, too large, or has a setting out of range.
func (c *Comparison) CheckOptions(trainCount, testCount int) error {
	switch {
	case len(c.Defenses) == 0:
		return option.Misusef("name at least one {defense}; %s is no defense", None)
	case len(c.Attacks) == 0:
		return option.Misusef("name at least one {classifier}")
	case trainCount == 0:
		return option.Misusef("there is no set to train on")
	case len(c.Defenses)*len(c.Attacks)*trainCount*max(1, testCount) > MaxResults:
		return option.Misusef("%w", errTooMany)
	}
	for _, d := range c.Defenses {
		if err := c.simulation(d).Check(); err != nil {
			return option.Misusef("{defense} %.80q: %w", d.Name, err)
		}
	}
	return nil
}
