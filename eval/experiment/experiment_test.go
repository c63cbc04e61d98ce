package experiment

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/trace"
)

// table has n instances of each label, spread over 10 days. The first feature
// tells the labels apart, and the second is the row's number.
func table(n int, labels ...string) *features.Table {
	t := &features.Table{Cols: 2}
	for index, label := range labels {
		for i := range n {
			t.Values = append(t.Values, float32(100*index+i%3), float32(t.Len()))
			t.Instances = append(t.Instances, features.Instance{ID: fmt.Sprint(label, i), Label: label, Day: uint32(1 + i%10)})
		}
	}
	return t
}

// A spy is a real classifier that records what it was shown.
type spy struct {
	trained []classify.Set
	tested  [][][]float32
}

func (s *spy) Classify(ctx context.Context, job classify.Job) (classify.Result, error) {
	s.trained, s.tested = append(s.trained, job.Train), append(s.tested, job.Test)
	return classify.NewSVM(classify.Params{C: 100, Gamma: 2}).Classify(ctx, job)
}

func run(t *testing.T, e *Experiment, train Data, test *Data) (*Report, *spy) {
	t.Helper()
	s := &spy{}
	if e.Classifier == nil {
		e.Classifier = s
	}
	e.Folds, e.Notes = 5, &trace.Notes{}
	var lastProgress atomic.Value
	e.Progress = func(fraction float64) { lastProgress.Store(fraction) }
	r, err := e.Run(t.Context(), train, test)
	if err != nil {
		t.Fatal(err)
	}
	if done := lastProgress.Load().(float64); done > 1 || done < 0.99 {
		t.Errorf("the progress ended at %v", done)
	}
	return r, s
}

func TestSettings(t *testing.T) {
	for _, c := range []struct {
		e       *Experiment
		labels  string
		setting string
		classes int
		want    string
	}{
		{&Experiment{}, "a,b,c", Closed, 3, "60 100.00% - 100.00%"},
		{&Experiment{}, "a,b,", MultiLabel, 3, "60 100.00% 0.00% 100.00%"},
		{&Experiment{Setting: Closed}, "a,b,", Closed, 2, "40 100.00% - 100.00%"},
		{&Experiment{Setting: BinaryLabel}, "a,b,", BinaryLabel, 2, "60 100.00% 0.00% -"},
		{&Experiment{Monitored: []string{"a"}}, "a,,b,c", MultiLabel, 2, "80 100.00% 0.00% 100.00%"},
		{&Experiment{Background: []string{"c", "d"}}, "a,b,,c,d", MultiLabel, 3, "100 100.00% 0.00% 100.00%"},
	} {
		r, s := run(t, c.e, Data{Table: table(20, strings.Split(c.labels, ",")...)}, nil)
		classes := len(slices.Compact(slices.Sorted(slices.Values(s.trained[0].Class))))
		if got := fmt.Sprint(r.Tested, r.TPR, r.FPR, r.WithinMonitored); got != c.want || r.Setting != c.setting || classes != c.classes {
			t.Errorf("%s in %s: %s with %d classes, want %s in %s with %d", c.labels, r.Setting, got, classes, c.want, c.setting, c.classes)
		}
	}
}

// Copies of noise are recognised only if a copy is trained on, or tuned on.
func TestCopiesDoNotLeak(t *testing.T) {
	rng, noise := rand.New(rand.NewPCG(1, 1)), &features.Table{Cols: 6}
	for i := range 100 {
		row := make([]float32, noise.Cols)
		for k := range row {
			row[k] = rng.Float32()
		}
		for range 3 {
			noise.Values = append(noise.Values, row...)
			noise.Instances = append(noise.Instances, features.Instance{Label: fmt.Sprint(i % 5), Group: fmt.Sprint(i)})
		}
	}
	search := func() *Experiment {
		return &Experiment{Classifier: &classify.SVM{C: []float64{1, 100}, Gamma: []float64{4}}}
	}
	if r, _ := run(t, search(), Data{Table: noise}, nil); r.Accuracy > 0.35 || len(r.Chosen) != 5 {
		t.Errorf("accuracy %v on noise, after %d searches", r.Accuracy, len(r.Chosen))
	}
	for i := range noise.Instances {
		noise.Instances[i].Group, noise.Instances[i].ID = "", fmt.Sprint("visit ", i)
	}
	if r, _ := run(t, search(), Data{Table: noise}, nil); r.Accuracy < 0.9 {
		t.Errorf("accuracy %v on copies that claim to be visits, so this test can't see a leak", r.Accuracy)
	}
}

func TestShuffledLabelsGiveChance(t *testing.T) {
	if r, _ := run(t, &Experiment{Shuffle: true}, Data{Table: table(50, "a", "b", "c", "d", "e")}, nil); r.Accuracy > 0.33 {
		t.Errorf("accuracy %v", r.Accuracy)
	}
}

func TestTwoStages(t *testing.T) {
	data := Data{Table: table(20, "a", "b", "other query", ""), First: table(20, "a", "b", "other query", "")}
	for row := 40; row < 60; row++ {
		data.Instances[row].Label += fmt.Sprint(row % 5)
	}
	// To the first stage, the first five visits to a look like any other page.
	for row := range 5 {
		copy(data.First.Row(row), data.First.Row(70))
	}
	r, s := run(t, &Experiment{Setting: TwoStage, Monitored: []string{"a", "b"}}, data, nil)
	const want = "91.67% 87.50% 0.00% [{a 20 75.00% 50.90% 91.34%} {b 20 100.00% 83.16% 100.00%}]"
	if got := fmt.Sprint(r.FirstStage.TPR, r.TPR, r.FPR, r.Labels); got != want {
		t.Errorf("got %s", got)
	}
	tested := 0
	for fold := range 5 {
		tested += len(s.tested[2*fold+1])
	}
	if trained := len(s.trained[1].Rows); trained != 48 || tested != 55 {
		t.Errorf("the second stage trained on %d rows and tested %d", trained, tested)
	}
}

func TestNaturalWorld(t *testing.T) {
	data := table(40, "a", "b", "c", "rare")
	data.Instances = data.Instances[:130]
	e := &Experiment{Setting: Natural, Sites: 4, MinTests: 10, TrainDays: 6}
	r, s := run(t, e, Data{Table: data}, nil)
	if len(r.Sites) != 3 || r.Sites[0].Train != 24 || r.Sites[0].Tested != 16 || r.Tested != 52 || r.F1 != 1 || len(e.Notes.Lines()) != 1 {
		t.Errorf("got %+v, noting %q", r, e.Notes.Lines())
	}
	if n := len(s.trained[0].Rows); n != 24+10+10+6 || !s.trained[0].Balance {
		t.Errorf("trained on %d rows", n)
	}
	for later, rows := range map[bool][][]float32{false: s.trained[0].Rows, true: s.tested[0]} {
		for _, row := range rows {
			if day := data.Instances[int(row[1])].Day; day > 6 != later {
				t.Fatalf("day %d is on the wrong side", day)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	short := table(9, "a", "b")
	short.Instances = short.Instances[:12]
	named := func(names ...string) *features.Table {
		t := table(9, "a", "b")
		t.Names = names
		return t
	}
	for want, c := range map[string]struct {
		e           *Experiment
		train, test *features.Table
	}{
		`"b" has 3; use option folds 3`: {&Experiment{}, short, nil},
		`"a" is the only label`:         {&Experiment{}, table(9, "a"), nil},
		`no training instance has a`:    {&Experiment{}, table(9, ""), nil},
		`no instances to train on`:      {&Experiment{}, table(0), nil},
		`monitored label "x"`:           {&Experiment{Monitored: []string{"a", "x"}}, table(9, "a", "b"), nil},
		`background label "x"`:          {&Experiment{Background: []string{"x"}}, table(9, "a", "b"), nil},
		`needs background`:              {&Experiment{Setting: BinaryLabel}, table(9, "a", "b"), nil},
		`has the label "c"`:             {&Experiment{}, table(9, "a", "b"), table(9, "a", "c")},
		`no instance to test on`:        {&Experiment{}, table(9, "a", "b"), table(9, "")},
		`feature 2 is "y"`:              {&Experiment{}, named("x", "y"), named("x", "z")},
		`no later day`:                  {&Experiment{Setting: Natural, TrainDays: 9}, table(9, "a", "b"), nil},
	} {
		c.e.Classifier, c.e.Folds = &spy{}, 5
		var test *Data
		if c.test != nil {
			test = &Data{Table: c.test}
		}
		if _, err := c.e.Run(t.Context(), Data{Table: c.train}, test); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
