package npz_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

type memory struct{ bytes.Buffer }

func (m *memory) WriteAt(p []byte, at int64) (int, error) { return copy(m.Bytes()[at:], p), nil }

func open(data []byte) (trace.Reader, error) {
	return npz.NewReader(bytes.NewReader(data), int64(len(data)), "file.npz", npz.Arrays{}, nil)
}

func read(data []byte) ([]trace.Trace, error) {
	r, err := open(data)
	if err != nil {
		return nil, err
	}
	return trace.ReadAll(r)
}

func write(traces []trace.Trace, opt npz.Options, notes *trace.Notes) ([]byte, error) {
	var file memory
	w, err := npz.NewWriter(&file, opt, notes)
	if err == nil {
		err = trace.Write(w, traces)
	}
	if err == nil {
		err = w.Close()
	}
	return file.Bytes(), err
}

// dotted ends each label with a dot, since NumPy can't hold one that ends in a NUL.
type dotted struct{ trace.Writer }

func (w dotted) Encode(traces []trace.Trace) (trace.Commit, error) {
	for i := range traces {
		traces[i].Label += "."
	}
	return w.Writer.Encode(traces)
}

func TestSuite(t *testing.T) {
	const length = 9001
	tracetest.Format{
		Create: func(t *testing.T) (trace.Writer, func() trace.Reader) {
			var file memory
			w, err := npz.NewWriter(&file, npz.Options{Length: length}, nil)
			if err != nil {
				t.Fatal(err)
			}
			return dotted{w}, func() trace.Reader {
				r, err := open(file.Bytes())
				if err != nil {
					t.Fatal(err)
				}
				return r
			}
		},
		Keep: func(traces []trace.Trace) []trace.Trace {
			for i, t := range traces {
				t.Label, t.Cells = t.Label+".", t.Cells[:min(len(t.Cells), length)]
				t.Truncated = t.Truncated || len(traces[i].Cells) > length
				traces[i] = tracetest.Bare(t)
			}
			return traces
		},
	}.Suite(t)
}

var small = []trace.Trace{
	{Label: "", Cells: []trace.Cell{{Dir: -1}, {Dir: 1}, {Time: 1_500_000, Dir: -1}, {Time: 2_000_000, Dir: 1}}},
	{Label: "é", Cells: []trace.Cell{{Dir: 1}}},
	{Label: "10"},
	{Label: "9", Cells: []trace.Cell{{Time: 999_999, Dir: -1}}},
}

func TestClasses(t *testing.T) {
	var notes trace.Notes
	data, err := write(small, npz.Options{Length: 3, Classes: []string{"x", "é", "10", "9", ""}}, &notes)
	if counts := notes.Counts(); err != nil || counts[npz.NoteAbsent] != 1 || counts["traces cut to 3 cells"] != 1 {
		t.Fatalf("noted %v, %v", counts, err)
	}
	if got, err := read(data); err != nil || got[1].Label != "é" || got[3].Cells[0].Time != 999_999 {
		t.Errorf("read %v, %v", got, err)
	}
	if _, err := write(small, npz.Options{Classes: []string{"9"}}, nil); err == nil {
		t.Error("wrote a label that has no class")
	}
	if _, err := write([]trace.Trace{{Label: "a"}, {Label: "a\x00"}}, npz.Options{}, nil); err == nil {
		t.Error("wrote two labels that NumPy would read as one")
	}
}

// python runs a script with Debian's NumPy in dir.
func python(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", "import json, numpy as np\n"+script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v (make test installs python3-numpy)\n%s", err, out)
	}
}

func TestNumPyLoads(t *testing.T) {
	dir, loads := t.TempDir(), tracetest.Loads(1, 40, tracetest.GTT23Length)
	for name, c := range map[string]struct {
		traces []trace.Trace
		opt    npz.Options
	}{"small": {small, npz.Options{Length: 3}}, "dirs": {small, npz.Options{Length: 3, Directions: true}},
		"loads": {loads, npz.Options{}}, "none": {}} {
		data, err := write(c.traces, c.opt, nil)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".npz"), data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var signs strings.Builder
	for _, load := range loads {
		for _, c := range load.Cells {
			signs.WriteByte("-?+"[c.Dir+1])
		}
	}
	python(t, dir, fmt.Sprintf(`
s, d, l = (np.load(name + ".npz") for name in ("small", "dirs", "loads"))
assert s["X"].tolist() == [[-1e-6, 1e-6, -1.500001], [1e-6, 0, 0], [0, 0, 0], [-1, 0, 0]], s["X"]
assert s["y"].tolist() == [3, 2, 1, 0] and s["labels"].tolist() == ["9", "10", "\u00e9", ""]
assert (d["X"] == np.sign(s["X"])).all() and np.load("none.npz")["X"].shape == (0, 5000)
x = l["X"].astype(np.float32)
assert x.shape == (40, 5000) and "".join("+" if v > 0 else "-" for v in x[x != 0]) == %q
assert [json.loads(line)["port"] for line in l["identity"]] == [443] * 40
assert np.unique(l["y"]).tolist() == list(range(len(l["labels"])))
`, signs.String()))
}

func TestReadsNumPy(t *testing.T) {
	dir := t.TempDir()
	python(t, dir, `
x, y = np.array([[0, .25, -.5, -0.], [-.25, 0, 0, 0]]), np.array([7, 3])
np.savez("times1", X=x, y=y)
np.savez_compressed("times2", X=x.astype("f4")[:, None, :], y=y.astype("f4"))
np.savez("times3", X=x, y=y.astype(str))
np.savez("half", X=x.astype("f2"), y=y.astype("f2"))
np.savez("big", X=x.astype(">f8"), y=y.astype(">U2"))
np.savez("big-columns", X=np.asfortranarray(x.astype(">f2")), y=y.astype(">i4"))
np.savez("dirs1", X=np.sign(x), y=y.astype("u1"))
np.savez("dirs2", X=np.sign(x).astype("i2"), y=y[:, None])
np.savez("columns", X=np.asfortranarray(x), y=y)
np.savez_compressed("columns3", X=np.asfortranarray(x[:, None, :]), y=np.asfortranarray(np.eye(8)[y]))
np.savez("hot", X=x, y=np.eye(9, dtype=bool)[y])
np.savez("renamed", X_fast=x, y_fast=y, sites=np.array(["a", "b"]))
np.savez("data", data=x, labels=y)
np.savez("sizes", X=np.sign(x) * 512, y=y)
np.savez("packets", X=np.sign(x) * [[1, 1500., 52, 1]], y=y)
np.savez("rising", X=np.sign(x) * [[512., 512, 1024, 1]], y=y)
np.savez("nothing", X=np.zeros((0, 0)), y=np.zeros((0, 0)))
np.savez("one-hot", X=x, y=np.ones((2, 2)))
np.savez("X_slow,y_slow", X_fast=x, y_fast=y, X_slow=-x, y_slow=y)
np.savez("cumsum", X=np.array([[.5, -.1, -.2, .1]] * 2), y=y)
np.savez("background", X=x, y=[-1, 3])
np.savez("shape", X=x, y=np.arange(3))
np.savez("NaN", X=x * np.nan, y=y)
np.savez("arr_0", x, y)
`)
	load := func(name string) ([]trace.Trace, error) {
		data, err := os.ReadFile(filepath.Join(dir, name+".npz"))
		if err != nil {
			t.Fatal(err)
		}
		return read(data)
	}
	const quarter = 250_000
	for name, step := range map[string]int64{
		"times1": quarter, "times2": quarter, "times3": quarter, "columns": quarter, "columns3": quarter, "hot": quarter,
		"half": quarter, "big": quarter, "big-columns": quarter,
		"renamed": quarter, "data": quarter, "arr_0": quarter, "dirs1": 0, "dirs2": 0, "sizes": 0, "packets": 0, "rising": 0,
	} {
		got, err := load(name)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		tracetest.Equal(t, tracetest.WithoutOrigins(t, got, trace.RowOrigin), []trace.Trace{
			{ID: "0", Label: "7", Untimed: step == 0, Cells: []trace.Cell{{Time: step, Dir: 1}, {Time: 2 * step, Dir: -1}}},
			{ID: "1", Label: "3", Untimed: step == 0, Cells: []trace.Cell{{Time: step, Dir: -1}}},
		})
	}
	if got, err := load("nothing"); err != nil || len(got) > 0 {
		t.Errorf("with no rows: got %+v, %v", got, err)
	}
	if got, err := load("background"); err != nil || got[0].Label != "" || got[1].Label != "3" {
		t.Errorf("with a class of -1: got %+v, %v", got, err)
	}
	for _, word := range []string{"shape", "NaN", "one-hot", "X_slow,y_slow", "cumsum"} {
		if _, err := load(word); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}

func TestChangesByOtherProgramsAreNoticed(t *testing.T) {
	dir, loads := t.TempDir(), tracetest.Loads(1, 6, tracetest.PageLength)
	data, err := write(loads, npz.Options{}, nil)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "ours.npz"), data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	python(t, dir, `
d = dict(np.load("ours.npz"))
def save(name, **changes): np.savez(name, **{**d, **changes})
save("single", X=d["X"].astype("f4"))
save("relabelled", y=d["y"] * 0)
save("subset", X=d["X"][:3], y=d["y"][:3], identity=d["identity"][:3])
save("stale-subset", X=d["X"][:3], y=d["y"][:3])
save("stale-order", X=d["X"][::-1], y=d["y"][::-1])
save("stale-times", X=d["X"] * 2)
`)
	for _, name := range []string{"single", "relabelled", "subset", "stale-subset", "stale-order", "stale-times"} {
		data, err := os.ReadFile(filepath.Join(dir, name+".npz"))
		if err != nil {
			t.Fatal(err)
		}
		got, err := read(data)
		if strings.HasPrefix(name, "stale") {
			if err == nil || !strings.Contains(err.Error(), "without the array identity") {
				t.Errorf("%s: got %v, want a refusal", name, err)
			}
		} else if err != nil || got[2].ID != loads[2].ID {
			t.Errorf("%s: the ids were lost: %v", name, err)
		}
	}
}

func TestUnknownSitesAreBackground(t *testing.T) {
	data, err := write(small, npz.Options{Classes: []string{"9", ""}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := read(data)
	if err != nil || got[1].Label != "" || got[1].Host != "é" || got[3].Label != "9" {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestRowsHaveTimesOrNone(t *testing.T) {
	untimed := trace.Trace{ID: "a", Untimed: true, Cells: []trace.Cell{{Dir: 1}, {Dir: -1}}}
	data, err := write([]trace.Trace{untimed}, npz.Options{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := read(data)
	if err != nil {
		t.Fatal(err)
	}
	tracetest.Equal(t, got, []trace.Trace{untimed})
	if _, err := write([]trace.Trace{untimed, small[0]}, npz.Options{}, nil); err == nil {
		t.Error("wrote directions among times")
	}
}

func TestDamageIsNoticedOrHarmless(t *testing.T) {
	data, err := write(small, npz.Options{Length: 40}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := read(data)
	for i := range data {
		if _, err := read(data[:i]); err == nil {
			t.Fatalf("a cut at byte %d went unnoticed", i)
		}
		damaged := slices.Clone(data)
		damaged[i] ^= 0x10
		if got, err := read(damaged); err == nil {
			tracetest.Equal(t, got, want)
		}
	}
}

// FuzzArrays changes what is inside the archive, which its checksums would shield.
func FuzzArrays(f *testing.F) {
	data, _ := write(small, npz.Options{Length: 3}, nil)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		f.Fatal(err)
	}
	var arrays [][]byte
	for _, member := range archive.File {
		r, _ := member.Open()
		array, _ := io.ReadAll(r)
		arrays = append(arrays, array)
	}
	const separator = "||"
	f.Add(bytes.Join(arrays, []byte(separator)))
	f.Add(bytes.Replace(bytes.Join(arrays, []byte(separator)), []byte("(4,3,), }            "), []byte("(9999999999,999999,)}"), 1))
	tracetest.Fuzz(f, func(joined []byte) (trace.Reader, error) {
		var file bytes.Buffer
		w := zip.NewWriter(&file)
		for i, array := range bytes.SplitN(joined, []byte(separator), len(arrays)) {
			member, _ := w.CreateHeader(&zip.FileHeader{Name: archive.File[i].Name})
			_, _ = member.Write(array)
		}
		_ = w.Close()
		return open(file.Bytes())
	})
}

func FuzzArchive(f *testing.F) {
	data, _ := write(small, npz.Options{Length: 40}, nil)
	f.Add(data)
	tracetest.Fuzz(f, open)
}
