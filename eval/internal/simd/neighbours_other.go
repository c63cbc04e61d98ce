//go:build !amd64 && !arm64

package simd

func gapsVector(out, a, b, weights []float32) float32 { return gapsGo(out, a, b, weights) }

func bestCutVector(draws []Draw, ranks []Ranks, cuts *[Cuts]Ranks) uint32 {
	return bestCutGo(draws, ranks, cuts)
}
