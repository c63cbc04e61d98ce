package experiment

import (
	"context"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/trace"
)

// A Report is an experiment's result.
type Report struct {
	Setting  string `json:"setting"`
	Features int    `json:"features"`
	Tested   int    `json:"tested"`
	Folds    int    `json:"folds,omitempty"`
	FoldBy   string `json:"fold_by,omitempty"`
	// WithoutIDs counts the instances from files with no ids, in which each row or file is taken as an independent visit.
	WithoutIDs int `json:"without_ids"`
	// ClassicalOnly is set if the attack used hand-made features, so that a neural network may do better.
	ClassicalOnly bool `json:"classical_only"`
	// BaseRate is that of r-precision. It is 0 in a closed world.
	BaseRate float64 `json:"base_rate,omitempty"`
	// In the natural world, each figure of Summary is the median over Sites.
	metrics.Summary
	Bound
	// BackgroundName stands for the background wherever a label would, and is no instance's label.
	BackgroundName string            `json:"background_name"`
	FirstStage     *metrics.Summary  `json:"first_stage,omitempty"`
	Chosen         []classify.Params `json:"chosen,omitempty"` // by each of the SVM's searches
	Labels         []Label           `json:"labels,omitempty"`
	Sites          []Site            `json:"sites,omitempty"`
	Confusion      *Confusion        `json:"confusion,omitempty"`
	Curve          []metrics.Point   `json:"curve,omitempty"` // the points that a plot can tell apart

	dataset         *labeledDataset
	predictions     []prediction
	sitePredictions [][]sitePrediction // in place of predictions, for each of Sites
	wholeCurve      []metrics.Point
	instability     float64 // as a classify.InstabilityEstimator returns it
}

// A Label is how often a monitored label was recognised.
type Label struct {
	Label      string           `json:"label"`
	Tested     int              `json:"tested"`
	Recall     metrics.Fraction `json:"recall"`
	RecallLow  metrics.Fraction `json:"recall_low"`
	RecallHigh metrics.Fraction `json:"recall_high"`
}

// The least change in a recall or precision between the points that a report lists.
const (
	curveStep     = 0.002
	siteCurveStep = 0.01
)

// describe fills in what a report takes from its dataset alone.
func (r *Report) describe() {
	r.BackgroundName, r.Bound = r.dataset.backgroundName(), noBound()
	if r.Setting != Closed {
		r.BaseRate = r.dataset.baseRate
	}
	for _, s := range r.dataset.samples {
		_, origin := trace.SplitGroup(s.Group)
		if origin != "" && !strings.HasPrefix(origin, trace.GroupOrigin) {
			r.WithoutIDs++
		}
	}
}

// estimateInstability applies to a cross-validation. In two stages it is that of the second.
func (r *Report) estimateInstability(ctx context.Context, c classify.Classifier) (err error) {
	estimator, ok := c.(classify.InstabilityEstimator)
	if !ok {
		return nil
	}
	set := r.dataset.asLearnt(r.dataset.all())
	if r.Setting == TwoStage {
		set = r.dataset.queries(r.dataset.all())
	}
	r.instability, err = estimator.EstimateInstability(ctx, set, r.Chosen[max(0, len(r.Chosen)-1):])
	return err
}

// prepareScoring returns the arguments of metrics.Summarize. The folds of a
// cross-validation train on each other, so their errors depend on each other.
func (r *Report) prepareScoring(predictions []prediction) ([]metrics.Outcome, metrics.World) {
	outcomes := make([]metrics.Outcome, len(predictions))
	var links []metrics.Link
	for i, p := range predictions {
		outcomes[i] = p.Outcome
		if r.Folds > 0 {
			wrong := float64(1 - oneIfEqual(p.Actual, p.Predicted))
			links = append(links, metrics.Link{Unit: p.Unit, Class: p.Actual, NeighborUnit: p.neighborUnit, Error: wrong})
		}
	}
	// What two folds learn from each other is the same, so the variance that comes from training counts twice.
	inflation := max(metrics.EstimateInflation(links), metrics.Inflation(1+r.instability))
	return outcomes, metrics.World{Closed: r.Setting == Closed, BaseRate: r.dataset.baseRate, Inflation: inflation}
}

// score computes the metrics of the predictions.
func (r *Report) score() {
	r.describe()
	d := r.dataset
	outcomes, scoring := r.prepareScoring(r.predictions)
	tested, recalls := make([]int, len(d.names)), slices.Repeat([]metrics.Mean{{Inflation: scoring.Inflation}}, len(d.names))
	for _, p := range r.predictions {
		class := d.Class[p.row]
		tested[class]++
		recalls[class].Add(p.Unit, float64(oneIfEqual(p.Actual, p.Predicted)))
	}
	for class, name := range d.names {
		if class != classify.Background {
			recall := recalls[class].Rate()
			r.Labels = append(r.Labels, Label{name, tested[class], recall.Value, recall.Low, recall.High})
		}
	}

	r.Summary, r.wholeCurve = metrics.Summarize(outcomes, scoring)
	if r.Setting == BinaryLabel {
		dropSites(&r.Summary)
	}
	r.Tested, r.Curve, r.Confusion = len(outcomes), thin(r.wholeCurve, curveStep), r.confusion()
}

// dropSites takes out what says nothing about a classifier that names no site.
func dropSites(s *metrics.Summary) {
	for _, m := range []metrics.Measure{metrics.WithinMonitored, metrics.SitePrecision, metrics.WPR} {
		s.Set(m, metrics.Unknown)
	}
}
