package classify

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/cellshift/cellshift/eval/internal/simd"
)

func TestTreesFileEachRowWhereItLands(t *testing.T) {
	checkLeaves(t, blobs(1, 9, 0.6, 300, 300, 300))
	checkLeaves(t, blobs(1, 2, 0.2, 1<<16, 300)) // more values than ranks
}

func checkLeaves(t *testing.T, set Set) {
	t.Helper()
	for _, row := range set.Rows {
		row[1] = float32(math.Round(float64(row[1])))
	}
	forest, err := KFP{Trees: 2}.grow(task(t), set, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, tree := range forest {
		if len(tree.rows) != len(set.Rows) {
			t.Fatalf("%d of %d rows are filed", len(tree.rows), len(set.Rows))
		}
		for leaf, end := range tree.ends[1:] {
			for _, row := range tree.rows[tree.ends[leaf]:end] {
				var reached [1]int32
				tree.walk(reached[:], set.Rows[row:row+1])
				if int(reached[0]) != leaf {
					t.Fatalf("row %d is not in its leaf", row)
				}
			}
		}
	}
}

// A small node tries every threshold.
func TestSmallSplitIsThePurest(t *testing.T) {
	for n := 1; 3*n < cutsPerFeature; n++ {
		set := blobs(uint64(n), 1, 1, n, n, n)
		r, _ := newRanking(task(t), set.Rows)
		s := newSplitter(r)
		s.reset(rand.NewPCG(1, 1))
		var drawn []simd.Draw
		for row, class := range set.Class {
			drawn = append(drawn, simd.Draw{Row: int32(row), Tag: uint32(class<<simd.TimesBits | (1 + row%3))})
		}
		want := math.Inf(1)
		for _, cut := range set.Rows {
			var counts [2][3]float64
			for row, x := range set.Rows {
				counts[oneIf(x[0] > cut[0])][set.Class[row]] += float64(1 + row%3)
			}
			var impurity float64
			for _, c := range counts {
				impurity += 2 * (c[0]*c[1] + c[1]*c[2] + c[0]*c[2]) / max(1, c[0]+c[1]+c[2])
			}
			want = min(want, impurity)
		}
		if got, _ := s.bestSplit(drawn); math.Abs(float64(got.impurity)/want-1) > 1e-4 {
			t.Errorf("%d rows: impurity %g, want %g", 3*n, got.impurity, want)
		}
	}
}

// The thresholds that a node samples would miss these rows, on either side of the rest.
func TestForestFindsRareValues(t *testing.T) {
	for _, rare := range []float32{-1, 1} {
		set := blobs(1, 1, 0, 0, 40_000, 4)
		for row, class := range set.Class {
			set.Rows[row][0] = rare * float32(class-1)
		}
		test := Set{Rows: [][]float32{{0}, {rare}}, Class: []int{1, 2}}
		if accuracy(t, KFP{K: 1, Trees: 3}, set, test) != 1 {
			t.Errorf("the rows at %g weren't parted from the rest", rare)
		}
	}
}
