package tracedir_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/format/maybenot"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/format/wang"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(t *testing.T, name, text string) []trace.Trace {
	t.Helper()
	r, err := wang.Layout.ReadOne(strings.NewReader(text), name, nil)
	must(t, err)
	traces, err := trace.ReadAll(r)
	must(t, err)
	return traces
}

func TestChangesByOtherPrograms(t *testing.T) {
	loads := tracetest.Loads(1, 3, tracetest.PageLength)
	for i := range loads {
		loads[i].Label = "a"
	}
	dir := t.TempDir()
	w := wang.Layout.NewWriter(dir, nil)
	must(t, errors.Join(trace.Write(w, loads), w.Close()))
	path := func(name string) string { return filepath.Join(dir, name) }

	// A file that is deleted, added or saved in another way leaves the others' ids alone.
	text, err := os.ReadFile(path("a-1"))
	must(t, err)
	must(t, errors.Join(os.Remove(path("a-0")), os.Remove(path("a-1"))))
	must(t, os.WriteFile(path("a-1.cell"), []byte(strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
	must(t, os.WriteFile(path("b-0"), []byte("0\t1\n"), 0o600))
	var notes trace.Notes
	listFiles(t, dir, &notes)
	got, err := trace.ReadAll(open(t, wang.Layout, dir))
	must(t, err)
	unlisted := notes.Counts()[tracedir.NoteUnlisted]
	if len(got) != 3 || got[0].ID != loads[1].ID || got[1].ID != loads[2].ID || got[2].ID != "b-0" || unlisted != 1 {
		t.Errorf("read %d traces, and noted %v", len(got), notes.Lines())
	}
	if alone := readText(t, path("a-1.cell"), string(text)); alone[0].ID != loads[1].ID {
		t.Errorf("a file read alone has the id %q", alone[0].ID)
	}

	must(t, os.WriteFile(path("a-2"), text, 0o600))
	if _, err := trace.ReadAll(open(t, wang.Layout, dir)); err == nil || !strings.Contains(err.Error(), "a-2: its cells were changed") {
		t.Errorf("another trace under a listed name: got %v", err)
	}
}

func TestPathsAreOneSet(t *testing.T) {
	got := readText(t, "1-0", "0\t1\n4\t-1\n\n0\t1\n\n0\t1\n1\t-1\n2\t-1\n\n")
	if len(got) != 3 || got[0].Group() != got[2].Group() {
		t.Fatalf("got %+v", got)
	}
	tracetest.Equal(t, tracetest.WithoutOrigins(t, got, trace.FileOrigin), []trace.Trace{
		{ID: "1-0#1", Label: "1", Set: "1-0", Cells: []trace.Cell{{Dir: 1}, {Time: 4e6, Dir: -1}}},
		{ID: "1-0#2", Label: "1", Set: "1-0", Cells: []trace.Cell{{Dir: 1}}},
		{ID: "1-0#3", Label: "1", Set: "1-0", Cells: []trace.Cell{{Dir: 1}, {Time: 1e6, Dir: -1}, {Time: 2e6, Dir: -1}}},
	})

	a, b := readText(t, "1-0_split_0.cell", "0\t1\n")[0], readText(t, "1-0_split_1.cell", "0\t-1\n")[0]
	if a.Label != "1" || a.ID == b.ID || a.Group() != b.Group() {
		t.Errorf("a file for each path: got %+v and %+v", a, b)
	}
}

func TestOneNameInTwoSetsIsTwoFamilies(t *testing.T) {
	a, b := readText(t, "0-1", "0\t1\n1\t-1\n")[0], readText(t, "0-1", "0\t1\n2\t-1\n")[0]
	again := readText(t, "0-1.cell", "0.0 1\r\n1.0 -1\r\n")[0]
	if a.Group() == b.Group() || a.Group() != again.Group() {
		t.Errorf("got the families %q, %q and %q", a.Group(), b.Group(), again.Group())
	}
}

func TestDirectionsOnly(t *testing.T) {
	untimed := readText(t, "0-1", "0\t1\n0\t-1\n0\t-1\n")
	if burst := readText(t, "0-1", "0\t-1\n0\t-1\n0\t-1\n"); !untimed[0].Untimed || burst[0].Untimed {
		t.Errorf("got %+v and %+v", untimed, burst)
	}
	if _, err := maybenot.Layout.NewWriter(t.TempDir(), nil).Encode(untimed); err == nil {
		t.Error("gave a simulator of times a trace that has none")
	}
}
