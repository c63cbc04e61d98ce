package compare

// This file refuses what would otherwise fail only after hours of training.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

func (r *runner) validate(ctx context.Context) error {
	if err := r.CheckOptions(len(r.Train), len(r.Test)); err != nil {
		return err
	}
	for _, attack := range r.Attacks {
		sets, err := attack.parseSets(r.Experiment.Setting)
		if err != nil {
			return option.Misusef("%w", err)
		}
		r.sets = append(r.sets, sets)
		if attack.Check == nil {
			continue
		}
		if err := attack.Check(ctx); err != nil {
			return wrapIf(len(r.Attacks) > 1, err, "classifier %.80q", attack.Name)
		}
	}
	for _, in := range slices.Concat(r.Train, r.Test) {
		if err := r.validateDefenses(ctx, in); err != nil {
			return fmt.Errorf("%s: %w", in.Name, err)
		}
	}
	return nil
}

// parseSets returns the attack's set of features, and with two stages that of the first.
func (a Attack) parseSets(setting string) (sets []features.Set, err error) {
	names := []string{cmp.Or(a.ChosenSet, a.Set)}
	if setting == experiment.TwoStage {
		names = []string{cmp.Or(a.ChosenSet, a.KeywordSet, a.Set), cmp.Or(a.ChosenFirstSet, a.FirstSet, "cumul")}
	}
	for _, name := range names {
		set, err := features.ParseSet(name)
		if err != nil {
			return nil, err
		}
		if err := a.CheckChannels(set.Name, set.Channels()); err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// validateDefenses tries every defense on the first trace of in.
func (r *runner) validateDefenses(ctx context.Context, in Input) error {
	if !slices.ContainsFunc(r.Defenses, func(d Defense) bool { return d.Defense != nil }) {
		return nil
	}
	if in.ReadTraces == nil {
		return option.Misusef("it holds features, but a defense needs traces or captures")
	}
	return in.ReadTraces(ctx, false, func(source trace.Reader) error {
		for first, err := range trace.All(source) {
			if err != nil {
				return err
			}
			return r.defendOnce(ctx, first)
		}
		return nil
	})
}

func (r *runner) defendOnce(ctx context.Context, t *trace.Trace) error {
	for _, d := range r.Defenses {
		simulator := defense.Simulator{Options: r.simulation(d)}
		simulator.Copies = 1
		_, err := simulator.Defend(ctx, t)
		if err = cmp.Or(err, simulator.Close()); err != nil {
			return fmt.Errorf("defense %.80q: %w", d.Name, err)
		}
	}
	return nil
}

// validateTrainingSets checks the labels and groups of every training set before the first is trained on.
func (r *runner) validateTrainingSets(trains, tests []*defendedFeatures) error {
	e, firstSetting := r.Experiment, ""
	e.Notes = nil
	for _, train := range trains {
		setting, err := e.CheckInputs(train.getData(r.sets[0]), getAllData(tests, r.sets[0]))
		if err != nil {
			return fmt.Errorf("%s: %w", train.name, err)
		}
		firstSetting = cmp.Or(firstSetting, setting)
		if setting != firstSetting {
			return option.Errorf("only one of %s and %s has background; give both some, or use {setting} %s",
				trains[0].name, train.name, experiment.Closed)
		}
	}
	return nil
}
