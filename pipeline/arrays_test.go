package pipeline_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// runNumPy runs a script with Debian's NumPy in a new directory, and returns that.
func runNumPy(t *testing.T, script string) (dir string) {
	t.Helper()
	const preamble = `import gzip, os, pickle, numpy as np
def dump(name, value, protocol=2):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with (gzip.open if name.endswith(".gz") else open)(name, "wb") as f: pickle.dump(value, f, protocol)
`
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", preamble+script)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v (make test installs python3-numpy)\n%s", err, out)
	}
	return cmd.Dir
}

func newUntimedTrace(id, label string, directions ...int8) trace.Trace {
	t := trace.Trace{ID: id, Label: label, Untimed: true}
	for _, direction := range directions {
		t.Cells = append(t.Cells, trace.Cell{Dir: direction})
	}
	return t
}

// checkRows checks that each file that matches pattern holds the expected traces.
func checkRows(t *testing.T, pattern string, expected []trace.Trace) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			tracetest.Equal(t, tracetest.WithoutOrigins(t, readTraces(t, path, pipeline.ReadOptions{}), trace.RowOrigin), expected)
		})
	}
}

// The files are from Python 2.7 and NumPy 1.16. The number in a name is the protocol.
func TestPython2Pickles(t *testing.T) {
	checkRows(t, "testdata/python2/*", []trace.Trace{
		newUntimedTrace("0", "a'\"\\\n.test", slices.Repeat([]int8{1, -1, -1}, 7)...),
		newUntimedTrace("1", "café中\\", -1, 1),
	})
}

func TestPython3Pickles(t *testing.T) {
	dir := runNumPy(t, `
rows, y = [[1, -1, -1] * 700, [-1, 1]], [7, 300]
matrix = np.array([r + [0] * (2100 - len(r)) for r in rows], dtype=float)
ragged = np.array([np.array(r, dtype="i1") for r in rows], dtype=object)
for protocol in range(6):
    for name, (X, labels) in dict(
        lists=(rows, y), floats=(matrix.tolist(), [7., 300.]), arrays=(list(matrix), list(np.array(y))),
        matrix=(matrix, np.array(y)), fortran=(np.asfortranarray(matrix.astype(">f4")), np.array(y).astype(str)),
        ragged=(ragged, list(np.array(y).astype(str))), objects=(matrix.astype(object), np.eye(301)[y].tolist()),
        scalars=([list(r) for r in ragged], ("7", b"300")), tuples=([tuple(r) for r in rows], y),
    ).items():
        dump(f"in-{name}-{protocol}/X_train.pkl", X, protocol)
        dump(f"in-{name}-{protocol}/y_train.pkl", labels, protocol)
dump("in-dict.pkl.gz", {"data": matrix, "labels": y, "description": "text"})
dump("in-tuple", (matrix, y))
np.savez("in-ragged", X=ragged, y=np.array(y, dtype=object))
np.save("in-dict", {"X": matrix, "y": y})
os.mkdir("in-npy")
np.save("in-npy/data", matrix)
np.save("in-npy/labels", y)
`)
	expected := []trace.Trace{newUntimedTrace("0", "7", slices.Repeat([]int8{1, -1, -1}, 700)...), newUntimedTrace("1", "300", -1, 1)}
	checkRows(t, dir+"/in-*", expected)
	checkRows(t, dir+"/in-arrays-2/X_train.pkl", expected)
}

func TestTimesBesideDirections(t *testing.T) {
	dir := runNumPy(t, `
times, signs, y = np.array([[0, .25, .5, .75], [.25, 0, 0, 0]]), np.array([[1, -1, 1, -1], [-1, 0, 0, 0]]), [7, 3]
np.savez("in-apart", dir_seq=signs, time_seq=times, metadata=times[:, :3] + 2, labels=np.eye(8)[y])
np.savez("in-named", X=signs * 512., T=times, y=y)
np.savez("in-last", X=np.stack([times, signs * 512], -1), y=y)
np.savez("in-fortran", X=np.asfortranarray(np.stack([signs, times], -1)), y=y)
np.savez("in-first", X=np.stack([signs, times], 1), y=y)
np.savez("in-signed-times", X=np.stack([times * signs, abs(signs) * 512], -1), y=y)
np.savez("in-countmamba", X=np.stack([times, np.where(signs == 0, 0, signs * 512 // 512 + 1)], -1), y=y)
dump("in-pairs.pkl", ([[(0., 1), (.25, -1), (.5, 1), (.75, -1)], [[.25, -1]]], y))
`)
	checkRows(t, dir+"/in-*", []trace.Trace{
		{ID: "0", Label: "7", Cells: []trace.Cell{{Dir: 1}, {Time: 250_000, Dir: -1}, {Time: 500_000, Dir: 1}, {Time: 750_000, Dir: -1}}},
		{ID: "1", Label: "3", Cells: []trace.Cell{{Time: 250_000, Dir: -1}}},
	})
}

func TestArraysThatAreRefused(t *testing.T) {
	dir := runNumPy(t, `
X, y = np.array([[1, -1] * 10] * 2), [0, 1]
class Command:
    def __reduce__(self): return os.mkdir, (os.path.abspath("executed"),)
dump("code.pkl", {"X": Command(), "y": y})
np.savez("code", X=X, y=np.array([Command()] * 2))
for part in "train", "test":
    dump(f"parts/X_{part}.pkl", X)
    dump(f"parts/y_{part}.pkl", y)
np.save("alone", X)
dump("model.pkl", {"weights": [.5]})
cycle = []
cycle.append(cycle)
dump("cycle.pkl", (cycle, y))
with open("several.pkl", "wb") as f: pickle.dump((X, y), f), pickle.dump((X, y), f)
np.savez("unsigned", X=abs(X).cumsum(1) / 10, y=y)
np.savez("histogram", X=np.arange(80.).reshape(2, 2, 20) % 7, y=y)
np.savez("two-times", d=X, t1=abs(X).cumsum(1) / 10, t2=abs(X).cumsum(1) / 5, labels=y)
`)
	for name, expected := range map[string]string{
		"code.pkl": "posix.mkdir", "code.npz": "no code is run", "parts": "X_test,y_test", "parts/y_test.pkl": "name X_test.pkl",
		"alone.npy": "y_NAME.npy", "model.pkl": "save the traces as X", "cycle.pkl": "not an array", "several.pkl": "bytes follow",
		"unsigned.npz": "every cell would be outgoing", "histogram.npz": "two channels", "two-times.npz": "d,t2,labels",
	} {
		checkRefusal(t, filepath.Join(dir, name), pipeline.ReadOptions{}, expected)
	}
	if executed, _ := filepath.Glob(dir + "/executed"); len(executed) > 0 {
		t.Error("a pickle's function was called")
	}

	for name, list := range map[string]string{"parts": "X_test,y_test", "two-times.npz": "d,t2,labels"} {
		arrays, err := npz.ParseArrays(list)
		if err != nil {
			t.Fatal(err)
		}
		traces := readTraces(t, filepath.Join(dir, name), pipeline.ReadOptions{Arrays: arrays})
		if len(traces) != 2 || traces[0].Untimed == strings.Contains(list, "t2") {
			t.Errorf("%s with the arrays %s: got %+v", name, list, traces)
		}
	}
}
