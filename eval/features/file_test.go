package features

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var extensions = []string{".svm", ".csv", ".npz"}

func awkwardTable() *Table {
	t := &Table{Cols: 4}
	for i, label := range []string{"b", "", "=1+1", "-1", "007", "red, \"wine\"; a:b #c\n", " é ", "'a"} {
		t.Instances = append(t.Instances, Instance{ID: "+" + label, Label: label, Group: label, Day: uint32(i)})
		t.Values = append(t.Values, 0.1*float32(i), -math.MaxFloat32, 1<<24*float32(i), 0)
	}
	t.Instances[1].Group, t.Instances[1].Site = "set s", "site.test"
	return t
}

func readBytes(tb testing.TB, extension string, content []byte) (*Table, error) {
	tb.Helper()
	name := filepath.Join(tb.TempDir(), "f"+extension)
	if err := os.WriteFile(name, content, 0o666); err != nil {
		tb.Fatal(err)
	}
	return ReadFile(tb.Context(), name)
}

func written(tb testing.TB, t *Table, extension string) []byte {
	tb.Helper()
	name := filepath.Join(tb.TempDir(), "f"+extension)
	w, err := Create(name, nil, t.Columns())
	if err != nil {
		tb.Fatal(err)
	}
	defer w.Abort()
	if err := errors.Join(w.Write(tb.Context(), t), w.Commit(tb.Context())); err != nil {
		tb.Fatalf("%s is no file of features: %v", name, err)
	}
	content, err := os.ReadFile(name)
	if err != nil {
		tb.Fatal(err)
	}
	return content
}

func TestFilesKeepEverything(t *testing.T) {
	long := &Table{Cols: 300}
	for i := range 700 {
		long.Instances = append(long.Instances, Instance{ID: fmt.Sprint(i), Label: fmt.Sprint(i % 7)})
		for j := range long.Cols {
			long.Values = append(long.Values, float32(i*j%11)/4)
		}
	}
	for _, expected := range []*Table{awkwardTable(), long} {
		for _, extension := range extensions {
			got, err := readBytes(t, extension, written(t, expected, extension))
			if err != nil || !slices.Equal(got.Instances, expected.Instances) || !slices.Equal(got.Values, expected.Values) {
				t.Errorf("%s: got %.500v and %v", extension, fmt.Sprint(got), err)
			}
		}
	}
}

func TestClassNumbers(t *testing.T) {
	for expected, labels := range map[string][]string{"7 -1 3": {"7", "", "3"}, "2 -1 1 0": {"b", "", "10", "9"}} {
		table := &Table{Cols: 1, Values: make([]float32, len(labels))}
		for _, label := range labels {
			table.Instances = append(table.Instances, Instance{Label: label})
		}
		var got []string
		for line := range bytes.Lines(written(t, table, ".svm")) {
			got = append(got, string(bytes.Fields(line)[0]))
		}
		if strings.Join(got, " ") != expected {
			t.Errorf("%q became %v, expected %s", labels, got, expected)
		}
	}
}

func TestOtherProgramsFiles(t *testing.T) {
	const same = `["1:1" "2:"] [0.5 0 0 2]`
	for _, c := range [][3]string{
		{".svm", "+1 1:.5\n-1 2:2\n", same},
		{".svm", "\ufeff# from zero\r\n1.0\t0:5e-1 # a note\r\n\r\n-1 1:2", same},
		{".csv", ",a,Label,b\n0,0.5,1,0\n1,0,,2\n", same},
		{".csv", "\ufefflabel; a; b;\r\n1; 0.5; 0;\r\n;;;\r\n;0;2;\r\n", same},
		{".svm", "1 1:1\n1 2:1 2:1\n", "line 2: expected INDEX:VALUE"},
		{".svm", "1 1:nan\n", "not a finite number"},
		{".svm", "1 999999:1\n", "limit"},
		{".svm", "site 1:1\n", "class number"},
		{".csv", "a,b\n1,2\n", `column "label"`},
		{".csv", "label,a,b\nx,1\n", `line 2, column "b"`},
		{".csv", "", "empty"},
		{".csv", "label,a,b\r1,0.5,0\r,0,2\r", same},
		{".svm", "1 1:0.5 # a\r-1 2:2\r", same},
	} {
		table, err := readBytes(t, c[0], []byte(c[1]))
		got := fmt.Sprint(err)
		if err == nil {
			var rows []string
			for _, in := range table.Instances {
				rows = append(rows, in.ID+":"+in.Label)
			}
			got = fmt.Sprintf("%q %v", rows, table.Values)
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%q gave %s, expected %s", c[1], got, c[2])
		}
	}
}

func FuzzReadFile(f *testing.F) {
	for i, extension := range extensions {
		f.Add(uint8(i), written(f, awkwardTable(), extension))
	}
	f.Fuzz(func(t *testing.T, kind uint8, content []byte) {
		table, err := readBytes(t, extensions[int(kind)%len(extensions)], content)
		if err == nil && (len(table.Values) != table.Len()*table.Cols || table.Names != nil && len(table.Names) != table.Cols ||
			slices.ContainsFunc(table.Values, func(x float32) bool { return !(abs(float64(x)) <= math.MaxFloat32) })) {
			t.Errorf("got %v", table)
		}
	})
}
