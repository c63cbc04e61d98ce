package classify

import (
	"math/rand/v2"
	"testing"
)

func TestNeighbourErrorsAreThoseOfAPlainSearch(t *testing.T) {
	// Each feature spans 0 to 4 of its own units, so that scaling is exact and ties are many.
	const missing, width = -7, 4
	rng := rand.New(rand.NewPCG(1, 1))
	draw := func(n int) (set Set, steps [][width]int) {
		for range n {
			row, step := make([]float32, width), [width]int{}
			for k := range row {
				step[k] = rng.IntN(5)
				row[k] = float32(step[k] << (3 * k))
				if step[k] == 2 && rng.IntN(2) == 0 {
					row[k] = missing
				}
			}
			set.Rows, set.Class, steps = append(set.Rows, row), append(set.Class, rng.IntN(3)), append(steps, step)
		}
		return set, steps
	}
	train, trainSteps := draw(700)
	test, testSteps := draw(37)
	got, _, err := NeighbourErrors(t.Context(), train, test, new(float32(missing)))
	if err != nil {
		t.Fatal(err)
	}
	for i, from := range testSteps {
		least, rows, others := 1000, map[int]float64{}, map[int]float64{}
		for j, to := range trainSteps {
			distance := 0
			for k := range to {
				distance += (to[k] - from[k]) * (to[k] - from[k])
			}
			least = min(least, distance)
			rows[distance]++
			if train.Class[j] != test.Class[i] {
				others[distance]++
			}
		}
		if want := others[least] / rows[least]; got[i] != want {
			t.Errorf("row %d: got %g, want %g", i, got[i], want)
		}
	}
}
