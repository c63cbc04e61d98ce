package main

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func TestAGainIsPaired(t *testing.T) {
	// The changes are 100, 0, 0 and 0; "e" has no partner. Student's t is 3.182 at three degrees of freedom.
	better := result{right: map[string]float64{"a": 100, "b": 100, "c": 0, "d": 0, "e": 100}}
	worse := result{right: map[string]float64{"a": 0, "b": 100, "c": 0, "d": 0}}
	got := better.gain(worse)
	if off := math.Abs(got.value-25) + math.Abs(got.low+54.56) + math.Abs(got.high-104.56); !(off < 0.02) {
		t.Errorf("got %#v", got)
	}
}

func TestControlsRunOnlyForAReversal(t *testing.T) {
	above, across, below := estimate{2, 1, 3}, estimate{1, -1, 3}, estimate{-2, -3, -1}
	var r runner
	cause := control{"Cause", func() []estimate { return all(above, across) }}
	for _, changes := range [][]estimate{{above}, {across, exactly(math.NaN())}, {below}, {above, below, across}} {
		r.claim("", changes, cause)
	}
	controls := []string{"Cause: holds in 1 of 2, unclear in the rest"}
	want := []finding{
		{Verdict: "Holds"}, {Verdict: "No clear difference"},
		{Verdict: "**Reversed**", Controls: controls}, {Verdict: "Holds in 1 of 3, **reversed** in 1", Controls: controls},
	}
	if !reflect.DeepEqual(r.found.Findings, want) {
		t.Errorf("got %q", r.found.Findings)
	}
}

func pageOf(t *testing.T, p project) string {
	t.Helper()
	check(t, p.reproduce(t.Context(), []string{pagePart}))
	page, err := os.ReadFile(filepath.Join(p.docs, "results.md"))
	check(t, err)
	return string(page)
}

// standIns has recorded pairs and captures in place of the lab's runs, and an SVM in place of each network.
func standIns(t *testing.T) project {
	p := project{scale: small, cellshift: speed.Binary(t), data: t.TempDir(), docs: t.TempDir(), jobs: 2}
	p.Keywords, p.KeywordCounts = 9, []int{2, 9}
	p.network = func(string, int) string { return "svm:c=8:gamma=0.5" }
	pairs := func(set, side string) []trace.Trace { return tracetest.AllPairs(t, set, side) }
	store(t, p.path(entryRun+"/exit"), pairs("legacy", "exit"))
	store(t, p.path(entries), pairs("legacy", "entry"))
	store(t, p.path(exits), pairs("optimistic", "exit"))
	store(t, p.path(truths), pairs("optimistic", "entry"))
	for _, competition := range append(competitions[:], elsewhere) {
		store(t, p.path(replayed(competition)), pairs("optimistic", "entry"))
	}
	store(t, p.path(keywordRun+"/truth"), pairs("conflux", "entry"))
	for _, run := range []string{keywordRun, scriptRun, oneShotRun} {
		speed.Run(t, "sh", "-ec", `mkdir -p "$0"; cd "$0"; tar -I zstd -xf "$1/captures.tar.zst"
			mv keyword-captures captures; mv captures/kw00 captures/background`, p.path(run), tracetest.Shared(t, "data/keyword-lab"))
	}
	return p
}

func TestThePageFromRecordedRuns(t *testing.T) {
	p := standIns(t)
	p.Sites, p.EntryLoads, p.ExitLoads = 12, 4, 10
	check(t, p.reproduce(t.Context(), []string{classical, networks}))
	page := pageOf(t, p)
	wanted := []string{
		"| levenshtein | 82.2 ± ", "| 41.6 ± ", "| `buflo:duration=15` | ",
		"| TraceMove brings exit traces nearer the guard's | Holds |",
		// These replays are the truth itself.
		"| Retracer takes them further away | **Reversed** | Aligned: **reversed**.",
		"have not been run: record-sites, record-replays, record-keywords, record-firefox.**",
	}
	for _, want := range wanted {
		if !strings.Contains(page, want) {
			t.Errorf("want %q in:\n%s", want, page)
		}
	}
	for _, unwanted := range []string{"(0–0)", "NaN", "%!", "run again"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("found %q in:\n%s", unwanted, page)
		}
	}
}
