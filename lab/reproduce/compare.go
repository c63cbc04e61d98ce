package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/experiment"
)

// wholeCircuits keeps each circuit's set-up, which the controls named Aligned examine.
const wholeCircuits = "--from-begin=false"

// A trial is one run of compare. It has one classifier, so that trials can run side by side and are kept one by one.
type trial struct {
	name        string // of the classifier, as a part of the report's name
	spec, train string
	tests       []string // if there are none, train is cross-validated
	open        bool     // the background is trained and tested on
	flags       string
	defense     string // by default none
}

// A result is one row of a comparison.
type result struct {
	compare.Result
	right map[string]float64 // 100 or 0, by the id of each monitored load
}

func (r result) accuracy() estimate  { return percent(r.Accuracy, r.AccuracyLow, r.AccuracyHigh) }
func (r result) tpr() estimate       { return percent(r.TPR, r.TPRLow, r.TPRHigh) }
func (r result) fpr() estimate       { return percent(r.FPR, r.FPRLow, r.FPRHigh) }
func (r result) precision() estimate { return percent(r.Precision, r.PrecisionLow, r.PrecisionHigh) }

func (r result) withinMonitored() estimate {
	return percent(r.WithinMonitored, r.WithinMonitoredLow, r.WithinMonitoredHigh)
}

// gain returns the points of accuracy on monitored loads over a baseline.
func (r result) gain(baseline result) estimate { return meanOf(differences(r.right, baseline.right)) }

// compare returns a result for each test set, or the one of a cross-validation.
func (r *runner) compare(t trial) []result {
	setting := experiment.Closed
	if t.open {
		setting = experiment.MultiLabel
	}
	defense := cmp.Or(t.defense, compare.None)
	flags := fmt.Sprintf("--classifier %s --defense %s --setting %s %s", t.spec, defense, setting, t.flags)
	for _, test := range t.tests {
		flags += " --test " + test
	}
	if len(t.tests) == 0 {
		flags += fmt.Sprint(" --folds ", r.Folds)
	}
	report := filepath.Join("reports", strings.Join([]string{nickname(t.train), t.name, setting, defense}, "_"))
	report = strings.NewReplacer(":", "-", "=", "-").Replace(report)
	line := fmt.Sprint("compare ", t.train, " ", report, " ", flags, " ", wholeCircuits, " --json --force")

	k := r.do(step{name: report, recipe: line, inputs: append([]string{t.train}, t.tests...), work: func(k *kept) error {
		if err := r.cellshiftInto(k, line, r.pythonFlag(t.spec)...); err != nil {
			return err
		}
		return k.keepPredictions(r.path(report))
	}})
	results := make([]result, max(1, len(t.tests)))
	if !r.ended() {
		r.ok(k.decode(results))
	}
	return results
}

// crossValidate is compare for a trial with no test set.
func (r *runner) crossValidate(t trial) result { return r.compare(t)[0] }

func (k *kept) keepPredictions(report string) error {
	var printed compare.Results
	if err := json.Unmarshal([]byte(k.Printed), &printed); err != nil {
		return err
	}
	for _, row := range printed.Results {
		predictions, err := os.ReadFile(filepath.Join(report, row.Predictions))
		if err != nil {
			return err
		}
		k.Predictions = append(k.Predictions, string(predictions))
	}
	return nil
}

// backgroundLabel is how predictions name the background.
const backgroundLabel = "(background)"

func (k *kept) decode(into []result) error {
	var printed compare.Results
	if err := json.Unmarshal([]byte(k.Printed), &printed); err != nil {
		return err
	}
	if len(printed.Results) != len(into) {
		return fmt.Errorf("%s gave %d results in place of %d", k.Recipe, len(printed.Results), len(into))
	}
	for i, row := range printed.Results {
		predictions, err := csv.NewReader(strings.NewReader(k.Predictions[i])).ReadAll()
		if err != nil {
			return err
		}
		into[i] = result{*row, map[string]float64{}}
		for _, p := range slices.Delete(predictions, 0, 1) {
			id, label, predicted := p[0], p[1], p[2]
			switch label {
			case backgroundLabel:
			case predicted:
				into[i].right[id] = 100
			default:
				into[i].right[id] = 0
			}
		}
	}
	return nil
}
