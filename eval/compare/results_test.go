package compare

import (
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/internal/metrics"
)

func TestALuckyGuessIsNotTheStrongestAttack(t *testing.T) {
	open := Result{Setting: experiment.MultiLabel}
	lucky, steady, blunt := new(open), new(open), new(open)
	lucky.RPrecision, lucky.RPrecisionLow, lucky.WithinMonitored = 1, 0.01, 0.01
	steady.RPrecision, steady.RPrecisionLow, steady.WithinMonitored = 0.6, 0.3, 0.5
	blunt.RPrecision, blunt.RPrecisionLow, blunt.WithinMonitored = 0.5, 0.4, 0.9
	results := Results{Results: []*Result{lucky, blunt, steady}}
	results.conclude()
	if lucky.Strongest || blunt.Strongest || !steady.Strongest {
		t.Error("the most precise attack of those with some recall is not the strongest")
	}
}

func TestAnAttackThatNamesNoSiteIsPlotted(t *testing.T) {
	result := &Result{Defense: "tamaraw", Setting: experiment.MultiLabel, Cost: defense.Report{Bandwidth: 3}, sweep: "tamaraw"}
	result.Set(metrics.RPrecision, metrics.Unknown)
	result.Set(metrics.SitePrecision, metrics.Unknown)
	results := Results{Results: []*Result{result}}
	figure, err := results.costPlot(results.Results, overheads[0])
	if err != nil {
		t.Fatal(err)
	}
	if widest := figure.Panels[0].X.Max; widest < 300 {
		t.Errorf("the plot ends at %v%%, before the overhead of 300%%", widest)
	}
	if text := strings.Join(results.assumptions(), " "); !strings.Contains(text, "has a dash for its precisions") {
		t.Errorf("the dash is not explained: %s", text)
	}
}
