package gtt23

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func contents(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func open(data []byte, notes *trace.Notes) (trace.Reader, error) {
	return NewReader(bytes.NewReader(data), int64(len(data)), "stored", notes)
}

func readAll(data []byte, notes *trace.Notes) ([]trace.Trace, error) {
	r, err := open(data, notes)
	if err != nil {
		return nil, err
	}
	return trace.ReadAll(r)
}

// create returns a Writer whose indexes spill early, and its file's path.
func create(tb testing.TB, notes *trace.Notes) (*Writer, string) {
	tb.Helper()
	dir := tb.TempDir()
	f, err := os.Create(filepath.Join(dir, "out.hdf5"))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = f.Close() })
	w := NewWriter(f, dir, notes)
	w.indexes.runRows = 200
	return w, f.Name()
}

func store(tb testing.TB, notes *trace.Notes, batches ...[]trace.Trace) (path string) {
	tb.Helper()
	w, path := create(tb, notes)
	for _, batch := range batches {
		if err := trace.Write(w, batch); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	return path
}

func TestSuite(t *testing.T) {
	t.Parallel()
	tracetest.Format{
		Create: func(t *testing.T) (trace.Writer, func() trace.Reader) {
			w, path := create(t, nil)
			return w, func() trace.Reader {
				r, err := open(contents(t, path), nil)
				if err != nil {
					t.Fatal(err)
				}
				return r
			}
		},
		Keep: func(traces []trace.Trace) []trace.Trace {
			for i := range traces {
				t := &traces[i]
				if len(t.Cells) > MaxCells {
					t.Cells, t.Truncated = t.Cells[:MaxCells], true
				}
			}
			return traces
		},
	}.Suite(t)
}

func TestWhatDoesNotFitIsKeptWhole(t *testing.T) {
	long := strings.Repeat("é", 30)
	most := strings.Repeat("m", trace.MaxText)
	traces := []trace.Trace{
		{ID: long + "a", Label: long + "a", Day: 20_000, Study: true},
		{ID: long + "b", Label: long + "b", Parent: long + "a", Copy: 70_000},
		{ID: "c", Label: "c", Cells: tracetest.Loads(1, 1, func(*rand.Rand) int { return MaxCells + 1 })[0].Cells},
		{ID: "c\x00", Label: "c\x00"},
		{ID: "d", Host: "c"},
		{ID: "e", Parent: "e"},
		{ID: most, Label: most, Host: most, Set: most, Parent: most, Model: most, Relay: most, Origin: most, Copy: 1 << 31, Day: 1 << 31},
	}
	var notes trace.Notes
	got, err := readAll(contents(t, store(t, &notes, traces)), nil)
	if err != nil {
		t.Fatal(err)
	}
	traces[2].Cells, traces[2].Truncated = traces[2].Cells[:MaxCells], true
	tracetest.Equal(t, got, traces)
	if want := map[string]int64{NoteShortened: 6, NoteDay: 2, NoteCut: 1}; !maps.Equal(notes.Counts(), want) {
		t.Errorf("notes: %v", notes.Lines())
	}
}

// Another program may change a field, and leave the row's record as it was.
func TestChangedFieldOutranksTheWholeRecord(t *testing.T) {
	long := strings.Repeat("x", 50)
	w, path := create(t, nil)
	rows := &encoded{heads: make([]head, 1)}
	whole := w.describe(nil, &rows.heads[0], &trace.Trace{ID: long, Label: long})
	clear(fields[fieldLabel].of(rows.heads[0][:]))
	rows.heads[0].text(fieldLabel, "new")
	rows.blocks = new(encoder).appendRow(nil, &rows.heads[0], nil, whole)
	rows.sizes = []int{len(rows.blocks)}
	if err := errors.Join(w.commit(rows), w.Close()); err != nil {
		t.Fatal(err)
	}
	got, err := readAll(contents(t, path), nil)
	if err != nil || got[0].ID != long || got[0].Label != "new" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBytesDoNotDependOnBatches(t *testing.T) {
	traces := tracetest.Loads(2, 230, tracetest.GTT23Length)
	if !bytes.Equal(contents(t, store(t, nil, traces)), contents(t, store(t, nil, slices.Collect(slices.Chunk(traces, 7))...))) {
		t.Error("the files differ")
	}
}

func TestChangedCellIsNoticed(t *testing.T) {
	data := contents(t, store(t, nil, tracetest.Loads(2, 5, tracetest.PageLength)))
	data[1000]++
	if _, err := readAll(data, nil); err == nil || !strings.Contains(err.Error(), "row 0: damaged") {
		t.Errorf("got %v", err)
	}
}

var errFull = errors.New("disk full")

type fullDisk struct{}

func (fullDisk) WriteAt([]byte, int64) (int, error) { return 0, errFull }

func TestFailedWriteIsReported(t *testing.T) {
	w := NewWriter(fullDisk{}, t.TempDir(), nil)
	if err := trace.Write(w, tracetest.Loads(2, 50, tracetest.PageLength)); !errors.Is(err, errFull) {
		t.Errorf("writing: %v", err)
	}
	if err := w.Close(); !errors.Is(err, errFull) {
		t.Errorf("closing: %v", err)
	}
}

// checkDamage cuts a file and changes its bytes. A cut must be noticed, and
// whatever is read must be sound.
func checkDamage(t *testing.T, data []byte) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 800 {
		n := rng.IntN(len(data))
		if _, err := readAll(data[:n], nil); err == nil {
			t.Fatalf("a file cut at byte %d was read", n)
		}
		changed := slices.Clone(data)
		changed[rng.IntN(len(data))] = []byte{0, 1, 0x7f, 0xff, byte(rng.Uint32())}[rng.IntN(5)]
		traces, _ := readAll(changed, nil)
		for i := range traces {
			if err := traces[i].Check(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(contents(f, store(f, nil, tracetest.Loads(1, 2, func(*rand.Rand) int { return 60 }))))
	// These are as peer.py wrote them.
	f.Add(contents(f, "testdata/seed-blosc.h5"))
	f.Add(contents(f, "testdata/seed-latest.h5"))
	tracetest.Fuzz(f, func(data []byte) (trace.Reader, error) { return open(data, nil) })
}
