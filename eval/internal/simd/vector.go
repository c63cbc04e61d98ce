//go:build amd64 || arm64

package simd

//go:noescape
func squaresVector(out []float32, stride int, a, b []float32)

//go:noescape
func dotsVector(out []float32, stride int, a, b []float32)

//go:noescape
func manhattanVector(out []float32, stride int, a, b, weights []float32)

//go:noescape
func productsVector(out []float32, stride int, a, b []Pair, ta, tb *Terms)

//go:noescape
func transposeVector(out []float32, stride int, in []float32)

//go:noescape
func decayVector(out, in []float32, scale float32)

//go:noescape
func subtractVector(f, in []float32, times float32)

//go:noescape
func stepVector(f, penalty, ki, kj *float32, n int, delta, near float32) int

//go:noescape
func partnerVector(f, penalty, ki *float32, n int, top float32) (j int, gap float32)

//go:noescape
func voteVector(one *Tally, others []Tally, own, theirs, bias []float32)
