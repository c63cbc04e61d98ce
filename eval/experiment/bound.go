package experiment

import (
	"cmp"
	"context"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/metrics"
)

// A Bound is the least error that any classifier on the same features can have, as
// estimated from the nearest-neighbour rule. It is unknown in two stages and in the natural world.
type Bound struct {
	BayesError         metrics.Fraction `json:"bayes_error_bound"`
	BayesErrorLow      metrics.Fraction `json:"bayes_error_bound_low"`
	BayesErrorHigh     metrics.Fraction `json:"bayes_error_bound_high"`
	NeighbourError     metrics.Fraction `json:"nearest_neighbour_error"`
	NeighbourErrorLow  metrics.Fraction `json:"nearest_neighbour_error_low"`
	NeighbourErrorHigh metrics.Fraction `json:"nearest_neighbour_error_high"`
	// BoundBeaten is set if the classifier erred less, which shows that the estimate needs more instances.
	BoundBeaten bool `json:"bayes_error_bound_beaten"`
}

func newBound(neighbour metrics.Rate, classes int, accuracy metrics.Fraction) Bound {
	bayes := metrics.BayesBound(neighbour, classes)
	const rounding = 1e-9
	return Bound{bayes.Value, bayes.Low, bayes.High, neighbour.Value, neighbour.Low, neighbour.High, 1-accuracy < bayes.Value-rounding}
}

func noBound() Bound { return newBound(metrics.Unknown, 2, metrics.None) }

func (b Bound) bayes() metrics.Rate {
	return metrics.Rate{Value: b.BayesError, Low: b.BayesErrorLow, High: b.BayesErrorHigh}
}

// The nearest-neighbour rule is tried on fewer rows where all would take more than
// boundWork differences of features, which is under a second's work. The interval then widens.
const (
	boundWork      = 1e10
	boundLeastRows = 500
)

// bound tries the nearest-neighbour rule in the trials that the report's classifier met.
func (r *Report) bound(ctx context.Context, trials []trial) error {
	d := r.dataset
	affordable := max(boundLeastRows, boundWork/float64(len(trials[0].train)*d.width))
	fraction := min(1, affordable/float64(r.Tested))
	var mistakes metrics.Mean
	var links []metrics.Link
	present := map[int]bool{}
	for _, t := range trials {
		rows := d.subsample(t.test, fraction)
		train, test := d.asLearnt(t.train), d.asLearnt(rows)
		chances, neighbors, err := classify.NeighbourErrors(ctx, train, test, d.missing)
		if err != nil {
			return err
		}
		for i, row := range rows {
			mistakes.Add(d.Group[row], chances[i])
			link := metrics.Link{Unit: d.Group[row], Class: test.Class[i], NeighborUnit: train.Group[neighbors[i]], Error: chances[i]}
			links = append(links, link)
		}
		for _, class := range train.Class {
			present[class] = true
		}
	}
	if r.Folds > 0 {
		mistakes.Inflation = metrics.EstimateInflation(links)
	}
	r.Bound = newBound(mistakes.Rate(), len(present), r.Accuracy)
	return nil
}

// asLearnt returns rows with the classes that the setting tells apart.
func (d *labeledDataset) asLearnt(rows []int) classify.Set {
	set := d.Pick(rows)
	if d.setting == BinaryLabel {
		for i, class := range set.Class {
			set.Class[i] = min(class, 1)
		}
	}
	return set
}

// subsample takes a fraction of the rows, evenly from each class, in an order that depends only on their content.
func (d *labeledDataset) subsample(rows []int, fraction float64) (taken []int) {
	sorted := slices.SortedFunc(slices.Values(rows), func(a, b int) int {
		x, y := d.samples[a], d.samples[b]
		return cmp.Or(d.Class[a]-d.Class[b], cmp.Compare(x.digest, y.digest), cmp.Compare(x.ID, y.ID))
	})
	for i, row := range sorted {
		if float64(len(taken)) <= float64(i)*fraction {
			taken = append(taken, row)
		}
	}
	return taken
}
