package pipeline_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// testdata/reference/exit.hdf5 has two weeks of lab circuits in GTT23's layout. The other two files have
// the rows that the paper's own program wrote for three of them, by move and by morph with N = 4.

func readReference(t *testing.T, path string, opt pipeline.ReadOptions) []trace.Trace {
	t.Helper()
	traces, err := pipeline.ReadAll(path, opt)
	if err != nil || len(traces) == 0 {
		t.Fatalf("%s: got %d traces and %v", path, len(traces), err)
	}
	return traces
}

// timesOf returns the times of one direction's cells.
func timesOf(t *trace.Trace, dir int8) (times []int64) {
	for _, c := range t.Cells {
		if c.Dir == dir {
			times = append(times, c.Time)
		}
	}
	return times
}

// equalTimes allows for that program's floating point, which rounds an exact half microsecond either way.
// At the entry, only a cell toward the server can fall on one.
func equalTimes(ours, reference *trace.Trace) bool {
	roundedDown := func(a, b int64) bool { return a == b || a == b+1 }
	return slices.Equal(timesOf(ours, trace.ToClient), timesOf(reference, trace.ToClient)) &&
		slices.EqualFunc(timesOf(ours, trace.ToServer), timesOf(reference, trace.ToServer), roundedDown)
}

func TestMorphEqualsTheReference(t *testing.T) {
	t.Run("few", func(t *testing.T) { checkMorph(t, "testdata/reference/morph.hdf5") })
	t.Run("whole set", func(t *testing.T) { checkMorph(t, tracetest.Shared(t, "data/reference/morph.hdf5")) })
}

// The two programs draw profiles with different generators, so each of its copies must equal ours under some seed.
func checkMorph(t *testing.T, path string) {
	exits := readReference(t, "testdata/reference/exit.hdf5", pipeline.ReadOptions{})
	unmatched := readReference(t, path, pipeline.ReadOptions{})
	const maxSeed = 200
	for seed := uint64(0); len(unmatched) > 0; seed++ {
		if seed == maxSeed {
			t.Fatalf("%d copies match under no seed, such as copy %d of %s", len(unmatched), unmatched[0].Copy, unmatched[0].Parent)
		}
		morph := &pipeline.Morph{Method: pipeline.TraceMorph, N: 4, Seed: seed, Target: pipeline.Target{Position: trace.Entry}}
		for _, ours := range runMorph(t, morph, exits) {
			unmatched = slices.DeleteFunc(unmatched, func(reference trace.Trace) bool {
				return reference.Parent == ours.Parent && reference.Copy == ours.Copy && equalTimes(&ours, &reference)
			})
		}
	}
}

func TestParentsLabelTheReference(t *testing.T) {
	exits := readReference(t, "testdata/reference/exit.hdf5", pipeline.ReadOptions{})
	// The parents are a study's conflux legs here, whose copies must stay private and in their groups.
	for i := range exits {
		exits[i].Set, exits[i].Study = "set of "+exits[i].ID, true
	}
	path := filepath.Join(t.TempDir(), "parents.cells.zst")
	if err := pipeline.WriteAll(path, exits, pipeline.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	opt := pipeline.ReadOptions{Parents: &pipeline.Parents{Sources: []pipeline.Source{{Name: path}}}}
	for _, child := range readReference(t, "testdata/reference/morph.hdf5", opt) {
		parent := exits[slices.IndexFunc(exits, func(exit trace.Trace) bool { return exit.ID == child.Parent })]
		if child.Label != parent.Label || child.Day != parent.Day || child.Port != parent.Port ||
			child.Group() != parent.Group() || !child.Study {
			child.Cells, parent.Cells = nil, nil
			t.Errorf("got %+v from %+v", child, parent)
		}
	}
}

func TestHDF5OfArraysNamesItsDatasets(t *testing.T) {
	_, err := pipeline.ReadAll("testdata/cases/groups.h5", pipeline.ReadOptions{})
	if err == nil || !strings.Contains(err.Error(), "dir_seq") || !strings.Contains(err.Error(), "numpy.savez") {
		t.Errorf("got %v", err)
	}
}
