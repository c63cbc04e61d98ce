package lab_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func read(t *testing.T, dir string) map[string]trace.Trace {
	t.Helper()
	traces, err := pipeline.ReadAll(dir, pipeline.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	byID := map[string]trace.Trace{}
	for _, tr := range traces {
		byID[tr.ID] = tr
	}
	return byID
}

func count(cells []trace.Cell, dir int8) (n int) {
	for _, c := range cells {
		if c.Dir == dir {
			n++
		}
	}
	return n
}

func first(cells []trace.Cell, dir int8, relay uint8) int {
	return slices.IndexFunc(cells, func(c trace.Cell) bool { return c.Dir == dir && c.Relay == relay })
}

func TestRun(t *testing.T) {
	// Runs mostly wait on their links, so all go at once, whatever -parallel is.
	var runs sync.WaitGroup
	defer runs.Wait()
	for name, config := range map[string]lab.Config{
		"standard":          {Loads: 12, Sites: 6, Parallel: 4},
		"conflux":           {Loads: 4, Sites: 4, Parallel: 2, Conflux: true},
		"legacy optimistic": {Loads: 2, Sites: 2, Parallel: 2, Legacy: true, Optimistic: true},
		"busy":              {Loads: 3, Sites: 3, Network: lab.Busy},
	} {
		config.Seed, config.SiteSeed = 1, 1
		runs.Go(func() { t.Run(name, func(t *testing.T) { testRun(t, config) }) })
	}
}

func testRun(t *testing.T, config lab.Config) {
	out := filepath.Join(t.TempDir(), strings.Repeat("a deep directory ", 10)+"v1.2")
	report, err := lab.Run(t.Context(), out, config)
	if err != nil {
		t.Fatal(err)
	}
	exits, entries, truths := read(t, out+"/exit"), read(t, out+"/entry"), read(t, out+"/truth")
	circuits := config.Loads
	if config.Conflux {
		circuits = len(exits) // a leg that a load left unused gives no trace; each set's legs are counted below
	}
	if report.Loads != config.Loads || report.Circuits != circuits || len(exits) != circuits || len(truths) != circuits ||
		len(entries) != circuits-report.NoRTT || report.Shifted.Pairs != len(entries) {
		t.Fatalf("%d exit, %d entry and %d true traces; report %+v", len(exits), len(entries), len(truths), report)
	}
	// No shift at all gives exactly 1. A few loads vary much, above all on the busy network, whose mean is near 0.85.
	maxRatio := 0.75
	if config.Network == lab.Busy {
		maxRatio = 1.25
	} else if config.Loads < 10 {
		maxRatio = 0.95
	}
	if report.Ratio > maxRatio || report.Ratio == 1 {
		t.Errorf("shifting left %.2f of the distance", report.Ratio)
	}
	_, uncounted := os.Stat("/proc/self/schedstat") // not every kernel counts the waits
	if competing := report.CompetingRate > 0; competing != (config.Network == lab.Busy) || report.SchedulerDelay <= 0 && uncounted == nil {
		t.Errorf("the loads met %+v", report.Conditions)
	}

	labels, sets := map[string]int{}, map[string]int{}
	for id, exit := range exits {
		labels[exit.Label]++
		sets[exit.Set]++
		truth := truths[id]
		if truth.Label != exit.Label || exit.Position != trace.Exit || truth.Position != trace.Entry || truth.Model != "" {
			t.Errorf("%s: %s at the %s is paired with %s at the %s", id, exit.Label, exit.Position, truth.Label, truth.Position)
		}
		if entry, ok := entries[id]; ok && (entry.Label != exit.Label || entry.Model == "" || len(entry.Cells) != len(exit.Cells)) {
			t.Errorf("%s: the entry trace is not the exit trace shifted", id)
		}
		// Only the true partner has the same cells, but for two more each way that build the circuit.
		if extra := count(truth.Cells, trace.ToClient) - count(exit.Cells, trace.ToClient); extra < 0 || extra > 8 {
			t.Errorf("%s: the guard saw %d more cells toward the client than the exit", id, extra)
		}

		if exit.Truncated || truth.Truncated || trace.FirstBegin(exit.Cells) < 0 {
			t.Errorf("%s: truncated is %v at the exit and %v at the guard, or it has no stream", id, exit.Truncated, truth.Truncated)
		}
		if legacy := exit.SendmeInc == 100; legacy != config.Legacy {
			t.Errorf("%s: the SENDME increment is %d", id, exit.SendmeInc)
		}
		if linked := first(exit.Cells, trace.ToServer, trace.RelayLink) >= 0; linked != config.Conflux {
			t.Errorf("%s: linked is %v", id, linked)
		}
		if !config.Conflux {
			connected := first(exit.Cells, trace.ToClient, trace.RelayConnected)
			// Without optimistic data, DATA is a round trip over three links behind CONNECTED.
			wait := exit.Cells[first(exit.Cells, trace.ToServer, trace.RelayData)].Time - exit.Cells[connected].Time
			if optimistic := wait < 50_000; optimistic != config.Optimistic && config.Network != lab.Busy {
				t.Errorf("%s: the first DATA came %d µs after CONNECTED", id, wait)
			}
		}
	}
	if len(labels) != config.Sites || !config.Conflux && labels["site00.test"] != circuits/config.Sites {
		t.Errorf("labels: %v", labels)
	}
	if config.Conflux && (len(sets) != config.Loads || slices.Max(slices.Collect(maps.Values(sets))) > 2) {
		t.Errorf("conflux sets: %v", sets)
	}
}

func TestInterruptLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	parent := t.TempDir()
	var during string
	_, err := lab.Run(ctx, filepath.Join(parent, "out"), lab.Config{Loads: 100, Sites: 1, Parallel: 1, Loaded: func() {
		during = children(t)
		cancel()
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(parent); len(left) > 0 || during == "" || children(t) != "" {
		t.Errorf("files left: %v; processes during the run: %q, and after it: %q", left, during, children(t))
	}
}

// children lists this process's children. Every tor ends with the one that holds its namespace.
func children(t *testing.T) string {
	stats, err := filepath.Glob("/proc/[0-9]*/status")
	if err != nil {
		t.Error(err)
	}
	var found []string
	for _, path := range stats {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(os.Getpid())+"\n") {
			found = append(found, path)
		}
	}
	return strings.Join(found, " ")
}
