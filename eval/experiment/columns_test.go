package experiment

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/eval/features"
)

func TestTheOrderOfNamedColumnsChangesNothing(t *testing.T) {
	named := func(seed uint64, order ...int) *Data {
		table := made(60, func(i int) (features.Instance, []float32) {
			row := noise(seed, i)
			row[1] += float32(i%3) / 2
			return features.Instance{ID: fmt.Sprint("visit ", seed, " ", i), Label: fmt.Sprint(i % 3)}, row
		})
		table.Names = []string{"size", "f10", "f2", "Total_1"}
		return &Data{Table: table.Reordered(order)}
	}
	for name, c := range everyClassifier() {
		report := func(train, test *Data) string {
			r, _ := run(t, &Experiment{Classifier: c}, *train, test)
			text, err := json.Marshal(r)
			if err != nil {
				t.Fatal(err)
			}
			return string(text)
		}
		if report(named(1), nil) != report(named(1, 2, 0, 3, 1), nil) {
			t.Errorf("%s: the order changes a cross-validation", name)
		}
		want := report(named(1), named(2))
		if report(named(1, 2, 0, 3, 1), named(2, 1, 3, 2, 0)) != want {
			t.Errorf("%s: the order changes a test", name)
		}
		unnamed := named(2, 2, 0, 3, 1)
		unnamed.Names = nil
		if report(named(1, 2, 0, 3, 1), unnamed) != want {
			t.Errorf("%s: a test set with no names isn't matched by place", name)
		}
	}

	_, s := run(t, &Experiment{}, *named(1), named(2, 1, 3, 2, 0))
	if !slices.ContainsFunc(s.tested[0], func(row []float32) bool { return slices.Equal(row, named(2).Row(0)) }) {
		t.Error("a model of the user's own doesn't get the training set's order")
	}
}
