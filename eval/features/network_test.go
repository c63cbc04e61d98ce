package features

import (
	"maps"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

// The values are worked by hand. Times are from the first cell, and the last cell is past every slot.
func TestNetworkInputs(t *testing.T) {
	const start = 5_000_000
	cells := []trace.Cell{
		{Time: start, Dir: 1}, {Time: start + 2000, Dir: 1}, {Time: start + 4000, Dir: -1}, {Time: start + 10_000, Dir: 1},
		{Time: start + 50_000, Dir: -1}, {Time: start + 200_050_000, Dir: -1},
	}
	const channel = mtafSlots
	for name, expected := range map[string]map[int]float32{
		"timing":   {0: 1e-6, 1: 0.002, 2: -0.004, 3: 0.01, 4: -0.05, 5: -200.05},
		"timing:2": {0: 1e-6, 1: 0.002},
		"gaps":     {0: 0.002, 1: 0.002, 2: 0.006, 3: 0.04, 4: 200},
		"TAM":      {0: 3, 1800: 1, 1801: 1, 3599: 1},
		"MTAF": {
			0: 3, channel: 10, 2 * channel: 2, 3 * channel: 1.5,
			4 * channel: 1, 6 * channel: 1, 7 * channel: 1,
			4*channel + 2: 1, 6*channel + 2: 1, 7*channel + 2: 1,
			5*channel - 1: 1, 7*channel - 1: 1, 8*channel - 1: 1,
		},
	} {
		set, err := ParseSet(name)
		if err != nil {
			t.Fatal(err)
		}
		var sample Sample
		sample.setCells(cells)
		got := map[int]float32{}
		for i, value := range set.Append([]float32{7}, &sample)[1:] {
			if value != 0 {
				got[i] = value
			}
		}
		if !maps.Equal(got, expected) {
			t.Errorf("%s: got %v, expected %v", name, got, expected)
		}
		if row := set.Append(nil, new(Sample)); len(row) != set.Cols() {
			t.Errorf("%s: an empty trace has %d values", name, len(row))
		}
		if err := sample.load(&trace.Trace{Untimed: true}, set); err == nil {
			t.Errorf("%s took a trace with no times", name)
		}
	}
}
