package pipeline_test

import (
	"bytes"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// doubled makes two traces of each one.
func doubled(t *testing.T, method string, traces []trace.Trace) []trace.Trace {
	t.Helper()
	return runMorph(t, &pipeline.Morph{Method: method, N: 2, Target: pipeline.Target{Position: trace.Entry}}, traces)
}

func runMorph(t *testing.T, morph *pipeline.Morph, traces []trace.Trace) []trace.Trace {
	t.Helper()
	pool, in := trace.Slice(traces), trace.Slice(traces)
	if err := morph.Learn(t.Context(), &pool); err != nil && morph.NeedsPool() {
		t.Fatal(err)
	}
	stage, err := morph.Stage(nil)
	if err != nil {
		t.Fatal(err)
	}
	var stored bytes.Buffer
	w := shard.NewWriter(&stored)
	if _, err := pipeline.Run(t.Context(), &in, w, stage); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	out, err := trace.ReadAll(shard.NewReader(&stored, morph.Method))
	if err != nil || len(out) != morph.N*len(traces) {
		t.Fatalf("%s gave %d traces and %v", morph.Method, len(out), err)
	}
	return out
}

func TestAugmentingKeepsTheFamily(t *testing.T) {
	originals := tracetest.Loads(1, 5, tracetest.PageLength)
	originals[1].Set = "two legs"
	originals[2].Origin = "1f"
	originals[3].ID, originals[4].ID = "", ""
	for _, methods := range [][2]string{
		{pipeline.TraceMorph, pipeline.NetAugment}, {pipeline.Repeat, pipeline.TraceMorph}, {pipeline.NetAugment, pipeline.NetAugment},
	} {
		copies := doubled(t, methods[1], doubled(t, methods[0], originals))
		ids, families := map[string]bool{}, map[string]bool{}
		for i, c := range copies {
			ids[c.ID], families[c.Group()] = true, true
			want := originals[i/4].Group()
			if want == "" {
				want = copies[i/4*4].Group()
			}
			if c.Group() != want {
				t.Errorf("%v: copy %d is of the family %q, not %q", methods, i, c.Group(), want)
			}
		}
		if len(ids) != len(copies) || len(families) != len(originals) {
			t.Errorf("%v: %d ids and %d families", methods, len(ids), len(families))
		}
	}
}
