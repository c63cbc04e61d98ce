package pipeline_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
)

// Commit fa4b997 wrote these files, all from source.jsonl.
func TestOutputsOfTheSecondReleaseOpenWhole(t *testing.T) {
	const dir = "testdata/fa4b997/"
	source := allRead(t, dir+"source.jsonl")
	if len(source) != 3 || source[0].Relay != "north" || !source[0].Cells[4].Stream || !source[1].Trimmed {
		t.Fatalf("the source is read as %+v", source)
	}
	for _, name := range []string{"traces.jsonl", "traces.jsonl.zst", "traces.cells.zst", "traces.hdf5", "shards", "dataset"} {
		tracetest.Equal(t, allRead(t, dir+name), source)
	}
	for _, name := range []string{"traces.npz", "wang", "maybenot"} {
		tracetest.Equal(t, inCommon(allRead(t, dir+name)), inCommon(source))
	}
	untimed := inCommon(source)
	for i := range untimed {
		untimed[i].Untimed = true
		untimed[i].SettleTimes()
	}
	tracetest.Equal(t, inCommon(allRead(t, dir+"directions.npz")), untimed)

	for _, name := range []string{"features.csv", "features.svm", "features.npz"} {
		table, err := features.ReadFile(t.Context(), dir+name)
		if err != nil || !(pipeline.Source{Name: dir + name}).HoldsFeatures() {
			t.Fatalf("%s is not read as features: %v", name, err)
		}
		if second := table.Instances[1]; table.Len() != 3 || second.ID != "b" || second.Label != "b site" || second.Day != 7 {
			t.Errorf("%s: got %+v", name, table.Instances)
		}
	}

	outputs, _ := filepath.Glob(dir + "[^.]*")
	for _, path := range slices.DeleteFunc(outputs, func(path string) bool { return path == dir+"source.jsonl" }) {
		if err := provenance.FindChange(path, tracedir.IdentityName); err != nil || provenance.Find(path).Command[0] != "cellshift" {
			t.Errorf("the provenance of %s: %v", path, err)
		}
	}
}
