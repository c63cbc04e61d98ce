package main

// The parts that record in the lab. Each run has the machine to itself, since a full processor stretches the RTTs.

import (
	"fmt"
	"strings"

	"github.com/cellshift/cellshift/lab"
)

// The lab's runs, and the sets in them.
const (
	entryRun   = "runs/entry"
	exitRun    = "runs/exit"
	keywordRun = "runs/keywords"
	scriptRun  = "runs/scripts"
	oneShotRun = "runs/one-shot"

	entries  = entryRun + "/truth"
	exits    = exitRun + "/exit"
	truths   = exitRun + "/truth"
	captures = keywordRun + "/captures"
)

// competitions are the loads of Retracer's replays. The site runs have a load of 1.
var competitions = [usualFactor]string{"0.5", "0.75", "1", "1.25"}

// elsewhere is a replay on another kind of network than the truth came from, as the paper's is.
const elsewhere = "steady"

func replayRun(competition string) string { return "runs/replay-" + competition }

// replayed is what the guard saw of a replay.
func replayed(competition string) string { return replayRun(competition) + "/truth" }

// record makes a run. Another build of cellshift is no reason to make it again.
func (r *runner) record(run, flags string, inputs ...string) {
	r.recordOn(lab.Busy, run, flags, inputs...)
}

func (r *runner) recordOn(network, run, flags string, inputs ...string) {
	line := fmt.Sprintf("lab %s --network %s %s", run, network, flags)
	r.found.Commands = append(r.found.Commands, "cellshift "+line)
	r.do(step{name: run, recipe: line, inputs: inputs, output: run + "/truth", work: func(k *kept) error {
		return r.cellshiftInto(k, line+" --force")
	}})
	r.digest(run + "/truth")
}

// recordSites starts with the exit's run, since the natural world is tested on later loads than it is trained on.
func recordSites(r *runner) {
	const flags = "--browser --sites %d --loads %d --seed %d"
	r.record(exitRun, fmt.Sprintf(flags, r.Sites, r.Sites*r.ExitLoads, 1))
	r.record(entryRun, fmt.Sprintf(flags, r.Sites, r.Sites*r.EntryLoads, 2))
}

func recordReplays(r *runner) {
	for i, competition := range competitions {
		r.record(replayRun(competition), fmt.Sprintf("--replay %s --competition %s --seed %d", exits, competition, 3+i), exits)
	}
	r.recordOn(lab.Steady, replayRun(elsewhere), "--replay "+exits+" --seed 10", exits)
}

func recordKeywords(r *runner) {
	r.record(keywordRun, fmt.Sprintf("--browser --keywords %d --loads %d --background %d --typed --capture --seed 7",
		r.Keywords, r.Keywords*r.KeywordLoads, r.Background))
}

func recordFirefox(r *runner) {
	flags := fmt.Sprintf("--browser=firefox --keywords %d --loads %d --capture", r.FirefoxKeywords, r.FirefoxKeywords*r.FirefoxLoads)
	r.record(scriptRun, flags+" --typed --seed 8")
	r.record(oneShotRun, flags+" --no-javascript --seed 9")
}

// nickname is a set's name as a part of another name.
func nickname(set string) string {
	_, name, _ := strings.Cut(strings.TrimSuffix(set, shardEnding), "/")
	return strings.ReplaceAll(name, "/", "-")
}
