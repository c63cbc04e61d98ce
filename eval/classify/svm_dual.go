package classify

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// tolerance is how far from optimal a solution may be, as libsvm measures it.
const tolerance = 1e-3

// overshoot lengthens each step past the best for its two rows. Later steps would have gone that way, so fewer are needed.
const overshoot = 1.3

// A dual is the SVM's dual problem for two classes, y = +1 and y = -1. It
// maximises sum(y*beta) - beta*K*beta/2, where the betas sum to zero and each
// lies between zero and y times c times its row's weight.
type dual struct {
	c    float64
	box  []box // in units of c; empty in padding
	beta []float64
	f    []float32 // the gradient, y - K*beta
	// Each of these is 0 where beta can move that way, and simd.Barred elsewhere.
	up, down []float32
}

type box struct{ low, high, y float64 }

func (d *dual) resize(n int) {
	d.box, d.beta = slices.Grow(d.box[:0], n)[:n], slices.Grow(d.beta[:0], n)[:n]
	d.f, d.up, d.down = grow(d.f, n), grow(d.up, n), grow(d.down, n)
	clear(d.box)
	clear(d.beta)
	clear(d.f)
}

// reset starts the problem of class a against class b. Call raise next.
func (d *dual) reset(a, b span) {
	first := simd.Pad(a.n)
	d.resize(first + simd.Pad(b.n))
	d.c = 0
	for i := range a.n {
		d.box[i], d.f[i] = box{0, a.weightOf(i), 1}, 1
	}
	for i := range b.n {
		d.box[first+i], d.f[first+i] = box{-b.weightOf(i), 0, -1}, -1
	}
}

// bounds returns the least and the greatest value of beta[i].
func (d *dual) bounds(i int) (low, high float64) {
	return d.c * d.box[i].low, d.c * d.box[i].high
}

func (d *dual) set(i int, beta float64) {
	low, high := d.bounds(i)
	d.beta[i], d.up[i], d.down[i] = beta, barredIf(beta >= high), barredIf(beta <= low)
}

func barredIf(barred bool) float32 {
	var bits uint32
	if barred {
		bits = math.Float32bits(simd.Barred)
	}
	return math.Float32frombits(bits)
}

// free reports whether beta[i] is at neither bound.
func (d *dual) free(i int) bool { return d.up[i]+d.down[i] == 0 }

// raise goes on to a greater c. It keeps beta, or scales it with c, whichever is
// nearer the new optimum: while most of it is at a bound, scaling is.
func (d *dual) raise(c float64) {
	var linear, slope float64
	for i, beta := range d.beta {
		linear += beta * d.box[i].y
		slope += beta * float64(d.f[i])
	}
	if ratio := c / d.c; d.c > 0 && (ratio+1)*(linear-slope) < 2*linear {
		for i := range d.box {
			y := d.box[i].y
			d.beta[i] *= ratio
			d.f[i] = float32(y - ratio*(y-float64(d.f[i])))
		}
	}
	d.c = c
	for i, beta := range d.beta {
		d.set(i, beta)
	}
}

// A kernel is a dual's kernel matrix. Each row is made when it is first needed, since most never are.
type kernel struct {
	values []float32
	made   []bool
	fill   func(row []float32, i int)
}

func (k *kernel) reset(n int, fill func(row []float32, i int)) {
	k.values, k.made, k.fill = grow(k.values, n*n), slices.Grow(k.made[:0], n)[:n], fill
	clear(k.made)
}

func (k *kernel) row(i int) []float32 {
	row := k.values[i*len(k.made):][:len(k.made)]
	if !k.made[i] {
		k.fill(row, i)
		k.made[i] = true
	}
	return row
}

// solve runs sequential minimal optimisation, choosing each pair by its
// second-order gain (Fan, Chen and Lin, 2005), and returns the steps taken.
func (d *dual) solve(task work.Task, k *kernel, tolerance float32) (steps int) {
	i := simd.Step(d.f, d.up, d.f, d.f, 0, 0)
	// Rounding can keep the last digits from settling, so there is a limit, as in libsvm.
	const maxSteps = 10_000_000
	for exact := false; steps < maxSteps && d.up[i] == 0; {
		ki, top := k.row(i), d.f[i]
		j, gap := simd.Partner(d.f, d.down, ki, top)
		if gap < tolerance {
			if exact {
				break
			}
			// Step is exact only about its last argument.
			i, exact = simd.Step(d.f, d.up, ki, ki, 0, top), true
			continue
		}
		_, high := d.bounds(i)
		low, _ := d.bounds(j)
		bi, bj := d.beta[i], d.beta[j]
		curvature := 1 - ki[j]
		if curvature < simd.Flat {
			curvature = simd.Flat
		}
		delta := float64(overshoot * (top - d.f[j]) / (2 * curvature))
		if capacity := high - bi; capacity < delta {
			delta = capacity
		}
		if capacity := bj - low; capacity < delta {
			delta = capacity
		}
		// A bound must be met exactly, whatever the rounding.
		if delta != high-bi {
			high = bi + delta
		}
		if delta != bj-low {
			low = bj - delta
		}
		d.set(i, high)
		d.set(j, low)
		i, exact = simd.Step(d.f, d.up, ki, k.row(j), float32(delta), top), false
		steps++
		if steps%4096 == 0 && task.Err() != nil {
			break
		}
	}
	return steps
}

// extremes returns the greatest gradient that can be followed up, and the least
// that can be followed down. At the optimum the first is not above the second.
func (d *dual) extremes() (top, bottom float32) {
	top, bottom = simd.Barred, -simd.Barred
	for i, f := range d.f {
		if v := f + d.up[i]; v > top {
			top = v
		}
		if v := f - d.down[i]; v < bottom {
			bottom = v
		}
	}
	return top, bottom
}

// bias returns the constant term of the decision.
func (d *dual) bias() float64 {
	var sum, n float64
	for i, f := range d.f {
		if d.free(i) {
			sum, n = sum+float64(f), n+1
		}
	}
	if n > 0 {
		return sum / n
	}
	top, bottom := d.extremes()
	return float64(top+bottom) / 2
}
