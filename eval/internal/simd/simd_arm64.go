package simd

// Every arm64 processor that Go runs on has NEON.
func best() isa { return vector }

//go:noescape
func gapsVector(out, a, b, weights []float32) float32

// The forest has no NEON form.
func bestCutVector(draws []Draw, ranks []Ranks, cuts *[Cuts]Ranks) uint32 {
	return bestCutGo(draws, ranks, cuts)
}
