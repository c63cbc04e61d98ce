// Package simd holds the classifiers' inner loops. Each has a plain Go form,
// and a vector form: NEON on arm64, and AVX2 on amd64, where most have one in AVX-512 too.
//
// Matrices come as panels: Lanes rows, stored column by column, so that
// element k of row r is panel[k*Lanes+r]. The length of every vector is a
// positive multiple of Lanes.
package simd

import "unsafe"

// Lanes is the number of rows in a panel.
const Lanes = 16

// Pad rounds n up to a multiple of Lanes.
func Pad(n int) int { return (n + Lanes - 1) &^ (Lanes - 1) }

// Floats returns n zeros that start on a cache line, where vectors load fastest.
func Floats(n int) []float32 {
	s := make([]float32, n+Lanes)
	skip := int(-uintptr(unsafe.Pointer(&s[0])) % 64 / 4)
	return s[skip : skip+n : skip+n]
}

// An isa is an instruction set.
type isa int

const (
	plain  isa = iota
	vector     // AVX2 or NEON
	avx512
)

var use = best()

// tile panics unless out has room for a tile, and b is as long as a.
func tile[T any](out []float32, stride int, a, b []T) {
	_, _, _ = out[(Lanes-1)*stride+Lanes-1], a[Lanes-1], b[len(a)-1]
}

// Squares sets out[r*stride+c] to the squared distance from row r of panel a to
// row c of panel b. It sums squared differences: going by dot products would
// lose the small distances, which matter most, to cancellation.
func Squares(out []float32, stride int, a, b []float32) {
	tile(out, stride, a, b)
	switch use {
	case avx512:
		squares512(out, stride, a, b)
	case vector:
		squaresVector(out, stride, a, b)
	default:
		squaresGo(out, stride, a, b)
	}
}

// Dots sets out[r*Lanes+c] to the dot product of row r of a and row c of b.
func Dots(out, a, b []float32) {
	tile(out, Lanes, a, b)
	switch use {
	case avx512:
		dots512(out, Lanes, a, b)
	case vector:
		dotsVector(out, Lanes, a, b)
	default:
		dotsGo(out, Lanes, a, b)
	}
}

// Manhattan is like Squares for the L1 distance, with a weight for each column.
// A column that is NaN in either row adds nothing.
func Manhattan(out []float32, stride int, a, b, weights []float32) {
	tile(out, stride, a, b)
	_ = weights[len(a)/Lanes-1]
	switch use {
	case avx512:
		manhattan512(out, stride, a, b, weights)
	case vector:
		manhattanVector(out, stride, a, b, weights)
	default:
		manhattanGo(out, stride, a, b, weights)
	}
}

// A Pair is two columns of one row, in a panel of whole numbers.
type Pair [2]int16

// Terms holds a factor and an addend for each row of a panel.
type Terms struct{ Times, Plus [Lanes]float32 }

// Products sets out[r*stride+c] to the dot product of row r of a and row c of b,
// times both rows' factors, plus both addends, or to zero if that is greater.
// The dot product must fit an int32. It takes half the time of Squares, or less.
func Products(out []float32, stride int, a, b []Pair, ta, tb *Terms) {
	tile(out, stride, a, b)
	if use == plain {
		productsGo(out, stride, a, b, ta, tb)
		return
	}
	productsVector(out, stride, a, b, ta, tb)
}

// Transpose sets out[c*stride+r] to in[r*stride+c], for r and c below Lanes.
func Transpose(out []float32, stride int, in []float32) {
	_, _ = out[(Lanes-1)*stride+Lanes-1], in[(Lanes-1)*stride+Lanes-1]
	if use == plain {
		transposeGo(out, stride, in)
		return
	}
	transposeVector(out, stride, in)
}

// Decay sets out[i] to exp(-gamma*in[i]) where in[i] >= 0. No result is below
// 2^-60, which keeps slow subnormal numbers out of what follows.
func Decay(out, in []float32, gamma float32) {
	const log2e = 1.4426950408889634
	_, _ = in[Lanes-1], out[len(in)-1]
	switch use {
	case avx512:
		decay512(out, in, -gamma*log2e)
	case vector:
		decayVector(out, in, -gamma*log2e)
	default:
		decayGo(out, in, -gamma*log2e)
	}
}

// Subtract takes times*in[i] from each f[i].
func Subtract(f, in []float32, times float32) {
	_, _ = f[Lanes-1], in[len(f)-1]
	if use == plain {
		subtractGo(f, in, times)
		return
	}
	subtractVector(f, in, times)
}

// MaxSearch is the longest vector that Step and Partner take. They carry an index
// in the low bits of the value that they maximise, so their choice may also
// fall short of the greatest by one part in 2,000.
const MaxSearch = 1 << 11

// Barred is the penalty that keeps an element from being chosen.
const Barred = -1e30

// Step subtracts delta*(ki-kj) from f, and returns the index of the greatest
// f+penalty-near. The closer near is to that element of f, the finer the choice.
func Step(f, penalty, ki, kj []float32, delta, near float32) int {
	_, _, _ = penalty[len(f)-1], ki[len(f)-1], kj[len(f)-1]
	switch use {
	case avx512:
		return step512(&f[0], &penalty[0], &ki[0], &kj[0], len(f), delta, near)
	case vector:
		return stepVector(&f[0], &penalty[0], &ki[0], &kj[0], len(f), delta, near)
	}
	return stepGo(f, penalty, ki, kj, delta, near)
}

// Flat is the least curvature, 1-ki, that Partner divides by.
const Flat = 1e-7

// Partner returns, with d = max(top-f+penalty, 0), the index of the greatest
// d*d/(1-ki), and the greatest d.
func Partner(f, penalty, ki []float32, top float32) (j int, gap float32) {
	_, _ = penalty[len(f)-1], ki[len(f)-1]
	switch use {
	case avx512:
		return partner512(&f[0], &penalty[0], &ki[0], len(f), top)
	case vector:
		return partnerVector(&f[0], &penalty[0], &ki[0], len(f), top)
	}
	return partnerGo(f, penalty, ki, top)
}

// A Tally is one class's record in its contests, for Lanes rows at once.
type Tally struct {
	Wins   [Lanes]int32
	Margin [Lanes]float32 // the least by which it won; negative if it lost any
}

// Vote holds the contests of one class with others. Contest i is decided in lane c
// by own[i*Lanes+c] + theirs[i*Lanes*Lanes+c] + bias[i]: above zero, one wins.
func Vote(one *Tally, others []Tally, own, theirs, bias []float32) {
	last := len(others) - 1
	_, _, _ = own[last*Lanes+Lanes-1], theirs[last*Lanes*Lanes+Lanes-1], bias[last]
	if use == plain {
		voteGo(one, others, own, theirs, bias)
		return
	}
	voteVector(one, others, own, theirs, bias)
}
