package plot

import (
	"fmt"
	"image/color"
	"maps"
	"slices"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/cellshift/cellshift/trace"
)

// A Lane is one view of a circuit.
type Lane struct {
	Name    string
	Cells   []trace.Cell
	Untimed bool
}

// shownCells is as many as can be told apart side by side.
const shownCells = 250

// Circuit returns two plots of the lanes' first cells, by time and by order.
// If a lane has no times, there is only the second.
// Each lane starts at its first request.
func Circuit(title string, lanes []Lane) []*gonum.Plot {
	since := "the first BEGIN"
	if first := (trace.Trace{Cells: lanes[0].Cells}); first.FindLoadStart() < 0 {
		since = "the first cell"
	}
	byTime, byOrder := New(title, "seconds since "+since, ""), New("", "cells since "+since, "")
	var names []gonum.Tick
	for i, lane := range lanes {
		load := trace.Trace{Cells: lane.Cells}
		load.Trim(nil)
		cells, y := load.Cells[:min(len(load.Cells), shownCells)], float64(-i)
		names = append(names, gonum.Tick{Value: y, Label: lane.Name})
		byTime.Add(ticks{cells, y, func(n int) float64 { return float64(cells[n].Time-cells[0].Time) / 1e6 }})
		byOrder.Add(ticks{cells, y, func(n int) float64 { return float64(n) }})
	}
	byTime.Legend.Add("to the server", swatch{dirColor(trace.ToServer)})
	byTime.Legend.Add("to the client", swatch{dirColor(trace.ToClient)})
	byTime.Legend.Top, byTime.Legend.YOffs = true, 20
	byTime.Title.Padding = 10
	plots := []*gonum.Plot{byTime, byOrder}
	if slices.ContainsFunc(lanes, func(l Lane) bool { return l.Untimed }) {
		byOrder.Title, byOrder.Legend = byTime.Title, byTime.Legend
		plots = plots[1:]
	}
	for _, p := range plots {
		p.Y.Tick.Marker, p.Y.Width, p.Y.Tick.Length = gonum.ConstantTicks(names), 0, 0
		p.Y.Color, p.X.Tick.Marker = color.Transparent, Ticks(9)
	}
	return plots
}

func dirColor(dir int8) color.Color { return Color(int(dir+1) / 2) }

// ticks draws a stroke up from y for each cell to the server, and down for each to the client.
type ticks struct {
	cells []trace.Cell
	y     float64
	x     func(cell int) float64
}

func (t ticks) Plot(c draw.Canvas, p *gonum.Plot) {
	x, y := p.Transforms(&c)
	c.StrokeLine2(draw.LineStyle{Color: color.Gray{Y: 200}, Width: 0.5}, c.Min.X, y(t.y), c.Max.X, y(t.y))
	for i, cell := range t.cells {
		c.StrokeLine2(draw.LineStyle{Color: dirColor(cell.Dir), Width: 1.2}, x(t.x(i)), y(t.y), x(t.x(i)), y(t.y+0.36*float64(cell.Dir)))
	}
}

func (t ticks) DataRange() (xmin, xmax, ymin, ymax float64) {
	if len(t.cells) > 0 {
		xmax = t.x(len(t.cells) - 1)
	}
	return 0, max(xmax, 1e-3), t.y - 0.45, t.y + 0.45
}

type swatch struct{ color color.Color }

func (s swatch) Thumbnail(c *draw.Canvas) {
	c.StrokeLine2(draw.LineStyle{Color: s.color, Width: 3}, c.Min.X, c.Center().Y, c.Max.X, c.Center().Y)
}

// Histogram plots how many traces have each value, which is not negative. The
// largest hundredth, if it would squeeze the rest, shares the last bar.
func Histogram(title, unit string, counts map[int64]int64) *gonum.Plot {
	var total, below, top, most int64
	for _, n := range counts {
		total += n
	}
	for _, most = range slices.Sorted(maps.Keys(counts)) {
		if 100*below < 99*total {
			top = most
		}
		below += counts[most]
	}
	if most <= 2*top {
		top = most
	} else {
		unit += fmt.Sprintf(" (the last bar holds all above it, up to %d)", most)
	}
	width := int64(roundStep(max(float64(top)/80, 1)))
	bars := &plotter.Histogram{Bins: make([]plotter.HistogramBin, top/width+1), Width: float64(width), FillColor: Color(0)}
	bars.Color, bars.LineStyle.Width = color.White, vg.Points(0.5)
	for i := range bars.Bins {
		bars.Bins[i].Min, bars.Bins[i].Max = float64(int64(i)*width), float64(int64(i+1)*width)
	}
	for value, n := range counts {
		bars.Bins[min(value, top)/width].Weight += float64(n)
	}
	p := New(title, unit, "traces")
	p.Add(bars)
	p.X.Tick.Marker = Ticks(9)
	p.Y.Tick.Marker = gonum.TickerFunc(func(low, high float64) []gonum.Tick {
		return slices.DeleteFunc(Ticks(9).Ticks(low, max(2*high, 9)), func(t gonum.Tick) bool { return t.Value > high })
	})
	return p
}
