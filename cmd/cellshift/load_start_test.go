package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// addIdleTime returns copies of the circuits with 10 to 200 s more before their first request. The
// count of set-up cells is given, so that the test doesn't rely on the function that finds it.
func addIdleTime(circuits []trace.Trace, setupCellCount int) (idle []trace.Trace) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, circuit := range circuits {
		circuit, wait := circuit.Clone(), 10e6+rng.Int64N(190e6)
		for i := setupCellCount; i < len(circuit.Cells); i++ {
			circuit.Cells[i].Time += wait
		}
		idle = append(idle, circuit)
	}
	return idle
}

// withoutCommands returns the circuits as another program's files hold them.
func withoutCommands(circuits []trace.Trace) []trace.Trace {
	for _, circuit := range circuits {
		for i := range circuit.Cells {
			circuit.Cells[i].Cmd, circuit.Cells[i].Relay = 0, 0
		}
	}
	return circuits
}

// readResults returns the features, the defended traces, their overheads and an export of the input, as text.
func (b evalBench) readResults(in, defense, export string) map[string]string {
	b.Helper()
	results := map[string]string{"features": string(b.run("features %s - --set timing:300+TAM+kfp+cumul", in))}
	results["report"] = unstamped(string(b.run("defend %s %[1]s.defended.jsonl --defense %s --json", in, defense)))
	results["overhead"] = unstamped(string(b.run("overhead %s %[1]s.defended.jsonl --json", in)))
	for _, name := range []string{in + ".defended.jsonl", b.convert(in, in+"."+export, 0)} {
		traces, err := pipeline.ReadAll(filepath.Join(b.dir, name), pipeline.ReadOptions{})
		if err != nil {
			b.Fatal(err)
		}
		for _, t := range traces {
			results["cells of "+strings.TrimPrefix(name, in)] += fmt.Sprint(t.ID, t.Cells)
		}
	}
	return results
}

func TestIdleTimeChangesNoFeatureOverheadOrExport(t *testing.T) {
	exports := []string{"%d.npz", "wang%d --to wang", "maybenot%d --to maybenot"}
	formats := append([]string{"%d.cells.zst", "%d.jsonl", "%d.h5", "whole%d --to wang --from-begin=false"}, exports...)
	defenses := []string{"tamaraw", "front", "regulator", "wtfpad", "buflo", "trafficsliver"}
	for index, c := range []struct {
		set, side      string
		setupCellCount int
		command        string
		isBare         bool
	}{
		{"standard", "exit", 2, "", false},
		{"standard", "exit", 2, "move %s %s --model paper --position entry", false},
		{"standard", "exit", 2, "move %s %s --model refined --position middle", false},
		{"optimistic", "exit", 2, "move %s %s --model refined --position client", false},
		{"legacy", "exit", 2, "move %s %s --model paper --position isp", false},
		{"standard", "exit", 2, "morph %s %s 2 --method netaugment", false},
		{"conflux", "exit", 5, "", false},
		{"standard", "entry", 6, "", false},
		{"optimistic", "entry", 6, "", true},
		{"conflux", "entry", 9, "", false},
		{"standard", "entry", 6, "", true},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			b, rng := newEvalBench(t), rand.New(rand.NewPCG(uint64(index), 0))
			circuits := tracetest.Pairs(t, c.set, c.side)
			circuits = circuits[:min(len(circuits), 6)]
			if c.isBare {
				circuits = withoutCommands(circuits)
			}
			chain := []string{formats[index%len(formats)], formats[rng.IntN(len(formats))]}

			var results []map[string]string
			for i, input := range [][]trace.Trace{circuits, addIdleTime(circuits, c.setupCellCount)} {
				in := fmt.Sprint("in", i, ".jsonl")
				b.store(in, input)
				if c.command != "" {
					b.run(c.command, in, "changed-"+in)
					in = "changed-" + in
				}
				for step, format := range chain {
					in = b.convert(in, format, 10*i+step)
				}
				results = append(results, b.readResults(in, defenses[index%len(defenses)], exports[index%len(exports)]))
			}
			for name, expected := range results[0] {
				if results[1][name] != expected || expected == "" {
					t.Errorf("after %q, idle time changed the %s from\n%.300s\nto\n%.300s", chain, name, expected, results[1][name])
				}
			}
		})
	}
}

func TestFromBeginOverridesTheDefaults(t *testing.T) {
	b := newEvalBench(t)
	guards := tracetest.Pairs(t, "standard", "entry")
	b.store("guard.jsonl", guards)
	whole := tracetest.Cells(guards)
	load := whole - 6*len(guards)
	for i, c := range []struct {
		output   string
		expected int
	}{
		{"%d.npz", load}, {"wang%d --to wang", load}, {"maybenot%d --to maybenot", load}, {"%d.npz --from-begin=false", whole},
		{"%d.jsonl", whole}, {"%d.cells.zst", whole}, {"%d.h5", whole}, {"%d.h5 --from-begin", load},
	} {
		traces, err := pipeline.ReadAll(filepath.Join(b.dir, b.convert("guard.jsonl", c.output, i)), pipeline.ReadOptions{})
		if cellCount := tracetest.Cells(traces); err != nil || cellCount != c.expected {
			t.Errorf("%s: read %d cells and the error %v, expected %d cells", c.output, cellCount, err, c.expected)
		}
	}
	for flag, expected := range map[string]int{"": len(guards[0].Cells) - 6, "--from-begin=false": len(guards[0].Cells)} {
		row := bytes.Split(b.run("features guard.jsonl - --set total %s", flag), []byte("\n"))[1]
		if total := strings.Split(string(row), ",")[4]; total != fmt.Sprint(expected) {
			t.Errorf("features %s counted %s cells, expected %d", flag, total, expected)
		}
	}
}

// An attacker who trains on moved traces must see the same cells as the guard, whichever commands are used.
func TestMovedAndGuardTracesAgreeUnderADefense(t *testing.T) {
	b := newEvalBench(t)
	b.store("exit.jsonl", addIdleTime(tracetest.AllPairs(t, "standard", "exit"), 2))
	b.store("guard.jsonl", addIdleTime(tracetest.AllPairs(t, "standard", "entry"), 6))
	b.run("dataset exit.jsonl parts --pair guard.jsonl --split train=70,test=30")
	b.run("morph parts/train.cells.zst train 4")
	const attack = "--classifier svm:c=2048:gamma=2"
	for defense, minAccuracy := range map[string]float64{"tamaraw": 0.7, "front": 0.7} {
		b.run("defend train train-%s --defense %[1]s", defense)
		cost := b.readReport("defend parts/test-pair.cells.zst test-%s --defense %[1]s", defense)
		alone := b.readReport("eval train-%s --test test-%[1]s %s", defense, attack)
		compared := b.readReport("compare train report-%s --test parts/test-pair.cells.zst --defense %[1]s %s", defense, attack)
		accuracy := compared["results"].([]any)[0].(map[string]any)["accuracy"].(float64)
		t.Logf("%s: accuracy %.3f at an overhead of %.3f", defense, accuracy, cost["bandwidth_overhead"])
		if alone["accuracy"] != accuracy || accuracy < minAccuracy || cost["bandwidth_overhead"].(float64) > 0.7 {
			t.Errorf("%s: eval gives %v and compare %v, at an overhead of %v",
				defense, alone["accuracy"], accuracy, cost["bandwidth_overhead"])
		}
	}
}

func (b evalBench) readReport(format string, args ...any) (report map[string]any) {
	b.Helper()
	if err := json.Unmarshal(b.run(format+" --json", args...), &report); err != nil {
		b.Fatal(err)
	}
	return report
}

// simulateOutside doubles each line of the Wang files in from, and splits the result over the files that suffixes name.
func (b evalBench) simulateOutside(from, to string, suffixes ...string) {
	b.Helper()
	paths, _ := filepath.Glob(filepath.Join(b.dir, from, "site*"))
	if err := os.Mkdir(filepath.Join(b.dir, to), 0o755); err != nil {
		b.Fatal(err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		parts := make([]string, len(suffixes))
		for i, line := range strings.SplitAfter(string(text), "\n") {
			parts[i%len(parts)] += line + line
		}
		for i := 0; i < len(parts) && err == nil; i++ {
			err = os.WriteFile(filepath.Join(b.dir, to, filepath.Base(path)+suffixes[i]), []byte(parts[i]), 0o644)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func TestOverheadPairsAnOutsideSimulatorsFilesByName(t *testing.T) {
	b := newEvalBench(t)
	guards := tracetest.Pairs(t, "standard", "entry")
	b.store("guard.jsonl", addIdleTime(guards, 6))
	b.run("convert guard.jsonl wang --to wang")
	for i, suffixes := range [][]string{{""}, {".cell"}, {"_split_0.cell", "_split_1.cell"}} {
		b.simulateOutside("wang", fmt.Sprint("out", i), suffixes...)
		for _, original := range []string{"wang", "guard.jsonl"} {
			report := b.readReport("overhead %s out%d", original, i)
			latency, _ := report["latency_overhead"].(float64)
			if report["traces"] != float64(len(guards)) || report["bandwidth_overhead"] != 1.0 || math.Abs(latency) > 1e-9 {
				t.Errorf("%s against files named %q: %v", original, suffixes, report)
			}
		}
	}
}
