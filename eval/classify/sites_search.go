package classify

// This file searches for the one C and gamma that the natural world's sites share.

import (
	"errors"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
)

// The search tries some sites, each with a fifth held out. A trial takes so many rows of
// either side for the whole grid, and then more for the points near the best.
const (
	searchSites = 10
	coarseRows  = 1000
	fineRows    = 5000
)

// search returns the parameters that get most right. Of equals it takes the smoothest.
func (w *svmSites) search(task work.Task, s SVM) (Params, error) {
	trials := w.trials()
	if len(trials) == 0 {
		return Params{}, errors.New("no site has enough training instances to search for C and gamma; give both")
	}
	best, err := s.findLeaders(1, func(grid SVM, isFirst bool) ([]float64, error) {
		return w.scoreGrid(task.Part(0.5*float64(oneIf(isFirst))), grid, trials, coarseRows)
	})
	if err != nil {
		return Params{}, err
	}
	if !slices.ContainsFunc(trials, siteTrial.outgrowsCoarse) {
		task.Part(0.5).Done()
		return best[0], nil
	}

	// More rows bear a less smooth boundary.
	upFrom := func(values []float64, value, limit float64) []float64 {
		if len(values) == 1 {
			return values
		}
		return slices.DeleteFunc([]float64{value, 2 * value, 4 * value}, func(x float64) bool { return x > max(value, limit) })
	}
	s.C, s.Gamma = upFrom(s.C, best[0].C, maxC), upFrom(s.Gamma, best[0].Gamma, maxGamma)
	scores, err := w.scoreGrid(task.Part(0.5), s, trials, fineRows)
	if err != nil {
		return Params{}, err
	}
	return leaders(s.points(), scores, 1)[0], nil
}

// scoreGrid takes at most maxRowCount rows of a side. Each side of each trial counts the same.
func (w *svmSites) scoreGrid(task work.Task, s SVM, trials []siteTrial, maxRowCount int) ([]float64, error) {
	right := make([]float64, len(s.Gamma)*len(s.C))
	for _, t := range trials {
		part := task.Part(1 / float64(len(trials)))
		// The rows are in random order, so the first are a fair sample.
		b, _, err := w.train(part.Part(0.8), leading(t.train[1], maxRowCount), leading(t.train[Background], maxRowCount), s.points())
		if err != nil {
			return nil, err
		}
		for class, rows := range t.held {
			rows = leading(rows, maxRowCount)
			held := w.uniqueRows(rows)
			guesses, err := b.predict(part.Part(0.1), b.models, pick(w.Train.Rows, held.rows))
			if err != nil {
				return nil, err
			}
			for point := range right {
				right[point] += held.timesGuessed(guesses[point], class) / float64(len(rows))
			}
		}
	}
	return right, nil
}

func leading[T any](s []T, n int) []T { return s[:min(len(s), n)] }

// timesGuessed counts the rows that were given a class.
func (b uniqueRows) timesGuessed(guesses []Guess, class int) (n float64) {
	for i, guess := range guesses {
		if guess.Class == class {
			n += b.times[i]
		}
	}
	return n
}

// A siteTrial has the rows to train on and those held out, for the background and for a site.
type siteTrial struct{ train, held [2][]int }

func (t siteTrial) outgrowsCoarse() bool { return max(len(t.train[0]), len(t.train[1])) > coarseRows }

// trials spreads the search evenly over the sites that have visits to hold out. Few sites give several folds each.
func (w *svmSites) trials() (trials []siteTrial) {
	sites := slices.DeleteFunc(slices.Clone(w.Asked), func(site int) bool {
		groups := pick(w.Train.Group, w.Visits[site])
		return slices.Min(groups) == slices.Max(groups)
	})
	n := min(len(sites), searchSites)
	for i := range n {
		site := sites[(2*i+1)*len(sites)/(2*n)]
		rows, set := slices.Concat(w.Visits[site], w.others(site)), w.Against(site)
		bySide := func(indexes []int) (sides [2][]int) {
			for _, index := range indexes {
				sides[set.Class[index]] = append(sides[set.Class[index]], rows[index])
			}
			return sides
		}
		for _, fold := range leading(set.Folds(searchFolds), chunks(searchSites, n)) {
			t := siteTrial{bySide(fold.Train(len(rows))), bySide(fold.Test)}
			if min(len(t.train[0]), len(t.train[1]), len(t.held[0]), len(t.held[1])) > 0 {
				trials = append(trials, t)
			}
		}
	}
	return trials
}
