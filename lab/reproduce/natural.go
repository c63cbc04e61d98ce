package main

// Figure 5 of the CellShift paper.

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/trace"
)

// A survey is the result of each site's classifier.
type survey []experiment.Site

// A measure is a panel of the figure.
type measure struct {
	name string
	of   func(experiment.Site) float64
}

var (
	recall           = measure{"recall", func(s experiment.Site) float64 { return float64(s.TPR) }}
	precision        = measure{"precision", func(s experiment.Site) float64 { return float64(s.Precision) }}
	averagePrecision = measure{"average precision", func(s experiment.Site) float64 { return float64(s.AveragePrecision) }}
	tunedPrecision   = measure{"best precision at 20% recall", func(s experiment.Site) float64 { return float64(s.BestPrecision) }}
)

// percentages leaves out the sites with nothing to count, such as the precision of a classifier that flags no load.
func (s survey) percentages(m measure) map[string]float64 {
	values := map[string]float64{}
	for _, site := range s {
		if value := m.of(site); !math.IsNaN(value) {
			values[site.Label] = 100 * value
		}
	}
	return values
}

func (s survey) gain(baseline survey, m measure) estimate {
	return meanOf(differences(s.percentages(m), baseline.percentages(m)))
}

// undated lets a later run of the same day be the test set.
func (r *runner) undated(set string) string {
	return r.edit(set, "undated", func(t *trace.Trace) { t.Day = 0 })
}

// survey trains an SVM for each site. Eval does it, since this setting has no accuracy for compare to compare.
func (r *runner) survey(m *method) survey {
	train, test := r.undated(r.trainingSet(m, usualFactor)), r.undated(entries)
	line := fmt.Sprintf("eval %s --test %s --setting natural --min-tests 1 %s --json", train, test, wholeCircuits)
	k := r.do(step{name: "reports/natural_" + m.name, recipe: line, inputs: []string{train, test}, work: func(k *kept) error {
		return r.cellshiftInto(k, line)
	}})
	var report experiment.Report
	if !r.ok(nil) || !r.ok(json.Unmarshal([]byte(k.Printed), &report)) {
		return nil
	}
	return report.Sites
}

func naturalWorld(r *runner) {
	methods := []*method{repeated, retracer, morphed, refined}
	surveys := sideBySide(methods, r.survey)

	measures := []measure{precision, recall, averagePrecision, tunedPrecision}
	printed := []string{"30, 22, 14", "19, 24, 11", "21, 66, 30", ""}
	var t table
	t.add("Median over sites", "Precision", "Recall", "Average precision", "Best precision at 20% recall", "In the paper: the first three")
	for _, m := range measures {
		r.found.Figures = append(r.found.Figures, figure{X: m.name + " (%)", Y: "sites up to it (%)", Step: 20, Shares: true})
	}
	for i, method := range methods {
		row := []any{method.title}
		for j, m := range measures {
			values := slices.Sorted(maps.Values(surveys[i].percentages(m)))
			r.found.Figures[j].addShares(method.title, values)
			row = append(row, median(values))
		}
		t.add(append(row, printed[i])...)
	}
	r.found.Text = t.String()

	online, retraced, paper, better := surveys[0], surveys[1], surveys[2], surveys[3]
	leads := func(s survey) []estimate {
		return all(s.gain(online, recall), s.gain(retraced, recall), s.gain(online, averagePrecision), s.gain(retraced, averagePrecision))
	}
	r.claim("In a natural world TraceMorph beats repeating and Retracer in recall and in average precision", leads(paper),
		control{"With `refined`", func() []estimate { return leads(better) }})
	r.claim("Repeating is more precise there than TraceMorph", all(online.gain(paper, precision)),
		control{"At each one's best threshold", func() []estimate { return all(online.gain(paper, tunedPrecision)) }})
}

func median(sorted []float64) string {
	if len(sorted) == 0 {
		return "–"
	}
	middle := sorted[(len(sorted)-1)/2 : len(sorted)/2+1]
	return fmt.Sprintf("%.0f", stat.Mean(middle, nil))
}
