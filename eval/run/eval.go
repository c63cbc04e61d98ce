package run

import (
	"context"
	"fmt"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/pipeline"
)

// An EvalConfig names an experiment's inputs, which are traces, captures or files of features, and its outputs.
type EvalConfig struct {
	Experiment experiment.Experiment

	Train pipeline.Source
	Tests []pipeline.Source // none for cross-validation
	Valid *pipeline.Source  // for a deep attack; by default it holds out some of Train

	Attack classify.Attack
	// Set names the features, in place of the attack's own. FirstSet is for the first of two stages, likewise.
	Set, FirstSet string

	// The files to write, unless empty. Confusion is drawn if it is named as a plot, and is otherwise CSV.
	// With several test sets, out.csv stands for out-1.csv, out-2.csv and so on.
	Predictions, Plot, Curve, Confusion string

	// Watch is as in compare.Comparison.
	Watch func(progress func() (done, total int64)) (stop func())
}

// Evaluate runs the comparison of one attack with no defense. It returns a
// report for each test set, or the one report of a cross-validation.
func Evaluate(ctx context.Context, config EvalConfig) (reports []*experiment.Report, err error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	attack := compare.Attack{Attack: config.Attack, ChosenSet: config.Set, ChosenFirstSet: config.FirstSet}
	comparison := compare.Comparison{
		Defenses: []compare.Defense{{Name: compare.None}}, Attacks: []compare.Attack{attack},
		Experiment: config.Experiment, SkipCosts: true, Watch: config.Watch,
		OnResult: func(_ *compare.Result, report *experiment.Report) error {
			reports = append(reports, report)
			return nil
		},
	}

	inputs := compare.Inputs{Train: []compare.Input{config.newInput(config.Train)}}
	for _, test := range config.Tests {
		inputs.Test = append(inputs.Test, config.newInput(test))
	}
	if config.Valid != nil {
		inputs.Valid = new(config.newInput(*config.Valid))
	}
	if _, err := comparison.Run(ctx, inputs); err != nil {
		return nil, err
	}

	for i, report := range reports {
		for _, f := range config.listOutputs(i) {
			if err := f.save(report, config.Train.Options.Job); err != nil {
				return nil, err
			}
		}
	}
	return reports, nil
}

// check refuses before the long work what would fail during or after it.
func (c EvalConfig) check() error {
	if c.Confusion != "" && c.Experiment.Setting == experiment.Natural {
		return option.Misusef("the natural world has a classifier for each site, and so no {confusion} matrix")
	}
	if c.Valid != nil && !c.Attack.Deep {
		return option.Misusef("{valid} applies only to a neural network, or to a program of your own")
	}
	for i := range max(1, len(c.Tests)) {
		for _, f := range c.listOutputs(i) {
			if err := f.check(c.Train.Options.Job); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c EvalConfig) newInput(source pipeline.Source) compare.Input {
	if !source.HoldsFeatures() {
		return newTraceInput(source.Name, source)
	}
	read := func(ctx context.Context, sets []features.Set) ([]*features.Table, error) {
		if len(sets) > 1 {
			return nil, fmt.Errorf("%s holds one set of features, but %d are needed; give traces or captures", source.Name, len(sets))
		}
		table, err := ReadFeatures(ctx, source)
		if err != nil {
			return nil, err
		}
		if err := c.Attack.CheckChannels(table.Set, table.Channels()); err != nil {
			return nil, option.Misusef("%w", err)
		}
		if c.Set != "" {
			table = table.Aligned(sets[0].Columns())
			if !sets[0].Fits(table) {
				return nil, option.Misusef("%s already holds features, and they are not those of {set} %s", source.Name, c.Set)
			}
		}
		return []*features.Table{table}, nil
	}
	return compare.Input{Name: source.Name, ReadFeatures: read}
}
