package features

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortAroundAgreesWithASort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		values, kinds := make([]float64, 2+rng.IntN(200)), 1+rng.IntN(100)
		for i := range values {
			values[i] = float64(rng.IntN(kinds))
		}
		sorted, k := slices.Sorted(slices.Values(values)), rng.IntN(len(values)-1)
		sortAround(values, k)
		if !slices.Equal(values[k:k+2], sorted[k:k+2]) {
			t.Fatalf("at %d: got %v, expected %v", k, values, sorted)
		}
	}
}
