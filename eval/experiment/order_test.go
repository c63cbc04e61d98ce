package experiment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/ids"
)

// made returns a table of n rows.
func made(n int, row func(i int) (features.Instance, []float32)) *features.Table {
	t := &features.Table{}
	for i := range n {
		in, values := row(i)
		t.Instances, t.Values, t.Cols = append(t.Instances, in), append(t.Values, values...), len(values)
	}
	return t
}

// noise returns the same random row for the same numbers.
func noise(seed uint64, row int) []float32 {
	rng := rand.New(rand.NewPCG(seed, uint64(row)))
	return []float32{rng.Float32(), rng.Float32(), rng.Float32(), rng.Float32()}
}

func everyClassifier() map[string]classify.Classifier {
	return map[string]classify.Classifier{
		"svm": classify.NewSVM(classify.Params{C: 100, Gamma: 2}), "knn": classify.KNN{K: 1}, "kfp": classify.KFP{K: 1, Trees: 20},
	}
}

// foldsBy returns the folds that the rows of each key are in.
func foldsBy(r *Report, key func(sample) string) map[string][]int {
	folds := map[string][]int{}
	for _, p := range r.predictions {
		if k := key(r.dataset.samples[p.row]); !slices.Contains(folds[k], p.trial) {
			folds[k] = append(folds[k], p.trial)
		}
	}
	return folds
}

func TestRowsOfOneIDScoreChance(t *testing.T) {
	for _, prefix := range []string{"", "v"} {
		twice := made(400, func(i int) (features.Instance, []float32) {
			return features.Instance{ID: fmt.Sprint(prefix, i%200), Label: fmt.Sprint(i % 10)}, noise(1, i%200)
		})
		e := &Experiment{Classifier: classify.KNN{K: 1}}
		if r, _ := run(t, e, Data{Table: twice}, nil); r.Accuracy > 0.2 || e.Notes.Counts()[ids.NoteRepeated] != 200 {
			t.Errorf("ids %q: accuracy %v on noise, noting %q", prefix, r.Accuracy, e.Notes.Lines())
		}
	}
}

func TestNumberedRowsInNumberedGroupsAreNotChained(t *testing.T) {
	data := made(120, func(i int) (features.Instance, []float32) {
		return features.Instance{ID: fmt.Sprint(i), Group: fmt.Sprint(i / 3), Label: fmt.Sprint(i / 60)}, noise(1, i)
	})
	samples, err := new(Experiment).readSamples(Data{Table: data})
	if groups := groupSamples(samples); err != nil || len(groups) != 40 {
		t.Errorf("got %d groups and %v; expected 40", len(groups), err)
	}
}

func TestFoldsAreTheSameForAllFeatures(t *testing.T) {
	getFolds := func(featureSeed uint64) string {
		data := made(60, func(i int) (features.Instance, []float32) {
			return features.Instance{ID: fmt.Sprint("v", i), Group: fmt.Sprint("g", i%45), Label: fmt.Sprint(i % 3)}, noise(featureSeed, i)
		})
		r, _ := run(t, &Experiment{}, Data{Table: data}, nil)
		return fmt.Sprint(foldsBy(r, func(s sample) string { return s.ID }))
	}
	if first, second := getFolds(1), getFolds(2); first != second {
		t.Errorf("the folds are\n%s\nand\n%s", first, second)
	}
}

func TestChainsOfParentsShareAFold(t *testing.T) {
	data := made(120, func(i int) (features.Instance, []float32) {
		load := fmt.Sprint("load", i/6, " ")
		in := []features.Instance{
			{ID: load + "leg 1", Group: "set " + load},
			{ID: load + "leg 2", Group: "set " + load},
			{ID: load + "copy", Group: load + "leg 2"},
			{ID: load + "copy of the copy", Group: load + "copy"},
			{ID: load + "copy in the set", Group: "set " + load},
			{ID: load + "copy of that", Group: load + "copy in the set"},
		}[i%6]
		in.Label = fmt.Sprint(i / 60)
		return in, noise(1, i)
	})
	r, _ := run(t, &Experiment{}, Data{Table: data}, nil)
	for load, folds := range foldsBy(r, func(s sample) string { return strings.Fields(s.ID)[0] }) {
		if len(folds) != 1 {
			t.Errorf("%s is in folds %v", load, folds)
		}
	}
}

func TestEachBackgroundSiteIsInOneFold(t *testing.T) {
	labels := strings.Split("a,b,c,d,e,f,g,h,i", ",")
	for _, e := range []*Experiment{
		{Monitored: labels[:2]}, {Monitored: labels[:2], FoldBy: FoldByOrder}, {Monitored: labels[:2], Setting: BinaryLabel},
		{Background: labels[2:]},
	} {
		r, _ := run(t, e, Data{Table: table(10, labels...)}, nil)
		for label, folds := range foldsBy(r, func(s sample) string { return s.Label }) {
			if monitored := label < "c"; monitored && len(folds) != 5 || !monitored && len(folds) != 1 {
				t.Errorf("%s is in folds %v", label, folds)
			}
		}
	}
	r, _ := run(t, &Experiment{Background: []string{"rest"}}, Data{Table: table(10, "a", "b", "rest")}, nil)
	if folds := foldsBy(r, func(s sample) string { return s.Label })["rest"]; len(folds) != 5 {
		t.Errorf("the label of all other sites is in folds %v", folds)
	}
}

func TestFoldsDoNotAliasWithTheOrder(t *testing.T) {
	inTurn := made(600, func(i int) (features.Instance, []float32) {
		row := noise(1, i%15)
		for k, x := range noise(2, i) {
			row[k] += x / 50
		}
		return features.Instance{ID: fmt.Sprint("v", i), Label: fmt.Sprint(i % 2)}, row
	})
	for name, c := range everyClassifier() {
		if r, _ := run(t, &Experiment{Classifier: c}, Data{Table: inTurn}, nil); r.Accuracy < 0.38 || r.Accuracy > 0.6 {
			t.Errorf("%s: accuracy %v on two classes that are alike", name, r.Accuracy)
		}
	}
}

func TestTheSeedDrawsTheFolds(t *testing.T) {
	drawn := map[string]bool{}
	for _, seed := range []uint64{1, 2, 1} {
		r, _ := run(t, &Experiment{Seed: seed}, Data{Table: table(10, "a", "b")}, nil)
		drawn[fmt.Sprint(foldsBy(r, func(s sample) string { return s.ID }))] = true
	}
	if len(drawn) != 2 {
		t.Errorf("two seeds gave %d sets of folds", len(drawn))
	}
}

// padded is what a defense leaves: a few lengths, each most often but not only of one label.
func padded(seed uint64, id func(i int) string) *features.Table {
	rng := rand.New(rand.NewPCG(seed, 0))
	return made(400, func(i int) (features.Instance, []float32) {
		length := i % 4
		if rng.IntN(2) == 0 {
			length = int(rng.ExpFloat64() * 6)
		}
		return features.Instance{ID: id(i), Label: fmt.Sprint(i % 4)}, []float32{float32(length)}
	})
}

func rowNumber(i int) string { return fmt.Sprint(i + 1) }

func TestEqualRowsGetTheirCommonestLabel(t *testing.T) {
	for _, c := range []classify.Classifier{classify.KNN{K: 1}, classify.KFP{K: 1, Trees: 20}} {
		// Half of the rows tell their label, and a quarter of the rest are guessed.
		if r, _ := run(t, &Experiment{Classifier: c}, Data{Table: padded(1, rowNumber)}, nil); r.Accuracy < 0.57 {
			t.Errorf("%T: accuracy %v", c, r.Accuracy)
		}
	}
}

func TestNoLabelWinsEveryTie(t *testing.T) {
	alike := made(20, func(i int) (features.Instance, []float32) {
		return features.Instance{ID: fmt.Sprint("v", i), Label: []string{"a", ""}[i/10]}, []float32{1}
	})
	for name, c := range everyClassifier() {
		const seeds = 20
		var tpr float64
		for seed := range uint64(seeds) {
			r, _ := run(t, &Experiment{Classifier: c, Seed: seed}, Data{Table: alike}, nil)
			tpr += float64(r.TPR) / seeds
		}
		if tpr < 0.25 || tpr > 0.75 {
			t.Errorf("%s: the monitored label won %.2f of the ties", name, tpr)
		}
	}
}

func TestOverlap(t *testing.T) {
	// rows returns noise rows from first on, each described by describe.
	rows := func(seed uint64, first, n int, describe func(i int) features.Instance) *features.Table {
		return made(n, func(i int) (features.Instance, []float32) {
			in := describe(i)
			in.Label = fmt.Sprint((first + i) % 4)
			return in, noise(seed, first+i)
		})
	}
	named := func(id, group string, from int) func(int) features.Instance {
		return func(i int) features.Instance {
			spell := strings.NewReplacer("N", fmt.Sprint(from+i))
			return features.Instance{ID: spell.Replace(id), Group: spell.Replace(group)}
		}
	}
	numbered := named("N", "", 1)
	for name, c := range map[string]struct {
		train, test *features.Table
		want        string
	}{
		"one id of many": {
			rows(1, 0, 100, named("vN", "", 0)), rows(2, 0, 40, named("vN", "", 99)), `1 of its 40 instances, such as "v99"`,
		},
		"copies and parents":   {rows(1, 0, 100, named("copy N", "vN", 0)), rows(2, 0, 40, named("vN", "vN", 0)), "40 of its 40"},
		"numbered parents":     {rows(1, 0, 100, named("copy N", "N", 0)), rows(2, 0, 40, named("N", "N", 0)), "40 of its 40"},
		"other legs":           {rows(1, 0, 100, named("aN", "set N", 0)), rows(2, 0, 40, named("bN", "set N", 0)), "40 of its 40"},
		"a copy of a leg":      {rows(1, 0, 100, named("aN", "set N", 0)), rows(2, 0, 40, named("cN", "aN", 0)), "40 of its 40"},
		"numbers that are ids": {rows(1, 0, 100, numbered), rows(2, 96, 40, named("N", "", 97)), "4 of its 40"},
		"numbers from 1":       {rows(1, 0, 100, numbered), rows(2, 0, 40, numbered), "40 of its 40"},
		"one id in two groups": {rows(1, 0, 100, named("aN", "set N", 0)), rows(2, 0, 40, named("aN", "aN", 0)), "40 of its 40"},

		"equal rows, other ids": {rows(1, 0, 100, named("aN", "", 0)), rows(1, 0, 40, named("bN", "", 0)), ""},
		"one name, two origins": {
			rows(1, 0, 100, named("0-N", "0-N@file-aaaaaaaaaaaaaaaa", 0)), rows(2, 0, 40, named("0-N", "0-N@file-bbbbbbbbbbbbbbbb", 0)), "",
		},
	} {
		e := &Experiment{Classifier: classify.KNN{K: 1}}
		_, err := e.Run(t.Context(), Data{Table: c.train}, &Data{Table: c.test})
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		e.Independent = true
		if _, err := e.Run(t.Context(), Data{Table: c.train}, &Data{Table: c.test}); err != nil {
			t.Errorf("%s, declared independent: %v", name, err)
		}
	}
}

// The natural world may be given one set twice, since it takes other days from each.
func TestNaturalOverlapIsOfTheDaysInUse(t *testing.T) {
	e := &Experiment{Setting: Natural, Sites: 2, MinTests: 1, TrainDays: 6}
	later := table(20, "a", "b")
	run(t, e, Data{Table: table(20, "a", "b")}, &Data{Table: later})
	later.Instances[0].Day = 9
	_, err := e.Run(t.Context(), Data{Table: table(20, "a", "b")}, &Data{Table: later})
	if err == nil || !strings.Contains(err.Error(), `such as "a0"`) {
		t.Errorf("got %v", err)
	}
}
