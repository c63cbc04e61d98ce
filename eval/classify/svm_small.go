package classify

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A cluster is a small class whose rows are kept as whole-number offsets from
// their centre, which multiply twice as fast as floats. With centres m and n,
//
//	|x-y|² = |x-n|² + |y-m|² - |m-n|² - 2(x-m)·(y-n)
//
// and only the last term needs both rows. Offsets keep the terms small, so little is lost when they cancel.
type cluster struct {
	offsets [][]simd.Pair // by panel
	units   []float32     // what 1 stands for in each row's offset
	own     []float32     // the squared distances within the class
}

// offsetLength is the length of every offset in its own units: any element fits 16 bits, and any product 32.
const offsetLength = 32_000

// newCluster moves each row of class c to where its offset can be told exactly, about
// 0.01% of that offset away. All distances are then of one set of points, as the solver needs.
func (l *layout) newCluster(c int) *cluster {
	s, width := l.classes[c], l.x.width
	x, size := l.rows(s), simd.Pad(s.n)
	centre := make([]float32, width)
	for i := range x.count() {
		for at, v := range x.at(i) {
			centre[at/lanes] += v
		}
	}
	for k := range centre {
		centre[k] /= float32(s.n)
		l.centres.at(c / lanes)[k*lanes+c%lanes] = centre[k]
	}

	cl := &cluster{units: make([]float32, size), own: simd.Floats(size * size)}
	for range x.count() {
		cl.offsets = append(cl.offsets, make([]simd.Pair, chunks(width, 2)*lanes))
	}
	for i := range s.n {
		row, offset := x.at(i / lanes)[i%lanes:], cl.offsets[i/lanes][i%lanes:]
		var square float64
		for k, middle := range centre {
			d := float64(row[k*lanes] - middle)
			square += d * d
		}
		// The least unit keeps zero and slow subnormal numbers out of the products.
		unit := max(math.Sqrt(square)/offsetLength, 1e-15)
		cl.units[i] = float32(unit)
		for k, middle := range centre {
			whole := math.RoundToEven(float64(row[k*lanes]-middle) / unit)
			offset[k/2*lanes][k%2] = int16(whole)
			row[k*lanes] = middle + float32(whole*unit)
		}
	}
	squaresWithin(cl.own, x)
	return cl
}

// trainSmall trains the given pairs of small classes, which are in order.
func (t gridSegment) trainSmall(task work.Task, pairs []pair, newCallback func() solutionCallback) error {
	if len(pairs) == 0 {
		return nil
	}
	err := task.Part(0).Each(len(t.classes), func() func(int) {
		return func(c int) {
			if s := &t.classes[c]; s.small() && s.cluster == nil {
				s.cluster = t.newCluster(c)
			}
		}
	})
	if err != nil {
		return err
	}
	// Taking the second classes a panel at a time keeps their rows in the cache.
	byPanel := make([][]pair, t.centres.count())
	for _, p := range pairs {
		byPanel[p.b/lanes] = append(byPanel[p.b/lanes], p)
	}
	for panel, some := range byPanel {
		part := task.Part(float64(len(some)) / float64(len(pairs)))
		if err := t.trainPanel(part, panel, some, newCallback); err != nil {
			return err
		}
	}
	return nil
}

// trainPanel trains pairs whose second classes are all of one panel.
func (t gridSegment) trainPanel(task work.Task, panel int, pairs []pair, newCallback func() solutionCallback) error {
	centres, earlier := t.centres.rows(panel*lanes, lanes), t.centres.rows(0, (panel+1)*lanes)
	between := simd.Floats(lanes * earlier.count() * lanes)
	squaresAcross(between, earlier, centres)
	seconds := chunk(t.classes, panel, lanes)
	fromSeconds := make([][]float32, len(seconds))
	err := task.Part(0).Each(len(seconds), func() func(int) {
		return func(i int) {
			if s := seconds[i]; s.small() {
				fromSeconds[i] = simd.Floats(simd.Pad(s.n) * earlier.count() * lanes)
				squaresAcross(fromSeconds[i], earlier, t.rows(s))
			}
		}
	})
	if err != nil {
		return err
	}

	// A job is the pairs of one first class, whose coefficients lie in the same cache lines. Few classes would make too few jobs.
	var jobs [][]pair
	for i, p := range pairs {
		if i == 0 || p.a != pairs[i-1].a || len(t.classes) <= lanes {
			jobs = append(jobs, nil)
		}
		jobs[len(jobs)-1] = append(jobs[len(jobs)-1], p)
	}
	return task.Each(len(jobs), func() func(int) {
		small, keep := smallPair{}, newCallback()
		var fromFirst []float32
		return func(i int) {
			first := t.classes[jobs[i][0].a]
			fromFirst = grow(fromFirst, lanes*simd.Pad(first.n))
			squaresAcross(fromFirst, centres, t.rows(first))
			for _, p := range jobs[i] {
				second, index := t.classes[p.b], p.b%lanes
				small.measure(first, second, chunk(fromFirst, index, simd.Pad(first.n)),
					chunk(fromSeconds[index], p.a, simd.Pad(second.n)), between[p.a*lanes+index])
				small.train(task, t, p, keep)
			}
		}
	})
}

// A smallPair trains pairs of classes whose kernel matrix fits the cache. The
// distances serve every gamma, and each C starts from the solution of the last.
type smallPair struct {
	dual
	squares []float32 // a square matrix, in which only those across the classes are set
	terms   []simd.Terms
	kernel  kernel
}

// measure finds the squared distances across classes a and b. It is given those from
// each class's rows to the other's centre, and that between the centres.
func (p *smallPair) measure(a, b span, fromA, fromB []float32, between float32) {
	na, n := len(fromA), len(fromA)+len(fromB)
	p.squares, p.terms = grow(p.squares, n*n), slices.Grow(p.terms[:0], n/lanes)[:n/lanes]
	termsA, termsB := p.terms[:na/lanes], p.terms[na/lanes:]
	for i, from := range fromA {
		termsA[i/lanes].Times[i%lanes], termsA[i/lanes].Plus[i%lanes] = -2*a.units[i], from-between
	}
	for i, from := range fromB {
		termsB[i/lanes].Times[i%lanes], termsB[i/lanes].Plus[i%lanes] = b.units[i], from
	}
	for i, x := range a.offsets {
		for j, y := range b.offsets {
			row, column := i*lanes, na+j*lanes
			simd.Products(p.squares[row*n+column:], n, x, y, &termsA[i], &termsB[j])
			simd.Transpose(p.squares[column*n+row:], n, p.squares[row*n+column:])
		}
	}
}

func (p *smallPair) train(task work.Task, t gridSegment, classes pair, keep solutionCallback) {
	sa, sb := t.classes[classes.a], t.classes[classes.b]
	na, nb := simd.Pad(sa.n), simd.Pad(sb.n)
	var gamma float32
	makeRow := func(row []float32, i int) {
		squares := chunk(p.squares, i, na+nb)
		toA, toB := squares[:na], squares[na:]
		if i < na {
			toA = chunk(sa.own, i, na)
		} else {
			toB = chunk(sb.own, i-na, nb)
		}
		simd.Decay(row, toA, gamma)
		simd.Decay(row[na:], toB, gamma)
	}
	for i, point := range t.points {
		if t.startsRun(i) {
			gamma = float32(point.Gamma)
			p.kernel.reset(na+nb, makeRow)
			p.reset(sa, sb)
		}
		p.raise(point.C)
		p.solve(task, &p.kernel, tolerance)
		keep(classes, i, &p.dual)
	}
}
