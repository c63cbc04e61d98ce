package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGapsAgreesWithGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{Lanes, 2 * Lanes, 71 * Lanes} {
		a, b, weights := random(rng, n), random(rng, n), random(rng, n)
		a[rng.IntN(n)], b[rng.IntN(n)] = float32(math.NaN()), float32(math.NaN())
		got, want := make([]float32, n+1), make([]float32, n+1)
		sum, wantSum := Gaps(got, a, b, weights), gapsGo(want, a, b, weights)
		if !slices.Equal(got, want) || !(math.Abs(float64(sum/wantSum-1)) < 1e-5) {
			t.Errorf("length %d: the sum is %g, want %g, or the gaps differ", n, sum, wantSum)
		}
	}
}

// gini returns the impurity of a parting by its definition.
func gini(draws []Draw, ranks []Ranks, lane int, cut uint16) (impurity float64) {
	for _, above := range []bool{false, true} {
		classes, size := map[uint32]float64{}, 0.0
		for i, d := range draws {
			if ranks[i][lane] > cut == above {
				classes[d.Tag>>TimesBits] += float64(d.Tag & MaxTimes)
				size += float64(d.Tag & MaxTimes)
			}
		}
		if size == 0 {
			return math.Inf(1)
		}
		for _, n := range classes {
			impurity += n * (size - n) / size
		}
	}
	return impurity
}

func TestBestCutIsThePurest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for round := range 200 {
		n, values := 1+rng.IntN(1<<(round%8)), []int{1, 3, MaxRank + 1}[round%3]
		draws, ranks := make([]Draw, n), make([]Ranks, n)
		class, most := uint32(1<<(32-TimesBits)-1), min(MaxTimes, MaxDrawn/n)
		for i := range draws {
			if rng.IntN(1+round%20) == 0 {
				class--
			}
			draws[i].Tag = class<<TimesBits | uint32(most-rng.IntN(most)*(round%2))
			for lane := range Lanes {
				ranks[i][lane] = uint16(MaxRank - rng.IntN(values))
			}
		}
		var cuts [Cuts]Ranks
		want := math.Inf(1)
		for cut := range cuts {
			for lane := range Lanes {
				cuts[cut][lane] = ranks[rng.IntN(n)][lane]
				want = min(want, gini(draws, ranks, lane, cuts[cut][lane]))
			}
		}

		cut, lane, impurity := BestCut(draws, ranks, &cuts)
		for _, got := range []float64{float64(impurity), gini(draws, ranks, lane, cuts[cut][lane])} {
			if got != want && !(math.Abs(got/want-1) < 2e-5) {
				t.Fatalf("round %d: impurity %g, want %g", round, got, want)
			}
		}
		if choice := bestCutGo(draws, ranks, &cuts); choice < infinity && int(choice&choiceMask) != lane*Cuts+cut {
			t.Fatalf("round %d: lane %d and cut %d, but plain Go chooses %d", round, lane, cut, choice&choiceMask)
		}
	}
}
