package simd

// Gaps sets out[k] to the Gap of a[k]-b[k], and returns the sum of those times their weights.
// It is Manhattan for two rows that are not in panels.
func Gaps(out, a, b, weights []float32) float32 {
	_, _, _, _ = a[Lanes-1], out[len(a)-1], b[len(a)-1], weights[len(a)-1]
	if use == plain {
		return gapsGo(out, a, b, weights)
	}
	return gapsVector(out, a, b, weights)
}

func gapsGo(out, a, b, weights []float32) (sum float32) {
	for k, x := range a {
		out[k] = Gap(x - b[k])
		sum += weights[k] * out[k]
	}
	return sum
}
