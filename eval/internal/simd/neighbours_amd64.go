package simd

// These are in AVX2, which processors with AVX-512 run as well.

//go:noescape
func gapsVector(out, a, b, weights []float32) float32

//go:noescape
func bestCutVector(draws []Draw, ranks []Ranks, cuts *[Cuts]Ranks) uint32
