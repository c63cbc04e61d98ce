package compare

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/internal/text"
)

// A figure is a plot that has been drawn, one column of a paper wide.
type figure struct {
	Name     string // of its files, without the ending
	Caption  string
	svg, pdf []byte
}

// newFigure numbers the name if it is one of several.
func newFigure(f plot.Figure, name string, i, of int, caption string) (drawn figure, err error) {
	if of > 1 {
		name = fmt.Sprint(name, "-", i+1)
	}
	drawn = figure{Name: name, Caption: caption}
	if drawn.svg, err = f.Draw(name + ".svg"); err != nil {
		return drawn, err
	}
	drawn.pdf, err = f.Draw(name + ".pdf")
	return drawn, err
}

// footnote goes with a plot wherever that is copied to.
func (r *Results) footnote() string {
	note := "Bars are 95% intervals. Link: " + r.Link + "."
	if r.ClassicalOnly {
		note += " Classical attacks only."
	}
	return note
}

// An overhead is one kind of cost.
type overhead struct {
	name string
	of   func(defense.Report) float64
}

var overheads = []overhead{
	{"bandwidth", func(cost defense.Report) float64 { return cost.Bandwidth }},
	{"latency", func(cost defense.Report) float64 { return cost.Latency }},
}

// costFigures draws the strongest attack against each overhead, for each test set.
func (r *Results) costFigures() (figures []figure, err error) {
	if r.noDefense() {
		return nil, nil
	}
	sections := r.sections()
	for i, section := range sections {
		for _, o := range overheads {
			f, err := r.costPlot(section, o)
			if err != nil {
				return nil, err
			}
			caption := "The strongest attack against the " + o.name + " overhead"
			if len(sections) > 1 {
				caption += ", tested on " + text.Printable(section[0].Test)
			}
			drawn, err := newFigure(f, o.name, i, len(sections), caption)
			if err != nil {
				return nil, err
			}
			figures = append(figures, drawn)
		}
	}
	return figures, nil
}

func (r *Results) costPlot(section []*Result, o overhead) (plot.Figure, error) {
	m := r.measures()[0]
	p := plot.New("", strings.ToUpper(o.name[:1])+o.name[1:]+" overhead (%)", m.Name+" (%)")
	p.Add(plot.Grid())
	f := plot.Figure{Width: plot.Column, Height: 2.3 * vg.Inch, Panels: []*gonum.Plot{p}}
	f.Note = "Each point is the strongest attack on a defense. " + r.footnote()
	if slices.ContainsFunc(section, (*Result).silent) {
		f.Note += " An attack that named no site is at 0."
	}
	for i, sweep := range groupBy(section, func(r *Result) string { return r.sweep }) {
		slices.SortStableFunc(sweep, func(a, b *Result) int { return cmp.Compare(o.of(a.Cost), o.of(b.Cost)) })
		var s series
		for _, result := range sweep {
			risk := m.Of(result)
			if result.silent() {
				risk = rate{} // or the best defense would be missing
			}
			s.add(100*o.of(result.Cost), risk)
		}
		marks, err := s.addUpright(p, i)
		if err != nil {
			return f, err
		}
		f.Name(sweep[0].sweep, marks...)
	}

	// The margin keeps the points that cost nothing off the axis.
	minValue, maxValue := min(p.X.Min, 0), max(p.X.Max, 10)
	p.X.Min, p.X.Max = minValue-0.04*(maxValue-minValue), maxValue+0.04*(maxValue-minValue)
	p.Y.Min, p.Y.Max = 0, 100
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.Ticks(6), plot.Ticks(5)
	if !r.open() {
		chance := plotter.NewFunction(func(float64) float64 { return 100 * float64(section[0].MajorityBaseline) })
		chance.LineStyle = chanceLine
		p.Add(chance)
		f.Name("majority baseline", chance)
	}
	return f, nil
}

var chanceLine = draw.LineStyle{Color: color.Gray{Y: 110}, Width: 0.6, Dashes: []vg.Length{2, 2}}

// A series is rates with their intervals, as percentages, each at some place on another axis.
type series struct {
	plotter.XYs // the place, and the rate
	plotter.YErrors
}

func (s *series) add(index float64, r rate) {
	if !r.Value.Known() || math.IsNaN(index) {
		return
	}
	s.XYs = append(s.XYs, plotter.XY{X: index, Y: 100 * float64(r.Value)})
	s.YErrors = append(s.YErrors, struct{ Low, High float64 }{100 * float64(r.Value-r.Low), 100 * float64(r.High-r.Value)})
}

func barStyle(i int) draw.LineStyle { return draw.LineStyle{Color: plot.Color(i), Width: 0.6} }

const barCap = 3

// addUpright draws s as the i-th series, with the rate upward, and returns its marks for the key.
func (s *series) addUpright(p *gonum.Plot, i int) ([]gonum.Thumbnailer, error) {
	line, points, err := plotter.NewLinePoints(s.XYs)
	if err != nil {
		return nil, err
	}
	bars, err := plotter.NewYErrorBars(s)
	if err != nil {
		return nil, err
	}
	line.LineStyle, points.GlyphStyle = plot.Line(i), plot.Glyph(i)
	bars.LineStyle, bars.CapWidth = barStyle(i), barCap
	p.Add(bars, points)
	if s.Len() < 2 {
		return []gonum.Thumbnailer{points}, nil
	}
	p.Add(line)
	return []gonum.Thumbnailer{line, points}, nil
}

// addSideways is addUpright with the rate to the right, and no line.
func (s *series) addSideways(p *gonum.Plot, i int) (gonum.Thumbnailer, error) {
	turned := struct {
		plotter.XYs
		plotter.XErrors
	}{XErrors: plotter.XErrors(s.YErrors)}
	for _, point := range s.XYs {
		turned.XYs = append(turned.XYs, plotter.XY{X: point.Y, Y: point.X})
	}
	points, err := plotter.NewScatter(turned)
	if err != nil {
		return nil, err
	}
	bars, err := plotter.NewXErrorBars(turned)
	if err != nil {
		return nil, err
	}
	points.GlyphStyle = plot.Glyph(i)
	bars.LineStyle, bars.CapWidth = barStyle(i), barCap
	p.Add(bars, points)
	return points, nil
}

// The heights in a plot of attacks, in points. Each row is its name, and under that a line for each attack.
const (
	nameHeight   = 15
	attackHeight = 6.5
	axisHeight   = 32
	tallest      = 500
)

// attackFigures draws the first grid, in as many figures as it needs to fit a page.
func (r *Results) attackFigures() (figures []figure, err error) {
	g := r.grids()[0]
	rowHeight := nameHeight + attackHeight*float64(len(g.Attacks))
	parts := slices.Collect(slices.Chunk(g.Rows, max(1, int(tallest/rowHeight))))
	for i, rows := range parts {
		f, err := r.attackPlot(g, rows, rowHeight)
		if err != nil {
			return nil, err
		}
		drawn, err := newFigure(f, "attacks", i, len(parts), "Every attack")
		if err != nil {
			return nil, err
		}
		figures = append(figures, drawn)
	}
	return figures, nil
}

func (r *Results) attackPlot(g grid, rows []gridRow, rowHeight float64) (plot.Figure, error) {
	height := rowHeight * float64(len(rows))
	p := plot.New("", g.Measure+" (%)", "")
	lines := plot.Grid()
	lines.Horizontal.Color = nil
	p.Add(lines)
	f := plot.Figure{Width: plot.Column, Height: vg.Length(height + axisHeight), Panels: []*gonum.Plot{p}, Note: r.footnote()}
	for a, attack := range g.Attacks {
		var s series
		for i, row := range rows {
			s.add(-rowHeight*float64(i)-nameHeight-1-attackHeight*float64(a), row.Cells[a].rate)
		}
		mark, err := s.addSideways(p, a)
		if err != nil {
			return f, err
		}
		f.Name(attack, mark)
	}
	names := rowNames{style: p.X.Tick.Label, pitch: rowHeight}
	for _, row := range rows {
		names.texts = append(names.texts, rowName(g.Axes, row))
	}
	p.Add(names)
	p.HideY()
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 100, -height, 0
	p.X.Tick.Marker = plot.Ticks(5)
	return f, nil
}

func rowName(axes []string, row gridRow) string {
	words := slices.Clone(row.Names)
	for i, axis := range axes {
		if axis != defenseAxis {
			words[i] = strings.ToLower(axis) + " " + words[i]
		}
	}
	return text.Printable(strings.Join(words, ", "))
}

// rowNames writes each row's name at its top, on a band that parts it from the row above.
type rowNames struct {
	texts []string
	style draw.TextStyle
	pitch float64
}

func (n rowNames) Plot(c draw.Canvas, p *gonum.Plot) {
	const band = 10
	_, y := p.Transforms(&c)
	n.style.XAlign, n.style.YAlign = draw.XLeft, draw.YCenter
	for i, name := range plot.Fit(n.texts, c.Size().X-4) {
		top := y(-n.pitch * float64(i))
		area := vg.Rectangle{Min: vg.Point{X: c.Min.X, Y: top - band}, Max: vg.Point{X: c.Max.X, Y: top}}
		c.SetColor(color.Gray{Y: 238})
		c.Fill(area.Path())
		c.FillText(n.style, vg.Point{X: c.Min.X + 2, Y: top - band/2}, name)
	}
}
