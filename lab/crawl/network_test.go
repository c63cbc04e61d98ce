package crawl

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/torctl/torbuild"
	"github.com/cellshift/cellshift/trace"
)

const (
	token     = "k3y0fth3t3st5678abcdefgh12345678"
	cellBytes = 498
)

var earlierTor = flag.String("earlier-tor", "", "run the exit of TestNetwork/plain with this tor, whose patch has no load markers")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scenario runs on a client of its own, which is pinned to the named exit.
type scenario struct {
	exit string
	run  func(*fixture, *testing.T)
}

// TestNetwork holds the tests on a tor network that stays up. They run side by
// side, as most of their time is spent waiting.
func TestNetwork(t *testing.T) {
	t.Parallel()
	n := runScenarios(t, map[string]scenario{
		"chromium": {"exit", func(f *fixture, t *testing.T) { f.testAwkwardPages(t, Browser{}, 8) }},
		"firefox":  {"exit", func(f *fixture, t *testing.T) { f.testAwkwardPages(t, Browser{Firefox: true}, 3) }},
		"sweep":    {"exit", (*fixture).testSweep},
		"options":  {"exit", (*fixture).testOptions},
		"browsers": {"exit", (*fixture).testBrowsers},
		"proxy":    {"exit", (*fixture).testProxy},
		"named":    {"exit", (*fixture).testNamedLoads},
		"plain":    {"earlier", (*fixture).testPlainMarkers},
	})
	if n.web.hasRequestFor("127.0.0.1") {
		t.Error("an exit connected to a private address for a page")
	}
}

// TestOutages has a network of its own, as any client may use the exit that it restarts as a middle.
func TestOutages(t *testing.T) {
	t.Parallel()
	runScenarios(t, map[string]scenario{"client": {"exit", (*fixture).testOutages}})
}

func runScenarios(t *testing.T, scenarios map[string]scenario) *testNetwork {
	exitsByClient := map[string]string{}
	for name, s := range scenarios {
		exitsByClient[name] = s.exit
	}
	n := startNetwork(t, exitsByClient)

	var running sync.WaitGroup
	for name, s := range scenarios {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				f := n.newFixture(t, name, s.exit)
				before := f.getSettings(t)
				s.run(f, t)
				if after := f.getSettings(t); after != before {
					t.Errorf("the client's settings went from %q to %q", before, after)
				}
			})
		})
	}
	running.Wait()

	n.exits["exit"].checkDataSet(t)
	for _, name := range n.Lookups() {
		if !strings.HasSuffix(name, ".test") {
			t.Errorf("an exit resolved %s", name)
		}
	}
	return n
}

// A testNetwork has exits in consent mode, one slow middle, and stock clients.
type testNetwork struct {
	*torlab.Network
	web       *testWeb
	exits     map[string]*testExit
	tokenFile string
}

// readManualBlock returns the lines of the indented block of a page of the manual that has a line with this prefix.
func readManualBlock(tb testing.TB, page, prefix string) []string {
	manual, err := os.ReadFile(filepath.Join("../../docs", page))
	check(tb, err)
	for _, block := range regexp.MustCompile(`(?m)(^    .*\n)+`).FindAllString(string(manual), -1) {
		if strings.Contains(block, "    "+prefix) {
			return strings.Split(strings.TrimSpace(block), "\n    ")
		}
	}
	tb.Fatalf("docs/%s has no block with the line %q", page, prefix)
	return nil
}

// startNetwork starts each named client with the manual's torrc. The clients share a
// loopback device, so the control ports count up from the manual's.
func startNetwork(tb testing.TB, exitsByClient map[string]string) *testNetwork {
	if testing.Short() {
		tb.Skip("needs tor and browsers")
	}
	bin, err := torbuild.Cached(tb.Context(), tb.Output())
	check(tb, err)
	n := &testNetwork{exits: map[string]*testExit{}, tokenFile: filepath.Join(tb.TempDir(), "token")}
	check(tb, os.WriteFile(n.tokenFile, []byte(token), 0o600))

	nodes := []torlab.Spec{
		{Name: "guard0", Role: torlab.Guard}, {Name: "guard1", Role: torlab.Guard},
		{Name: "middle", Role: torlab.Middle}, {Name: "slow", Role: torlab.Middle},
	}
	exitTorrc := []string{
		"CellTraceMode consent", "SafeLogging 1", "CellTraceTokenFile " + torlab.Quote(n.tokenFile),
		fmt.Sprintf("ExitPolicy reject *:25, reject *:%d, accept *:*", rejectedPort), "ShutdownWaitLength 5",
	}
	exitNames := slices.Compact(slices.Sorted(maps.Values(exitsByClient)))
	for _, name := range exitNames {
		spec := torlab.Spec{Name: name, Role: torlab.Exit, Torrc: exitTorrc}
		if name == "earlier" {
			spec.Tor = *earlierTor
		}
		nodes = append(nodes, spec)
	}
	nodes = append(nodes, torlab.Spec{Name: "stranger", Role: torlab.Exit})
	torrc := strings.Join(readManualBlock(tb, "crawl.md", "StrictNodes"), "\n")
	for i, name := range slices.Sorted(maps.Keys(exitsByClient)) {
		nodes = append(nodes, torlab.Spec{
			Name: name, Role: torlab.Client, Stock: true, Path: []string{exitsByClient[name]},
			Torrc: []string{strings.Replace(torrc, "9051", fmt.Sprint(9051+i), 1)},
		})
	}
	// The clients learn a circuit build timeout from 10 circuits, and not from 100.
	networkConfig := torlab.Config{Tor: filepath.Join(bin, "tor"), Nodes: nodes, Delays: true, Params: []string{"cbtmincircs=10"}}
	n.Network, err = torlab.Start(tb.Context(), networkConfig)
	check(tb, err)
	tb.Cleanup(func() { check(tb, n.Close()) })

	for _, guard := range n.Nodes(torlab.Guard) {
		n.SetDelay(guard, n.Node("slow"), torlab.Delay{Latency: 300 * time.Millisecond})
	}
	n.web = startWeb(tb, n.Network)
	for _, name := range exitNames {
		n.exits[name] = newTestExit(tb, n.Node(name))
	}
	return n
}

// A testExit is an exit with its daemon.
type testExit struct {
	*torlab.Node
	config         config.Config
	shards, stream string // where the daemon puts the exit's traces
	daemon         *daemon.Daemon
	stopDaemon     func()

	mu   sync.Mutex
	logs []string // the directories of every crawl and proxy that has used it
	root string
}

func newTestExit(tb testing.TB, node *torlab.Node) *testExit {
	e := &testExit{Node: node, config: config.Default(), root: tb.TempDir()}
	e.shards = filepath.Join(e.root, "exit")
	e.config.Tor.Control, e.config.Tor.Mode = node.ControlSocket, config.Consent
	e.config.Shards.ExitDir, e.config.Shards.EntryDir, e.config.Shards.Reserve = e.shards, filepath.Join(e.root, "entry"), 0
	if node.Name == "exit" {
		e.config.NATS.URL = streamtest.Start(tb, streamtest.Current).URL
		e.stream = e.config.NATS.URL + "/" + e.config.NATS.ExitStream
	}
	e.startDaemon(tb)
	tb.Cleanup(func() { e.stopDaemon() })
	return e
}

func (e *testExit) startDaemon(tb testing.TB) {
	d, err := daemon.New(e.config, slog.New(slog.DiscardHandler))
	check(tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := d.Run(ctx); err != nil {
			tb.Error(err)
		}
	})
	e.daemon, e.stopDaemon = d, func() {
		cancel()
		running.Wait()
	}
	waitUntil(tb, "the daemon to attach", func() bool { return d.Stats().Attached })
}

// newLogDir returns a directory for a crawl or a proxy, whose log checkDataSet will read.
func (e *testExit) newLogDir(tb testing.TB) string {
	dir := filepath.Join(e.root, rand.Text()) // it outlasts the subtest
	check(tb, os.Mkdir(dir, 0o700))
	check(tb, os.WriteFile(filepath.Join(dir, LogName), nil, 0o600))
	e.mu.Lock()
	defer e.mu.Unlock()
	e.logs = append(e.logs, dir)
	return dir
}

// checkDataSet checks that the exit has stored a trace of every load that is
// logged as ok, and of no other load in the logs.
func (e *testExit) checkDataSet(tb testing.TB) {
	waitUntil(tb, "the daemon to store every trace", func() bool { return e.daemon.Stats().Queued == 0 })
	isStored := map[string]bool{}
	for _, one := range e.readTraces(tb, pipeline.Filter{}, nil) {
		isStored[loadlog.IDOf(&one)] = true
	}
	for _, dir := range e.logs {
		for _, entry := range readEntries(tb, dir) {
			if isStored[entry.ID] != (entry.Outcome == OK) {
				tb.Errorf("the load %+v has a trace: %t", entry, isStored[entry.ID])
			}
		}
	}
}

// readTraces returns the exit's traces that pass a filter.
func (e *testExit) readTraces(tb testing.TB, filter pipeline.Filter, notes *trace.Notes) (traces []trace.Trace) {
	tb.Helper()
	if shards, _ := listShards(e.shards); len(shards) == 0 {
		return nil
	}
	in, err := pipeline.Open(e.shards, pipeline.ReadOptions{Filter: filter, Notes: notes, MayKeepNone: true})
	check(tb, err)
	defer in.Close()
	collect := func(batch *trace.Batch, turn *walk.Turn) error {
		if err := turn.Wait(); err != nil {
			return err
		}
		for _, one := range batch.Traces {
			one.Cells = slices.Clone(one.Cells)
			traces = append(traces, one)
		}
		return nil
	}
	check(tb, walk.Batches(tb.Context(), in, func() walk.Worker { return collect }))
	return traces
}

func selectLabel(label string) pipeline.Filter {
	return pipeline.Filter{Labels: map[string]bool{label: true}}
}

// waitForTraces returns a label's traces, once there are count of them.
func (e *testExit) waitForTraces(t *testing.T, label string, count int) (traces []trace.Trace) {
	t.Helper()
	waitUntil(t, fmt.Sprintf("%d traces of %q", count, label), func() bool {
		traces = e.readTraces(t, selectLabel(label), nil)
		return len(traces) >= count
	})
	return traces
}

// checkCompleteTraces checks that a label has count traces, each with this port and at least minBytes of data.
func (e *testExit) checkCompleteTraces(t *testing.T, label string, count int, port uint16, minBytes int) []trace.Trace {
	t.Helper()
	traces := e.waitForTraces(t, label, count)
	for _, one := range traces {
		dataCount := countCells(one, trace.ToClient, trace.RelayData)
		if len(traces) != count || one.Port != port || one.Truncated || dataCount*cellBytes < minBytes {
			t.Errorf("%s: one of %d traces has port %d and %d DATA cells, for %d bytes", label, len(traces), one.Port, dataCount, minBytes)
		}
	}
	return traces
}

// A fixture is one client with its exit.
type fixture struct {
	*testNetwork
	client *torlab.Node
	exit   *testExit
	config Config
}

func (n *testNetwork) newFixture(tb testing.TB, client, exit string) *fixture {
	f := &fixture{testNetwork: n, client: n.Node(client), exit: n.exits[exit]}
	f.config = Config{
		Tor: torctl.Config{Address: f.client.ControlSocket}, Token: token, Timeout: 90 * time.Second, OutageTimeout: 5 * time.Minute,
		Warn:   func(message string) { tb.Log(message) },
		Listen: func() (net.Listener, error) { return n.Namespace.Listen(netip.MustParseAddrPort("127.0.0.1:0")) },
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			return n.Namespace.Dial(ctx, netip.Addr{}, netip.MustParseAddrPort(address))
		},
	}
	return f
}

func (f *fixture) getSettings(t *testing.T) string {
	reply, err := f.client.Ask(t.Context(), "GETCONF ConfluxEnabled HTTPSProxy HTTPSProxyAuthenticator CircuitStreamTimeout "+
		"NewCircuitPeriod __DisablePredictedCircuits __LeaveStreamsUnattached")
	check(t, err)
	return reply
}

func (f *fixture) setOptions(tb testing.TB, assignments string) {
	tb.Helper()
	_, err := f.client.Ask(tb.Context(), "SETCONF "+assignments)
	check(tb, err)
}

func waitUntil(tb testing.TB, what string, isReady func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !isReady(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting for %s", what)
		}
	}
}

func countCells(t trace.Trace, dir int8, relay uint8) (count int) {
	for _, c := range t.Cells {
		if c.Dir == dir && c.Relay == relay {
			count++
		}
	}
	return count
}

// readEntries reads the log in a directory, and checks that no file there holds the token.
func readEntries(tb testing.TB, dir string) []Entry {
	tb.Helper()
	files, err := os.ReadDir(dir)
	check(tb, err)
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(dir, file.Name()))
		if strings.Contains(strings.ToLower(string(text)), token) {
			tb.Errorf("the token is in %s", file.Name())
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, LogName))
	check(tb, err)
	entries, _, err := loadlog.Parse(dir, text)
	check(tb, err)
	return entries
}

// checkOutcomes compares each label's outcomes, joined by spaces.
func checkOutcomes(t *testing.T, dir string, expected map[string]string) {
	t.Helper()
	entries, got := readEntries(t, dir), map[string]string{}
	for _, e := range entries {
		got[e.Label] = strings.TrimSpace(got[e.Label] + " " + string(e.Outcome))
	}
	if !maps.Equal(got, expected) {
		t.Errorf("got the outcomes %v, expected %v; the log has %+v", got, expected, entries)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), token) {
		t.Errorf("got %v, expected %q", err, text)
	}
}

func newPlan(visits ...Visit) Plan {
	return Plan{Visits: visits, Instances: 1, Batches: 1, Attempts: 2}
}

func newVisit(label, path string) Visit { return Visit{Label: label, URL: "http://web.test" + path} }

// runCrawl runs a crawl that must end without an error.
func runCrawl(t *testing.T, dir string, config Config, plan Plan) *Report {
	t.Helper()
	report, err := Run(t.Context(), dir, config, plan)
	check(t, err)
	return report
}
