package classify

import (
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A layout is a training set, scaled and grouped by class.
type layout struct {
	scaler
	x         panels
	size      int // rows of x, with the padding
	classes   []span
	centres   panels // a row for each class, set with its cluster
	memo      *memo  // of the distances among the large classes
	firstWins bool
}

// A span is one class's rows in a layout. It starts a panel.
type span struct {
	class, first, n int
	weight          float64   // multiplies C
	times           []float64 // how many equal rows each stands for; nil if only itself
	*cluster                  // of a small class that has been trained
}

// weightOf returns what multiplies C for the class's i-th row.
func (s span) weightOf(i int) float64 {
	if s.times == nil {
		return s.weight
	}
	return s.weight * s.times[i]
}

func (s span) small() bool { return s.n <= smallClass }

// A pair is two classes, by their indexes in a layout. The first is the lesser.
type pair struct{ a, b int }

// A pair of classes up to this size is solved with its whole kernel matrix.
const smallClass = simd.MaxSearch / 2

func newLayout(set Set, firstWins bool) (*layout, error) {
	return scaledLayout(set, newScaler(set.Rows, nan), firstWins)
}

func scaledLayout(set Set, scale scaler, firstWins bool) (*layout, error) {
	members := map[int][][]float32{}
	// A tie between two classes goes by the classes' order, so that comes from the rows' and not from the labels.
	var classes []int
	for i, class := range set.Class {
		if members[class] == nil {
			classes = append(classes, class)
		}
		members[class] = append(members[class], set.Rows[i])
	}
	if firstWins {
		slices.Sort(classes)
	}
	l, boost := &layout{scaler: scale, firstWins: firstWins}, set.boost()
	for _, class := range classes {
		s := span{class: class, first: l.size, n: len(members[class]), weight: boost}
		if class == Background {
			s.weight = 1
		}
		l.classes, l.size = append(l.classes, s), l.size+simd.Pad(s.n)
	}
	if l.coefficients() > maxCoefficients {
		return nil, fmt.Errorf("%d labels on %d instances pass the SVM's limit of 2 GiB a model; "+
			"monitor fewer labels, or use another classifier", len(l.classes), len(set.Rows))
	}
	l.x = newPanels(l.size, len(set.Rows[0]))
	l.memo = newMemo(sharedMemo)
	l.centres = newPanels(len(l.classes), l.x.width)
	for _, s := range l.classes {
		l.pack(l.rows(s), members[s.class])
	}
	return l, nil
}

func (l *layout) rows(s span) panels { return l.x.rows(s.first, s.n) }

func (l *layout) coefficients() int { return l.size * simd.Pad(len(l.classes)) }

// A model's decision between classes a < b is its bias plus, over the rows of
// both, coefficient times kernel. Above zero, a wins.
type model struct {
	// coef has a row for each class and a column for each training row: that
	// row's coefficient against that class.
	coef panels
	bias []float32 // at a*classes+b
}

func (l *layout) newModel() model {
	k := len(l.classes)
	return model{newPanels(k, l.size), make([]float32, k*k)}
}

// store keeps the solution for a pair. The first of its betas are those of class a, padded.
func (l *layout) store(m model, p pair, d *dual) {
	m.bias[p.a*len(l.classes)+p.b] = float32(d.bias())
	beta := d.beta
	for _, side := range [][2]int{{p.a, p.b}, {p.b, p.a}} {
		s, against := l.classes[side[0]], side[1]
		column := m.coef.at(against / lanes)[s.first*lanes+against%lanes:]
		for i, v := range beta[:s.n] {
			column[i*lanes] = float32(v)
		}
		beta = beta[simd.Pad(s.n):]
	}
}

// A gridSegment is some points of the grid, in its order, that are trained together.
// The points of one gamma are a run, in which each starts from the solution of the last.
type gridSegment struct {
	*layout
	points []Params
}

type run struct{ from, to int }

func (t gridSegment) startsRun(point int) bool {
	return point == 0 || t.points[point].Gamma != t.points[point-1].Gamma
}

func (t gridSegment) runs() (runs []run) {
	for i := range t.points {
		if t.startsRun(i) {
			runs = append(runs, run{from: i})
		}
		runs[len(runs)-1].to = i + 1
	}
	return runs
}

// A solutionCallback is shown each solution that one goroutine finds. The solutions of a pair's run come together, in order.
type solutionCallback func(p pair, point int, d *dual)

// fill trains every pair of classes, into a model for each point.
func (t gridSegment) fill(task work.Task, models []model) error {
	var pairs []pair
	for a := range t.classes {
		for b := a + 1; b < len(t.classes); b++ {
			pairs = append(pairs, pair{a, b})
		}
	}
	return t.train(task, pairs, func() solutionCallback {
		return func(p pair, point int, d *dual) { t.store(models[point], p, d) }
	})
}

// train solves the given pairs, which are in order, at each point.
func (t gridSegment) train(task work.Task, pairs []pair, newCallback func() solutionCallback) error {
	var small, large []pair
	var smallCost, largeCost float64
	for _, p := range pairs {
		a, b := t.classes[p.a], t.classes[p.b]
		cost := float64(a.n + b.n)
		if a.small() && b.small() {
			small, smallCost = append(small, p), smallCost+cost
		} else {
			large, largeCost = append(large, p), largeCost+2*cost
		}
	}
	share := smallCost / max(1, smallCost+largeCost)
	if err := t.trainSmall(task.Part(share), small, newCallback); err != nil {
		return err
	}
	if len(large)*len(t.points) == 1 {
		t.memo = newMemo(0) // one solution comes back to few of its rows
	}
	// Each run of a large pair starts afresh, so it is a step of its own.
	runs := t.runs()
	steps := len(large) * len(runs)
	step := task.Part((1 - share) / float64(steps))
	return task.Part(0).Each(steps, func() func(int) {
		p, keep := largePair{layout: t.layout, spread: steps < manySteps}, newCallback()
		return func(i int) { p.train(step, t, large[i/len(runs)], runs[i%len(runs)], keep) }
	})
}

// With fewer large steps than this, each also spreads its own work over the cores.
const manySteps = 64

// squaresWithin sets the square matrix out to the squared distances among x.
func squaresWithin(out []float32, x panels) {
	n := x.count() * lanes
	for i := range x.count() {
		simd.Squares(out[(i*n+i)*lanes:], n, x.at(i), x.at(i))
		for j := range i {
			simd.Squares(out[(i*n+j)*lanes:], n, x.at(i), x.at(j))
			simd.Transpose(out[(j*n+i)*lanes:], n, out[(i*n+j)*lanes:])
		}
	}
}

// squaresTo sets the panel out to the squared distances from each row of panel to the rows of x.
func squaresTo(out []float32, x panels, panel []float32) {
	squaresAcross(out, x, panels{panel, x.width})
}

// squaresAcross sets the matrix out to the squared distances from each row of from to each of to.
func squaresAcross(out []float32, from, to panels) {
	n := to.count() * lanes
	for i := range from.count() {
		for j := range to.count() {
			simd.Squares(out[(i*n+j)*lanes:], n, from.at(i), to.at(j))
		}
	}
}
