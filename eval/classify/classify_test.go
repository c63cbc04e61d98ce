package classify

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cellshift/cellshift/eval/internal/work"
)

func task(tb testing.TB) work.Task { return work.New(tb.Context(), new(atomic.Int64)) }

// blobs returns sizes[c] rows of class c, scattered about a centre in the first
// three features. The other features are noise of very different sizes.
func blobs(seed uint64, width int, spread float64, sizes ...int) (s Set) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for class, n := range sizes {
		for range n {
			row := make([]float32, width)
			for k := range row {
				row[k] = float32(rng.NormFloat64() * spread)
				if k < 3 {
					row[k] += float32(class / []int{1, 3, 9}[k] % 3)
				} else {
					row[k] *= float32(k * k * k)
				}
			}
			s.Rows, s.Class, s.Group = append(s.Rows, row), append(s.Class, class), append(s.Group, len(s.Group))
		}
	}
	return s
}

func guess(tb testing.TB, c Classifier, train Set, test [][]float32) ([]Guess, error) {
	result, err := c.Classify(tb.Context(), Job{Train: train, Test: test})
	return result.Guesses, err
}

// lacking tells a classifier that -1 is a missing value.
type lacking struct{ Classifier }

func (l lacking) Classify(ctx context.Context, job Job) (Result, error) {
	job.Missing = new(float32(-1))
	return l.Classifier.Classify(ctx, job)
}

func accuracy(tb testing.TB, c Classifier, train, test Set) float64 {
	tb.Helper()
	guesses, err := guess(tb, c, train, test.Rows)
	if err != nil {
		tb.Fatal(err)
	}
	right := 0
	for i, g := range guesses {
		right += oneIf(g.Class == test.Class[i])
		if math.IsNaN(float64(g.Score)) {
			tb.Fatalf("row %d has no score", i)
		}
	}
	return float64(right) / float64(len(guesses))
}

func classifiers() map[string]Classifier {
	return map[string]Classifier{
		"svm":    NewSVM(Params{8, 1}),
		"search": &SVM{C: []float64{0.5, 8}, Gamma: []float64{0.25, 1}},
		"knn":    KNN{K: 1},
		"kfp":    KFP{K: 1, Trees: 30},
	}
}

func TestClassifiersLearnOnlyWhatIsThere(t *testing.T) {
	sizes := append([]int{0}, slices.Repeat([]int{17}, 20)...)
	train, test := blobs(1, 4, 0.1, sizes...), blobs(2, 4, 0.1, sizes...)
	shuffled := train
	shuffled.Class = pick(train.Class, rand.New(rand.NewPCG(3, 0)).Perm(len(train.Class)))
	for name, c := range classifiers() {
		if got := accuracy(t, c, train, test); got < 0.95 {
			t.Errorf("%s: accuracy %.2f", name, got)
		}
		if got := accuracy(t, c, shuffled, test); got > 0.15 {
			t.Errorf("%s: accuracy %.2f with shuffled labels", name, got)
		}
	}
}

// A guess may depend neither on the cores nor on what else is tested.
func TestGuessesStandAlone(t *testing.T) {
	train, test := blobs(1, 4, 0.5, smallClass+1, 30, 30), blobs(2, 4, 0.5, 30, 30, 30)
	outlier := slices.Repeat([]float32{-math.MaxFloat32}, 4)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for name, c := range classifiers() {
		runtime.GOMAXPROCS(1)
		want, err := guess(t, c, train, test.Rows)
		runtime.GOMAXPROCS(4)
		got, err2 := guess(t, c, train, append([][]float32{outlier}, test.Rows...))
		if err != nil || err2 != nil || !reflect.DeepEqual(got[1:], want) || math.IsNaN(float64(got[0].Score)) {
			t.Errorf("%s: the guesses differ (%v, %v)", name, err, err2)
		}
	}
}

func TestRowsThatAreAllAlike(t *testing.T) {
	set := blobs(1, 2, 0, 0, 20, 20)
	for i := range set.Rows {
		set.Rows[i] = set.Rows[0]
	}
	for name, c := range classifiers() {
		if got := accuracy(t, c, set, set); got != 0.5 {
			t.Errorf("%s: accuracy %.2f", name, got)
		}
	}
}

// The conditions of optimality are checked from scratch, in double precision.
func TestSVMIsOptimal(t *testing.T) {
	for _, sizes := range [][]int{{1, 1}, {70, 33}, {smallClass + 50, 200}} {
		set := blobs(1, 4, 0.5, sizes...)
		set.Balance = true
		l, err := newLayout(set, true)
		if err != nil {
			t.Fatal(err)
		}
		b := siteGrid{gridSegment: gridSegment{l, SVM{C: []float64{0.01, 0.02, 1, 64}, Gamma: []float64{3}}.points()}}
		for range b.points {
			b.models = append(b.models, l.newModel())
		}
		if err := b.fill(task(t), b.models); err != nil {
			t.Fatal(err)
		}
		var x [][4]float64
		var at []int
		for _, s := range l.classes {
			for row := s.first; row < s.first+s.n; row++ {
				p := l.x.at(row / lanes)[row%lanes:]
				x, at = append(x, [4]float64{float64(p[0]), float64(p[lanes]), float64(p[2*lanes]), float64(p[3*lanes])}), append(at, row)
			}
		}
		for m, point := range b.points {
			c := point.C
			beta, sum := make([]float64, len(x)), 0.0
			for i, row := range at {
				beta[i] = float64(b.models[m].coef.values[row*lanes+1-set.Class[i]])
				sum += beta[i]
			}
			if math.Abs(sum) > 1e-4*c {
				t.Errorf("%v, C %g: the coefficients sum to %g", sizes, c, sum)
			}
			for i := 0; i < len(x); i += 1 + len(x)/400 {
				decision, y := float64(b.models[m].bias[1]), float64(1-2*set.Class[i])
				for j, p := range x {
					if beta[j] != 0 {
						d0, d1, d2, d3 := x[i][0]-p[0], x[i][1]-p[1], x[i][2]-p[2], x[i][3]-p[3]
						decision += beta[j] * math.Exp(-3*(d0*d0+d1*d1+d2*d2+d3*d3))
					}
				}
				share, margin := y*beta[i]/(c*l.classes[set.Class[i]].weight), y*decision
				if share < 0 || share > 1+1e-6 || share < 1-1e-6 && margin < 1-3*tolerance || share > 0 && margin > 1+3*tolerance {
					t.Fatalf("%v, C %g: row %d is at %g of its bound with a margin of %g", sizes, c, i, share, margin)
				}
			}
		}
	}
}

func TestSearchFindsWhatWorks(t *testing.T) {
	// On a chequerboard only a narrow kernel does better than chance.
	set := blobs(1, 2, 0, 0, 400)
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range set.Rows {
		x, y := 4*rng.Float32(), 4*rng.Float32()
		set.Rows[i], set.Class[i] = []float32{x, y}, 1+(int(x)+int(y))%2
	}
	svm := &SVM{C: []float64{0.001, 32}, Gamma: []float64{0.01, 8, 1e6}}
	result, err := svm.Classify(t.Context(), Job{Train: set, Test: set.Rows})
	if err != nil {
		t.Fatal(err)
	}
	if chosen := *result.Chosen; chosen.C < 32 || chosen.Gamma != 8 {
		t.Errorf("chose %v; expected a C of 32 or more, and the gamma 8", chosen)
	}
}

func TestSearchGoesOnWhileTheBestPointIsAtAnEdge(t *testing.T) {
	for _, optimum := range []Params{{4, 0.5}, {0x1p13, 0.5}, {0x1p10, 0x1p-8}, {0x1p-9, 0x1p7}, {0x1p40, 1}} {
		best, err := NewSVM(Params{}).findLeaders(1, func(grid SVM, _ bool) (scores []float64, err error) {
			for _, p := range grid.points() {
				scores = append(scores, 60-math.Abs(math.Log2(p.C/optimum.C))-math.Abs(math.Log2(p.Gamma/optimum.Gamma)))
			}
			return scores, nil
		})
		if expected := (Params{min(optimum.C, maxC), optimum.Gamma}); err != nil || best[0] != expected {
			t.Errorf("found %v and %v; expected %v", best, err, expected)
		}
	}

	// A plateau ends the search, and a given value is never changed.
	best, err := NewSVM(Params{Gamma: 3}).findLeaders(1, func(grid SVM, _ bool) ([]float64, error) {
		return make([]float64, len(grid.points())), nil
	})
	if expected := (Params{0x1p-7, 3}); err != nil || best[0] != expected {
		t.Errorf("on a plateau, found %v and %v; expected %v", best, err, expected)
	}
}

func TestNeighboursMustAgree(t *testing.T) {
	distances, class := []float32{3, 1, 2, 9}, []int{2, 1, 1, Background}
	for k, want := range map[int]int{1: 1, 2: 1, 3: Background, 9: Background} {
		if got := newKNNVoter(k, class, 1).decide(distances); got.Class != want || got.Score != 0.8 {
			t.Errorf("k = %d: got %v", k, got)
		}
	}
}

func TestFoldsAreStratifiedAndKeepGroups(t *testing.T) {
	set := Set{Class: []int{1, 2, 1, 1, 2, 1, 1}, Group: []int{0, 1, 0, 3, 4, 5, 3}}
	folds := set.FoldsInTurn(2)
	want := []Fold{{[]int{0, 1, 2, 5}}, {[]int{3, 4, 6}}}
	if !reflect.DeepEqual(folds, want) || !slices.Equal(folds[0].Train(7), want[1].Test) {
		t.Errorf("got %v, want %v", folds, want)
	}
}

// Each of these would take many minutes.
func TestTrainingEndsWithItsContext(t *testing.T) {
	set := blobs(1, 4, 5, 40_000, 40_000)
	for _, c := range []Classifier{NewSVM(Params{}), KNN{K: 1}, KFP{K: 1, Trees: 5000}} {
		ctx, cancel := context.WithCancel(t.Context())
		job := Job{Train: set, Test: set.Rows, Progress: func(float64) { cancel() }}
		if _, err := c.Classify(ctx, job); !errors.Is(err, context.Canceled) {
			t.Errorf("%T returned %v", c, err)
		}
		cancel()
	}
}
