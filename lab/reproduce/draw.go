package main

import (
	"fmt"
	"slices"
	"strings"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/plot"
)

// A table prints as Markdown. Its first row is the header.
type table []string

func (t *table) add(cells ...any) {
	row := "|"
	for _, cell := range cells {
		row += fmt.Sprintf(" %v |", cell)
	}
	*t = append(*t, row)
	if len(*t) == 1 {
		*t = append(*t, "|"+strings.Repeat("---|", len(cells)))
	}
}

func (t table) String() string { return strings.Join(t, "\n") }

// twoAbreast lays a narrow table out in half as many lines.
func twoAbreast(header []any, rows [][]any) (t table) {
	t.add(slices.Concat(header, header)...)
	half := (len(rows) + 1) / 2
	for i, row := range rows[:half] {
		beside := slices.Repeat([]any{""}, len(header))
		if half+i < len(rows) {
			beside = rows[half+i]
		}
		t.add(slices.Concat(row, beside)...)
	}
	return t
}

// A figure shows percentages against one setting.
type figure struct {
	Title, X, Y string
	Step        float64 // between the ticks of X
	Shares      bool    // the lines are distributions, drawn as stairs from 0 to 100
	Lines       []*line
}

type line struct {
	Name string
	plotter.XYs
	plotter.YErrors
}

func (f *figure) add(name string, x float64, y estimate) {
	if len(f.Lines) == 0 || f.Lines[len(f.Lines)-1].Name != name {
		f.Lines = append(f.Lines, &line{Name: name})
	}
	l := f.Lines[len(f.Lines)-1]
	l.XYs = append(l.XYs, plotter.XY{X: x, Y: y.value})
	l.YErrors = append(l.YErrors, struct{ Low, High float64 }{y.value - y.low, y.high - y.value})
}

// addShares adds the distribution of some sorted percentages.
func (f *figure) addShares(name string, values []float64) {
	f.add(name, 0, exactly(0))
	for i, value := range values {
		f.add(name, value, exactly(100*float64(i+1)/float64(len(values))))
	}
	if len(values) > 0 {
		f.add(name, 100, exactly(100))
	}
}

// panel draws f, and returns the key to its lines.
func (f *figure) panel() (p *gonum.Plot, key []plot.Entry, err error) {
	var named plot.Figure
	p = plot.New(f.Title, f.X, f.Y)
	p.Add(plot.Grid())
	for i, l := range f.Lines {
		stroke, points, err := plotter.NewLinePoints(l.XYs)
		if err != nil {
			return nil, nil, err
		}
		stroke.LineStyle = plot.Line(i)
		if f.Shares {
			stroke.StepStyle = plotter.PostStep
			p.Add(stroke)
			named.Name(l.Name, stroke)
			continue
		}
		bars, err := plotter.NewYErrorBars(l)
		if err != nil {
			return nil, nil, err
		}
		bars.Color, points.GlyphStyle = plot.Color(i), plot.Glyph(i)
		p.Add(stroke, points, bars)
		named.Name(l.Name, stroke, points)
	}
	p.X.Min, p.Y.Min, p.Y.Max = 0, 0, 100
	p.X.Tick.Marker, p.Y.Tick.Marker = every(f.Step), every(20)
	return p, named.Key, nil
}

// draw makes one picture of some figures, which have the same lines.
func draw(path string, figures []figure) error {
	whole := plot.Figure{Width: 7 * vg.Inch, Height: 3.5 * vg.Inch, Columns: min(2, len(figures))}
	for _, f := range figures {
		panel, key, err := f.panel()
		if err != nil {
			return err
		}
		whole.Panels, whole.Key = append(whole.Panels, panel), key
	}
	picture, err := whole.Draw(path)
	if err != nil {
		return err
	}
	return output.Overwrite(path, picture)
}

func every(step float64) gonum.TickerFunc {
	return func(_, most float64) (ticks []gonum.Tick) {
		for at := 0.0; at <= most; at += step {
			ticks = append(ticks, gonum.Tick{Value: at, Label: fmt.Sprint(at)})
		}
		return ticks
	}
}
