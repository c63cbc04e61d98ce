package tracedir_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/maybenot"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/format/wang"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func listFiles(t *testing.T, dir string, notes *trace.Notes) []tracedir.File {
	t.Helper()
	paths, err := filepath.Glob(dir + "/[^.]*")
	must(t, err)
	files, err := tracedir.List(dir, paths, "", notes)
	must(t, err)
	return files
}

func open(t *testing.T, layout *tracedir.Layout, dir string) trace.Reader {
	t.Helper()
	return layout.NewReader(listFiles(t, dir, nil), nil, new(atomic.Int64))
}

func TestSuite(t *testing.T) {
	for name, layout := range map[string]*tracedir.Layout{"wang": wang.Layout, "maybenot": maybenot.Layout} {
		t.Run(name, tracetest.Format{
			Create: func(t *testing.T) (trace.Writer, func() trace.Reader) {
				dir := t.TempDir()
				return layout.NewWriter(dir, nil), func() trace.Reader { return open(t, layout, dir) }
			},
			Keep: func(traces []trace.Trace) []trace.Trace {
				for i := range traces {
					traces[i] = tracetest.Bare(traces[i])
				}
				slices.SortStableFunc(traces, func(a, b trace.Trace) int { return trace.CompareLabels(a.Label, b.Label) })
				return traces
			},
		}.Suite)
	}
}

func TestNames(t *testing.T) {
	paths := strings.Fields("10-0 2-10 2-9.CELL 100 7 a-b-1 0003-0001-0010.log 0003-0001-0002.log 4/10 4/9 5_10 5_9 " +
		"0_my-site.test_10 0_my-site.test_9 10-1_split_0.cell")
	files, err := tracedir.List(".", paths, "", nil)
	var actual []string
	for _, f := range files {
		actual = append(actual, f.ID+"="+f.Label)
	}
	expected := "2-9=2 2-10=2 0003-0001-0002=0003 0003-0001-0010=0003 4/9=4 4/10=4 5_9=5 5_10=5 10-0=10 10-1_split_0=10 a-b-1=a-b " +
		"0_my-site.test_9=my-site.test 0_my-site.test_10=my-site.test 7= 100="
	if err != nil || strings.Join(actual, " ") != expected {
		t.Errorf("got %q, %v\nexpected %s", actual, err, expected)
	}
	for _, stem := range []string{"LICENSE", "1__2", "notes_1", "-1"} {
		if tracedir.IsTraceStem(stem) {
			t.Errorf("%s is taken for a trace's name", stem)
		}
	}
}

func TestLabelsStayApartAndInside(t *testing.T) {
	long := strings.Repeat("é/", 300)
	labels := []string{"../up", "/", ".", "-rf", "a b", "a%20b", "1", "1-2", "a\n", "x.log", "", long + "a", long + "b"}
	dir, notes := t.TempDir(), &trace.Notes{}
	for i := range labels {
		w := wang.Layout.NewWriter(dir, notes)
		if err := errors.Join(trace.Write(w, []trace.Trace{{Label: labels[i]}}), w.Close()); err != nil {
			t.Fatal(err)
		}
	}
	traces, err := trace.ReadAll(open(t, wang.Layout, dir))
	got := map[string]bool{}
	for i := range traces {
		got[traces[i].Label] = true
	}
	if err != nil || len(got) != len(labels) || notes.Counts()[tracedir.NoteShortened] != 2 {
		t.Fatalf("read %v, %v, %v", got, notes.Lines(), err)
	}
	for _, label := range labels {
		if !got[label] {
			t.Errorf("label %q was lost", label)
		}
	}
}

func TestLines(t *testing.T) {
	want := []trace.Cell{{Time: 0, Dir: 1}, {Time: 500_000, Dir: -1}, {Time: 500_000, Dir: 1}}
	for _, c := range []struct {
		layout          *tracedir.Layout
		text, note, err string
	}{
		{layout: wang.Layout, text: "0\t1\n0.5\t-1\n0.5\t1\n"},
		{layout: wang.Layout, text: "\ufeff\r\n 0.0  +1 \r\n\r\n5e-1,-1.0\r0.5000001\t1"},
		{layout: wang.Layout, text: "0,1,\n0.5,-1,\r\n0.5,1,"},
		{layout: wang.Layout, text: "0\t1\n0.5\t-1\n0.4\t1\n", note: foreign.NoteSteppedBack},
		{layout: wang.Layout, text: "1400000000\t1\n1400000000.5\t-1\n1400000000.5\t1\n", note: foreign.NoteRebased},
		{layout: wang.Layout, text: "0\t512\n0.5\t-512\n0.5\t1\n", note: foreign.NoteSizes},
		{layout: wang.Layout, text: "0\t1\t512.0\n0.5\t-1\t512.0\n0.5\t1\t514\n"},
		{layout: wang.Layout, text: "0,1,1500\n0.5,-1,-52\n0.5,1,52\n", note: foreign.NoteSizes},
		{layout: wang.Layout, text: "0\t1\n\n0.5\t-1\n\n0.4\t1\n\n", note: foreign.NoteSteppedBack},
		{layout: wang.Layout, text: "0\t1\n4\t1\n\n1\t1\n2\t1\n", err: "one trace or several"},
		{layout: wang.Layout, text: "0\t1\n4\t1\n0\t1\n2\t1\n", err: "starts anew at cell 3"},
		{layout: wang.Layout, text: "0\t1\n0,1\t512\n", err: "1-0: line 2: "},
		{layout: wang.Layout, text: "0\t1\n\n0.5\t0\n", err: "1-0: line 3: "},
		{layout: wang.Layout, text: "0\t1\n0,5\t-1\n", err: "1-0: line 2: "},
		{layout: wang.Layout, text: "0\t1\n0.5", err: "1-0: line 2: "},
		{layout: wang.Layout, text: strings.Repeat("0 1\n", trace.MaxCells+1), err: "limit of 1000000"},
		{layout: maybenot.Layout, text: "0,s,512\n500000000,r,512\n500000000,s,512\n"},
		{layout: maybenot.Layout, text: "\ufeff0, S\r\n\r\n499999999,rp,514\r\n500000000,sn"},
		{layout: maybenot.Layout, text: "0.0\ts\t512.0\n5e+08;r;512\n500000000 s \n"},
		{layout: maybenot.Layout, text: "0,s,1500\n500000000,r,52\n500000000,s,52\n", note: foreign.NoteSizes},
		{layout: maybenot.Layout, text: "0,s,512\n-5,r,512\n", err: "1-0: line 2: "},
		{layout: maybenot.Layout, text: "0,s,512\n5,x,512\n", err: "1-0: line 2: "},
	} {
		var notes trace.Notes
		r, err := c.layout.ReadOne(strings.NewReader(c.text), "1-0", &notes)
		if c.err != "" || err != nil {
			if c.err == "" || err == nil || !strings.Contains(err.Error(), c.err) {
				t.Errorf("%.40q: got error %v, want %q", c.text, err, c.err)
			}
			continue
		}
		got, _ := trace.ReadAll(r)
		tracetest.Equal(t, tracetest.WithoutOrigins(t, got, trace.FileOrigin), []trace.Trace{{ID: "1-0", Label: "1", Cells: want}})
		if noted := notes.Counts(); c.note == "" && len(noted) > 0 || c.note != "" && noted[c.note] == 0 ||
			!c.layout.Sniff([]byte(c.text)) {
			t.Errorf("%q: noted %v, want %q and to be recognised", c.text, noted, c.note)
		}
	}
}

func fuzz(f *testing.F, layout *tracedir.Layout, seed string) {
	f.Add([]byte(seed))
	tracetest.Fuzz(f, func(data []byte) (trace.Reader, error) {
		layout.Sniff(data)
		return layout.ReadOne(bytes.NewReader(data), "1-0", nil)
	})
}

func FuzzWang(f *testing.F)     { fuzz(f, wang.Layout, "0.0\t1\n1e-3 -512\r\n") }
func FuzzMaybenot(f *testing.F) { fuzz(f, maybenot.Layout, "0,s,512\n1000,rp\r\n") }
