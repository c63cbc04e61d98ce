package classify

import (
	"math"
	"reflect"
	"slices"
	"testing"
)

// With two classes the screening is the full score, and with many it must rank the points nearly alike.
func TestScreeningFindsAPointAsGoodAsTheBest(t *testing.T) {
	for _, sizes := range [][]int{{60, 40}, append([]int{0}, slices.Repeat([]int{20}, 20)...)} {
		trial := newTrials(blobs(1, 4, 0.3, sizes...))[0]
		svm := SVM{C: []float64{0.01, 1, 64}, Gamma: []float64{0.01, 1, 100}}
		points := svm.points()
		screened, full := make([]float64, len(points)), make([]float64, len(points))
		if err := svm.screen(task(t), points, trial, screened); err != nil {
			t.Fatal(err)
		}
		err := svm.grid(task(t), points, trial.train, trial.held.Rows, func(point int, guesses []Guess) {
			for i, g := range guesses {
				if g.Class == trial.held.Class[i] {
					full[point]++
				}
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		best := leaders(points, full, 1)[0]
		if !slices.Contains(leaders(points, screened, finalists), best) || len(sizes) == 2 && !slices.Equal(screened, full) {
			t.Errorf("%d classes: screened as %v, scored as %v", len(sizes), screened, full)
		}
	}
}

func TestModelIsTheSameWhateverTheMemoHolds(t *testing.T) {
	set := blobs(1, 4, 0.3, smallClass+1, 20, 20)
	var models []model
	for _, capacity := range []int{0, 10 * smallClass, sharedMemo} {
		l, err := newLayout(set, true)
		if err != nil {
			t.Fatal(err)
		}
		l.memo = newMemo(capacity)
		m := l.newModel()
		if err := (gridSegment{l, []Params{{8, 1}}}).fill(task(t), []model{m}); err != nil {
			t.Fatal(err)
		}
		models = append(models, m)
		same := reflect.DeepEqual(m, models[0])
		if !same || (len(l.memo.lines) == 0) != (capacity == 0) {
			t.Errorf("room for %d: %d lines are kept, and the model is the same is %v", capacity, len(l.memo.lines), same)
		}
	}
}

func TestClusterBarelyMovesItsRows(t *testing.T) {
	l, err := newLayout(blobs(1, 101, 0.3, 30, 30), true)
	if err != nil {
		t.Fatal(err)
	}
	before := slices.Clone(l.x.values)
	l.newCluster(1)
	for i, v := range l.x.values {
		if math.Abs(float64(v-before[i])) > 2e-4 {
			t.Fatalf("element %d went from %g to %g", i, before[i], v)
		}
	}
}
