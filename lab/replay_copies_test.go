package lab

import (
	"math"
	"testing"

	"github.com/cellshift/cellshift/lab/torlab"
)

func TestCopiesMeetRisingCompetitionOnPathsOfTheirOwn(t *testing.T) {
	busy := Config{Loads: 1, Sites: 1, Seed: 1, Network: Busy}
	if alone := (Replay{Copies: 1}).configOf(0, busy); alone.competition() != 1 || alone.Seed != 1 {
		t.Errorf("a single copy has competition %v and seed %d", alone.competition(), alone.Seed)
	}

	steady := Config{Loads: 1, Sites: 1, Seed: 2}
	seeds := map[uint64]bool{}
	for k, expected := range []float64{0.4, 0.8, 1.2, 1.6} {
		onBusy, onSteady := Replay{Copies: 4}.configOf(k, busy), Replay{Copies: 4}.configOf(k, steady)
		if math.Abs(onBusy.Competition-expected) > 1e-9 || onSteady.Competition != 0 {
			t.Errorf("copy %d has competition %v, and %v on the steady network", k, onBusy.Competition, onSteady.Competition)
		}
		seeds[onBusy.Seed], seeds[onSteady.Seed] = true, true
	}
	if len(seeds) != 8 {
		t.Errorf("the copies of runs with neighbouring seeds share delays: %v", seeds)
	}
}

func TestTheMostReplaysFitInANetwork(t *testing.T) {
	config := Config{Loads: 1000, Parallel: MaxReplayParallel, Network: Busy}
	if nodes := len(config.replayLayout().Nodes); nodes > torlab.MaxNodes {
		t.Errorf("they take %d nodes", nodes)
	}
}
