package experiment

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/plot"
)

// Measures lists the measures that mean something in the report's setting, the most telling first.
func (r *Report) Measures() []metrics.Measure {
	var first []metrics.Measure
	switch r.Setting {
	case Closed:
		first = []metrics.Measure{metrics.Accuracy, metrics.BalancedAccuracy}
	case BinaryLabel:
		first = []metrics.Measure{
			metrics.RPrecision, metrics.Precision, metrics.TPR, metrics.FPR,
			metrics.Accuracy, metrics.BalancedAccuracy, metrics.F1,
		}
	case Natural: // its base rates are the real ones
		first = []metrics.Measure{
			metrics.Precision, metrics.RPrecision, metrics.TPR, metrics.FPR,
			metrics.Accuracy, metrics.BalancedAccuracy, metrics.F1,
		}
	default:
		return metrics.Measures()
	}
	return append(first, metrics.AveragePrecision, metrics.BestPrecision)
}

// Name is what people call a measure in the report's setting.
func (r *Report) Name(m metrics.Measure) string {
	switch {
	case m == metrics.RPrecision:
		return fmt.Sprintf("r-precision at base rate %g", r.BaseRate)
	case m == metrics.Precision && (r.Setting == MultiLabel || r.Setting == TwoStage):
		return "precision, any monitored site"
	}
	return map[metrics.Measure]string{
		metrics.SitePrecision:    "precision, right site",
		metrics.Accuracy:         "accuracy",
		metrics.BalancedAccuracy: "balanced accuracy",
		metrics.TPR:              "TPR (recall)",
		metrics.FPR:              "FPR",
		metrics.WithinMonitored:  "within-monitored",
		metrics.WPR:              "WPR (wrong site)",
		metrics.Precision:        "precision",
		metrics.F1:               "F1",
		metrics.AveragePrecision: "average precision",
		metrics.BestPrecision:    "best precision at recall 0.2",
	}[m]
}

// WriteText writes the figures that mean something in the setting, and a table
// of the labels or sites.
func (r *Report) WriteText(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	r.writeRates(t)
	r.writeRemarks(t)
	if r.Setting == Natural {
		r.writeSites(t)
	} else {
		r.writeLabels(t)
	}
	return t.Flush()
}

func (r *Report) writeRates(t io.Writer) {
	row := func(name string, rate metrics.Rate) {
		fmt.Fprintf(t, "%s\t%v\t%s\n", name, rate.Value, rate.Interval())
	}
	heading := "measure"
	if r.Setting == Natural {
		heading = "median of the sites"
	}
	fmt.Fprintf(t, "%s\tvalue\t95%% interval\n", heading)
	for _, m := range r.Measures() {
		row(r.Name(m), r.Rate(m))
		if m == metrics.BalancedAccuracy {
			fmt.Fprintf(t, "majority baseline\t%v\t-\n", r.MajorityBaseline)
		}
	}
	if r.BayesError.Known() {
		row("Bayes-error bound", r.bayes())
	}
	if r.FirstStage != nil {
		for _, m := range []metrics.Measure{metrics.TPR, metrics.FPR} {
			row("first stage's "+r.Name(m), r.FirstStage.Rate(m))
		}
		row("first stage's precision", r.FirstStage.Rate(metrics.Precision))
	}
}

// RemarkWithoutIDs is what a report says if its WithoutIDs is not 0.
const RemarkWithoutIDs = "An input has no ids, so each of its rows or files counts as an independent visit."

func (r *Report) writeRemarks(t io.Writer) {
	var remarks []string
	if r.ClassicalOnly {
		remarks = append(remarks,
			"This result rests on a classical attack only. A neural network may do much better, above all against a defense.")
	}
	if r.WithoutIDs > 0 {
		remarks = append(remarks, RemarkWithoutIDs)
	}
	if r.BoundBeaten {
		remarks = append(remarks, "The classifier errs less than the Bayes-error bound: these instances are too few for the bound to hold.")
	}
	if len(r.Chosen) > 0 {
		var chosen []string
		for _, p := range r.Chosen {
			chosen = append(chosen, fmt.Sprintf("%g/%g", p.C, p.Gamma))
		}
		remarks = append(remarks, "C/gamma chosen  "+strings.Join(chosen, " "))
	}
	if remarks != nil {
		fmt.Fprintf(t, "\n%s\n", strings.Join(remarks, "\n"))
	}
}

func (r *Report) writeSites(t io.Writer) {
	fmt.Fprintln(t, "\nsite\ttrain\ttested\trecall\tprecision\tF1\taverage precision\tbest precision")
	for _, s := range r.Sites {
		fmt.Fprintf(t, "%s\t%d\t%d", plot.Text(s.Label), s.Train, s.Tested)
		for _, m := range []metrics.Measure{metrics.TPR, metrics.Precision, metrics.F1, metrics.AveragePrecision, metrics.BestPrecision} {
			rate := s.Rate(m)
			fmt.Fprintf(t, "\t%v", rate.Value)
			if rate.Value.Known() {
				fmt.Fprintf(t, " (%.1f-%.1f)", percent(rate.Low), percent(rate.High))
			}
		}
		fmt.Fprintln(t)
	}
}

func (r *Report) writeLabels(t io.Writer) {
	const shown = 5
	for i, c := range r.Confusion.mistakes(shown) {
		if i == 0 {
			fmt.Fprintln(t, "\nmost confused\ttaken for\ttimes")
		}
		fmt.Fprintf(t, "%s\t%s\t%d\n", plot.Text(c.Label), plot.Text(c.Predicted), c.Count)
	}
	fmt.Fprintln(t, "\nlabel\ttested\trecall\t95% interval")
	for _, l := range r.Labels {
		recall := metrics.Rate{Value: l.Recall, Low: l.RecallLow, High: l.RecallHigh}
		fmt.Fprintf(t, "%s\t%d\t%v\t%s\n", plot.Text(l.Label), l.Tested, l.Recall, recall.Interval())
	}
}
