//go:build !amd64 && !arm64

package simd

func best() isa { return plain }

// These are never called, since best never chooses them.
var (
	squaresVector   func(out []float32, stride int, a, b []float32)
	dotsVector      func(out []float32, stride int, a, b []float32)
	manhattanVector func(out []float32, stride int, a, b, weights []float32)
	productsVector  func(out []float32, stride int, a, b []Pair, ta, tb *Terms)
	transposeVector func(out []float32, stride int, in []float32)
	decayVector     func(out, in []float32, scale float32)
	subtractVector  func(f, in []float32, times float32)
	stepVector      func(f, penalty, ki, kj *float32, n int, delta, near float32) int
	partnerVector   func(f, penalty, ki *float32, n int, top float32) (j int, gap float32)
	voteVector      func(one *Tally, others []Tally, own, theirs, bias []float32)
)
