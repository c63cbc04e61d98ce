package experiment

import (
	"bufio"
	"compress/gzip"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// runs reads directions from lines of `SITE-INSTANCE GAP:COUNT...`.
type runs struct{ *bufio.Scanner }

func (r runs) Next() (trace.Piece, error) {
	if !r.Scan() {
		return nil, io.EOF
	}
	fields := strings.Fields(r.Text())
	return func(b *trace.Batch) error {
		t := trace.Trace{ID: fields[0]}
		t.Label, _, _ = strings.Cut(t.ID, "-")
		for _, run := range fields[1:] {
			_, count, _ := strings.Cut(run, ":")
			n, err := strconv.Atoi(count)
			if err != nil {
				return err
			}
			for range max(n, -n) {
				t.Cells = append(t.Cells, trace.Cell{Dir: int8(min(max(n, -1), 1))})
			}
		}
		b.Add(t)
		return nil
	}, nil
}

// The reference is scikit-learn's SVC in ten folds of instance mod 10.
func TestAgreesWithTheReference(t *testing.T) {
	dir := tracetest.Shared(t, "data/public/wang14")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	f, err := os.Open(dir + "/monitored.rle.gz")
	must(err)
	defer f.Close()
	text, err := gzip.NewReader(f)
	must(err)
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, 1<<24)
	cumul, err := features.ParseSet("cumul")
	must(err)
	tables, err := features.Extract(t.Context(), runs{lines}, cumul)
	must(err)
	reference, err := os.ReadFile(dir + "/ref_closed_svm.tsv")
	must(err)

	e := &Experiment{Classifier: classify.NewSVM(classify.Params{C: 2048, Gamma: 2}), Folds: 10, FoldBy: FoldByOrder}
	r, err := e.Run(t.Context(), Data{Table: tables[0]}, nil)
	must(err)
	predicted := map[string]string{}
	for line := range strings.Lines(string(reference)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			predicted[fields[0]+"-"+fields[1]] = fields[2]
		}
	}
	same := 0
	for _, p := range r.predictions {
		same += oneIfEqual(p.Predicted, slices.Index(r.dataset.names, predicted[r.dataset.samples[p.row].ID]))
	}
	t.Logf("%d of %d predictions are the reference's; accuracy %v", same, r.Tested, r.Accuracy)
	if r.Tested != 9000 || same < 8955 {
		t.Error("fewer than 99.5% agree")
	}
}
