package crawl

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// The tests here are parts of TestNetwork.

func (f *fixture) testOptions(t *testing.T) {
	t.Run("conflux", f.testConflux) // before a dead proxy has made the client give up one of its two guards
	t.Run("unpinned", f.testUnpinned)
	t.Run("labels", f.testLabels)
	t.Run("keep failed", f.testKeepFailed)
	t.Run("resume", f.testResume)
}

func (f *fixture) testBrowsers(t *testing.T) {
	t.Run("chromium", f.testChromium)
	t.Run("firefox", f.testFirefox)
}

func (f *fixture) testUnpinned(t *testing.T) {
	exit := "$" + f.exit.Fingerprint
	for _, options := range []string{
		"StrictNodes=0", "StrictNodes=1 ExitNodes=exit", "ExitNodes=" + exit + ",10.0.0.0/8",
		"ExitNodes=" + exit + ",$" + f.Node("stranger").Fingerprint, "ExitNodes",
	} {
		f.setOptions(t, options)
		_, err := Run(t.Context(), t.TempDir(), f.config, newPlan(newVisit("a", "/")))
		expectError(t, err, "does not pin")
		listener, err := Listen("127.0.0.1:0")
		check(t, err)
		_, err = Proxy(t.Context(), listener, t.TempDir(), ProxyConfig{Tor: f.config.Tor, Token: token})
		expectError(t, err, "does not pin")
	}
	f.setOptions(t, "ExitNodes="+exit)
}

func (f *fixture) testLabels(t *testing.T) {
	unmarked := f.config
	unmarked.Token, unmarked.Capture = "", true
	// As a crawl leaves it when it is killed.
	f.setOptions(t, "HTTPSProxy=127.0.0.1:1 HTTPSProxyAuthenticator=cellshift:old")
	dir := t.TempDir()
	runCrawl(t, dir, unmarked, newPlan(newVisit("../un/marked", "/big?unmarked")))
	checkCapture(t, filepath.Join(dir, "%2E.%2Fun%2Fmarked", "0.pcap"))

	dir = f.exit.newLogDir(t)
	plan := newPlan(newVisit("Café au lait", "/big?twice"), newVisit("dialog", "/dialog"), newVisit("reload", "/reload"))
	plan.Exit = Exit{Name: f.exit.shards, TraceTimeout: time.Minute}
	runCrawl(t, dir, f.config, plan)
	plan.Visits, plan.Instances = plan.Visits[:1], 3
	plan.Exit.Name = f.exit.stream
	waitUntil(t, "the stream to have every trace", func() bool {
		untraced, err := plan.Exit.findUntraced(t.Context(), readEntries(t, dir))
		return err == nil && len(untraced) == 0
	})
	if report := runCrawl(t, dir, f.config, plan); report.Resumed != 1 || report.Succeeded != 3 {
		t.Errorf("reported %+v", report)
	}
	checkOutcomes(t, dir, map[string]string{"Café au lait": "ok ok ok", "dialog": "ok", "reload": "ok"})
	f.exit.checkCompleteTraces(t, "Café au lait", 3, 80, bigBytes)
	requests := f.web.findRequests("/big?twice")
	if len(requests) != 3 || slices.ContainsFunc(requests, func(r webRequest) bool { return r.cookie != "" }) {
		t.Errorf("loads shared a profile: %v", requests)
	}
}

func checkCapture(t *testing.T, path string) {
	t.Helper()
	pcap, err := os.ReadFile(path)
	check(t, err)
	if zeros := bytes.Count(pcap, []byte{0}); zeros < bigBytes || zeros < len(pcap)*9/10 {
		t.Errorf("the capture has %d bytes, %d of them zero", len(pcap), zeros)
	}
}

func (f *fixture) testKeepFailed(t *testing.T) {
	config, dir := f.config, t.TempDir()
	config.KeepFailed = true
	runCrawl(t, dir, config, newPlan(newVisit("kept 404", "/missing")))
	f.exit.waitForTraces(t, "kept 404", 1)
	var notes trace.Notes
	if good := f.readGoodLoads(t, dir, &notes); len(good) > 0 || notes.Counts()[loadlog.NoteFailed] != 1 {
		t.Errorf("kept %d traces, and noted %q", len(good), notes.Lines())
	}
}

// readGoodLoads returns the traces that the log in dir lets through.
func (f *fixture) readGoodLoads(t *testing.T, dir string, notes *trace.Notes) []trace.Trace {
	t.Helper()
	log, err := loadlog.Read(dir)
	check(t, err)
	return f.exit.readTraces(t, pipeline.Filter{Loads: []loadlog.Log{log}}, notes)
}

func (f *fixture) testResume(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config, dir := f.config, f.exit.newLogDir(t)
	config.Screenshots = true
	if _, err := Run(ctx, dir, config, newPlan(f.web.newHangingVisit("resume", cancel))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	runCrawl(t, dir, config, newPlan(newVisit("resume", "/")))
	checkOutcomes(t, dir, map[string]string{"resume": "interrupted ok"})

	plan := newPlan(newVisit("resume", "/big"))
	plan.Force = true
	runCrawl(t, dir, f.config, plan)
	checkOutcomes(t, dir, map[string]string{"resume": "ok"})
	if _, err := os.Stat(filepath.Join(dir, screenshotDir)); err == nil {
		t.Error("the discarded crawl's screenshots are left")
	}
}

func (f *fixture) testConflux(t *testing.T) {
	config := f.config
	config.Conflux, config.Wait = true, 100*time.Millisecond
	plan := newPlan(newVisit("legs", "/dead"), newVisit("failed legs", "/missing"))
	plan.Instances = 2
	dir := f.exit.newLogDir(t)
	runCrawl(t, dir, config, plan)
	checkOutcomes(t, dir, map[string]string{"legs": "ok ok", "failed legs": "error error"})

	// A leg that carried nothing is not stored.
	waitUntil(t, "two complete conflux sets", func() bool {
		bytesBySet := map[string]int{}
		for _, leg := range f.exit.readTraces(t, selectLabel("legs"), nil) {
			bytesBySet[leg.Set] += countCells(leg, trace.ToClient, trace.RelayData) * cellBytes
		}
		completeCount := 0
		for set, size := range bytesBySet {
			if set != "" && size >= bigBytes {
				completeCount++
			}
		}
		return completeCount == 2
	})
}

// A loader makes one load, and checks its outcome.
type loader func(visit Visit, timeout time.Duration, expected Outcome) Result

func openLoader(t *testing.T, config Config) loader {
	crawler, err := Open(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, crawler.Close()) })
	return func(visit Visit, timeout time.Duration, expected Outcome) Result {
		t.Helper()
		crawler.config.Timeout = timeout
		result, err := crawler.Load(t.Context(), visit)
		if err != nil || result.Outcome != expected {
			t.Errorf("%s: got %+v and %v, expected %s", visit.URL, result.Result, err, expected)
		}
		return result
	}
}

func (f *fixture) testChromium(t *testing.T) {
	config := f.config
	config.Browser.Flags = []string{crashableFlag}
	plan := newPlan(
		Visit{Label: "refused", URL: "http://web.test/", MinBytes: MinResultBytes},
		f.web.newHangingVisit("crash", func() { killBrowser(t, "--type=renderer") }),
		Visit{Label: "typed", URL: "http://web.test/box", Keys: "né 1", MinBytes: MinResultBytes},
	)
	plan.Numbered = true
	dir := f.exit.newLogDir(t)
	runCrawl(t, dir, config, plan)
	checkOutcomes(t, dir, map[string]string{"refused": "small small", "crash": "crash", "typed": "ok"})
	entries := readEntries(t, dir)
	typed := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Label == "typed" })]
	f.exit.waitForTraces(t, "typed#"+strconv.Itoa(typed.Line), 1)
	if good := f.readGoodLoads(t, dir, nil); len(good) != 1 || good[0].Label != "typed" {
		t.Errorf("%d traces are taken for good loads", len(good))
	}
	box, result := f.web.findRequests("/box"), f.web.findRequests("/search?q=n%C3%A9+1")
	if len(result) != 1 || len(f.web.findRequests("/key")) == 0 || result[0].at.Sub(box[0].at) < 5*minKeyGap {
		t.Errorf("typing made the requests %v and %v", box, result)
	}

	config.Browser.NoJavaScript = true
	load := openLoader(t, config)
	load(f.web.newHangingVisit("killed", func() { killBrowser(t, crashableFlag) }), time.Minute, Crashed)
	load(newVisit("timed out", "/hang"), time.Second, TimedOut)
	load(newVisit("no scripts", "/scripted?off"), time.Minute, OK)
	if len(f.web.findRequests("/on?off")) > 0 || len(f.web.findRequests("/off")) != 1 {
		t.Error("the page's script ran")
	}
	f.exit.waitForTraces(t, "no scripts", 1)
	if traces := f.exit.readTraces(t, selectLabel("timed out"), nil); len(traces) > 0 {
		t.Error("a load that timed out has a trace")
	}
	waitUntil(t, "the daemon to count the failed loads", func() bool { return f.exit.daemon.Stats().Dropped["failed_load"] >= 5 })
}

func (f *fixture) testFirefox(t *testing.T) {
	config := f.config
	config.Browser, config.Capture, config.Wait = Browser{Firefox: true, Flags: []string{crashableFlag}}, true, 100*time.Millisecond
	config.KeepFailed = true
	load := openLoader(t, config)
	for range 2 {
		result := load(newVisit("fox", "/big?fox"), time.Minute, OK)
		if !strings.HasPrefix(result.Browser, "Firefox/") || result.Status != 200 || min(result.Bytes, len(result.Pcap)) < bigBytes {
			t.Errorf("got %+v, and a capture of %d bytes", result.Result, len(result.Pcap))
		}
	}
	if requests := f.web.findRequests("/big?fox"); len(requests) != 2 || requests[1].cookie != "" {
		t.Errorf("loads shared a profile: %v", requests)
	}
	for _, one := range f.exit.checkCompleteTraces(t, "fox", 2, 80, bigBytes) {
		if streamCount := countCells(one, trace.ToServer, trace.RelayBegin); streamCount != 1 {
			t.Errorf("a page with nothing in it took %d streams", streamCount)
		}
	}

	load(newVisit("hints", "/hints"), time.Minute, OK)
	if len(f.web.findRequests("/prefetched")) > 0 || slices.Contains(f.Lookups(), "hint.test") {
		t.Error("it followed a prefetch or preconnect hint")
	}
	load(Visit{Label: "fox typed", URL: "http://web.test/box", Keys: "é 2", MinBytes: MinResultBytes}, time.Minute, OK)
	if len(f.web.findRequests("/search?q=%C3%A9+2")) != 1 {
		t.Error("the keyword was not searched for")
	}

	// A stream that never connects can only have sent optimistic data. Firefox's retries don't reach the exit.
	load(Visit{Label: "fox unknown", URL: "http://unknown.test/"}, time.Minute, Failed)
	one := f.exit.waitForTraces(t, "fox unknown", 1)[0]
	if streamCount := countCells(one, trace.ToServer, trace.RelayBegin); streamCount != 1 {
		t.Errorf("an unknown host took %d streams", streamCount)
	}
	if countCells(one, trace.ToServer, trace.RelayData) == 0 {
		t.Error("it waited for its connection")
	}

	load(f.web.newHangingVisit("fox crash", func() { killBrowser(t, "-isForBrowser") }), time.Minute, Crashed)
}

// crashableFlag tells the one browser that a test may kill from those of the other scenarios.
const crashableFlag = "--cellshift-crashable"

// killBrowser kills the processes that have flag, among the crashable browser and its descendants.
func killBrowser(t *testing.T, flag string) {
	children := map[string][]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, _ := os.ReadFile(path) // the process may have ended
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		children[parent] = append(children[parent], filepath.Base(filepath.Dir(path)))
	}
	var visit func(pid string, isCrashable bool)
	visit = func(pid string, isCrashable bool) {
		args, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		if bytes.Contains(args, []byte(crashableFlag)) {
			isCrashable = true
		}
		if isCrashable && bytes.Contains(args, []byte(token)) {
			t.Errorf("the token is in the command line %q", args)
		}
		for _, child := range children[pid] {
			visit(child, isCrashable)
		}
		if id, err := strconv.Atoi(pid); err == nil && isCrashable && bytes.Contains(args, []byte(flag)) {
			_ = syscall.Kill(id, syscall.SIGKILL) // it may have died with another
		}
	}
	visit(strconv.Itoa(os.Getpid()), false)
}
