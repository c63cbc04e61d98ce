package classify

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A largePair trains pairs of classes whose kernel matrix is too large to keep:
// 80,000 background rows would need 26 GB. Each round solves for the few rows
// that are furthest from optimal, then brings the gradient of all up to date.
type largePair struct {
	dual
	*layout
	spread bool // use all cores for the gradient

	pair  pair
	gamma float32
	local *memo // of the distances from the pair's small class, which no other pair needs

	part     dual
	working  []int // the rows of part
	chosen   []bool
	gathered []float32
	kernel   kernel
	ranks    [2][]uint64
}

func (p *largePair) train(task work.Task, t gridSegment, classes pair, r run, keep solutionCallback) {
	if classes != p.pair {
		p.pair, p.local = classes, newMemo(localMemo)
	}
	p.reset(t.classes[classes.a], t.classes[classes.b])
	p.gamma, p.working = float32(t.points[r.from].Gamma), p.working[:0]
	for i := r.from; i < r.to; i++ {
		p.raise(t.points[i].C)
		// The number of rounds isn't known, so each counts for a part of what is left.
		left := task.Part(1 / float64(r.to-r.from))
		share := min(0.2, 1000/float64(len(p.f)))
		for task.Err() == nil && p.round(task.Part(0)) {
			left.Part(share).Done()
			left = left.Part(1 - share)
		}
		left.Done()
		keep(classes, i, &p.dual)
	}
}

// round improves the solution, unless it is already optimal.
func (p *largePair) round(task work.Task) (improved bool) {
	top, bottom := p.extremes()
	if top-bottom < tolerance {
		return false
	}
	p.choose(top, bottom)
	n := simd.Pad(len(p.working))
	p.kernel.reset(n, func(row []float32, _ int) { simd.Decay(row, row, p.gamma) })
	squaresWithin(p.kernel.values, p.gather(p.working))
	p.part.resize(n)
	p.part.c = p.c
	for i := range n {
		p.part.set(i, 0)
	}
	for i, row := range p.working {
		p.part.box[i], p.part.f[i] = p.box[row], p.f[row]
		p.part.set(i, p.beta[row])
	}
	// The rows left out will move the optimum, so an early round needn't reach it.
	p.part.solve(task, &p.kernel, max(tolerance/2, (top-bottom)/50))

	var moved []int
	var changes []float32
	for i, row := range p.working {
		if beta := p.part.beta[i]; beta != p.beta[row] {
			moved, changes = append(moved, row), append(changes, float32(beta-p.beta[row]))
			p.set(row, beta)
		}
	}
	if len(moved) == 0 {
		return false
	}
	p.follow(task, moved, changes)
	// The solver's own gradient has less rounding in it, and using it means that
	// rounding alone never asks for another round.
	for i, row := range p.working {
		p.f[row] = p.part.f[i]
	}
	return true
}

// choose picks the working rows: those that the last round left free, since
// nearly any change moves them, and the steepest of the rest in each direction.
func (p *largePair) choose(top, bottom float32) {
	kept := slices.DeleteFunc(p.working, func(row int) bool { return !p.free(row) })
	kept = kept[max(0, len(kept)-simd.MaxSearch*3/4):]
	p.chosen = slices.Grow(p.chosen[:0], len(p.f))[:len(p.f)]
	clear(p.chosen)
	for _, row := range kept {
		p.chosen[row] = true
	}
	size := min(simd.MaxSearch, simd.Pad(len(kept)+max(384, len(kept))))
	rising := p.steepest(&p.ranks[0], size-len(kept), p.up, 1, bottom)
	falling := p.steepest(&p.ranks[1], size-len(kept), p.down, -1, top)
	p.working = kept
	for i := range max(len(rising), len(falling)) {
		for _, ranks := range [][]uint64{rising, falling} {
			if i >= len(ranks) || len(p.working) == size {
				continue
			}
			if row := int(uint32(ranks[i])); !p.chosen[row] {
				p.working, p.chosen[row] = append(p.working, row), true
			}
		}
	}
}

// slack is how far a row's gradient may be from asking for a move, and the row still be worth a place among the working rows.
const slack = 0.1

// steepest returns the n unchosen rows with the greatest sign*f of those that penalty allows, leaving out
// any that fall well short of limit. Each is in the low half of a number whose high half puts it in order.
func (p *largePair) steepest(capacity *[]uint64, n int, penalty []float32, sign, limit float32) []uint64 {
	best := (*capacity)[:0]
	trim := func() {
		slices.Sort(best)
		best = best[:min(n, len(best))]
	}
	floor := sign*limit - slack
	var least float32
	for row, f := range p.f {
		if height := sign*f - floor; height > least && penalty[row] == 0 && !p.chosen[row] {
			best = append(best, uint64(^math.Float32bits(height))<<32|uint64(row))
			if len(best) == 2*n {
				trim()
				least = math.Float32frombits(^uint32(best[n-1] >> 32))
			}
		}
	}
	trim()
	*capacity = best
	return best
}

// locate returns the class of one of the pair's rows, and that row's index in the layout.
func (p *largePair) locate(row int) (class span, index int) {
	a, b := p.classes[p.pair.a], p.classes[p.pair.b]
	if row < simd.Pad(a.n) {
		return a, a.first + row
	}
	return b, b.first + row - simd.Pad(a.n)
}

// gather copies rows into panels, which last until the next call.
func (p *largePair) gather(rows []int) panels {
	p.gathered = grow(p.gathered, simd.Pad(len(rows))*p.x.width)
	out := panels{p.gathered, p.x.width}
	clear(p.gathered[len(rows)/lanes*lanes*p.x.width:])
	for i, row := range rows {
		_, index := p.locate(row)
		out.copyRow(i, p.x, index)
	}
	return out
}
