package run

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

var sites = []string{"a", "b", "c"}

// visits makes n loads of each label, which their lengths tell apart.
func visits(seed uint64, n int, labels ...string) (traces []trace.Trace) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for i := range n * len(labels) {
		site := i % len(labels)
		t := trace.Trace{ID: fmt.Sprintf("load-%d-%d", seed, i), Label: labels[site]}
		var now int64
		for range 100*(site+1) + rng.IntN(30) {
			now += rng.Int64N(8000)
			t.Cells = append(t.Cells, trace.Cell{Time: now, Dir: [...]int8{1, -1, -1, -1}[rng.IntN(4)]})
		}
		traces = append(traces, t)
	}
	return traces
}

func stored(t *testing.T, traces []trace.Trace) pipeline.Source {
	name := filepath.Join(t.TempDir(), "in.cells.zst")
	if err := pipeline.WriteAll(name, traces, pipeline.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	return pipeline.Source{Name: name}
}

func comparison(t *testing.T, defenses, attacks string) *compare.Comparison {
	return &compare.Comparison{
		Defenses: must(compare.ParseDefenses(defenses))(t), Attacks: must(compare.ParseAttacks("", attacks))(t),
		Experiment: experiment.Experiment{Seed: 1, Folds: 3},
	}
}

// crossValidate replaces what is at out.
func crossValidate(ctx context.Context, c *compare.Comparison, in pipeline.Source, out string) (*compare.Results, error) {
	in.Options.Job = &pipeline.Job{Force: true}
	return Compare(ctx, CompareConfig{Comparison: *c, Train: []pipeline.Source{in}, OutputDir: out})
}

// readCSV returns each row by its columns' names.
func readCSV(t *testing.T, path ...string) (rows []map[string]string) {
	f := must(os.Open(filepath.Join(path...)))(t)
	defer f.Close()
	lines := must(csv.NewReader(f).ReadAll())(t)
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, name := range lines[0] {
			row[name] = line[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// A watched classifier shows each job to a function, which may refuse it.
type watched struct {
	classify.Classifier
	see func(classify.Job) error
}

func (w watched) Classify(ctx context.Context, job classify.Job) (classify.Result, error) {
	if err := w.see(job); err != nil {
		return classify.Result{}, err
	}
	return w.Classifier.Classify(ctx, job)
}

func watch(c *compare.Comparison, see func(classify.Job) error) {
	for i := range c.Attacks {
		c.Attacks[i].Classifier = watched{c.Attacks[i].Classifier, see}
	}
}

const quickAttacks = "kfp:trees=10,svm:c=8:gamma=0.1"

func TestEveryResultHasTheSameFolds(t *testing.T) {
	traces := visits(1, 9, sites...)
	c, out := comparison(t, "none,front:n=50,100,trafficsliver", quickAttacks), filepath.Join(t.TempDir(), "out")
	c.Simulation.Copies = 2
	results := must(crossValidate(t.Context(), c, stored(t, traces), out))(t)
	foldsOf := func(r *compare.Result) map[string]string {
		folds := map[string]string{}
		for _, row := range readCSV(t, out, r.Predictions) {
			folds[row["id"]] += row["fold"]
		}
		return folds
	}
	want := foldsOf(results.Results[0])
	for _, r := range results.Results {
		if got := foldsOf(r); !reflect.DeepEqual(got, want) || len(got) != len(traces) || r.Tested != len(traces) {
			t.Errorf("%s against %s has the folds %v, and not %v", r.Classifier, r.Defense, got, want)
		}
	}

	slices.Reverse(traces)
	reversed := must(crossValidate(t.Context(), c, stored(t, traces), out))(t)
	for i, r := range reversed.Results {
		if r.Accuracy != results.Results[i].Accuracy || !reflect.DeepEqual(foldsOf(r), want) {
			t.Errorf("the order of the input changed %s against %s", r.Classifier, r.Defense)
		}
	}
}

func TestResultsAreThoseOfEvalAndDefend(t *testing.T) {
	traces := visits(1, 12, "a", "b", "c", "d")
	for i := 0; i < len(traces); i += 5 {
		traces[i].Label = "a" // so that some guesses are wrong
	}
	in, c := stored(t, traces), comparison(t, "none,regulator", "svm:c=8:gamma=0.1")
	c.Simulation.Link = defense.Link{Down: 1, Up: 1}
	results := must(crossValidate(t.Context(), c, in, filepath.Join(t.TempDir(), "out")))(t).Results

	want := must(Evaluate(t.Context(), EvalConfig{Experiment: c.Experiment, Train: in, Attack: c.Attacks[0].Attack}))(t)[0]
	if got := results[0]; got.Accuracy != want.Accuracy || got.AccuracyLow != want.AccuracyLow || got.Accuracy == 1 {
		t.Errorf("with no defense the accuracy is %v, and alone %v", got.Accuracy, want.Accuracy)
	}
	if got := results[0].MajorityBaseline; got != 19.0/48 {
		t.Errorf("the majority baseline is %v", got)
	}
	simulator := defense.Simulator{Options: defense.Options{Defense: c.Defenses[1].Defense, Seed: 1, Link: c.Simulation.Link}}
	for _, load := range must(pipeline.ReadAll(in.Name, in.Options))(t) {
		must(simulator.Defend(t.Context(), &load))(t)
	}
	if !reflect.DeepEqual(results[1].Cost, simulator.Report) {
		t.Errorf("the cost is %+v, and alone %+v", results[1].Cost, simulator.Report)
	}
}

// A preamble is more dummies than any load has cells.
type preamble struct{ calls *atomic.Int64 }

func (preamble) Check() error { return nil }

func (m preamble) Defend(_ context.Context, w *defense.Wire, t *trace.Trace, rng *rand.Rand) error {
	m.calls.Add(1)
	for range 1000 + rng.IntN(20) {
		w.Put(0, trace.ToServer)
	}
	for _, c := range t.Cells {
		w.Put(c.Time, c.Dir)
		w.Carry()
	}
	return nil
}

func TestCopiesAreDefendedOnceAndTrainedOnTogether(t *testing.T) {
	const loads, copies = 18, 4
	var calls atomic.Int64
	c := comparison(t, "none", "kfp:trees=20@Total,kfp:trees=21@Total,svm:c=8:gamma=0.1")
	c.Defenses, c.Simulation.Copies = []compare.Defense{{Name: "preamble", Defense: preamble{&calls}}}, copies
	watch(c, func(job classify.Job) error {
		sizes := map[int]int{}
		for _, group := range job.Train.Group {
			sizes[group]++
		}
		if len(job.Test) != loads/3 || len(sizes) != 2*loads/3 || len(job.Train.Rows) != copies*len(sizes) {
			return fmt.Errorf("%d rows are tested, and the groups have the sizes %v", len(job.Test), sizes)
		}
		return nil
	})
	results := must(crossValidate(t.Context(), c, stored(t, visits(1, loads/3, sites...)), filepath.Join(t.TempDir(), "out")))(t)
	if calls.Load() != loads*copies+1 { // one is the rehearsal
		t.Errorf("%d traces were defended", calls.Load())
	}
	// An attacker who had trained on the undefended traces would take all for the longest site.
	if r := results.Results[0]; r.Accuracy < 0.9 {
		t.Errorf("the accuracy is %v", r.Accuracy)
	}
}

func TestSetsAreAxes(t *testing.T) {
	right, wrong := stored(t, visits(1, 4, sites...)), stored(t, visits(2, 4, "b", "c", "a"))
	tests := []pipeline.Source{stored(t, visits(3, 2, sites...)), stored(t, visits(4, 3, "b", "c", "a"))}
	c := comparison(t, "none", "kfp:trees=20")
	job := CompareConfig{Comparison: *c, Train: []pipeline.Source{right, wrong}, Test: tests, OutputDir: filepath.Join(t.TempDir(), "out")}
	results := must(Compare(t.Context(), job))(t)
	var got []string
	for _, r := range results.Results {
		got = append(got, fmt.Sprint(r.Train == right.Name, r.Tested, r.Accuracy, r.Strongest))
	}
	want := []string{"true 6 100.00% true", "true 9 0.00% false", "false 6 0.00% false", "false 9 100.00% true"}
	if !slices.Equal(got, want) || results.Trained != 2 {
		t.Errorf("%d trainings gave %q", results.Trained, got)
	}

	job.Test, job.OutputDir = []pipeline.Source{tests[0], stored(t, visits(2, 1, "b", "c", "a"))}, job.OutputDir+"2"
	if _, err := Compare(t.Context(), job); err == nil {
		t.Error("a test set that the second training set holds was accepted")
	}
}

// interrupt leaves four finished trainings pending.
func interrupt(t *testing.T, in pipeline.Source, out string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, started := comparison(t, "front:n=50", quickAttacks), 0
	watch(c, func(classify.Job) error {
		started++
		if started == 5 {
			cancel()
		}
		return nil
	})
	if _, err := crossValidate(ctx, c, in, out); !errors.Is(err, context.Canceled) {
		t.Fatalf("the run ended with %v", err)
	}
	if _, err := os.Stat(out); err == nil {
		t.Fatal("the interrupted run left its output")
	}
}

func TestResuming(t *testing.T) {
	traces := visits(1, 6, sites...)
	in, whole := stored(t, traces), filepath.Join(t.TempDir(), "out")
	must(crossValidate(t.Context(), comparison(t, "front:n=50", quickAttacks), in, whole))(t)

	for name, test := range map[string]struct {
		change func(c *compare.Comparison, in *pipeline.Source, pending string)
		reused int
	}{
		"unchanged": {func(*compare.Comparison, *pipeline.Source, string) {}, 4},
		"damaged": {func(_ *compare.Comparison, _ *pipeline.Source, pending string) {
			entries := must(filepath.Glob(pending + "/*"))(t)
			if err := errors.Join(os.Truncate(entries[0], 40), os.Rename(entries[1], entries[2])); err != nil {
				t.Fatal(err)
			}
		}, 1},
		"seed":  {func(c *compare.Comparison, _ *pipeline.Source, _ string) { c.Experiment.Seed++ }, 0},
		"folds": {func(c *compare.Comparison, _ *pipeline.Source, _ string) { c.Experiment.Folds-- }, 0},
		"defense": {func(c *compare.Comparison, _ *pipeline.Source, _ string) {
			c.Defenses = must(compare.ParseDefenses("front:n=51"))(t)
		}, 0},
		"attack": {func(c *compare.Comparison, _ *pipeline.Source, _ string) {
			c.Attacks = must(compare.ParseAttacks("", "kfp:trees=11"))(t)
		}, 0},
		"one label": {func(_ *compare.Comparison, in *pipeline.Source, _ string) {
			edited := slices.Clone(traces)
			edited[0].Label, edited[1].Label = edited[1].Label, edited[0].Label
			*in = stored(t, edited)
		}, 0},
	} {
		dir := t.TempDir()
		out, c, now := filepath.Join(dir, "out"), comparison(t, "front:n=50", quickAttacks), in
		interrupt(t, in, out)
		test.change(c, &now, filepath.Join(dir, ".out.resume"))
		results := must(crossValidate(t.Context(), c, now, out))(t)
		if left := must(os.ReadDir(dir))(t); results.Reused != test.reused || len(left) != 1 {
			t.Errorf("%s: reused %d trainings, and left %v", name, results.Reused, left)
		}
		if test.reused > 0 && !reflect.DeepEqual(readCSV(t, out, compare.CSVName), readCSV(t, whole, compare.CSVName)) {
			t.Errorf("%s: the results differ from an uninterrupted run's", name)
		}
	}

	more := must(crossValidate(t.Context(), comparison(t, "none,front:n=50", quickAttacks), in, whole))(t)
	if more.Trained != 6 || more.Reused != 6 {
		t.Errorf("to add a defense took %d trainings, and reused %d", more.Trained, more.Reused)
	}
}

func TestAResearchersProgramIsTrainedAgain(t *testing.T) {
	dir, in := t.TempDir(), stored(t, visits(1, 3, sites...))
	run := func(content string, failAt int) (*compare.Results, error) {
		c, started := comparison(t, "none", "kfp:trees=5"), 0
		c.Attacks[0].Program = filepath.Join(dir, "model")
		if err := os.WriteFile(c.Attacks[0].Program, []byte(content), 0o777); err != nil {
			t.Fatal(err)
		}
		watch(c, func(classify.Job) error {
			started++
			if started == failAt {
				return errors.New("out of memory")
			}
			return nil
		})
		return crossValidate(t.Context(), c, in, filepath.Join(dir, "out"))
	}
	for edited, want := range map[string]int{"same": 2, "other": 0} {
		if _, err := run("same", 3); err == nil {
			t.Fatal("the last fold was not trained")
		}
		if got := must(run(edited, 0))(t).Reused; got != want {
			t.Errorf("the %s program reused %d trainings", edited, got)
		}
	}
}
