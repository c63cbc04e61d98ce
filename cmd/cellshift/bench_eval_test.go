package main

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// evaluate returns the accuracy and the CPU seconds of a cross-validation.
func evaluate(b *testing.B, binary, dir, classifier string) (accuracy, seconds float64) {
	out, cpu := speed.Time(b, binary, "eval", dir, "--classifier", classifier, "--json")
	var report struct{ Accuracy float64 }
	if err := json.Unmarshal(out, &report); err != nil {
		b.Fatal(err)
	}
	return report.Accuracy, cpu.Seconds()
}

func BenchmarkTargetEval(b *testing.B) {
	// The two draw different folds. This is three standard errors of an accuracy on 9,000 traces.
	const noise = 0.009
	expand, dir := tracetest.Shared(b, "tools/expand-wang14"), b.TempDir()
	released, binary := speed.Released(b), speed.Binary(b)
	speed.Run(b, "python3", expand, dir)

	for _, row := range []struct{ classifier, name string }{{"knn", "k-NN"}, {"kfp", "k-FP"}, {"svm", "the searched SVM"}} {
		b.Run(row.classifier, func(b *testing.B) {
			accuracy, seconds := evaluate(b, binary, dir, row.classifier)
			oldAccuracy, oldSeconds := evaluate(b, released, dir, row.classifier)
			if oldAccuracy == 0 || accuracy < oldAccuracy-noise {
				b.Errorf("accuracy %.4f, and %.4f at commit %s", accuracy, oldAccuracy, speed.Release)
			}
			speed.Report(b, speed.Row{
				Work:     "`eval` with " + row.name + " on 100 sites x 90",
				Ours:     fmt.Sprintf("%.1f s, %.1f%% right", seconds, 100*accuracy),
				Baseline: fmt.Sprintf("Commit %s, %.0f s, %.1f%% right", speed.Release, oldSeconds, 100*oldAccuracy),
				Score:    oldSeconds / seconds, Unit: "x", Must: 2, Aim: 5,
			})
		})
	}
}
