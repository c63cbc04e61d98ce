package pipeline_test

import (
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
)

func TestPublicFiles(t *testing.T) {
	for name, expected := range map[string][2]int64{
		"wang-sample":                        {24, 17_512},
		"maybenot/data-bigenough-standard":   {14, 59_847},
		"explainwf/run1-wget2-traces.log.xz": {4_870, 5_453_465},
	} {
		in, err := pipeline.Open(tracetest.Shared(t, "data/public/"+name), pipeline.ReadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		s, err := pipeline.NewInspector("").Add(t.Context(), in)
		_ = in.Close()
		if err != nil || [2]int64{s.Traces, s.Cells} != expected {
			t.Errorf("%s: got %d traces, %d cells and %v; expected %v", name, s.Traces, s.Cells, err, expected)
		}
	}
}
