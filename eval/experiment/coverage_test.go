package experiment

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/metrics"
)

var coverageRunCount = flag.Int("runs", 400, "data sets simulated for each check of the intervals' coverage")

// A population has classes of equal size in clusters that lie far apart. Each instance lies in the cluster of
// another class with the probability outlierRate, as a failed load may, and nothing else tells it from that class.
type population struct {
	classCount, width, copyCount int
	outlierRate                  float64
}

// sample returns 240 groups.
func (p population) sample(seed uint64) Data {
	rng := rand.New(rand.NewPCG(seed, 0))
	center := make([]float64, p.width)
	return Data{Table: made(240*p.copyCount, func(i int) (features.Instance, []float32) {
		group := i / p.copyCount
		class := group % p.classCount
		if i%p.copyCount == 0 {
			cluster := class
			if rng.Float64() < p.outlierRate {
				cluster = (class + 1 + rng.IntN(p.classCount-1)) % p.classCount
			}
			for j := range center {
				center[j] = float64(20*cluster) + rng.NormFloat64()
			}
		}
		row := make([]float32, p.width)
		for j := range row {
			row[j] = float32(center[j] + 0.01*rng.NormFloat64())
		}
		return features.Instance{ID: fmt.Sprint(seed, "-", i), Group: fmt.Sprint(seed, "/", group), Label: fmt.Sprint(class)}, row
	})}
}

// getNeighborAccuracy is the true accuracy of giving an instance the class of any training instance in its cluster.
func (p population) getNeighborAccuracy() float64 {
	inlierRate := 1 - p.outlierRate
	return inlierRate*inlierRate + p.outlierRate*p.outlierRate/float64(p.classCount-1)
}

// The true values follow from the populations, and not from any run. All have classes of one size,
// so they hold for the balanced accuracy too.
func TestIntervalsCoverTheTrueValue(t *testing.T) {
	outliers := population{classCount: 3, width: 2, copyCount: 1, outlierRate: 0.1}
	wideOutliers := population{classCount: 3, width: 20, copyCount: 1, outlierRate: 0.1}
	copiedOutliers := population{classCount: 3, width: 2, copyCount: 2, outlierRate: 0.1}
	randomLabels := population{classCount: 4, width: 20, copyCount: 1, outlierRate: 0.75}
	svm := classify.NewSVM(classify.Params{C: 8, Gamma: 1})
	for _, c := range []struct {
		name         string
		classifier   classify.Classifier
		population   population
		trueAccuracy float64
		hasTestSet   bool
	}{
		{"nearest, outliers with copies", classify.Nearest{}, copiedOutliers, outliers.getNeighborAccuracy(), false},
		{"nearest, outliers in 20 dimensions", classify.Nearest{}, wideOutliers, outliers.getNeighborAccuracy(), false},
		{"nearest, random labels", classify.Nearest{}, randomLabels, 0.25, false},
		{"nearest, random labels, test set", classify.Nearest{}, randomLabels, 0.25, true},
		{"knn, outliers", classify.KNN{K: 1}, outliers, outliers.getNeighborAccuracy(), false},
		{"kfp, random labels", classify.KFP{K: 1, Trees: 3}, randomLabels, 0.25, false},
		{"svm, outliers", svm, outliers, 1 - outliers.outlierRate, false},
		{"svm, random labels", svm, randomLabels, 0.25, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			coveredCounts := map[metrics.Measure]int{}
			for seed := range uint64(*coverageRunCount) {
				var test *Data
				if c.hasTestSet {
					test = new(c.population.sample(seed + 1<<32))
				}
				e := &Experiment{Classifier: c.classifier, Folds: 5, SkipBound: true}
				r, err := e.Run(t.Context(), c.population.sample(seed), test)
				if err != nil {
					t.Fatal(err)
				}
				for _, m := range []metrics.Measure{metrics.Accuracy, metrics.BalancedAccuracy} {
					rate := r.Rate(m)
					coveredCounts[m] += oneIf(float64(rate.Low) <= c.trueAccuracy && c.trueAccuracy <= float64(rate.High))
				}
			}
			for m, count := range coveredCounts {
				coverage := metrics.Of(count, *coverageRunCount)
				t.Logf("%s: %v", m, coverage)
				if coverage < 0.92 || coverage > 0.98 {
					t.Errorf("the interval of %s holds %g in %v of the runs; expected 92%% to 98%%", m, c.trueAccuracy, coverage)
				}
			}
		})
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
