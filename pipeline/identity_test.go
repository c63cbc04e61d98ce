package pipeline_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// allRead returns the traces that a name stands for.
func allRead(t tracetest.Failer, name string) []trace.Trace {
	t.Helper()
	traces, err := pipeline.ReadAll(name, pipeline.ReadOptions{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	return traces
}

// through writes traces in a format to a new name under dir, and reads them back.
func through(t tracetest.Failer, dir, format string, traces []trace.Trace) []trace.Trace {
	t.Helper()
	dir, err := os.MkdirTemp(dir, "")
	if err != nil {
		t.Fatalf("%v", err)
	}
	name := filepath.Join(dir, "traces"+pipeline.Ending(format))
	if err := pipeline.WriteAll(name, traces, pipeline.WriteOptions{Format: format}); err != nil {
		t.Fatalf("writing %s: %v", format, err)
	}
	return allRead(t, name)
}

// inCommon returns what every format keeps of traces, in the order of their ids.
func inCommon(traces []trace.Trace) []trace.Trace {
	bare := make([]trace.Trace, len(traces))
	for i, t := range traces {
		bare[i] = tracetest.Bare(t)
	}
	slices.SortFunc(bare, func(a, b trace.Trace) int { return strings.Compare(a.ID, b.ID) })
	return bare
}

func TestIdentitySurvivesAnyChainOfFormats(t *testing.T) {
	dir := t.TempDir()
	tracetest.Property(t, func(t *rapid.T) {
		traces := rapid.SliceOfNDistinct(tracetest.Any, 1, 3, func(t trace.Trace) string { return t.ID }).Draw(t, "traces")
		untimed := rapid.Bool().Draw(t, "untimed")
		for i := range traces {
			// NumPy can't hold a label that ends in a NUL.
			traces[i].Label = strings.TrimRight(traces[i].Label, "\x00")
			traces[i].Untimed = untimed
			traces[i].SettleTimes()
		}
		formats := slices.DeleteFunc(pipeline.OutputFormatNames(), func(name string) bool { return untimed && name == "maybenot" })
		got := traces
		for _, format := range rapid.SliceOfN(rapid.SampledFrom(formats), 1, 3).Draw(t, "chain") {
			got = through(t, dir, format, got)
		}
		tracetest.Equal(t, inCommon(got), inCommon(traces))
	})
}

func compare(t *testing.T, a, b trace.Slice) (*distance.Report, error) {
	return distance.Compare(t.Context(), &a, &b)
}

func TestDistanceIsTheSameThroughEveryFormat(t *testing.T) {
	a, b := tracetest.Loads(1, 40, tracetest.GTT23Length), tracetest.Loads(2, 40, tracetest.GTT23Length)
	for i := range a {
		// These are too long for HDF5's own field.
		a[i].ID += "-" + a[i].ID
		b[i].ID = a[i].ID
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(b), func(i, j int) { b[i], b[j] = b[j], b[i] })
	a, b = a[2:], b[3:]
	want, err := compare(t, a, b)
	if err != nil {
		t.Fatal(err)
	}

	as, bs := map[string][]trace.Trace{}, map[string][]trace.Trace{}
	for _, format := range pipeline.OutputFormatNames() {
		as[format], bs[format] = through(t, t.TempDir(), format, a), through(t, t.TempDir(), format, b)
	}
	for first := range as {
		for second := range bs {
			if got, err := compare(t, as[first], bs[second]); !reflect.DeepEqual(got, want) {
				t.Errorf("%s and %s: got %+v, %v, want %+v", first, second, got, err, want)
			}
		}
	}
}

func planPairs(t *testing.T, a, b trace.Slice) error {
	first, err := dataset.IndexTraces(t.Context(), &a)
	if err != nil {
		return err
	}
	second, err := dataset.IndexTraces(t.Context(), &b)
	if err != nil {
		return err
	}
	_, err = first.Plan(dataset.Options{Pair: second, Parts: []dataset.Part{{Name: "all", Fraction: 1}}}, nil)
	return err
}

func TestFilesWithNoIDsPairOnlyWithThemselves(t *testing.T) {
	dir := t.TempDir()
	for name, line := range map[string]string{
		"a.jsonl": `{"label":"a","cells":[[0,1,3,2],[%d,-1,3,2]]}`,
		"a.log":   `650 GWF {"domain":"a","cells":[[0,1,0,3,2],[%d,1,1,3,2]]}`,
	} {
		// The first lines are equal, as by chance.
		var sets [2][]trace.Trace
		for i := range sets {
			path := filepath.Join(dir, strconv.Itoa(i)+name)
			if err := os.WriteFile(path, fmt.Appendf(nil, line+"\n"+line, 1, 2+i), 0o600); err != nil {
				t.Fatal(err)
			}
			sets[i] = allRead(t, path)
		}
		for _, format := range pipeline.OutputFormatNames() {
			derived := through(t, dir, format, sets[0])
			if report, err := compare(t, derived, sets[0]); err != nil || report.Pairs != 2 || planPairs(t, derived, sets[0]) != nil {
				t.Errorf("%s as %s, with itself: got %+v, %v", name, format, report, err)
			}
			_, err := compare(t, derived, sets[1])
			if !errors.Is(err, trace.ErrNumbered) || !errors.Is(planPairs(t, derived, sets[1]), trace.ErrNumbered) {
				t.Errorf("%s as %s, with another file: got %v", name, format, err)
			}
		}
	}
}

// Commit 16f2061 wrote these files, all from traces.jsonl.
func TestExportsOfTheFirstReleaseOpenWhole(t *testing.T) {
	read := func(name string) []trace.Trace { return allRead(t, filepath.Join("testdata", "16f2061", name)) }
	whole := []trace.Trace{
		{
			ID: "5f0c1d2e3a4b5c6d7e8f90a1b2c3d4e5", Label: "a.test", Host: "www.a.test", Position: trace.Exit, Set: "s1",
			Day: 20000, Port: 443, SendmeInc: 100,
			Cells: []trace.Cell{
				{Dir: 1, Cmd: 10}, {Time: 2000, Dir: -1, Cmd: 11}, {Time: 1_500_000, Dir: 1, Cmd: 9, Relay: 1},
				{Time: 1_550_000, Dir: -1, Cmd: 3, Relay: 4}, {Time: 1_750_000, Dir: 1, Cmd: 3, Relay: 5, Stream: true},
			},
		},
		{
			ID: "b", Label: "b site/é", Position: trace.Entry, Model: "paper", Parent: "p", Copy: 3,
			Day: 7, Port: 80, SendmeInc: 31, Truncated: true,
			Cells: []trace.Cell{
				{Dir: -1, Cmd: 3, Relay: 2}, {Time: 1, Dir: 1, Cmd: 3, Relay: 2},
				{Time: 12_345_678, Dir: -1, Cmd: 3, Relay: 2},
			},
		},
		{ID: "c", Cells: []trace.Cell{{Time: 250_000, Dir: 1, Cmd: 3, Relay: 2}}},
	}
	for _, name := range []string{"traces.jsonl", "traces.jsonl.zst", "traces.hdf5", "dataset/all.cells.zst"} {
		tracetest.Equal(t, read(name), whole)
	}
	record, err := dataset.ReadRecord("testdata/16f2061/dataset")
	if err != nil || !slices.Equal(record.Labels, []string{"a.test", "b site/é", ""}) {
		t.Errorf("the data set's record: got %+v, %v", record, err)
	}

	// These held only labels, directions and, times the scale, times.
	bare := func(scale int64, ids ...string) (traces []trace.Trace) {
		for i, from := range whole {
			t := trace.Trace{ID: ids[i], Label: from.Label, Untimed: scale == 0}
			for _, c := range from.Cells {
				t.Cells = append(t.Cells, trace.Cell{Time: c.Time * scale, Dir: c.Dir})
			}
			traces = append(traces, t)
		}
		return traces
	}
	for _, name := range []string{"wang", "maybenot"} {
		tracetest.Equal(t, tracetest.WithoutOrigins(t, read(name), trace.FileOrigin), bare(1, "a.test-0", "b%20site%2Fé-0", "0"))
	}
	directions := bare(0, "0", "1", "2")
	tracetest.Equal(t, tracetest.WithoutOrigins(t, read("times.npz"), trace.RowOrigin), bare(1, "0", "1", "2"))
	tracetest.Equal(t, tracetest.WithoutOrigins(t, read("directions.npz"), trace.RowOrigin), directions)

	directions[2].Untimed = false // a lone cell doesn't show it
	for _, name := range []string{"directions.cells.zst", "directions.jsonl", "directions.hdf5"} {
		tracetest.Equal(t, read(name), directions)
	}
}
