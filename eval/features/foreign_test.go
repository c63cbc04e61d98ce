package features

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/trace"
)

func TestFilesOfTheFirstReleaseOpenWhole(t *testing.T) {
	instances := []Instance{
		{ID: "a", Label: "total", Group: "a", Day: 3}, {ID: "a-copy", Label: "total", Group: "a", Day: 3},
		{ID: "leg", Label: "-1", Group: "set s"}, {ID: "sum", Label: "=é, x", Group: "sum", Day: 9}, {ID: "b", Group: "b"},
	}
	values := []float32{3, 2, 1, 2, 1, 2, 1, 1, 1, 1, 2, 0, 2, 0, 2, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1}
	for _, extension := range extensions {
		got, err := ReadFile(t.Context(), "testdata/first-release/total"+extension)
		if err != nil {
			t.Fatal(err)
		}
		named := slices.Equal(got.Names, mustParse("total").Columns())
		if !slices.Equal(got.Instances, instances) || !slices.Equal(got.Values, values) || !named {
			t.Errorf("%s: got %v", extension, got)
		}
		if classes := got.Numbering(); !maps.Equal(classes, Classes{"-1": 0, "=é, x": 1, "total": 2}) {
			t.Errorf("%s: the classes are %v", extension, classes)
		}
	}
}

// sheetWith returns a CSV of 12 rows. Each starts with what extra returns, and the file ends with last.
func sheetWith(header string, extra func(row int) string, last string) []byte {
	text := []byte(header + "label,a,b\n")
	for row := range 12 {
		text = fmt.Appendf(text, "%ssite%d,%d,0.5\n", extra(row), row/6, row%2)
	}
	return append(text, last...)
}

func TestWhatPandasAndSpreadsheetsAdd(t *testing.T) {
	none := func(int) string { return "" }
	number := func(row int) string { return fmt.Sprint(row*5%12, ",") }
	twice := func(row int) string { return number(row) + number(row) }
	gapped := func(row int) string { return fmt.Sprint(100+row*row, ",") }
	class := func(row int) string { return fmt.Sprint(row/6, ",") }
	clean, err := readBytes(t, ".csv", sheetWith("", none, ""))
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range [][]byte{
		sheetWith("Unnamed: 0,", number, ""), sheetWith("Unnamed: 0.1,Unnamed: 0,", twice, ""),
		sheetWith(",index,", twice, ""), sheetWith("...1,", number, ""),
	} {
		got, err := readBytes(t, ".csv", content)
		if err != nil || !slices.Equal(got.Values, clean.Values) || !slices.Equal(got.Instances, clean.Instances) {
			t.Errorf("%.30q gave %v and %v", content, got, err)
		}
	}
	for expected, content := range map[string][]byte{
		`column "label": "site0" is not`:   sheetWith("Label,", class, ""),
		`"label.1" is a copy of the label`: sheetWith("label.1,", class, ""),
		`"Class" is a copy of the label`:   sheetWith("Class,", class, ""),
		`"y" is a copy of the label`:       sheetWith("y,", class, ""),
		`"ID" is a row index`:              sheetWith("id,ID,", twice, ""),
		`"n" is a row index`:               sheetWith("c,n,", func(row int) string { return "1," + number(row) }, ""),
		`"X" is a row index`:               sheetWith("X,", gapped, ""),
		`"idx" is a row index`:             sheetWith("idx,", gapped, ""),
		`"#" is a row index`:               sheetWith("#,", gapped, ""),
		`"row" is a row index`:             sheetWith("row,", func(row int) string { return gapped(20 - row) }, ""),
		`last row, "Total"`:                sheetWith("id,", number, "Total,,6,6\n"),
		`last row, "TOTAL"`:                sheetWith("", none, "TOTAL,6,6\n"),
		`last row, "mean"`:                 sheetWith(",", number, "mean,,0.5,0.5\n"),
		`last row, ""`:                     sheetWith("", none, ",6,6\n"),
	} {
		if _, err := readBytes(t, ".csv", content); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestLibsvmLimitsAreStated(t *testing.T) {
	for _, line := range []string{"0 100001:1", "0 4294967297:1", "0 " + strings.Repeat("9", 50) + ":1", strings.Repeat("0", maxLine+1)} {
		if _, err := readBytes(t, ".svm", []byte(line)); err == nil || !strings.Contains(err.Error(), "the limit of") {
			t.Errorf("%.40s: got the error %v, expected one that states the limit", line, err)
		}
	}
}

func TestMinusOneIsBackground(t *testing.T) {
	files := map[string][]byte{"a.csv": []byte("label,a\n-1,0\n3,0\n"), "a.svm": []byte("-1.0 1:0\n3 1:0\n")}
	for _, array := range []string{"y", "label"} {
		f, err := os.Create(filepath.Join(t.TempDir(), "f"))
		if err != nil {
			t.Fatal(err)
		}
		w, x, err := npy.NewWriter(f, "X", npy.Float32, 1)
		if err != nil {
			t.Fatal(err)
		}
		block := x.NewBlock()
		block.AddRow(nil)
		block.AddRow(nil)
		classes := func(i int) int64 { return int64(4*i - 1) }
		err = errors.Join(x.Append(block), w.Ints(array, 2, classes), w.Strings(namesArray, []string{"a"}), w.Close(), f.Close())
		if err != nil {
			t.Fatal(err)
		}
		if files[array+".npz"], err = os.ReadFile(f.Name()); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range files {
		got, err := readBytes(t, extension(name), content)
		if err != nil || got.Instances[0].Label != "" || got.Instances[1].Label != "3" {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

func TestSparseTextIsRefusedBeforeItFillsTheMemory(t *testing.T) {
	for _, lines := range []int{1000, 10_000, 20_000} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readBytes(t, ".svm", []byte(strings.Repeat("0 1:1 99999:2\n", lines)))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "limit") || used > 64<<20 {
			t.Errorf("%d lines: %v, after allocating %d MiB", lines, err, used>>20)
		}
	}
	narrow := &Table{Cols: 1, Instances: make([]Instance, 10_000), Values: make([]float32, 10_000)}
	if err := narrow.Widen(MaxCols); err == nil {
		t.Error("a small table grew to 4 GB")
	}
}

func TestPaddingTakesNoRoomBeforeTheLimit(t *testing.T) {
	g, short := tableBuilder{cols: MaxCols}, []float32{1, 0, 0}
	var err error
	for err == nil {
		err = g.add(short)
	}
	pending := 0
	for _, b := range g.blocks {
		pending += len(b.values)
	}
	if !errors.Is(err, errTooLarge) || g.rows != MaxValues/MaxCols+1 || pending != g.rows {
		t.Errorf("%v after %d rows, which hold %d values", err, g.rows, pending)
	}
}

// heapWatcher is an output that notes the most memory in use at any write.
type heapWatcher struct{ most, written uint64 }

func (h *heapWatcher) Write(p []byte) (int, error) {
	if h.written>>22 != (h.written+uint64(len(p)))>>22 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		h.most = max(h.most, stats.HeapAlloc)
	}
	h.written += uint64(len(p))
	return len(p), nil
}

func TestWritingStreams(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const rows = 3000 // whose values take 57 MiB
	traces := slices.Repeat(trace.Slice{{ID: "a", Cells: []trace.Cell{{Dir: trace.ToServer}}}}, rows)
	set, out := mustParse("directions"), &heapWatcher{}
	w := NewCSVWriter(out, set.Columns())
	if err := errors.Join(w.Extract(t.Context(), &traces, set), w.Commit(t.Context())); err != nil {
		t.Fatal(err)
	}
	if w.Len() != rows || out.written < 2*rows*5000 || out.most > 30<<20 {
		t.Errorf("wrote %d rows in %d bytes, with %d MiB in use", w.Len(), out.written, out.most>>20)
	}
}

func TestRankingIgnoresTheOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	const rows, cols = 200, 7
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	results := map[string]bool{}
	for range 3 {
		table, scores := &Table{Cols: cols}, make([]float64, rows)
		order := rng.Perm(rows)
		for _, row := range order {
			table.Instances = append(table.Instances, Instance{Label: fmt.Sprint(row % 13)})
			table.Values = append(table.Values, values[row*cols:][:cols]...)
		}
		p, err := Project(t.Context(), table)
		if err != nil {
			t.Fatal(err)
		}
		var r Ranking
		if err := r.Add(p); err != nil {
			t.Fatal(err)
		}
		for i, row := range order {
			scores[row] = p.Scores[1][i]
		}
		results[fmt.Sprint(r, scores)] = true
	}
	if len(results) != 1 {
		t.Errorf("three orders gave %d results", len(results))
	}
}
