package features

import (
	"slices"
	"testing"
)

func TestValuesPastTheMemoryLimitAreSpilled(t *testing.T) {
	g := tableBuilder{cols: 3, valueCount: maxInMemoryValues - 5}
	defer g.close()
	var expected []float32
	for i := range 100 {
		row := []float32{float32(i), float32(i % 2), 0}
		expected = append(expected, row...)
		if err := g.add(row); err != nil {
			t.Fatal(err)
		}
	}
	inMemory := 0
	for _, b := range g.blocks[:len(g.blocks)-1] {
		inMemory += len(b.values)
	}
	if inMemory > 5 {
		t.Errorf("%d values of full blocks are in memory, with room for 5", inMemory)
	}
	if got, err := g.join(); err != nil || !slices.Equal(got, expected) {
		t.Errorf("got %v and %v", got, err)
	}
}
