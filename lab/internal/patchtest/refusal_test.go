package patchtest

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/trace"
)

// TestRefusedAndKilled covers the streams that an exit refuses, and the circuits that it closes by itself.
func TestRefusedAndKilled(t *testing.T) {
	t.Parallel()
	const barredAddress = "10.128.0.2"
	consent := []string{"CellTraceMode consent", tokenLine(t, token, 0o600)}
	// Past the limit, tor kills the circuit with the same reason as when memory runs out.
	limit := []string{"DoSStreamCreationEnabled 1", "DoSStreamCreationDefenseType 3", "DoSStreamCreationRate 1", "DoSStreamCreationBurst 4"}
	// A client probes a circuit whose streams all failed with a BEGIN to 0.0.0.0/8, which a public exit refuses too.
	policy := "ExitPolicy reject 0.0.0.0/8:*, reject " + barredAddress + ":*, accept *:*"
	picky := []string{"CellTraceStudyPercent 20", policy, "Log info stdout"}
	single := []string{"ConfluxEnabled 0", "__DisablePredictedCircuits 1", "MaxClientCircuitsPending 128"}
	network := start(t, torlab.Config{Conflux: true, Nodes: []torlab.Spec{
		{Role: torlab.Guard},
		{Role: torlab.Guard, Name: "guard2"},
		{Role: torlab.Middle},
		{Role: torlab.Middle, Name: "middle2"},
		{Role: torlab.Exit, Torrc: slices.Concat(consent, limit)},
		{Role: torlab.Exit, Name: "study", Torrc: studyLines(t, studyKey, picky...)},
		{Role: torlab.Client, Path: []string{"middle", "exit"}, Torrc: single},
		{Role: torlab.Client, Name: "conflux", Path: []string{"exit"}},
		{Role: torlab.Client, Name: "studied", Path: []string{"study"}, Torrc: single},
	}})
	exit, client := network.Node("exit"), network.Node("client")
	barred, err := network.Listen("barred.test", 443)
	check(t, err)
	defer barred.Close()
	if address := barred.Addr().String(); address != barredAddress+":443" {
		t.Fatalf("the barred site is at %s", address)
	}

	t.Run("a study labels only accepted streams", func(t *testing.T) {
		testRefusedInAStudy(t, network.Node("study"), network.Node("studied"))
	})
	t.Run("markers count toward the stream limit", func(t *testing.T) {
		host := marker(t, "flood", token)
		for name, ask := range map[string]func(isolation string){
			"BEGIN":   func(isolation string) { _, _ = client.Dial(bounded(t), isolation, host+":443") },
			"RESOLVE": func(isolation string) { resolve(t, client, isolation, host) },
		} {
			w := watch(t, exit)
			mark(t, client, name, host)
			killed := untilClosed(t, w, 1, func() { ask(name) })[0]
			if !killed.Truncated || killed.relays(trace.ToClient, trace.RelayEnd) > 0 {
				t.Errorf("after too many of %s, the trace has %+v and %+v", name, killed.Closing, killed.cells)
			}
			check(t, w.conn.Close())
		}
	})
	t.Run("a killed leg cuts its whole set short", func(t *testing.T) {
		w, client := watch(t, exit), network.Node("conflux")
		waitForOneSet(t, client)
		mark(t, client, "set", marker(t, "set", token))
		legs := untilClosed(t, w, 2, func() { _ = fetch(bounded(t), client, "set", 100) })
		if legs[0].Set == "" || legs[0].Set != legs[1].Set || !legs[0].Truncated || !legs[1].Truncated {
			t.Errorf("expected two truncated legs of one set, got:\n%s", &w.text)
		}
	})
	t.Run("a lost channel cuts a trace short", func(t *testing.T) {
		w := watch(t, exit)
		mark(t, client, "lost", marker(t, "lost", token))
		load(t, client, "lost", 10_000)
		network.Node("middle").Stop(syscall.SIGKILL)
		if lost := untilClosed(t, w, 1, func() {})[0]; !lost.Truncated || lost.Label != "lost" {
			t.Errorf("closed with %+v", lost.Closing)
		}
	})
	checkTokenUnseen(t, network)
}

func testRefusedInAStudy(t *testing.T, exit, client *torlab.Node) {
	const circuits = 40 // of which none is drawn about once in 7,500 runs
	w, ctx := watch(t, exit), bounded(t)
	visit(t, client, "nowhere.test:443", circuits/3, 0) // the client tries each on three circuits
	w.checkSilent()
	drawn(t, w, client, site, pastTheLimit)

	// The client gives the exit up at its first refusal, so all must be sent before that.
	w = watch(t, exit)
	for i := range circuits {
		resolve(t, client, fmt.Sprint(i), "site.test")
	}
	refusals := func() int { return strings.Count(exit.Log(), "failed exit policy") }
	before := refusals()
	check(t, exit.Signal(syscall.SIGSTOP))
	for i := range circuits {
		conn, err := torlab.Dialer{Client: client, Isolation: fmt.Sprint(i), Optimistic: true}.DialContext(ctx, "tcp", "barred.test:443")
		check(t, err)
		defer conn.Close()
	}
	// A stream whose circuit has gone gets no other while the exit is stopped.
	const enough = circuits / 2
	check(t, client.Await(ctx, "the BEGINs", func() bool {
		streams, _ := client.Info(ctx, "stream-status") // retried
		return strings.Count(streams, "SENTCONNECT") >= enough
	}))
	check(t, exit.Signal(syscall.SIGCONT))
	check(t, exit.Await(ctx, "the refusals", func() bool { return refusals() >= before+enough }))
	w.checkSilent()
}

func TestAFullQueueCutsATraceShort(t *testing.T) {
	t.Parallel()
	// The exit's first window is larger than its queue may be.
	network := start(t, torlab.Config{Nodes: []torlab.Spec{
		{Role: torlab.Authority, Torrc: []string{"ConsensusParams cc_alg=2 circ_max_cell_queue_size=50"}},
		{Role: torlab.Exit, Torrc: []string{"CellTraceMode testnet", "ProtocolWarnings 1"}},
	}})
	exit := network.Node("exit")
	w := watch(t, exit)
	round := 0
	closed := untilClosed(t, w, 1, func() {
		round++
		_ = fetch(bounded(t), network.Node("client"), fmt.Sprint(round), 1_000_000) // it fails once the circuit is killed
	})
	if !closed[0].Truncated || len(closed[0].cells) >= 5000 {
		t.Errorf("closed with %+v after %d cells; the exit logged:\n%s", closed[0].Closing, len(closed[0].cells), exit.Log())
	}
}

// untilClosed repeats work until n traces have ended, and returns them.
func untilClosed(t *testing.T, w *watcher, n int, work func()) []*recording {
	t.Helper()
	check(t, w.node.Await(bounded(t), "a circuit to be killed", func() bool {
		work()
		w.sync()
		return len(w.closed) >= n
	}))
	return w.closed
}
