package pipeline_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

const wangText = "0\t1\n0.5\t-1\n"

func readTraces(t *testing.T, path string, opt pipeline.ReadOptions) []trace.Trace {
	t.Helper()
	traces, err := pipeline.ReadAll(path, opt)
	if err != nil {
		t.Fatal(err)
	}
	return traces
}

func checkRefusal(t *testing.T, path string, opt pipeline.ReadOptions, expected string) {
	t.Helper()
	if _, err := pipeline.ReadAll(path, opt); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("%s: got %v, expected an error with %q", filepath.Base(path), err, expected)
	}
}

// writeTree creates a directory with these files, by relative path.
func writeTree(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPublishedLayouts(t *testing.T) {
	type counts struct{ traces, labels, cells int }
	for name, expected := range map[string]counts{
		"df-pickles": {12, 3, 689}, "df-pickles/X_test_NoDef.pkl": {12, 3, 689}, "awf.npz": {12, 3, 689},
		"time-and-size.npz": {12, 3, 689}, "two-arrays.npz": {12, 3, 120 + 435}, "underscore": {12, 3, 389},
	} {
		traces := readTraces(t, "testdata/cases/"+name, pipeline.ReadOptions{})
		actual, labels, outgoingCount := counts{traces: len(traces)}, map[string]bool{}, 0
		for _, load := range traces {
			labels[load.Label] = true
			actual.labels, actual.cells = len(labels), actual.cells+len(load.Cells)
			outgoingCount += len(slices.DeleteFunc(slices.Clone(load.Cells), func(c trace.Cell) bool { return c.Dir < 0 }))
		}
		first := traces[0]
		if hasTimes := !strings.HasPrefix(name, "df") && name != "awf.npz"; actual != expected || first.Untimed == hasTimes {
			t.Errorf("%s: got %+v, untimed %t; expected %+v", name, actual, first.Untimed, expected)
		}
		if end := first.Cells[len(first.Cells)-1].Time; name == "two-arrays.npz" && (end != 1_714_500 || outgoingCount != 120) {
			t.Errorf("%s: %d outgoing cells, and the first trace ends at %d µs", name, outgoingCount, end)
		}
	}
	timesOnly := pipeline.ReadOptions{Arrays: npz.Arrays{X: "time_seq", Y: "labels"}}
	checkRefusal(t, "testdata/cases/two-arrays.npz", timesOnly, "every cell would be outgoing")
}

func TestLabelsOfWangTrees(t *testing.T) {
	const ambiguous = "option label-from"
	for _, c := range []struct{ paths, labelFrom, expected string }{
		{"class_0/0_1.txt class_0/0_2.txt class_1/1_1.txt", "", "class_0 class_0 class_1"},
		{"a.test/0 a.test/visit_1.txt b.test/0 unmonitored/7", "", "a.test a.test b.test -"},
		{"4/7 5/7 10-0 1832", "", "4 5 10 -"},
		{"batch/0-1 batch/1-1 batch/17", "", "0 1 -"},
		{"monitored/0-1 monitored/1-1 unmonitored/17-0", "", "0 1 -"},
		{"3_7 3_10 README.txt crawl.jsonl statistics.pkl results.csv", "", "3 3"},
		{"train/0-1 train/1-1 test/0-2 test/1-2", "", ambiguous},
		{"train/0-1 train/1-1 test/0-2 test/1-2", "name", "0 0 1 1"},
		{"1/0-1 1/1-1 2/0-1 2/1-1", "", ambiguous},
		{"0-1 more/0-2", "", ambiguous},
		{"a/day1/3 a/day2/3 b/day1/3", "", ambiguous},
		{"a/day1/3 a/day2/3 b/day1/3", "1", "a a b"},
		{"a/day1/3 b/3", "2", ambiguous},
		{"0-1 visit_2.txt", "", "visit_2 is not named"},
	} {
		files := map[string]string{}
		for path := range strings.FieldsSeq(c.paths) {
			files[path] = wangText
		}
		dir, opt := writeTree(t, files), pipeline.ReadOptions{}
		if c.labelFrom != "" {
			if err := opt.Capture.LabelFrom.Set(c.labelFrom); err != nil {
				t.Fatal(err)
			}
		}
		if c.expected == ambiguous || strings.Contains(c.expected, "named") {
			checkRefusal(t, dir, opt, c.expected)
			continue
		}
		var labels []string
		for _, load := range readTraces(t, dir, opt) {
			labels = append(labels, cmp.Or(load.Label, "-"))
		}
		if actual := strings.Join(labels, " "); actual != c.expected {
			t.Errorf("%s: got the labels %q, expected %q", c.paths, actual, c.expected)
		}
	}
}

func TestPaddingAndEmptyFilesHoldNoCells(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"0-0_split_0": "", "0-0_split_1": wangText + "0\t0\r\n0.0\t-0.0\n", "0-0_split_2": "0\t0\n", "0-0_split_3": "\n",
	})
	var notes trace.Notes
	traces := readTraces(t, dir, pipeline.ReadOptions{Notes: &notes})
	if len(traces) != 1 || len(traces[0].Cells) != 2 || notes.Counts()[tracedir.NoteEmpty] != 3 {
		t.Errorf("got %+v, with the notes %q", traces, notes.Lines())
	}
	checkRefusal(t, writeTree(t, map[string]string{"0-0": wangText + "0\t0\n1\t1\n"}), pipeline.ReadOptions{}, "line 3")
}

func compressWithGzip(content string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write([]byte(content)) // a buffer takes every write
	_ = w.Close()
	return compressed.String()
}

func TestContentDecidesTheFormat(t *testing.T) {
	const line = `{"cells":[[0,1],[1,-1]]}` + "\n"
	awf, err := os.ReadFile("testdata/cases/awf.npz")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ content, expected string }{
		"0-1.csv": {"0,1\n0.5,-1\n", "wang"}, "0-1.log": {"0,s,512\n", "maybenot"}, "table.csv": {"label,time_created\na,1\n", "features"},
		"table.svm": {"1 1:0.5\n", "features"}, "traces.txt": {line, "jsonl"}, "traces.gz": {compressWithGzip(line), "jsonl"},
		"log.jsonl":  {`{"cells":[[0,1,0,10,0]]}`, "gwf"},
		"awf.npz.gz": {compressWithGzip(string(awf)), "npz"}, "awf.pkl": {string(awf), "npz"},
	} {
		source := pipeline.Source{Name: filepath.Join(writeTree(t, map[string]string{name: c.content}), name)}
		d, err := pipeline.DetectFormat(source.Name, source.Options)
		if err != nil || d.Format != c.expected || source.HoldsFeatures() != (c.expected == "features") {
			t.Errorf("%s: got %+v, %v; expected %s", name, d, err, c.expected)
		}
		if source.HoldsFeatures() {
			checkRefusal(t, source.Name, source.Options, "holds features")
		} else if len(readTraces(t, source.Name, source.Options)) == 0 {
			t.Errorf("%s: no traces", name)
		}
	}
}

func TestABadFirstLineIsReportedInItsFormat(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"0-1.csv": "time,direction\n0,1\n", "0-2.log": "# load\n0,s,512\n", "fold-1.csv": "x,Label\n0,1\n",
	})
	for name, expected := range map[string]string{
		"0-1.csv": "line 1: not of the form SECONDS", "0-2.log": "line 1: not of the form NANOSECONDS", "fold-1.csv": "holds features",
	} {
		checkRefusal(t, filepath.Join(dir, name), pipeline.ReadOptions{}, expected)
	}
}

func TestArchivesAreNamed(t *testing.T) {
	var zipped, tarred bytes.Buffer
	zipWriter, tarWriter := zip.NewWriter(&zipped), tar.NewWriter(&tarred)
	member := os.DirFS("testdata/cases")
	if err := errors.Join(zipWriter.AddFS(member), zipWriter.Close(), tarWriter.AddFS(member), tarWriter.Close()); err != nil {
		t.Fatal(err)
	}
	dir := writeTree(t, map[string]string{
		"set.zip": zipped.String(), "zip.jsonl": zipped.String(), "set.tar": tarred.String(), "tar.gz": compressWithGzip(tarred.String()),
		"lfs.npz": "version https://git-lfs.github.com/spec/v1\n", "binary": "\x00\xff{",
	})
	for name, expected := range map[string]string{
		"set.zip": "a zip archive; unpack", "zip.jsonl": "a zip archive", "set.tar": "a tar archive; unpack", "tar.gz": "a tar archive",
		"lfs.npz": "git lfs pull", "binary": "not a known format",
	} {
		checkRefusal(t, filepath.Join(dir, name), pipeline.ReadOptions{}, expected)
	}
}

func TestRefusalsStateTheLimit(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	const wideWindowFrame = "\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x00{" // a window of 1 GiB, and one raw block
	dir := writeTree(t, map[string]string{
		"window.jsonl.zst": wideWindowFrame, "wang/0-0": wangText, "wang/0-1": string(encoder.EncodeAll(make([]byte, 65<<20), nil)),
	})
	checkRefusal(t, dir+"/window.jsonl.zst", pipeline.ReadOptions{}, "limit of 128 MiB")
	checkRefusal(t, dir+"/wang", pipeline.ReadOptions{}, "limit of 64 MiB")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	checkRefusal(t, "testdata/cases/many-sendmes.jsonl.zst", pipeline.ReadOptions{}, "limit of 1000000")
	runtime.ReadMemStats(&after)
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 400 {
		t.Errorf("allocated %d MiB to refuse a line of 57 MiB", allocated)
	}
}
