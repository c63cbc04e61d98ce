package classify

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/setting"
)

// KNN is the k-nearest-neighbours attack of Wang et al. (2014), which learns a
// weight for each feature of an L1 distance.
type KNN struct {
	K int // neighbours that must agree
}

var knnEntry = entry{
	Name: "knn",
	Help: "Wang's k-NN: nearest neighbours by a distance with learned weights",
	New: func() (Attack, []setting.Setting) {
		c := &KNN{K: 1}
		return Attack{Classifier: c, Set: "knn"}, []setting.Setting{neighboursSetting(&c.K)}
	},
}

func neighboursSetting(k *int) setting.Setting {
	return setting.Setting{Name: "k", Help: "the `N` nearest neighbours must agree", Value: setting.Count(k, 1000)}
}

// pointBlock is how many points meet the training rows in one pass.
const pointBlock = 2 * lanes

// Classify learns the weights in one round over the training set, in random order.
// A feature that a row lacks adds nothing to its distances.
func (c KNN) Classify(ctx context.Context, job Job) (Result, error) {
	task := work.Reporting(ctx, job.Progress)
	rng := rand.New(rand.NewPCG(job.Seed, 0))
	n, missing := len(job.Train.Rows), nan
	if job.Missing != nil {
		missing = *job.Missing
	}
	order := rng.Perm(n)
	m, err := newMetric(task.Part(0), job.Train.Pick(order), missing)
	if err != nil {
		return Result{}, err
	}
	for k := range m.width {
		m.weights[k] = 0.5 + rng.Float32()
	}
	learning := float64(n) / float64(n+2*len(job.Test))
	if err := m.learn(task.Part(learning)); err != nil {
		return Result{}, err
	}
	guesses, err := m.search(task.Part(1-learning), c.K, job.Test)
	if err != nil {
		return Result{}, err
	}
	for i, guess := range guesses {
		guesses[i].Neighbor = 1 + int32(order[guess.Neighbor-1])
	}
	return Result{Guesses: guesses}, nil
}

// A metric is a weighted L1 distance to the training rows.
type metric struct {
	scale   scaler
	width   int
	x       [][]float32 // scaled, and padded to whole vectors
	class   []int
	weights []float32 // padded likewise
	spread  []float32 // by feature, how far apart two rows usually are
}

func newMetric(task work.Task, train Set, missing float32) (*metric, error) {
	n, width := len(train.Rows), len(train.Rows[0])
	m := &metric{
		scale: newScaler(train.Rows, missing), width: width, x: paddedRows(n, width), class: train.Class,
		weights: simd.Floats(simd.Pad(width)), spread: make([]float32, width),
	}
	err := task.Each(n, func() func(int) {
		return func(i int) { m.scale.apply(m.x[i], 1, train.Rows[i]) }
	})

	const pairs = 1000
	gaps := simd.Floats(len(m.weights))
	for i := range min(n-1, pairs) {
		simd.Gaps(gaps, m.x[i], m.x[i+1], m.weights)
		for k := range m.spread {
			m.spread[k] += gaps[k]
		}
	}
	return m, err
}

// paddedRows returns n rows in the form that simd.Gaps takes.
func paddedRows(n, width int) [][]float32 {
	return slices.Collect(slices.Chunk(simd.Floats(n*simd.Pad(width)), simd.Pad(width)))
}
