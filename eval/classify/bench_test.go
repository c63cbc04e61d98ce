package classify

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// Debian's libraries are installed for this interpreter.
const python = "/usr/bin/python3"

// A benchProblem is 100 made-up keywords of 100 instances and 247 features, in 10 folds.
type benchProblem struct {
	*testing.B
	path  string
	set   Set
	folds []Fold
}

func newBenchProblem(b *testing.B) benchProblem {
	c := benchProblem{B: b, path: b.TempDir() + "/keywords.svm"}
	speed.Run(b, "sh", "-c", `"$0" "$1" >"$2"`, python, tracetest.Shared(b, "tools/make-keyword-features"), c.path)
	table, err := features.ReadFile(b.Context(), c.path)
	if err != nil {
		b.Fatal(err)
	}
	for i, in := range table.Instances {
		c.set.Rows = append(c.set.Rows, table.Row(i))
		c.set.Class = append(c.set.Class, c.class(in.Label))
		c.set.Group = append(c.set.Group, i)
	}
	c.folds = c.set.FoldsInTurn(10)
	cores := runtime.GOMAXPROCS(1)
	b.Cleanup(func() { runtime.GOMAXPROCS(cores) })
	return c
}

func (c benchProblem) class(label string) int {
	n, err := strconv.Atoi(label)
	if err != nil {
		c.Fatal(err)
	}
	return n + 1
}

func (c benchProblem) split(fold int) (train, test Set) {
	return c.set.Pick(c.folds[fold].Train(len(c.set.Rows))), c.set.Pick(c.folds[fold].Test)
}

func (c benchProblem) ours(fold int, classifier Classifier) []Guess {
	train, test := c.split(fold)
	guesses, err := guess(c, classifier, train, test.Rows)
	if err != nil {
		c.Fatal(err)
	}
	return guesses
}

// theirs returns another library's CPU seconds and classes for one fold.
func (c benchProblem) theirs(fold int, name string, params ...any) (seconds float64, classes []int) {
	// scikit-learn's SVC takes its dot products from BLAS, which may be an OpenBLAS with AVX-512.
	if strings.Contains(os.Getenv("GODEBUG"), "cpu.avx512f=off") {
		c.Setenv("OPENBLAS_CORETYPE", "Haswell")
	}
	args := append([]string{"testdata/baseline.py", c.path, strconv.Itoa(fold), name}, strings.Fields(fmt.Sprint(params...))...)
	fields := strings.Fields(speed.Run(c, python, args...))
	seconds, err := strconv.ParseFloat(fields[0], 64)
	if err != nil {
		c.Fatal(err)
	}
	for _, label := range fields[1:] {
		classes = append(classes, c.class(label))
	}
	return seconds, classes
}

// agreement returns the percentage of guesses that name the given classes.
func agreement(guesses []Guess, classes []int) float64 {
	same := 0
	for i, g := range guesses {
		same += oneIf(g.Class == classes[i])
	}
	return 100 * float64(same) / float64(len(guesses))
}

func (c benchProblem) mustAgree(guesses []Guess, classes []int) float64 {
	same := agreement(guesses, classes)
	if same < 99.5 {
		c.Errorf("only %.2f%% of the predictions are the baseline's", same)
	}
	return same
}

func BenchmarkTargetSVM(b *testing.B) {
	const sampled = 2
	c := newBenchProblem(b)
	var guesses []Guess
	ours := speed.Best(2, func() {
		guesses = nil
		for fold := range c.folds {
			guesses = append(guesses, c.ours(fold, &SVM{C: []float64{128}, Gamma: []float64{0.5}, FirstWins: true})...)
		}
	}).Seconds()
	var baseline float64
	var classes []int
	for fold := range sampled {
		seconds, more := c.theirs(fold, "svc", 128, 0.5)
		baseline, classes = baseline+seconds*10/sampled, append(classes, more...)
	}
	speed.Report(b, speed.Row{
		Work:     "SVM, 10 folds, 10,000 x 247",
		Ours:     fmt.Sprintf("%.2f s, %.2f%% the same", ours, c.mustAgree(guesses[:len(classes)], classes)),
		Baseline: fmt.Sprintf("scikit-learn's SVC, %.0f s (from %d folds)", baseline, sampled),
		Score:    baseline / ours, Unit: "x", Must: 10, Aim: 20,
	})
}

func BenchmarkTargetGrid(b *testing.B) {
	const sampled = 1
	c, svm, first := newBenchProblem(b), NewSVM(Params{}), map[Params][]Guess{}
	svm.FirstWins = true
	ours := speed.CPU(func() {
		for fold := sampled - 1; fold >= 0; fold-- {
			train, test := c.split(fold)
			if err := svm.grid(task(b), svm.points(), train, test.Rows, func(p int, g []Guess) { first[svm.points()[p]] = g }); err != nil {
				b.Fatal(err)
			}
		}
	}).Seconds() * 10 / sampled
	// One point from each quarter of the range of C, and of gamma.
	points := []Params{{1.0 / 32, 0.5}, {0.5, 1.0 / 16}, {4, 2}, {64, 0.25}}
	var baseline float64
	var guesses []Guess
	var classes []int
	for _, p := range points {
		seconds, more := c.theirs(0, "libsvm", p.C, p.Gamma)
		baseline += seconds * 10 * float64(len(first)) / float64(len(points))
		guesses, classes = append(guesses, first[p]...), append(classes, more...)
	}
	speed.Report(b, speed.Row{
		Work:     "SVM, the 120-point grid, 10 folds",
		Ours:     fmt.Sprintf("%.0f s (from %d fold), %.2f%% the same", ours, sampled, c.mustAgree(guesses, classes)),
		Baseline: fmt.Sprintf("libsvm, %.1f h (from %d points on 1 fold)", baseline/3600, len(points)),
		Score:    baseline / ours, Unit: "x", Must: 100, Aim: 200,
	})
}

func BenchmarkTargetForest(b *testing.B) {
	const trees = 100
	c := newBenchProblem(b)
	var guesses []Guess
	ours := speed.Best(2, func() { guesses = c.ours(0, KFP{K: 1, Trees: trees}) }).Seconds()
	baseline, classes := c.theirs(0, "forest", trees)
	_, test := c.split(0)
	votes := make([]Guess, len(classes))
	for i, class := range classes {
		votes[i].Class = class
	}
	speed.Report(b, speed.Row{
		Work:     "Random forest, 100 trees, 9,000 x 247",
		Ours:     fmt.Sprintf("%.2f s with k-FP's search, %.1f%% right", ours, agreement(guesses, test.Class)),
		Baseline: fmt.Sprintf("scikit-learn's, %.1f s, %.1f%% right by vote", baseline, agreement(votes, test.Class)),
		Score:    baseline / ours, Unit: "x", Must: 3, Aim: 6,
	})
}
