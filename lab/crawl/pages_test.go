package crawl

import (
	"cmp"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cellshift/cellshift/trace"
)

// The tests here are parts of TestNetwork.

// An awkwardPage is a line of a list, with what its load must give.
type awkwardPage struct {
	url            string
	outcome        Outcome
	reason         string // a part of it
	finalURL       string // if it is not url
	title          string
	failedRequests int
	minBytes       int // of its trace
}

var awkwardPages = map[string]awkwardPage{
	"slow host":      {url: "http://web.test/slow", outcome: OK, minBytes: slowBytes},
	"silent host":    {url: "http://web.test/silent", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"dead host":      {url: "http://web.test/dead", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"dead in frame":  {url: "http://web.test/frames", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"rejected host":  {url: "http://web.test/rejected", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"IPv6 host":      {url: "http://web.test/ipv6", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"private host":   {url: "http://web.test/private", outcome: OK, failedRequests: 1, minBytes: bigBytes},
	"open request":   {url: "http://web.test/open", outcome: OK, failedRequests: 1},
	"meta refresh":   {url: "http://web.test/refresh", outcome: OK, finalURL: "http://web.test/late", title: "Late", minBytes: bigBytes},
	"refresh to 204": {url: "http://web.test/nothing", outcome: OK, title: "Nothing"},
	"script redirect": {
		url: "http://web.test/moved", outcome: OK, finalURL: "http://web.test/big?moved", title: "A big page", minBytes: bigBytes,
	},
	"redirect": {
		url: "http://web.test/redirect", outcome: OK, finalURL: "http://other.test/big?redirected", title: "A big page", minBytes: bigBytes,
	},
	"consent wall":  {url: "http://web.test/consent", outcome: OK, title: "Before you continue"},
	"bot wall":      {url: "https://tls.test/bot-wall", outcome: OK},
	"3 MB":          {url: "http://web.test/huge", outcome: OK},
	"403":           {url: "http://web.test/forbidden", outcome: Failed, reason: "HTTP status 403"},
	"404":           {url: "http://web.test/missing", outcome: Failed, reason: "HTTP status 404"},
	"unknown site":  {url: "http://unknown.test/", outcome: Failed},
	"rejected line": {url: fmt.Sprintf("http://port.test:%d/", rejectedPort), outcome: Failed, reason: "does not allow port 8081"},
	"private line":  {url: "http://127.0.0.1/", outcome: Failed, reason: "is a private address"},
	"onion line":    {url: "http://hidden.onion/", outcome: Failed, reason: "has no exit"},
}

func (f *fixture) testAwkwardPages(t *testing.T, browser Browser, parallel int) {
	config, dir, prefix := f.config, f.exit.newLogDir(t), f.client.Name+" "
	config.Browser, config.Wait, config.Screenshots = browser, time.Second, true
	config.Browser.AnyCert = true
	plan := newPlan()
	plan.Parallel = parallel
	for name, page := range awkwardPages {
		plan.Visits = append(plan.Visits, Visit{Label: prefix + name, URL: page.url})
	}
	// The two slowest pages start first.
	order := plan.order()
	for i, name := range []string{"silent host", "slow host"} {
		from := slices.IndexFunc(plan.Visits, func(v Visit) bool { return v.Label == prefix+name })
		plan.Visits[from], plan.Visits[order[i].visit] = plan.Visits[order[i].visit], plan.Visits[from]
	}
	report := runCrawl(t, dir, config, plan)

	entries := readEntries(t, dir)
	if len(entries) != len(awkwardPages) || report.Truncated != 1 || report.CountFailedLoads() != 6 {
		t.Errorf("logged %d loads of %d pages, and reported %+v", len(entries), len(awkwardPages), report)
	}
	for _, e := range entries {
		page := awkwardPages[strings.TrimPrefix(e.Label, prefix)]
		if e.Outcome != page.outcome || !strings.Contains(e.Reason, page.reason) {
			t.Errorf("logged %+v, expected %+v", e, page)
		} else if e.Outcome == OK {
			f.checkGoodLoad(t, dir, e, page)
		}
	}
	if first := entries[0]; first.Label == prefix+"silent host" {
		t.Errorf("no other load overtook %+v", first)
	}
}

func (f *fixture) checkGoodLoad(t *testing.T, dir string, e Entry, page awkwardPage) {
	isHuge := strings.HasSuffix(e.URL, "/huge")
	if e.FinalURL != cmp.Or(page.finalURL, page.url) || e.Title != page.title || e.FailedRequests != page.failedRequests ||
		e.Status != 200 || e.Truncated != isHuge {
		t.Errorf("logged %+v, expected %+v", e, page)
	}
	screenshot, err := os.Open(filepath.Join(dir, e.Screenshot))
	check(t, err)
	defer screenshot.Close()
	if size, err := png.DecodeConfig(screenshot); err != nil || size.Width < 500 {
		t.Errorf("%s: the screenshot is %+v: %v", e.Label, size, err)
	}

	if isHuge {
		f.exit.waitForTraces(t, e.Label, 1)
		var notes trace.Notes
		one := f.exit.readTraces(t, selectLabel(e.Label), &notes)[0]
		if !one.Truncated || len(one.Cells) != 5000 || !strings.Contains(strings.Join(notes.Lines(), "; "), "CellTraceMaxCells") {
			t.Errorf("a 3 MB page gave %d cells, truncated %t, and the notes %q", len(one.Cells), one.Truncated, notes.Lines())
		}
		return
	}
	port := uint16(80)
	if strings.HasPrefix(e.URL, "https:") {
		port = 443
	}
	one := f.exit.checkCompleteTraces(t, e.Label, 1, port, page.minBytes)[0]
	// The commit stands for the DESTROY, and no cell of either marker is in the trace.
	if last := one.Cells[len(one.Cells)-1]; last.Cmd != trace.CmdDestroy || one.Cells[2].Relay != trace.RelayBegin {
		t.Errorf("%s: the trace starts with %+v and ends with %+v", e.Label, one.Cells[:4], last)
	}
	// Only the page and /big are requested of the exit.
	isRefusedLocally := slices.Contains([]string{"/rejected", "/ipv6", "/private"}, strings.TrimPrefix(e.URL, "http://web.test"))
	if streamCount := countCells(one, trace.ToServer, trace.RelayBegin); isRefusedLocally && streamCount != 2 {
		t.Errorf("%s: the exit got %d BEGINs", e.Label, streamCount)
	}
}

// sweepInterval is a stock client's NewCircuitPeriod, and the second by which tor may be late.
const sweepInterval = 32 * time.Second

// testSweep leaves a circuit on which a stream has failed without any page's stream, until tor has swept.
func (f *fixture) testSweep(t *testing.T) {
	config := f.config
	config.Wait = sweepInterval
	chromium, err := Open(t.Context(), config)
	check(t, err)
	firefox := chromium.newSibling()
	firefox.config.Browser.Firefox = true

	var loads sync.WaitGroup
	for _, crawler := range []*Crawler{chromium, firefox} {
		loads.Go(func() {
			result, err := crawler.Load(t.Context(), newVisit("swept", "/dead"))
			if err != nil || result.Outcome != OK {
				t.Errorf("got %+v and %v", result.Result, err)
			}
		})
	}
	loads.Wait()
	check(t, cmp.Or(firefox.closeBrowser(), chromium.Close()))
	f.exit.checkCompleteTraces(t, "swept", 2, 80, bigBytes)
}

// testPlainMarkers takes the path for an exit whose patch has no load markers.
func (f *fixture) testPlainMarkers(t *testing.T) {
	config, dir := f.config, t.TempDir()
	config.PlainMarkers = *earlierTor == ""
	var warnings []string
	config.Warn = func(message string) { warnings = append(warnings, message) }
	plan := newPlan(newVisit("good", "/dead"), newVisit("bad", "/missing"))
	plan.Exit = Exit{Name: f.exit.shards, TraceTimeout: time.Minute}
	var sweepPeriod string
	plan.Loaded = func(Entry) { sweepPeriod, _ = f.client.Ask(t.Context(), "GETCONF NewCircuitPeriod") }
	report := runCrawl(t, dir, config, plan)
	if report.Succeeded != 1 || sweepPeriod != "NewCircuitPeriod=3600" {
		t.Errorf("reported %+v, with %s", report, sweepPeriod)
	}
	if strings.Contains(strings.Join(warnings, "; "), "earlier patch") != (*earlierTor != "") {
		t.Errorf("warned %q", warnings)
	}
	f.exit.waitForTraces(t, "bad", 1)
	if good := f.readGoodLoads(t, dir, nil); len(good) != 1 || good[0].Label != "good" {
		t.Errorf("%d traces are taken for good loads", len(good))
	}

	// Only the traces can tell a wrong token here. After the fix, a resume repeats the loads that have none.
	dir, config.Token = t.TempDir(), wrongToken
	plan = newPlan(newVisit("resumed", "/big"))
	runCrawl(t, dir, config, plan)
	plan.Exit = Exit{Name: f.exit.shards, TraceTimeout: time.Second}
	_, err := Run(t.Context(), dir, config, plan)
	expectError(t, err, "check that the token is the exit's")
	config.Token, plan.Exit.TraceTimeout = token, time.Minute
	for range 2 {
		runCrawl(t, dir, config, plan)
	}
	checkOutcomes(t, dir, map[string]string{"resumed": "ok unrecorded ok"})
	var notes trace.Notes
	if good := f.readGoodLoads(t, dir, &notes); len(good) != 1 || strings.Contains(strings.Join(notes.Lines(), "; "), "no trace") {
		t.Errorf("kept %d traces, and noted %q", len(good), notes.Lines())
	}
}
