package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
)

// compare returns the results of that command, which writes to the directory out.
func (b evalBench) compare(in, out, flags string) []map[string]any {
	b.Helper()
	var report struct{ Results []map[string]any }
	if err := json.Unmarshal(b.run("compare %s %s %s --json", in, out, flags), &report); err != nil {
		b.Fatal(err)
	}
	return report.Results
}

func (b evalBench) readFile(path ...string) string {
	b.Helper()
	content, err := os.ReadFile(filepath.Join(b.dir, filepath.Join(path...)))
	if err != nil {
		b.Fatal(err)
	}
	return string(content)
}

// checkEqualsEval compares a result in the directory out with what eval gives for in.
func (b evalBench) checkEqualsEval(result map[string]any, out, in, flags string) {
	b.Helper()
	report := b.eval(in, flags+" --force --predictions predictions.csv")
	for key, value := range result {
		if expected, shared := report[key]; shared && expected != value {
			b.Errorf("%s %s: compare has the %s %v, and eval %v", in, flags, key, value, expected)
		}
	}
	if result["balanced_accuracy_low"] == nil || result["accuracy"] == 1.0 {
		b.Errorf("%s %s: no interval or no error in %v", in, flags, result)
	}
	if b.readFile(out, result["predictions"].(string)) != b.readFile("predictions.csv") {
		b.Errorf("%s %s: the predictions differ", in, flags)
	}
}

func TestEvalEqualsCompare(t *testing.T) {
	classifiers := []string{"svm:c=8", "knn@cumul", "kfp:trees=10", "nearest"}
	evalFlags := []string{"--c 8", "--classifier knn --set cumul", "--classifier kfp --trees 10", "--classifier nearest"}
	for seed, position := range []string{"exit", "middle", "entry", "isp", "client"} {
		t.Run(position, func(t *testing.T) {
			b := newEvalBench(t)
			b.store("exit.jsonl", smallLoads(uint64(seed), 36, []string{"a", "b", "c", ""}[:3+seed%2]...))
			if position != "exit" {
				b.run("morph exit.jsonl %s.jsonl 2 --position %[1]s", position)
			}
			in := b.convert(position+".jsonl", traceOutputs[(seed+1)%len(traceOutputs)], seed)
			shared := fmt.Sprintf(" --folds 3 --seed %d", seed)
			results := b.compare(in, "out", "--defense front:dummies=20,none --classifier "+strings.Join(classifiers, ",")+shared)

			// The rows without a defense follow those with one, and are as if they were alone.
			for i, flags := range evalFlags {
				b.checkEqualsEval(results[len(classifiers)+i], "out", in, flags+shared)
			}
			b.run("defend %s defended.cells.zst --defense front:dummies=20 --seed %d", in, seed)
			i := seed % len(classifiers)
			b.checkEqualsEval(results[i], "out", "defended.cells.zst", evalFlags[i]+shared)
		})
	}
}

// Both sets hold real circuits with their set-up: the training set is shifted, and the test set is a guard's.
func TestEvalEqualsCompareOnAGuardsTraces(t *testing.T) {
	b := newEvalBench(t)
	exit, guard := tracetest.Pairs(t, "standard", "exit"), tracetest.Pairs(t, "standard", "entry")
	for i := range exit {
		exit[i].Label, guard[i].Label = fmt.Sprint(i%2), fmt.Sprint(i%2)
	}
	b.store("exit.jsonl", exit[:len(exit)/2])
	b.store("guard.jsonl", guard[len(exit)/2:])
	b.run("move exit.jsonl moved.jsonl")
	results := b.compare("moved.jsonl", "out", "--test guard.jsonl --defense none,tamaraw --classifier nearest")
	b.checkEqualsEval(results[0], "out", "moved.jsonl", "--test guard.jsonl --classifier nearest")

	b.run("defend moved.jsonl train.jsonl --defense tamaraw")
	b.run("defend guard.jsonl test.jsonl --defense tamaraw")
	b.checkEqualsEval(results[1], "out", "train.jsonl", "--test test.jsonl --classifier nearest")
}

func TestFoldsAreTheSameForEveryFeatureSet(t *testing.T) {
	b := newEvalBench(t)
	b.store("loads.jsonl", alikeLoads())
	b.run("features loads.jsonl stored.csv --set total")
	var allFolds []string
	for _, input := range []string{"loads.jsonl --set cumul", "loads.jsonl --set kfp", "stored.csv"} {
		b.eval(input, "--classifier nearest --folds 4 --force --predictions p.csv")
		var folds strings.Builder
		for line := range strings.Lines(b.readFile("p.csv")) {
			folds.WriteString(line[strings.LastIndexByte(line, ','):])
		}
		allFolds = append(allFolds, folds.String())
	}
	if len(slices.Compact(allFolds)) != 1 {
		t.Errorf("the folds differ: %q", allFolds)
	}
}
