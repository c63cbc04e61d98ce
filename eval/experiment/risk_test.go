package experiment

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/metrics"
)

// line makes a table of one feature from words such as "a:1.5", which are a label and a value.
func line(idStart, words string) Data {
	t := &features.Table{Cols: 1}
	for i, word := range strings.Fields(words) {
		label, number, _ := strings.Cut(word, ":")
		var value float32
		_, _ = fmt.Sscan(number, &value)
		t.Values = append(t.Values, value)
		t.Instances = append(t.Instances, features.Instance{ID: fmt.Sprint(idStart, i), Label: label})
	}
	return Data{Table: t}
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAnOpenWorldByHand(t *testing.T) {
	test := line("test", "a:1 a:2 a:11 b:12 b:23 :24 :25 :26 :3")
	r, _ := run(t, &Experiment{Classifier: classify.KNN{K: 1}, BaseRate: 10}, line("train", "a:0 b:10 :20"), &test)

	// Of 5 monitored visits, 3 get their site and 1 another. Of 4 others, 1 gets a site.
	// The nearest neighbour errs on 3 of 9, so the bound is 2/3 (1 - sqrt(1/2)).
	const want = "18.18% 60.00% 80.00% 33.33% 19.53% false"
	if got := fmt.Sprint(r.RPrecision, r.SitePrecision, r.Precision, r.NeighbourError, r.BayesError, r.BoundBeaten); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := written(t, r.Confusion.WriteCSV); got != "label,a,b,(background)\na,2,1,0\nb,0,1,1\n(background),1,0,3\n" {
		t.Errorf("the confusion matrix is\n%s", got)
	}
	text := strings.Split(written(t, r.WriteText), "\n")
	if !strings.HasPrefix(text[1], "r-precision at base rate 10 ") || !strings.HasPrefix(text[2], "precision, right site ") {
		t.Errorf("the report starts with %q", text[:3])
	}
	curve := strings.Fields(written(t, r.WriteCurve))
	if len(curve) != 9 || !strings.HasSuffix(curve[8], ",1,0.5555555555555556,1,0.6,0.6,0.18181818181818182") {
		t.Errorf("the curve is %q", curve)
	}
}

func TestOnlyAClassicalAttackIsCalledOne(t *testing.T) {
	classifiers := everyClassifier()
	classifiers["own"] = &spy{}
	for name, c := range classifiers {
		r, _ := run(t, &Experiment{Classifier: c}, Data{Table: table(10, "a", "b")}, nil)
		said := strings.Contains(written(t, r.WriteText), "classical attack")
		if said != (name != "own") || r.ClassicalOnly != said {
			t.Errorf("%s: the text says %v and the report %v", name, said, r.ClassicalOnly)
		}
	}
}

func TestBackgroundIsNamedAsNoLabelIs(t *testing.T) {
	r, _ := run(t, &Experiment{}, Data{Table: table(10, "(Background)", "((background))", "background", "")}, nil)
	const name = "(((background)))"
	rows := written(t, r.WritePredictions)
	if r.BackgroundName != name || strings.Count(rows, ","+name+","+name+",") != 10 || strings.Contains(rows, ",,") {
		t.Errorf("the background is %s in\n%s", r.BackgroundName, rows)
	}
}

// Whether they are in a fold or in a test set, relatives count once.
func TestIntervalsCountFamiliesAndSites(t *testing.T) {
	set := func(idStart string) *Data {
		return &Data{Table: made(200, func(i int) (features.Instance, []float32) {
			in := features.Instance{ID: fmt.Sprint(idStart, i), Label: "a", Group: fmt.Sprint(idStart, "family", i/5)}
			if i >= 100 {
				in = features.Instance{ID: in.ID, Label: fmt.Sprint(idStart, "site", i%10)}
			}
			return in, []float32{float32(i/100*1000+i) + float32(len(idStart))/10}
		})}
	}
	for _, test := range []*Data{nil, set("test")} {
		r, _ := run(t, &Experiment{Monitored: []string{"a"}}, *set("train"), test)
		want := fmt.Sprint(metrics.Fraction(math.Pow(0.025, 1.0/20)), metrics.Fraction(1-math.Pow(0.025, 1.0/10)))
		if got := fmt.Sprint(r.TPRLow, r.FPRHigh); got != want || r.Labels[0].RecallLow != r.TPRLow {
			t.Errorf("got %s and %v, want %s", got, r.Labels, want)
		}
	}
}

// overlapping draws classes whose means are two deviations apart, so that two have a Bayes error of 15.87%.
// Its background comes in groups of two.
func overlapping(seed uint64, idStart string, n int, labels ...string) Data {
	rng := rand.New(rand.NewPCG(seed, 0))
	return Data{Table: made(n, func(i int) (features.Instance, []float32) {
		class := i % len(labels)
		in := features.Instance{ID: fmt.Sprint(idStart, i), Label: labels[class]}
		if in.Label == "" {
			in.Group = fmt.Sprint(idStart, "pair", i/len(labels)/2)
		}
		return in, []float32{float32(2*float64(class) + rng.NormFloat64()), rng.Float32()}
	})}
}

func reversed(d Data) Data {
	return Data{Table: made(d.Len(), func(i int) (features.Instance, []float32) {
		return d.Instances[d.Len()-1-i], d.Row(d.Len() - 1 - i)
	})}
}

func TestTheCapIsSeededAndIgnoresTheOrder(t *testing.T) {
	train, test := overlapping(1, "train", 300, "a", "b", ""), overlapping(2, "test", 300, "a", "b", "")
	report := func(seed uint64, train Data, test *Data) string {
		r, s := run(t, &Experiment{MaxBackground: 31, Seed: seed}, train, test)
		if r.Tested != 230 || test != nil && len(s.trained[0].Rows) != 230 {
			t.Errorf("it tested %d and trained on %d, want all that is monitored and 15 pairs", r.Tested, len(s.trained[0].Rows))
		}
		var kept []string
		for _, p := range r.predictions {
			kept = append(kept, r.dataset.samples[p.row].ID)
		}
		slices.Sort(kept)
		text, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(kept, "|", string(text))
	}
	for _, tests := range [][2]*Data{{nil, nil}, {&test, new(reversed(test))}} {
		first := report(1, train, tests[0])
		if first != report(1, reversed(train), tests[1]) {
			t.Error("the order of the rows changed the report")
		}
		kept, _, _ := strings.Cut(first, "|")
		if strings.HasPrefix(report(2, train, tests[0]), kept) {
			t.Error("another seed kept the same background")
		}
	}

	for want, e := range map[string]*Experiment{"its copies": {MaxBackground: 1}, "real base rates": {MaxBackground: 9, Setting: Natural}} {
		if _, err := e.Run(t.Context(), train, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheBoundLiesUnderTheBayesError(t *testing.T) {
	r, _ := run(t, &Experiment{Classifier: classify.KNN{K: 1}}, overlapping(1, "", 2000, "a", "b"), nil)
	// The nearest neighbour's error tends to 22.48% here, which gives 12.9%.
	if r.BayesErrorLow > 0.129 || r.BayesErrorHigh < 0.129 || r.BayesError > 0.1587 || r.BoundBeaten {
		t.Errorf("got %+v", r.Bound)
	}

	// Where all rows are equal, a lot picks the neighbour, and the bound is the error of guessing.
	test := line("test", "a:1 b:1 c:1 d:1")
	train := line("train", "a:1 b:1 c:1 d:1 a:1 b:1 c:1 d:1")
	if r, _ = run(t, &Experiment{}, train, &test); r.NeighbourError != 0.75 || r.BayesError != 0.75 {
		t.Errorf("got %+v", r.Bound)
	}
}

func TestABoundThatIsBeatenSaysSo(t *testing.T) {
	// One stray training row misleads the nearest neighbour, but not a smooth SVM.
	train, test := line("train", "a:0 a:1 a:2 b:3 a:4 a:5 b:20 b:21 b:22 b:23"), line("test", "a:3.1 b:24")
	r, _ := run(t, &Experiment{Classifier: classify.NewSVM(classify.Params{C: 1, Gamma: 1})}, train, &test)
	if !r.BoundBeaten || !strings.Contains(written(t, r.WriteText), "too few for the bound") {
		t.Errorf("accuracy %v, %+v", r.Accuracy, r.Bound)
	}
}

func TestASubsampleHasEachClassItsShare(t *testing.T) {
	r, _ := run(t, &Experiment{}, Data{Table: table(40, "a", "b", "c")}, nil)
	classes := r.dataset.Pick(r.dataset.subsample(sequence(0, 120), 0.1)).Class
	if fmt.Sprint(classes) != "[1 1 1 1 2 2 2 2 3 3 3 3]" {
		t.Errorf("got %v", classes)
	}
}
