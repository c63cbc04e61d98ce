//go:build !amd64

package simd

// These are never called, since best never chooses them.
var (
	squares512   func(out []float32, stride int, a, b []float32)
	dots512      func(out []float32, stride int, a, b []float32)
	manhattan512 func(out []float32, stride int, a, b, weights []float32)
	decay512     func(out, in []float32, scale float32)
	step512      func(f, penalty, ki, kj *float32, n int, delta, near float32) int
	partner512   func(f, penalty, ki *float32, n int, top float32) (j int, gap float32)
)
