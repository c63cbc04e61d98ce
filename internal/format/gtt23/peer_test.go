package gtt23

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// peer runs the script that uses libhdf5.
func peer(tb testing.TB, stdin []byte, args ...string) []byte {
	tb.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), "/usr/bin/python3", append([]string{"testdata/peer.py"}, args...)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	// The blosc filter allocates for each chunk; this keeps that from the kernel.
	cmd.Env = append(os.Environ(), "MALLOC_TRIM_THRESHOLD_=1000000000", "MALLOC_MMAP_THRESHOLD_=30000000")
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("h5py (which `make test` installs): %v\n%s", err, &stderr)
	}
	return out
}

// peerFiles has h5py store traces in many ways. It returns the folder, and
// what GTT23's own layout keeps of the traces.
func peerFiles(tb testing.TB) (dir string, traces []trace.Trace) {
	lengths := []int{MaxCells, 0, 1, 2040, 2041}
	traces = tracetest.Loads(3, 31, func(rng *rand.Rand) int {
		next := lengths[0]
		lengths = append(lengths[1:], tracetest.GTT23Length(rng))
		return next
	})
	for i := range traces {
		traces[i].Position, traces[i].SendmeInc = trace.Unknown, 0
	}
	var lines bytes.Buffer
	if err := trace.Write(jsonl.NewWriter(&lines), traces); err != nil {
		tb.Fatal(err)
	}
	dir = tb.TempDir()
	peer(tb, lines.Bytes(), "write", dir)
	return dir, traces
}

func TestReadsWhatH5pyWrites(t *testing.T) {
	t.Parallel()
	dir, traces := peerFiles(t)
	expect := func(pattern string, want []trace.Trace, wantNotes map[string]int64) {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern+".h5"))
		if len(paths) == 0 {
			t.Fatalf("no file %s", pattern)
		}
		for _, path := range paths {
			t.Run(filepath.Base(path), func(t *testing.T) {
				var notes trace.Notes
				got, err := readAll(contents(t, path), &notes)
				if err != nil {
					t.Fatal(err)
				}
				tracetest.Equal(t, got, want)
				if !maps.Equal(notes.Counts(), wantNotes) {
					t.Errorf("notes: %v", notes.Lines())
				}
			})
		}
	}
	expect("same-*", traces, nil)
	expect("unwritten", traces, map[string]int64{NoteUnwritten: 100})

	var augmented, short []trace.Trace
	for i, from := range traces {
		child := trace.Trace{ID: from.ID, Parent: from.Label, Copy: uint32(i), Position: trace.Entry, Cells: from.Cells}
		augmented = append(augmented, child)
		from.Cells = from.Cells[:min(len(from.Cells), 4)]
		short = append(short, from)
	}
	expect("augmented", augmented, nil)
	expect("compact", short, nil)
	expect("many-*", slices.Repeat(short, 70), nil)

	mended, cells := short[0], short[0].Cells
	mended.Label, mended.Cells = `"caf\xe9"`, []trace.Cell{cells[0], cells[2], cells[3]}
	for i, time := range []int64{0, 3e6, 3e6} {
		mended.Cells[i].Time, mended.Cells[i].Dir = time, trace.ToServer
	}
	expect("mended", []trace.Trace{mended}, map[string]int64{NotePadding: 1, NoteBackward: 2, NoteEscaped: 1})

	for name, want := range map[string]string{
		"direction": "row 0: cell 1 has direction 2", "time": "cell 1 has a time outside", "len": "len is 5, past the limit of 4",
		"blosclz": "the codec blosclz", "bitshuffle": "bit shuffle",
		"path": `its datasets include ["/other"]`, "shape": "2 dimensions", "numbers": `no field "len"`, "external": "external storage",
		"endian": `big-endian integer of 2 bytes for the field "len"`, "text": `variable-length string for the field "uuid"`,
	} {
		if _, err := readAll(contents(t, filepath.Join(dir, "bad-"+name+".h5")), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, want)
		}
	}

	t.Run("indexes", func(t *testing.T) { testH5pyIndexes(t, dir, traces) })
	t.Run("damage", func(t *testing.T) {
		for _, name := range []string{"seed-blosc.h5", "seed-latest.h5", "seed-crowded-lzf.h5"} {
			checkDamage(t, contents(t, filepath.Join(dir, name)))
		}
	})
}

func TestH5pyReadsWhatIsWritten(t *testing.T) {
	t.Parallel()
	morphed := tracetest.Loads(4, 60, tracetest.GTT23Length)
	for i := range morphed[:50] {
		m := &morphed[i]
		m.Parent, m.Copy, m.Position, m.Model, m.Set = morphed[i/4].ID, uint32(i%4), trace.Entry, "paper", "set"
		m.Origin, m.Relay = "file-0123", "north"
		for j := range m.Cells {
			m.Cells[j].Stream = m.Cells[j].Relay == trace.RelaySendme && (i+j)%3 == 0
		}
	}
	morphed[7].ID = morphed[40].ID
	// These need two levels of B-tree, several runs and chunks of index, and a long list.
	many := tracetest.Loads(5, 1650, func(rng *rand.Rand) int { return rng.IntN(9) })
	for name, want := range map[string][]trace.Trace{"none": nil, "morphed": morphed, "many": many} {
		t.Run(name, func(t *testing.T) {
			got, err := trace.ReadAll(jsonl.NewReader(bytes.NewReader(peer(t, nil, "read", store(t, nil, want))), "h5py"))
			if err != nil {
				t.Fatal(err)
			}
			for i := range got {
				if got[i].Parent != cmp.Or(want[i].Parent, want[i].ID) {
					t.Fatalf("row %d has uuid_gtt23 %q, expected its parent's id or else its own", i, got[i].Parent)
				}
				got[i].Parent = want[i].Parent
			}
			tracetest.Equal(t, got, want)
		})
	}
}

func TestSample(t *testing.T) {
	data, err := os.ReadFile(tracetest.Shared(t, "data/gtt23/sample.hdf5"))
	if err != nil {
		t.Fatal(err)
	}
	got, err := readAll(data, nil)
	if err != nil || len(got) != 60 {
		t.Fatalf("got %d traces and %v", len(got), err)
	}
	for i, want := range tracetest.AllPairs(t, "standard", "exit")[:60] {
		if got[i].Label != want.Label || !slices.Equal(got[i].Cells, want.Cells[:min(len(want.Cells), MaxCells)]) {
			t.Errorf("row %d differs from the trace that it was made of", i)
		}
	}
}
