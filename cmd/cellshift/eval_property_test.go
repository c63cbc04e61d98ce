package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// An evalBench runs cellshift in a folder of its own.
type evalBench struct {
	*testing.T
	dir string
}

func newEvalBench(t *testing.T) evalBench {
	t.Parallel()
	return evalBench{t, t.TempDir()}
}

type commandOutput struct {
	stdout []byte
	stderr string
}

// tryRun runs cellshift. Its error includes the standard error.
func (b evalBench) tryRun(line string) (commandOutput, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(b.Context(), "cellshift", strings.Fields(line)...)
	cmd.Dir, cmd.Stderr, cmd.Env = b.dir, &stderr, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("cellshift %s: %w: %s", line, err, &stderr)
	}
	return commandOutput{stdout, stderr.String()}, err
}

func (b evalBench) run(format string, args ...any) []byte {
	b.Helper()
	output, err := b.tryRun(fmt.Sprintf(format, args...))
	if err != nil {
		b.Fatal(err)
	}
	return output.stdout
}

// eval returns that command's report, without how it was made.
func (b evalBench) eval(in, flags string) (report map[string]any) {
	b.Helper()
	if err := json.Unmarshal(b.run("eval %s %s --json", in, flags), &report); err != nil {
		b.Fatal(err)
	}
	delete(report, "provenance")
	return report
}

func (b evalBench) store(name string, traces []trace.Trace) {
	b.Helper()
	if err := store(filepath.Join(b.dir, name), traces); err != nil {
		b.Fatal(err)
	}
}

// The ways to name an output of traces, with %d for a number that keeps it apart.
var traceOutputs = []string{"%d.cells.zst", "%d.jsonl", "%d.h5", "%d.npz --npz-length 400", "wang%d --to wang", "maybenot%d --to maybenot"}

var featureEndings = []string{".svm", ".csv", ".npz"}

// convert writes in as the output of that number, and returns its name.
func (b evalBench) convert(in, output string, number int) string {
	b.Helper()
	out := fmt.Sprintf(output, number)
	b.run("convert %s %s", in, out)
	return strings.Fields(out)[0]
}

// smallLoads returns n exit traces whose labels, dealt evenly, say nothing of them.
func smallLoads(seed uint64, n int, labels ...string) []trace.Trace {
	traces := tracetest.Loads(seed, n, func(rng *rand.Rand) int { return 60 + rng.IntN(240) })
	for i := range traces {
		traces[i].Label, traces[i].Day = labels[i%len(labels)], uint32(1+i/len(labels)%4)
	}
	return traces
}

// Each classifier, with a set that a trace without times has too.
var untimedClassifiers = []string{
	"--set cumul --c 2048 --gamma 2", "--set cumul --classifier knn", "--set cumul --classifier kfp --trees 10",
}

// A classifier that met a trace's copy in training would recognise nearly all of them.
func TestRandomLabelsScoreChance(t *testing.T) {
	for seed, method := range []string{"tracemorph", "netaugment", "repeat"} {
		t.Run(method, func(t *testing.T) {
			b, rng := newEvalBench(t), rand.New(rand.NewPCG(uint64(seed), 1))
			b.store("loads.jsonl", smallLoads(uint64(seed), 60, "a", "b", "c", "d", "e", "f"))
			b.run("morph loads.jsonl copies.jsonl 3 --method %s", method)
			check := func(in, flags string) {
				t.Helper()
				report := b.eval(in, flags+" --folds 3")
				if report["tested"] != 180.0 || report["within_monitored"].(float64) > 0.4 {
					t.Errorf("%s %s: %v of %v are recognised", in, flags, report["within_monitored"], report["tested"])
				}
			}
			// The chain passes through every format, so whatever one loses is missed at its end.
			in := "copies.jsonl"
			for step, i := range rng.Perm(len(traceOutputs)) {
				in = b.convert(in, traceOutputs[i], step)
			}
			b.run("dataset %s set --split 100", in)
			check("set/all.cells.zst", untimedClassifiers[1])
			check(in, untimedClassifiers[seed]+" --monitored a,b,c")

			set := "--set cumul"
			for step, i := range rng.Perm(len(featureEndings)) {
				out := fmt.Sprint("features", step, featureEndings[i])
				b.run("features %s %s %s", in, out, set)
				in, set = out, ""
			}
			for _, classifier := range untimedClassifiers {
				check(in, classifier)
			}
		})
	}
}

// alikeLoads returns traces with copies, legs, background, and many that look the same, as under a defense.
func alikeLoads() []trace.Trace {
	traces := smallLoads(1, 96, "a", "b", "c", "d", "e", "")
	for i := range traces {
		switch t := &traces[i]; {
		case i >= 84:
			t.Parent, t.Day = traces[i-84].ID, traces[i-84].Day
		case i >= 72:
			t.Set, traces[i-60].Set, t.Day = t.ID, t.ID, traces[i-60].Day
		case i >= 30:
			t.Cells = traces[i%5].Cells
		}
	}
	return traces
}

func shuffled[T any](seed uint64, items []T) []T {
	items = slices.Clone(items)
	rand.New(rand.NewPCG(seed, 2)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func TestReportsIgnoreOrderAndFormat(t *testing.T) {
	settings := []string{
		"--setting closed --folds 3", "--monitored a,b --folds 3 --shuffle-labels", "--setting binary-label --folds 3",
		"--setting two-stage --monitored a,b,c --folds 2", "--setting natural --train-days 2 --min-tests 1 --sites 2",
		"--test other.jsonl",
	}
	// The SVM searches for gamma, in folds of its own.
	classifiers := []string{"--set cumul --c 8", "--set cumul --classifier knn --k 2", "--set cumul --classifier kfp --trees 10"}
	for c, classifier := range classifiers {
		t.Run(classifier, func(t *testing.T) {
			b := newEvalBench(t)
			b.store("first.jsonl", alikeLoads())
			b.store("shuffled.jsonl", shuffled(uint64(c), alikeLoads()))
			b.store("other.jsonl", smallLoads(2, 18, "a", "b", ""))
			for s, setting := range settings {
				// Between them, the classifiers take each setting through three formats, and use every one.
				in := b.convert("shuffled.jsonl", traceOutputs[(s+2*c)%len(traceOutputs)], s)
				if s%2 == 0 {
					stored := fmt.Sprint("features", s, featureEndings[(s/2+c)%len(featureEndings)])
					b.run("features %s %s --set cumul", in, stored)
					in = stored
				}
				flags := classifier + " " + setting
				if got, want := b.eval(in, flags), b.eval("first.jsonl", flags); !reflect.DeepEqual(got, want) {
					t.Errorf("%s through %s:\n got %v\nwant %v", setting, in, got, want)
				}
			}
		})
	}
}

// Other programs' files have no ids, so a row's number is all that names it.
func TestReportsIgnoreRowNumbers(t *testing.T) {
	b, rng := newEvalBench(t), rand.New(rand.NewPCG(1, 1))
	var csv, svm []string
	for i := range 90 {
		x, y := 1+rng.IntN(4), 1+rng.IntN(4)
		csv, svm = append(csv, fmt.Sprintf("%d,%d,%d\n", i%3-1, x, y)), append(svm, fmt.Sprintf("%d 1:%d 2:%d\n", i%3-1, x, y))
	}
	files := map[string]string{"a.csv": "label,x,y\n" + strings.Join(csv, ""), "b.svm": strings.Join(shuffled(1, svm), "")}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, flags := range []string{"--c 8 --folds 3", "--classifier knn", "--classifier kfp --trees 10"} {
		if got, want := b.eval("b.svm", flags), b.eval("a.csv", flags); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", flags, got, want)
		}
	}
}
