package classify

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
)

// The search holds out one fifth of the training set after another, until it
// has scored enough rows to tell the grid's points apart.
const (
	searchFolds  = 5
	searchEnough = 1500
)

// finalists is how many points go on from the screening to be scored in full.
const finalists = 2

// A trial is a training set's rows, of which some are held out.
type trial struct {
	train, held Set
	worth       []float64 // of each held row
}

func newTrials(set Set) (trials []trial) {
	held, boost := 0, set.boost()
	for _, fold := range set.Folds(searchFolds) {
		t := trial{train: set.Pick(fold.Train(len(set.Rows))), held: set.Pick(fold.Test)}
		rest := t.train.Class
		if held >= searchEnough || len(fold.Test) == 0 || len(rest) == 0 || slices.Min(rest) == slices.Max(rest) {
			continue
		}
		for _, class := range t.held.Class {
			worth := boost
			if class == Background {
				worth = 1
			}
			t.worth = append(t.worth, worth)
		}
		trials, held = append(trials, t), held+len(fold.Test)
	}
	return trials
}

// search returns the point that gets the most held-out rows right, of those that
// do best in the screening. Of equals it takes the smoothest.
func (s SVM) search(task work.Task, set Set) (Params, error) {
	trials := newTrials(set)
	if len(trials) == 0 {
		return Params{}, fmt.Errorf("%d training instances are too few to search for C and gamma; give both", len(set.Rows))
	}
	task = task.Part(1 / float64(len(trials)))

	// Two classes are one pair, so their screening is already the full score.
	leaderCount, screening := finalists, 0.7
	if len(slices.Compact(slices.Sorted(slices.Values(set.Class)))) == 2 {
		leaderCount, screening = 1, 1
	}
	points, err := s.findLeaders(leaderCount, func(grid SVM, isFirst bool) ([]float64, error) {
		points := grid.points()
		right := make([]float64, len(points))
		for _, t := range trials {
			if err := s.screen(task.Part(screening*float64(oneIf(isFirst))), points, t, right); err != nil {
				return nil, err
			}
		}
		return right, nil
	})
	if err != nil {
		return Params{}, err
	}
	if leaderCount == 1 {
		return points[0], nil
	}

	right := make([]float64, len(points))
	for _, t := range trials {
		err := s.grid(task.Part(1-screening), points, t.train, t.held.Rows, func(point int, guesses []Guess) {
			for i, guess := range guesses {
				if guess.Class == t.held.Class[i] {
					right[point] += t.worth[i]
				}
			}
		})
		if err != nil {
			return Params{}, err
		}
	}
	return leaders(points, right, 1)[0], nil
}

// leaders returns the n points with the greatest scores, in their order. Of equals it takes the first.
func leaders(points []Params, scores []float64, n int) []Params {
	order := make([]int, len(points))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	order = order[:min(n, len(order))]
	slices.Sort(order)
	return pick(points, order)
}
