package experiment

// This file trains and tests in each setting but the natural world.

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A round is one fold, or the one training that serves all the test sets.
type round struct {
	dataset *labeledDataset
	name    string // for the user, if there are several
	train   []int
	tested  []sample // of each test set in turn
}

// A foldResult is what came of a round.
type foldResult struct {
	guesses []classify.Guess
	first   []classify.Guess // of the first of two stages
	chosen  []classify.Params
}

// runTrials fills in a report for each dataset. The datasets differ only in their test sets.
func (e *Experiment) runTrials(ctx context.Context, task work.Task, datasets []*labeledDataset, reports []*Report) error {
	trials, err := e.makeAllTrials(datasets)
	if err != nil {
		return err
	}

	folds := len(trials[0])
	firstStages := make([][]prediction, len(reports))
	for fold := range folds {
		r := round{dataset: reports[0].dataset, train: trials[0][fold].train}
		if folds > 1 {
			r.name = fmt.Sprintf("fold %d/%d: ", fold+1, folds)
		}
		for i, report := range reports {
			r.tested = append(r.tested, report.dataset.pick(trials[i][fold].test)...)
		}
		if fold == 0 {
			trainCount := len(r.dataset.trainingSet(r.train).Rows)
			e.warnIfTooLarge(classify.Size{Trainings: folds, Train: trainCount, Test: len(r.tested), Width: r.dataset.width})
		}
		all, err := e.runRound(task.Part(1/float64(folds)), r)
		if err != nil {
			return err
		}
		for i, report := range reports {
			rows := trials[i][fold].test
			own := all.cut(len(rows))
			report.Chosen = append(report.Chosen, own.chosen...)
			d := report.dataset
			report.predictions = d.appendPredictions(report.predictions, fold, rows, d.asLearnt(rows).Class, own.guesses)
			firstStages[i] = d.appendPredictions(firstStages[i], fold, rows, d.pages(rows).Class, own.first)
		}
	}

	for i, report := range reports {
		if folds > 1 {
			report.Folds, report.FoldBy = folds, cmp.Or(e.FoldBy, FoldBySeed)
			if err := report.estimateInstability(ctx, e.Classifier); err != nil {
				return err
			}
		}
		report.score()
		if report.Setting == TwoStage {
			first, _ := metrics.Summarize(report.prepareScoring(firstStages[i]))
			dropSites(&first)
			report.FirstStage = &first
		} else if !e.SkipBound {
			if err := report.bound(ctx, trials[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// cut removes the first n guesses, and returns them.
func (a *foldResult) cut(n int) foldResult {
	own := foldResult{guesses: a.guesses[:n], chosen: a.chosen}
	a.guesses = a.guesses[n:]
	if a.first != nil {
		own.first, a.first = a.first[:n], a.first[n:]
	}
	return own
}

func (a *foldResult) keepChosen(result classify.Result) {
	if result.Chosen != nil {
		a.chosen = append(a.chosen, *result.Chosen)
	}
}

// appendPredictions appends the guesses for a fold's test rows, whose true classes are actual.
func (d *labeledDataset) appendPredictions(predictions []prediction, fold int, rows, actual []int, guesses []classify.Guess) []prediction {
	for i, guess := range guesses {
		outcome := metrics.Outcome{Actual: actual[i], Predicted: guess.Class, Score: guess.Score, Unit: d.Group[rows[i]]}
		predictions = append(predictions, prediction{outcome, rows[i], fold, int(guess.Neighbor) - 1})
	}
	return predictions
}

func (e *Experiment) runRound(task work.Task, r round) (a foldResult, err error) {
	d := r.dataset
	if d.setting == TwoStage {
		return e.twoStages(task, r)
	}
	job := classify.Job{Train: d.trainingSet(r.train), Valid: d.valid.asLearnt(d.valid.all()), Test: valuesOf(r.tested)}
	result, err := e.classifyJob(task, d, r.name, job)
	a.guesses = result.Guesses
	a.keepChosen(result)
	return a, err
}

// trainingSet is asLearnt with the further rows that a defense made of each sample, which keep its class and group.
func (d *labeledDataset) trainingSet(rows []int) classify.Set {
	set := d.asLearnt(rows)
	for i, row := range rows {
		if extraRows := d.samples[row].extraRows; extraRows != nil {
			for _, values := range *extraRows {
				set.Rows, set.Class, set.Group = append(set.Rows, values), append(set.Class, set.Class[i]), append(set.Group, set.Group[i])
			}
		}
	}
	return set
}

func valuesOf(samples []sample) [][]float32 {
	rows := make([][]float32, len(samples))
	for i, s := range samples {
		rows[i] = s.values
	}
	return rows
}

// pages returns these rows as the first of two stages sees them.
func (d *labeledDataset) pages(rows []int) classify.Set {
	set := d.Pick(rows)
	for i, row := range rows {
		set.Rows[i] = d.samples[row].first
		set.Class[i] = min(len(d.label[row]), 1)
	}
	return set
}

// queries returns those of the rows that the second of two stages knows.
func (d *labeledDataset) queries(rows []int) classify.Set {
	return d.Pick(slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return d.label[row] == "" }))
}

// twoStages first tells queries, which have a label, from other pages. Only what
// passes for a query meets the keyword classifier, which knows queries alone.
func (e *Experiment) twoStages(task work.Task, r round) (a foldResult, err error) {
	d := r.dataset
	job := classify.Job{Train: d.pages(r.train), Valid: d.valid.pages(d.valid.all())}
	for _, s := range r.tested {
		job.Test = append(job.Test, s.first)
	}
	first, err := e.classifyJob(task.Part(0.5), d, r.name+"first stage: ", job)
	if err != nil {
		return a, fmt.Errorf("first stage: %w", err)
	}

	job = classify.Job{Train: d.queries(r.train), Valid: d.valid.queries(d.valid.all())}
	for i, s := range r.tested {
		if first.Guesses[i].Class != classify.Background {
			job.Test = append(job.Test, s.values)
		}
	}
	second, err := e.classifyJob(task.Part(0.5), d, r.name+"second stage: ", job)
	if err != nil {
		return a, fmt.Errorf("second stage: %w", err)
	}

	a.first = first.Guesses
	a.guesses = joinStages(first.Guesses, second.Guesses, slices.Contains(job.Train.Class, classify.Background))
	a.keepChosen(first)
	a.keepChosen(second)
	return a, nil
}

// joinStages gives each row that passed the first stage its keyword. Unless some
// queries are background, which makes the second stage open, the first stage's score stands.
func joinStages(first, keywords []classify.Guess, open bool) []classify.Guess {
	guesses := slices.Clone(first)
	for i := range guesses {
		switch g := &guesses[i]; {
		case g.Class != classify.Background && open:
			*g, keywords = keywords[0], keywords[1:]
		case g.Class != classify.Background:
			g.Class, g.Neighbor, keywords = keywords[0].Class, keywords[0].Neighbor, keywords[1:]
		case open:
			g.Score = float32(math.Inf(-1))
		}
	}
	return guesses
}
