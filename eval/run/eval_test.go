package run

import (
	"math"
	"os/exec"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// The reference figures come from a separate sort of the records, and the first release's SVM in five folds.
// In the order of arrival they are 13.6% and 67.8%.
func TestResponseSetsTellKeywordsApart(t *testing.T) {
	dir, packed := t.TempDir(), tracetest.Shared(t, "data/keyword-lab/captures.tar.zst")
	out, err := exec.CommandContext(t.Context(), "tar", "--zstd", "-C", dir, "-xf", packed).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	traces := trace.Slice(must(pipeline.ReadAll(dir, pipeline.ReadOptions{}))(t))
	tables, err := features.Extract(t.Context(), &traces, must(parseSets([]string{"RcumulRespTLS", "Aggr4"}))(t)...)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []float64{0.585, 0.729} {
		e := &experiment.Experiment{Classifier: classify.NewSVM(classify.Params{}), Folds: 5, FoldBy: experiment.FoldByOrder}
		r, err := e.Run(t.Context(), experiment.Data{Table: tables[i]}, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%s: %v", tables[i].Set, r.Accuracy)
		// The search for C and gamma holds out rows by lot, which moves a few of the 118 guesses.
		if r.Tested != 118 || math.Abs(float64(r.Accuracy)-want) > 0.07 {
			t.Errorf("%s: accuracy %v on %d captures, want about %v", tables[i].Set, r.Accuracy, r.Tested, want)
		}
	}
}
