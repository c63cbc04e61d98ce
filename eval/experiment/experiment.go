// Package experiment trains and tests a classifier on tables of features, in
// the settings of the keyword-fingerprinting and CellShift papers, and reports
// how it did. A report depends on the data and the seed, and not on the order of the rows.
package experiment

import (
	"context"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/trace"
)

// The settings.
const (
	Closed      = "closed"       // every instance is monitored
	MultiLabel  = "multi-label"  // a class for each monitored label, and one for the background
	BinaryLabel = "binary-label" // one class for all that is monitored
	TwoStage    = "two-stage"    // is it a query, and if so, for which keyword
	Natural     = "natural"      // a binary classifier for each site, tested on later days
)

// Data is a set of instances.
type Data struct {
	*features.Table
	// First holds the same instances' features for the first of two stages.
	First *features.Table
	// Originals, unless it is nil, are the instances, and a defense made the table's rows of them.
	// RowsOf then lists the rows of each. All are trained on, and the first is tested.
	Originals []features.Instance
	RowsOf    [][]int
}

// An Experiment says how to train and test.
type Experiment struct {
	Classifier classify.Classifier
	// Setting is by default MultiLabel if there is background to train on, and else Closed.
	Setting string
	// Folds applies if there is no test set. If it is 0 there are 10, or as many as the rarest label can fill.
	Folds  int
	FoldBy string // FoldBySeed unless it is FoldByOrder
	// Monitored lists the monitored labels; by default all are. Background lists
	// labels that are read as no label: one alone stands for any number of sites,
	// and several are a site each.
	Monitored, Background []string
	Shuffle               bool // permute the training labels, to show what chance gives
	Seed                  uint64

	// Independent says that inputs which share ids hold different page loads.
	Independent bool
	// SkipBound leaves the Bayes-error bound unknown, which saves its time.
	SkipBound bool

	// BaseRate is the background visits for each monitored one, in r-precision. By default it is 20.
	BaseRate float64
	// MaxBackground, unless it is 0, is the most background instances to take from each set.
	MaxBackground int

	// The natural world's options.
	Sites     int // how many of the most visited to take, unless Monitored names them
	TrainDays int // by default 7, or all of them if there is a test set
	MinTests  int // the fewest test visits that a site needs

	// The rest may be nil.
	Notes    *trace.Notes
	Log      func(message string)
	Progress func(fraction float64)
	// Intercept is called in place of Classifier.Classify, such as to consult a cache. The natural world may bypass it.
	Intercept func(context.Context, classify.Job) (classify.Result, error)
}

// Run trains on train and tests on test, or cross-validates if that is nil.
func (e *Experiment) Run(ctx context.Context, train Data, test *Data) (*Report, error) {
	var tests []Data
	if test != nil {
		tests = []Data{*test}
	}
	reports, err := e.RunEach(ctx, train, nil, tests)
	if err != nil {
		return nil, err
	}
	return reports[0], nil
}

// RunEach trains once, and returns a report for each test set. With no test
// set it returns the one report of a cross-validation. Valid may be nil.
func (e *Experiment) RunEach(ctx context.Context, train Data, valid *Data, tests []Data) ([]*Report, error) {
	datasets, err := e.newDatasets(train, valid, tests)
	if err != nil {
		return nil, err
	}
	reports := make([]*Report, len(datasets))
	for i, d := range datasets {
		reports[i] = &Report{Setting: d.setting, Features: d.width, ClassicalOnly: classify.IsClassical(e.Classifier), dataset: d}
	}
	task := work.Reporting(ctx, e.Progress)
	if datasets[0].setting == Natural {
		return reports, e.natural(task, reports)
	}
	return reports, e.runTrials(ctx, task, datasets, reports)
}

// CheckInputs returns the setting that RunEach would use, or the error that it would return before the first training.
func (e *Experiment) CheckInputs(train Data, tests []Data) (setting string, err error) {
	datasets, err := e.newDatasets(train, nil, tests)
	if err != nil {
		return "", err
	}
	_, err = e.makeAllTrials(datasets)
	return datasets[0].setting, err
}

// classifyJob runs the classifier once on a job's sets, and refuses a result that can't be scored. Its messages
// start with name. In the result, a neighbour is a group of the training set, and no longer a row.
func (e *Experiment) classifyJob(task work.Task, d *labeledDataset, name string, job classify.Job) (classify.Result, error) {
	if len(job.Train.Class) == 0 || slices.Min(job.Train.Class) == slices.Max(job.Train.Class) {
		return classify.Result{}, errOneClass
	}
	ctx := e.fillJob(&job, task, d, name)
	train := e.Classifier.Classify
	if e.Intercept != nil {
		train = e.Intercept
	}
	result, err := train(ctx, job)
	if err != nil {
		return result, err
	}
	if len(result.Guesses) != len(job.Test) {
		return result, fmt.Errorf("the classifier made %d guesses for %d test rows", len(result.Guesses), len(job.Test))
	}
	lastClass := slices.Max(job.Train.Class)
	for i, guess := range result.Guesses {
		if guess.Neighbor > 0 && int(guess.Neighbor) <= len(job.Train.Group) {
			result.Guesses[i].Neighbor = 1 + int32(job.Train.Group[guess.Neighbor-1])
		}
		if guess.Class < 0 || guess.Class > lastClass {
			return result, fmt.Errorf("the classifier guessed class %d, but the classes end at %d", guess.Class, lastClass)
		}
	}
	e.note(result)
	job.Progress(1)
	return result, nil
}

// fillJob fills in all of a job but its sets, and returns the context to do it in.
func (e *Experiment) fillJob(job *classify.Job, task work.Task, d *labeledDataset, name string) context.Context {
	ctx, progress := task.Delegate()
	job.Seed, job.Missing, job.Progress = e.Seed, d.missing, progress
	job.FirstWins = e.FoldBy == FoldByOrder // published results come from libsvm
	if e.Log != nil {
		job.Say = func(text string) { e.Log(name + text) }
	}
	return ctx
}

func (e *Experiment) note(result classify.Result) {
	for _, note := range result.Notes {
		e.Notes.Add(note, 1)
	}
}

func sequence(from, to int) []int {
	rows := make([]int, to-from)
	for i := range rows {
		rows[i] = from + i
	}
	return rows
}
