package compare

// This file lays out the results as the page, the LaTeX table and a plot all show them.

import (
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/internal/metrics"
)

// A grid shows one measure, with a column for each attack.
type grid struct {
	Measure string
	Axes    []string // what tells the rows apart
	Attacks []string
	Rows    []gridRow
}

type gridRow struct {
	Names []string // on each axis
	Cost  defense.Report
	Cells []gridCell
}

type gridCell struct {
	rate
	Strongest bool // in its row
}

// An axis is a way in which a grid's rows may differ.
type axis struct {
	name string
	of   func(*Result) string
}

const defenseAxis = "Defense"

// axes lists those on which the results do differ.
func (r *Results) axes() (axes []axis) {
	if r.severalTrains() {
		axes = append(axes, axis{"Trained on", byTrain})
	}
	if len(groupBy(r.Results, byTest)) > 1 {
		axes = append(axes, axis{"Tested on", byTest})
	}
	if r.noDefense() && len(axes) > 0 {
		return axes
	}
	return append([]axis{{defenseAxis, byDefense}}, axes...)
}

// grids returns a grid for each of the measures.
func (r *Results) grids() (grids []grid) {
	axes := r.axes()
	rows := groupBy(r.Results, func(r *Result) [3]string { return [3]string{r.Defense, r.Train, r.Test} })
	for _, m := range r.measures() {
		g := grid{Measure: m.Name}
		for _, a := range axes {
			g.Axes = append(g.Axes, a.name)
		}
		for _, result := range rows[0] {
			g.Attacks = append(g.Attacks, result.Classifier)
		}
		for _, results := range rows {
			g.Rows = append(g.Rows, newGridRow(results, axes, m))
		}
		grids = append(grids, g)
	}
	return grids
}

func newGridRow(results []*Result, axes []axis, m measure) gridRow {
	row := gridRow{Cost: results[0].Cost}
	for _, a := range axes {
		row.Names = append(row.Names, a.of(results[0]))
	}
	strongest := slices.MaxFunc(results, compareStrength)
	for _, result := range results {
		row.Cells = append(row.Cells, gridCell{m.Of(result), result == strongest})
	}
	return row
}

// A rate prints itself as the outputs show it.
type rate metrics.Rate

// Of returns a result's rate.
func (m measure) Of(r *Result) rate { return rate(r.Rate(m.key)) }

func (r rate) Percent() string {
	if !r.Value.Known() {
		return "–"
	}
	return percent(float64(r.Value))
}

func (r rate) Interval() string {
	if !r.Value.Known() {
		return ""
	}
	return fmt.Sprintf("%.1f–%.1f", 100*float64(r.Low), 100*float64(r.High))
}

func (r rate) String() string {
	if !r.Value.Known() {
		return r.Percent()
	}
	return fmt.Sprintf("%s (%s)", r.Percent(), r.Interval())
}

// Start and Span place the interval on a bar.
func (r rate) Start() string { return percent(float64(r.Low)) }
func (r rate) Span() string  { return percent(float64(r.High - r.Low)) }

func percent(fraction float64) string { return defense.Percent(fraction, 1) }

// shorten cuts out the middle of a name, since names that differ mostly do so at one end.
func shorten(name string, maxLength int) string {
	runes := []rune(name)
	if len(runes) <= maxLength {
		return name
	}
	start := maxLength / 3
	return string(runes[:start]) + "…" + string(runes[len(runes)-(maxLength-start-1):])
}
