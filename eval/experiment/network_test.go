package experiment

// These tests train the real networks, so they need PyTorch. CELLSHIFT_TEST_PYTHON names another one.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/trace"
)

func network(t *testing.T, spec string) classify.Attack {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs PyTorch")
	}
	choice, err := classify.Table().Choose(spec)
	if err == nil {
		err = choice.Set("python", os.Getenv("CELLSHIFT_TEST_PYTHON"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return choice.Value
}

// madeUp returns the features of n visits to each of three sites, which differ in the size and pace of their responses.
func madeUp(t *testing.T, setName string, seed uint64, n int) Data {
	t.Helper()
	rng := rand.New(rand.NewPCG(seed, 0))
	var traces trace.Slice
	for i := range 3 * n {
		site := i % 3
		visit := trace.Trace{ID: fmt.Sprint("visit ", seed, " ", i), Label: fmt.Sprint("site", site)}
		now := int64(0)
		for length := 120 + rng.IntN(30); len(visit.Cells) < length; now += int64(20_000*(1+site) + rng.IntN(20_000)) {
			visit.Cells = append(visit.Cells, trace.Cell{Time: now, Dir: trace.ToServer})
			for range 1 + 6*site*site + rng.IntN(3) {
				now += int64(rng.IntN(2000))
				visit.Cells = append(visit.Cells, trace.Cell{Time: now, Dir: trace.ToClient})
			}
		}
		traces = append(traces, visit)
	}

	set, err := features.ParseSet(setName)
	if err != nil {
		t.Fatal(err)
	}
	tables, err := features.ExtractToDisk(t.Context(), &traces, set)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := tables[0].Close(); err != nil {
			t.Error(err)
		}
	})
	return Data{Table: tables[0]}
}

// trainNetwork returns the report on 90 new visits, and all that the network said.
func trainNetwork(ctx context.Context, t *testing.T, e *Experiment, attack classify.Attack) (*Report, []string, error) {
	t.Helper()
	var said []string
	listen := e.Log
	e.Classifier, e.Notes = attack.Classifier, new(trace.Notes)
	e.Log = func(text string) {
		said = append(said, text)
		if listen != nil {
			listen(text)
		}
	}
	report, err := e.Run(ctx, madeUp(t, attack.Set, 1, 12), new(madeUp(t, attack.Set, 2, 30)))
	return report, said, err
}

func TestEachNetworkLearns(t *testing.T) {
	for _, name := range strings.Fields("df tiktok rf varcnn awf tf bapm ares netclr tmwf") {
		t.Run(name, func(t *testing.T) {
			epochs := ":epochs=12"
			if name == "awf" {
				epochs = ":epochs=60" // it is slow to learn, and quick to train
			}
			report, said, err := trainNetwork(t.Context(), t, new(Experiment), network(t, name+epochs))
			if err != nil {
				t.Fatal(err)
			}
			if report.Accuracy < 0.8 || report.ClassicalOnly {
				t.Errorf("accuracy %v:\n%s", report.Accuracy, strings.Join(said, "\n"))
			}
		})
	}
}

func TestDFScoresChanceOnShuffledLabels(t *testing.T) {
	attack := network(t, "df:epochs=8")
	e := &Experiment{Classifier: attack.Classifier, Folds: 2, Shuffle: true, Notes: new(trace.Notes)}
	report, err := e.Run(t.Context(), madeUp(t, attack.Set, 1, 30), nil)
	if err != nil {
		t.Fatal(err)
	}
	// That is three standard deviations for 90 guesses.
	if report.Accuracy < 1.0/3-0.15 || report.Accuracy > 1.0/3+0.15 {
		t.Errorf("accuracy %v", report.Accuracy)
	}
}

func TestAResumedTrainingOnOneCoreEndsAsAnUnbrokenOne(t *testing.T) {
	predictions := func(report *Report) string {
		var csv strings.Builder
		if err := report.WritePredictions(&csv); err != nil {
			t.Fatal(err)
		}
		return csv.String()
	}
	unbroken, _, err := trainNetwork(t.Context(), t, new(Experiment), network(t, "bapm:epochs=20"))
	if err != nil {
		t.Fatal(err)
	}

	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	attack := network(t, "bapm:epochs=20:resume="+t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	stopping := &Experiment{Log: func(text string) {
		if strings.HasPrefix(text, "epoch 2/") {
			cancel()
		}
	}}
	if _, _, err := trainNetwork(ctx, t, stopping, attack); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	resumed, said, err := trainNetwork(t.Context(), t, new(Experiment), attack)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(said, func(text string) bool { return strings.HasPrefix(text, "epoch 2/") }) {
		t.Errorf("it started again: %q", said)
	}
	if got, want := predictions(resumed), predictions(unbroken); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestPublishedNetworksHaveThePublishedWeights(t *testing.T) {
	// At 100 classes, in millions, to the digits that are known.
	for name, want := range map[string]string{
		"awf": "0.15", "bapm": "0.39", "tf": "1.3", "netclr": "1.6", "df": "3.7",
		"tiktok": "3.7", "rf": "1.0", "ares": "4.1", "tmwf": "4.85", "varcnn": "8.8",
	} {
		attack := network(t, name+":recipe=published")
		set, err := features.ParseSet(attack.Set)
		if err != nil {
			t.Fatal(err)
		}
		row := make([]float32, set.Cols())
		job := classify.Job{Test: [][]float32{row}}
		for class := range 100 {
			job.Train.Rows = append(job.Train.Rows, row)
			job.Train.Class, job.Train.Group = append(job.Train.Class, class), append(job.Train.Group, class)
		}

		// The count comes first, so there is no need to wait for the training.
		ctx, cancel := context.WithCancel(t.Context())
		weights := 0.0
		job.Say = func(text string) {
			_, _ = fmt.Sscanf(strings.ReplaceAll(text, ",", ""), "%g weights", &weights) // the test below sees a failure
			cancel()
		}
		_, err = attack.Classifier.Classify(ctx, job)
		cancel()
		if got := fmt.Sprintf("%.*f", len(want)-2, weights/1e6); got != want {
			t.Errorf("%s has %.0f weights, want %s million: %v", name, weights, want, err)
		}
	}
}
