package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func store(t *testing.T, path string, traces []trace.Trace) {
	t.Helper()
	check(t, errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o777)))
	check(t, pipeline.WriteAll(path, traces, pipeline.WriteOptions{}))
}

// stepsProject has a file in place of cellshift, and one recording.
func stepsProject(t *testing.T) project {
	p := project{scale: small, data: t.TempDir(), docs: t.TempDir(), cellshift: filepath.Join(t.TempDir(), "cellshift"), jobs: 2}
	check(t, os.WriteFile(p.cellshift, []byte("one build"), 0o666))
	store(t, p.path(exits), tracetest.Loads(1, 3, tracetest.PageLength))
	return p
}

func TestAStepIsRepeatedOnlyIfItsRecipeOrItsTracesChange(t *testing.T) {
	p := stepsProject(t)
	var made, evaluated atomic.Int32
	var failure error
	recipe, label := "first", "a"
	run := func(name string, wantMade, wantEvaluated int32) {
		t.Helper()
		made.Store(0)
		evaluated.Store(0)
		err := p.runPart(t.Context(), part{name: "part", run: func(r *runner) {
			sideBySide(make([]int, 3), func(int) kept {
				set := r.edit(exits, "labelled", func(load *trace.Trace) {
					made.Store(1)
					load.Label = label
				})
				return r.do(step{name: "reports/one", recipe: recipe, inputs: []string{set}, work: func(*kept) error {
					evaluated.Add(1)
					return failure
				}})
			})
		}})
		if !errors.Is(err, failure) || made.Load() != wantMade || failure == nil && evaluated.Load() != wantEvaluated {
			t.Fatalf("%s: made %d, evaluated %d times, and ended with %v", name, made.Load(), evaluated.Load(), err)
		}
	}

	run("at first", 1, 1)
	run("again", 0, 0)
	moved := filepath.Join(t.TempDir(), "moved")
	check(t, os.Rename(p.data, moved))
	p.data = moved
	run("in another place", 0, 0)
	check(t, os.RemoveAll(p.path("sets")))
	run("without the sets", 1, 0)
	check(t, os.WriteFile(p.cellshift, []byte("a build that makes the same traces"), 0o666))
	run("with a new build", 1, 0)
	label = "b"
	check(t, os.WriteFile(p.cellshift, []byte("a build that makes other traces"), 0o666))
	run("with a new model", 1, 1)
	store(t, p.path(exits), tracetest.Loads(2, 3, tracetest.PageLength))
	run("with a new recording", 1, 1)
	recipe, failure = "second", context.Canceled
	run("interrupted", 0, 1)
	recipe, failure = "first", nil
	run("after half a step has replaced the first", 0, 1)
}

func TestAMissingRecordingIsNamed(t *testing.T) {
	p := stepsProject(t)
	for _, part := range parts {
		if part.group == recordings {
			continue
		}
		check(t, os.RemoveAll(p.path(exits)))
		if err := p.runPart(t.Context(), part); err == nil || !strings.Contains(err.Error(), "is missing; run the part that records it") {
			t.Errorf("%s ended with %v", part.name, err)
		}
	}
}

func TestThePageNamesPartsThatAreMissingOrOutOfDate(t *testing.T) {
	p := stepsProject(t)
	reads := func(r *runner) { r.digest(exits) }
	check(t, p.runPart(t.Context(), part{name: "table1", run: reads}))
	store(t, p.path(exits), tracetest.Loads(2, 3, tracetest.PageLength))
	check(t, p.runPart(t.Context(), part{name: "table2", run: reads}))
	check(t, os.RemoveAll(p.path("runs")))
	page := pageOf(t, p)
	wanted := []string{"record-firefox, table3, figure4", "must be run again: table1.**", "*The part `table3` has not been run.*"}
	for _, want := range wanted {
		if !strings.Contains(page, want) {
			t.Errorf("want %q in:\n%s", want, page)
		}
	}
}

func TestPausesAndOverlapsTakeNoTime(t *testing.T) {
	span := func(from, to int64, on string) effort { return effort{time.Unix(60*from, 0), time.Unix(60*to, 0), on} }
	got := took([]effort{span(50, 51, "2 cores"), span(0, 4, "2 cores"), span(1, 2, "2 cores"), span(3, 6, "2 cores"), span(2, 5, "a GPU")})
	if want := "7.0 min on 2 cores and 3.0 min on a GPU"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
