package metrics

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
)

// The predictions are those that Oh, Li and Hopper published with their paper.
func TestPublishedFigures(t *testing.T) {
	for name, want := range map[string]string{"c_7_g_-1": "81.16% 6.55% 90.79% 54.54%", "c_1_g_1": "45.71% 1.86% 95.13% 30.58%"} {
		f, err := os.Open(tracetest.Shared(t, "data/public/keyword-predictions/"+name+".csv"))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		rows, err := csv.NewReader(f).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		class := func(field string) int {
			const background = 120900
			n, err := strconv.Atoi(field)
			if err != nil {
				t.Fatal(err)
			}
			if n == background {
				return 0
			}
			return n + 1
		}
		var outcomes []Outcome
		for _, row := range rows {
			outcomes = append(outcomes, Outcome{Predicted: class(row[1]), Actual: class(row[2])})
		}
		s, _ := Summarize(outcomes, World{})
		if got := fmt.Sprint(s.TPR, s.FPR, s.Precision, s.WithinMonitored); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

// alone makes each outcome a unit of its own.
func alone(outcomes ...Outcome) []Outcome {
	for i := range outcomes {
		outcomes[i].Unit = i
	}
	return outcomes
}

func near(a, b Fraction) bool { return math.Abs(float64(a-b)) < 1e-7 || !a.Known() && !b.Known() }

func TestWorkedExample(t *testing.T) {
	never := float32(math.Inf(-1))
	outcomes := alone([]Outcome{{0, 2, 9, 0}, {1, 1, 8, 0}, {2, 1, 7, 0}, {0, 0, 3, 0}, {2, 0, 3, 0}, {0, 0, 1, 0}, {1, 0, never, 0}}...)
	got, curve := Summarize(outcomes, World{BaseRate: 20})
	for m, want := range map[Measure]Fraction{
		Accuracy: 3.0 / 7, TPR: 2.0 / 4, FPR: 1.0 / 3, Precision: 2.0 / 3, WithinMonitored: 1.0 / 4, WPR: 1.0 / 4, F1: 4.0 / 7,
		SitePrecision: 1.0 / 3, RPrecision: (1.0 / 4) / (1.0/4 + 1.0/4 + 20.0/3),
		AveragePrecision: (1.0/2 + 2.0/3 + 3.0/5) / 4, BestPrecision: 2.0 / 3,
	} {
		if rate := got.Rate(m); !near(rate.Value, want) || !(rate.Low < want && want < rate.High) {
			t.Errorf("%s is %v, want %v", m, rate, want)
		}
	}
	const want = "[{9 0.00% 0.00% 33.33% 0.00% 0.00% 0.00%} {8 25.00% 50.00% 33.33% 25.00% 50.00% 3.61%} " +
		"{7 50.00% 66.67% 33.33% 25.00% 33.33% 3.49%} {3 75.00% 60.00% 66.67% 25.00% 33.33% 3.49%} " +
		"{1 75.00% 50.00% 100.00% 25.00% 33.33% 3.49%}]"
	if fmt.Sprint(curve) != want {
		t.Errorf("the curve is %v", curve)
	}

	got, curve = Summarize(alone([]Outcome{{1, 1, 3, 0}, {1, 2, 2, 0}, {2, 2, 1, 0}}...), World{Closed: true})
	const closed = "[{3 33.33% 100.00% - 33.33% 100.00% -} {2 33.33% 50.00% - 33.33% 50.00% -} {1 66.67% 66.67% - 66.67% 66.67% -}]"
	if fmt.Sprint(curve) != closed || got.RPrecision.Known() || got.FPRHigh.Known() {
		t.Errorf("the closed world has %v and the curve %v", got, curve)
	}
}

func TestBayesBound(t *testing.T) {
	// With two classes, a Bayes error of R gives the nearest neighbour at most 2R(1-R).
	if got := BayesBound(Rate{0.18, 0, 0.6}, 2); !near(got.Value, 0.1) || got.Low != 0 || got.High != 0.5 {
		t.Errorf("two classes: %v", got)
	}
	if got := BayesBound(Rate{0.675, 0.171, 0.9}, 10); !near(got.Value, 0.45) || !near(got.Low, 0.09) || !near(got.High, 0.9) {
		t.Errorf("ten classes: %v", got)
	}
}

func TestNothingToCount(t *testing.T) {
	got, err := json.Marshal([]Fraction{Of(0, 0), Median(nil), Median([]Fraction{1, None, 0.5, 0, 0.25})})
	if err != nil || string(got) != "[null,null,0.375]" {
		t.Errorf("got %s, %v", got, err)
	}
}

// The recalls are 6 of 8, 0 of 1, and 3 of 4 for the background.
func TestBalancedAccuracyIsTheMeanRecall(t *testing.T) {
	actual, predicted := []int{1, 1, 1, 1, 2, 0, 0, 0, 0, 1, 1, 1, 1}, []int{1, 1, 1, 2, 1, 0, 0, 0, 4, 1, 0, 1, 1}
	var outcomes []Outcome
	for i := range actual {
		outcomes = append(outcomes, Outcome{Actual: actual[i], Predicted: predicted[i], Unit: i / 2})
	}
	s, _ := Summarize(outcomes, World{})
	if s.BalancedAccuracy != 0.5 || s.MajorityBaseline != 8.0/13 || s.BalancedAccuracyLow >= 0.5 || s.BalancedAccuracyHigh <= 0.5 {
		t.Errorf("the balanced accuracy is %v, and the baseline %v", s.Rate(BalancedAccuracy), s.MajorityBaseline)
	}
}
