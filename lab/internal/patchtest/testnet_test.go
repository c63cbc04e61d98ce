package patchtest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/trace"
)

func TestTestnet(t *testing.T) {
	t.Parallel()
	testnet := []string{"CellTraceMode testnet", "SafeLogging 0", "Log info stdout", tokenLine(t, token, 0o400)}
	network := start(t, torlab.Config{Legacy: true, Nodes: []torlab.Spec{
		{Role: torlab.Guard, Torrc: testnet},
		{Role: torlab.Middle, Torrc: testnet},
		{Role: torlab.Exit, Torrc: testnet},
		{Role: torlab.Client, Torrc: testnet},
	}})
	client := network.Node("client")
	guard, middle, exit := watch(t, network.Node("guard")), watch(t, network.Node("middle")), watch(t, network.Node("exit"))
	pairs := watch(t, client)

	for _, c := range []struct {
		name, marker, label string
		markerAt            int
	}{
		{"unmarked", "", "site.test", -1},
		{"marked", marker(t, "mine", token), "mine", 1},
		{"wrong token", marker(t, "mine", wrongToken), "site.test", 1},
	} {
		hidden := 2 // the guard also sees two EXTENDs and their answers
		if c.marker != "" {
			mark(t, client, c.name, c.marker)
			hidden++
		}
		load(t, client, c.name, 400_000)
		atExit, entries := exit.one(client), guard.finish(client)
		pairs.sync()
		i := slices.IndexFunc(entries, func(r *recording) bool { return r.Key == pairs.pairs[atExit.Key] })
		if i < 0 {
			t.Fatalf("%s: no trace of the guard's pairs with the exit's:\n%s", c.name, &pairs.text)
		}
		atGuard := entries[i]

		if atExit.Position != trace.Exit || atExit.Label != c.label || atExit.SendmeInc != 100 ||
			atExit.MarkerBegin != c.markerAt || atExit.MarkerEnd != c.markerAt {
			t.Errorf("%s: the exit closed with %+v", c.name, atExit.Closing)
		}
		if atGuard.Position != trace.Entry || atGuard.Label != "" || atGuard.Key == "" || atGuard.gap {
			t.Errorf("%s: the guard closed with %+v", c.name, atGuard.Closing)
		}
		down := func(c trace.Cell) bool { return c.Dir == trace.ToClient }
		if e, g := count(atExit.cells, down), count(atGuard.cells, down); g != e+hidden {
			t.Errorf("%s: %d cells left the exit and %d the guard, expected %d more", c.name, e, g, hidden)
		}
		// A stream is acknowledged every 50 cells and a circuit every 100.
		stream := count(atExit.cells, func(c trace.Cell) bool { return c.Stream })
		if circuit := atExit.relays(trace.ToServer, trace.RelaySendme) - stream; circuit == 0 || circuit > 8 || stream <= circuit {
			t.Errorf("%s: %d stream and %d circuit SENDMEs", c.name, stream, circuit)
		}
	}
	middle.checkSilent()
	checkTokenUnseen(t, network)
}

func count[T any](all []T, match func(T) bool) int {
	return len(all) - len(slices.DeleteFunc(slices.Clone(all), match))
}

func TestStalledControllers(t *testing.T) {
	t.Parallel()
	const (
		backlog = 64 << 10
		size    = 5_000_000
	)
	const unpaced = "Schedulers Vanilla"
	network := start(t, torlab.Config{Nodes: []torlab.Spec{
		{Role: torlab.Exit, Torrc: []string{
			unpaced, "CellTraceMode testnet", "CellTraceMaxCells 1000000", fmt.Sprint("CellTraceBacklog ", backlog),
		}},
		{Role: torlab.Middle, Torrc: []string{unpaced}},
		{Role: torlab.Guard, Torrc: []string{unpaced}},
		{Role: torlab.Client, Torrc: []string{unpaced}},
	}})
	exit, client := network.Node("exit"), network.Node("client")
	healthy := watch(t, exit)
	var stalled []*watcher
	for range 7 {
		stalled = append(stalled, watch(t, exit))
	}
	traffic := func(loads int) {
		for range loads {
			load(t, client, "one circuit", size)
			healthy.sync()
		}
	}

	traffic(10) // fills the backlogs, and brings tor's own buffers to their size
	memory, sent := residentBytes(t, exit), healthy.text.Len()
	traffic(20)
	grown, withheld := residentBytes(t, exit)-memory, len(stalled)*(healthy.text.Len()-sent)
	t.Logf("tor grew by %d KiB while it dropped %d KiB of events", grown>>10, withheld>>10)
	if grown > withheld/2 {
		t.Error("tor's memory is not flat")
	}

	load(t, client, "never announced", 1000)
	whole := healthy.finish(client)
	if len(whole) != 2 || slices.ContainsFunc(whole, hasGap) {
		t.Fatal("stalled controllers cost a healthy one its traces")
	}
	missed := len(stalled) * max(len(whole[0].cells), len(whole[1].cells))
	for _, w := range stalled {
		heard := w.finish(client)
		if len(heard) != 1 || !heard[0].gap {
			t.Fatalf("a stalled controller heard of %d circuits, expected one that closes with a gap", len(heard))
		}
		missed -= len(heard[0].cells)
		if limit := backlog + 2*socketBuffer(t); w.text.Len() > limit {
			t.Errorf("%d bytes were waiting for a stalled controller, expected at most %d", w.text.Len(), limit)
		}
	}
	if d := healthy.drops; d.Circuits != uint64(len(stalled)) || d.Cells != uint64(missed) || d.Batches == 0 {
		t.Errorf("tor counted %+v as dropped, expected %d circuits and %d cells", d, len(stalled), missed)
	}

	load(t, client, "caught up", size/10)
	stalled[0].one(client)
}

func residentBytes(t *testing.T, node *torlab.Node) int {
	t.Helper()
	return numberIn(t, fmt.Sprintf("/proc/%d/statm", node.Pid()), 1) * os.Getpagesize()
}

func socketBuffer(t *testing.T) int {
	t.Helper()
	return numberIn(t, "/proc/sys/net/core/wmem_default", 0)
}

func numberIn(t *testing.T, path string, field int) (n int) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	_, err = fmt.Sscan(strings.Fields(string(text))[field], &n)
	check(t, err)
	return n
}
