package features

import (
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

func TestFilesKeepWhatTiesRows(t *testing.T) {
	cells := []trace.Cell{{Dir: trace.ToServer}, {Time: 1, Dir: -1}, {Time: 2, Dir: -1}}
	traces := trace.Slice{
		{ID: "leg", Label: "a", Set: "s", Cells: cells},
		{ID: "visit", Host: "b.test", Cells: cells},
		{ID: "7", Host: "c.test", Origin: trace.FileOrigin + "0", Cells: cells},
		{ID: "tea with milk", Label: "a", Cells: cells},
	}
	set, err := ParseSet("total")
	if err != nil {
		t.Fatal(err)
	}
	tables, err := Extract(t.Context(), &traces, set)
	if err != nil {
		t.Fatal(err)
	}
	expected := tables[0].Instances
	if expected[0].Group != "set s" || expected[1].Site != "b.test" {
		t.Fatalf("extracted %+v", expected)
	}
	for _, extension := range []string{".csv", ".svm", ".npz"} {
		got, err := readBytes(t, extension, written(t, tables[0], extension))
		if err != nil || !slices.Equal(got.Instances, expected) {
			t.Errorf("%s: got %+v and %v, expected %+v", extension, got, err, expected)
		}
	}
}

func TestGroupsOfTheSecondReleaseAreRead(t *testing.T) {
	const file = "id,label,group,day,x\nc,a,set s copied from p,0,5\n7,,7@file-0 with 1+2 cells visiting c.test,0,3\n"
	got, err := readBytes(t, ".csv", []byte(file))
	expected := []Instance{{ID: "c", Label: "a", Group: "set s"}, {ID: "7", Group: "7@file-0", Site: "c.test"}}
	if err != nil || !slices.Equal(got.Instances, expected) {
		t.Errorf("got %+v and %v", got, err)
	}
}

// One empty label makes pandas save the others as floats, and R writes it as NA.
func TestResavedNumbersAreTheSameLabels(t *testing.T) {
	spellings := map[string]string{"1.0 2.0 NaN 1": "1 2  1", "1 NA 2 2": "1  2 2", "1.0 NA b b": "1.0 NA b b", "1.1 1.10": "1.1 1.10"}
	for given, expected := range spellings {
		table, err := readBytes(t, ".csv", []byte("label,x\n"+strings.ReplaceAll(given, " ", ",5\n")+",5\n"))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, in := range table.Instances {
			got = append(got, in.Label)
		}
		if strings.Join(got, " ") != expected {
			t.Errorf("%s: got %q, expected %q", given, got, expected)
		}
	}
}

func TestLabelUnderAnyNameIsRefused(t *testing.T) {
	files := map[string]bool{"0,1,0\n1,1,1\n2,4,2\n": true, "a,1,1\nb,1,0\nc,4,2\n": true, "a,1,7\nb,1,0\na,4,2\n": false}
	for rows, refused := range files {
		_, err := readBytes(t, ".csv", []byte("label,x,y\n"+strings.Repeat(rows, 5)))
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), `"y"`) {
			t.Errorf("%q: got %v", rows, err)
		}
	}
}
