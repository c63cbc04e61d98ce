package classify

import (
	"math"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/eval/internal/simd"
)

func TestKNNLearnsToIgnoreNoise(t *testing.T) {
	sizes := []int{0, 250, 250, 250}
	if got := accuracy(t, KNN{K: 1}, blobs(1, 40, 0.2, sizes...), blobs(2, 40, 0.2, sizes...)); got < 0.95 {
		t.Errorf("accuracy %.2f", got)
	}
}

func TestKNNAdjustsAsPublished(t *testing.T) {
	// The point is at the origin, and its own class at (1, 1). The others are all
	// as near by the first feature, and two of them are as near overall.
	m := &metric{width: 2, x: paddedRows(11, 2), weights: make([]float32, lanes)}
	l := trainingPoint{point: 10}
	for i, second := range []float32{1.25, 1.25, 4, 4, 4.5} {
		copy(m.x[i], []float32{1, 1})
		copy(m.x[5+i], []float32{0.5, second})
		l.same.rows, l.other.rows = append(l.same.rows, ranked{row: i}), append(l.other.rows, ranked{row: 5 + i})
	}
	weights := m.weights
	weights[0], weights[1] = 1, 1
	newWeightLearner(m).adjust(&l)
	cut := 0.01 * 5 / 5 * (0.2 + 2.0/5)
	if got, want := float64(weights[0]/weights[1]), (1-cut)/(1+cut*2.5/15); math.Abs(got-want) > 1e-6 {
		t.Errorf("the weights' ratio is %g, want %g", got, want)
	}
}

func TestKNNSkipsMissingValues(t *testing.T) {
	train := Set{Rows: [][]float32{{0, 0}, {10, 100}}, Class: []int{1, 2}, Group: []int{0, 1}}
	test := Set{Rows: [][]float32{{6, -1}}, Class: []int{2}}
	if accuracy(t, lacking{KNN{K: 1}}, train, test) != 1 || accuracy(t, KNN{K: 1}, train, test) != 0 {
		t.Error("a missing value counted, or a real one didn't")
	}
}

// unevenMetric has a few heavy features, and many light ones that a sketch leaves out and that still settle who is nearest.
func unevenMetric(t *testing.T, set Set) *metric {
	t.Helper()
	for i, row := range set.Rows {
		row[0], row[1] = float32(i%3), float32(i%2-1)
	}
	m, err := newMetric(task(t), set, -1)
	if err != nil {
		t.Fatal(err)
	}
	for k := range m.width {
		m.weights[k] = 1 / float32(1+k*k)
	}
	if kept := len(m.heaviest()); kept > m.width/2 {
		t.Fatalf("the sketch keeps %d of %d features", kept, m.width)
	}
	return m
}

func (m *metric) measureAll(point []float32) (distances []float32) {
	gaps := simd.Floats(len(m.weights))
	for _, x := range m.x {
		distances = append(distances, simd.Gaps(gaps, point, x, m.weights))
	}
	return distances
}

func TestSketchChangesNoGuess(t *testing.T) {
	for _, background := range []int{0, 100} {
		m := unevenMetric(t, blobs(1, 40, 1, background, 50, 50, 50))
		test, point := blobs(2, 40, 1, 20, 20, 20).Rows, paddedRows(1, m.width)[0]
		for _, k := range []int{1, 3} {
			guesses, err := m.search(task(t), k, test)
			if err != nil {
				t.Fatal(err)
			}
			for i, row := range test {
				m.scale.apply(point, 1, row)
				if want := newKNNVoter(k, m.class, 1).decide(m.measureAll(point)); guesses[i] != want {
					t.Fatalf("%d background rows, k = %d: guessed %v, want %v", background, k, guesses[i], want)
				}
			}
		}
	}
}

func TestShortlistsStartWithTheNearest(t *testing.T) {
	m := unevenMetric(t, blobs(1, 40, 1, 200, 3, 50))
	for point := range m.x {
		distances := m.measureAll(m.x[point])
		bounds := slices.Clone(distances)
		want := [2]nearest{newNearest(advisers), newNearest(advisers)}
		for row, d := range distances {
			bounds[row] *= float32(row%5) / 5
			if row != point {
				want[oneIf(m.class[row] != m.class[point])].offer(d, row)
			}
		}
		var l trainingPoint
		l.prepare(m, point, bounds, simd.Floats(len(m.weights)))
		for i, got := range [][]ranked{l.same.rows, l.other.rows} {
			if got = got[:min(len(got), advisers)]; !slices.Equal(got, want[i].rows) {
				t.Fatalf("point %d: got %v, want %v", point, got, want[i].rows)
			}
		}
	}
}
