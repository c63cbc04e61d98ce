package classify

import (
	"context"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
)

// An InstabilityEstimator has no neighbours by which a cross-validation could see that its errors
// depend on each other, but is cheap enough to measure that with further trainings.
type InstabilityEstimator interface {
	// EstimateInstability returns the fraction of the variance of an instance's error that comes
	// from the choice of the training set. Chosen are the parameters of a search, if there was one.
	EstimateInstability(ctx context.Context, set Set, chosen []Params) (float64, error)
}

// instabilityRowCount is the most rows of each third that are tested.
const instabilityRowCount = 200

// EstimateInstability trains on each third of the set, so that every row has two independent predictions.
func (s SVM) EstimateInstability(ctx context.Context, set Set, chosen []Params) (float64, error) {
	params := leading(append(slices.Clone(chosen), s.points()...), 1)
	thirds := set.Folds(3)
	errorCounts := map[int]float64{} // by row
	for i, third := range thirds {
		train := set.Pick(third.Test)
		if len(classesOf(train)) < 2 {
			return 0, nil
		}
		rows := slices.Concat(leading(thirds[(i+1)%3].Test, instabilityRowCount), leading(thirds[(i+2)%3].Test, instabilityRowCount))
		err := s.grid(work.Reporting(ctx, nil), params, train, pick(set.Rows, rows), func(_ int, guesses []Guess) {
			for j, row := range rows {
				errorCounts[row] += float64(oneIf(guesses[j].Class != set.Class[row]))
			}
		})
		if err != nil {
			return 0, err
		}
	}

	var errorCount, disagreementCount float64
	for _, count := range errorCounts {
		errorCount += count
		disagreementCount += float64(oneIf(count == 1))
	}
	// Both variances are summed over the rows. The 1 keeps a few errors from deciding the result.
	variance := errorCount / 2 * (1 - errorCount/2/float64(len(errorCounts)))
	fraction := min(1, disagreementCount/2/(variance+1))
	// With three times the rows a model that learns something is more stable, and one that learns nothing is not.
	return fraction * fraction, nil
}
