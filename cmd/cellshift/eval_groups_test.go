package main

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// checkRefused runs a command that must fail with a message that contains expected.
func (b evalBench) checkRefused(line, expected string) {
	b.Helper()
	if _, err := b.tryRun(line); err == nil || !strings.Contains(err.Error(), expected) {
		b.Errorf("%s: got %v; expected an error with %q", line, err, expected)
	}
}

func TestSetsThatShareIDsAreRefusedInEveryFormat(t *testing.T) {
	b := newEvalBench(t)
	for seed, name := range []string{"first.jsonl", "second.jsonl"} {
		loads := smallLoads(uint64(seed), 20, "a", "b")
		for i := range loads {
			loads[i].ID = fmt.Sprint(i + 1)
		}
		b.store(name, loads)
	}
	b.run("move first.jsonl moved.jsonl")
	b.checkRefused("eval first.jsonl --test moved.jsonl", "20 of its 20 instances")
	b.run("defend first.jsonl paths.jsonl --defense trafficsliver")
	b.checkRefused("eval paths.jsonl --test first.jsonl", "20 of its 20 instances")

	b.run("features second.jsonl second.csv --set cumul")
	tests := []string{"second.csv"}
	for i, output := range traceOutputs {
		tests = append(tests, b.convert("second.jsonl", output, i))
	}
	for _, test := range tests {
		b.checkRefused("eval first.jsonl --test "+test, "--independent")
		if report := b.eval("first.jsonl", "--classifier nearest --independent --test "+test); report["tested"] != 20.0 {
			t.Errorf("%s: tested %v", test, report["tested"])
		}
	}
	const compare = "compare first.jsonl out --test second.jsonl --defense none --classifier nearest"
	b.checkRefused(compare, "--independent")
	b.run(compare + " --independent")
	b.checkRefused("eval first.jsonl --independent", "only with --test")
}

func TestRowsWithNoIDAreIndependentVisits(t *testing.T) {
	b := newEvalBench(t)
	// The files have equal rows under equal numbers, as two defended sets may.
	rows := strings.Repeat("a,1\nb,2\n", 10)
	for name, content := range map[string]string{"train.csv": rows, "test.csv": rows + "a,2\n"} {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte("label,x\n"+content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if report := b.eval("train.csv", "--test test.csv --classifier nearest"); report["without_ids"] != 41.0 {
		t.Errorf("without_ids is %v; expected 41", report["without_ids"])
	}
	if text := string(b.run("eval train.csv --classifier nearest")); !strings.Contains(text, "counts as an independent visit") {
		t.Errorf("the report is\n%s", text)
	}
	b.run("features train.csv train.svm")
	b.checkRefused("eval train.csv --test train.svm", "20 of its 20 instances")
}

func TestRepeatedIDsAreReportedAndMixedModelsRefused(t *testing.T) {
	b := newEvalBench(t)
	loads := smallLoads(1, 20, "a", "b")
	b.store("doubled.jsonl", slices.Concat(loads, loads))
	mixed := slices.Concat(loads, loads)
	for i := range mixed {
		mixed[i].Model = []string{"paper", "refined"}[i/len(loads)]
	}
	b.store("mixed.jsonl", mixed)
	for _, command := range []string{
		"eval %s --classifier nearest", "compare %s report --force --defense none,buflo --classifier nearest", "dataset %s set --force",
	} {
		result, err := b.tryRun(fmt.Sprintf(command, "doubled.jsonl"))
		if err != nil || !strings.Contains(result.stderr, "repeat the id of an earlier one, and so count twice (merge drops them): 20") {
			t.Errorf("%s: got %q and %v", command, result.stderr, err)
		}
		b.checkRefused(fmt.Sprintf(command, "mixed.jsonl"), `models "paper" and "refined"; choose one with --only-model`)
		b.run(command, "mixed.jsonl --only-model refined")
	}
}

func TestRowsWithNoLabelNeedTheirParents(t *testing.T) {
	b := newEvalBench(t)
	morphed, err := filepath.Abs("../../pipeline/testdata/reference/morph.hdf5")
	if err != nil {
		t.Fatal(err)
	}
	b.checkRefused("eval "+morphed, "--parents FILE")
	b.checkRefused("dataset "+morphed+" set", "--parents FILE")
}

func TestComposedAndDecomposedAccentsAreOneLabel(t *testing.T) {
	b := newEvalBench(t)
	train, test := smallLoads(1, 18, "caf\u00e9", "b", ""), smallLoads(2, 18, "cafe\u0301", "b", "")
	b.store("train.jsonl", train)
	b.store("test.jsonl", test)
	for _, flags := range []string{"", "--monitored cafe\u0301,b"} {
		labels := b.eval("train.jsonl", "--test test.jsonl --classifier nearest "+flags)["labels"].([]any)
		if len(labels) != 2 || labels[1].(map[string]any)["tested"] != 6.0 {
			t.Errorf("%s: the labels are %v", flags, labels)
		}
	}
	b.store("both.jsonl", slices.Concat(train, test))
	if text := string(b.run("dataset both.jsonl set --split 100")); !strings.HasSuffix(strings.Join(strings.Fields(text), " "), "36 3") {
		t.Errorf("the data set is\n%s", text)
	}
}

// Each site's visits are equal, so one that is on both sides of a split is never a false positive.
func TestABackgroundSiteWithTwoHostsStaysOnOneSide(t *testing.T) {
	b := newEvalBench(t)
	var visits []trace.Trace
	for site, page := range smallLoads(1, 14, "") {
		for i := range 8 + 8*max(0, min(1, 4-site)) {
			page.ID, page.Label = fmt.Sprint(site, "/", i), fmt.Sprintf("site%d.com", site)
			page.Host = []string{"www.", "m."}[i%2] + page.Label
			visits = append(visits, page)
		}
	}
	b.store("visits.jsonl", visits)
	b.run("dataset visits.jsonl set --top 4 --open-world --split 100")
	expected := b.eval("visits.jsonl", "--classifier nearest --monitored site0.com,site1.com,site2.com,site3.com")["fpr"]
	if got := b.eval("set/all.cells.zst", "--classifier nearest")["fpr"]; got != expected || got == 0.0 {
		t.Errorf("the FPR is %v, and with --monitored %v", got, expected)
	}
}

func TestUnevenLabelsShowBalancedAccuracyAndTheBaseline(t *testing.T) {
	b := newEvalBench(t)
	b.store("zipf.jsonl", smallLoads(1, 66, strings.Split("a,a,a,a,a,a,b,b,b,c,c", ",")...))
	// With so small a cost of error, the SVM always names the commonest label.
	result := b.compare("zipf.jsonl", "out", "--defense front:dummies=5 --classifier svm:c=0.000001:gamma=0.000001")[0]
	got := fmt.Sprintf("%.3f %.3f %.3f", result["accuracy"], result["majority_baseline"], result["balanced_accuracy"])
	if got != "0.545 0.545 0.333" {
		t.Errorf("the accuracy, baseline and balanced accuracy are %s", got)
	}
	for name, text := range map[string]string{
		"results.csv": strings.ReplaceAll(b.readFile("out", "results.csv"), "_", " "), "report.html": b.readFile("out", "report.html"),
		"eval":    string(b.run("eval zipf.jsonl --classifier nearest")),
		"compare": string(b.run("compare zipf.jsonl other --defense none --classifier nearest")),
	} {
		text = strings.ToLower(text)
		hasMeasures := strings.Contains(text, "balanced accuracy") && strings.Contains(text, "majority baseline")
		if !hasMeasures || strings.Contains(text, "chance") {
			t.Errorf("%s lacks a measure, or has a verdict", name)
		}
	}
}

func TestTwoSimulationRunsAreIndependent(t *testing.T) {
	dir := tracetest.Shared(t, "data/public/explainwf")
	if testing.Short() {
		t.Skip("it decompresses 11 million cells")
	}
	b := newEvalBench(t)
	report := b.eval(dir+"/run1-wget2-traces.log.xz", "--test "+dir+"/run2-wget2-traces.log.xz --label port --classifier nearest")
	if report["tested"] != 4871.0 || report["accuracy"].(float64) < 0.95 {
		t.Errorf("the accuracy is %v on %v instances", report["accuracy"], report["tested"])
	}
}

// writeWangSites unpacks some sites of the public set, whose lines are NAME GAP:COUNT…, as Wang files.
func (b evalBench) writeWangSites(sites ...string) {
	b.Helper()
	f, err := os.Open(tracetest.Shared(b, "data/public/wang14/monitored.rle.gz"))
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	text, err := gzip.NewReader(f)
	if err != nil {
		b.Fatal(err)
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		name, runs, _ := strings.Cut(lines.Text(), " ")
		if site, _, _ := strings.Cut(name, "-"); !slices.Contains(sites, site) {
			continue
		}
		var cells strings.Builder
		var now, gap, count float64
		for run := range strings.FieldsSeq(runs) {
			if _, err := fmt.Sscanf(run, "%g:%g", &gap, &count); err != nil {
				b.Fatal(err)
			}
			now += gap
			cells.WriteString(strings.Repeat(fmt.Sprintf("%.6f\t%g\n", now/1e6, math.Copysign(1, count)), int(math.Abs(count))))
		}
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(cells.String()), 0o666); err != nil {
			b.Fatal(err)
		}
	}
}

// BuFLO gives many honest visits the same cells.
func TestEqualDefendedVisitsAreNotTakenForCopies(t *testing.T) {
	sites, b := evalBench{t, t.TempDir()}, newEvalBench(t)
	sites.writeWangSites("28", "29", "86")
	b.run("defend %s defended --defense buflo", sites.dir)
	if accuracy := b.eval("defended", "--classifier nearest --folds 5")["accuracy"].(float64); math.Abs(accuracy-0.7) > 0.04 {
		t.Errorf("the accuracy is %.3f; expected about 0.7", accuracy)
	}
}
