package crawl

import (
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/speed"
)

var soakLoads = flag.Int("loads", 0, "run TestCrawlSoak with at least this many loads")

// exitDowntime is how long the exit stays down in TestCrawlSoak.
const exitDowntime = 2 * time.Minute

// TestCrawlSoak runs the crawl command over the awkward pages. It restarts the
// client after a third of the loads, and the exit after two thirds.
func TestCrawlSoak(t *testing.T) {
	if *soakLoads == 0 {
		t.Skip("run `make crawl-soak`")
	}
	f, program := startNetwork(t, map[string]string{"client": "exit"}).newFixture(t, "client", "exit"), speed.Binary(t)
	var lines []string
	for name, page := range awkwardPages {
		lines = append(lines, page.url+" "+name)
	}
	instanceCount := (*soakLoads + len(lines) - 1) / len(lines)
	dir := f.exit.newLogDir(t)
	process, readOutput := f.startCommand(t, program, "crawl", writeList(t, lines...), dir, "--instances", fmt.Sprint(instanceCount),
		"--parallel", "8", "--wait", "2s", "--pause", "1s", "--chromium-flag", "--ignore-certificate-errors")
	waitForLoads := func(count int) {
		for len(readEntries(t, dir)) < count {
			select {
			case <-process.Done():
				t.Fatalf("the crawl ended early: %s", readOutput())
			case <-time.After(time.Second):
			}
		}
	}

	waitForLoads(*soakLoads / 3)
	f.client.Stop(syscall.SIGINT)
	check(t, f.client.Start(t.Context()))
	waitForLoads(*soakLoads * 2 / 3)
	f.exit.Stop(syscall.SIGINT)
	time.Sleep(exitDowntime)
	check(t, f.exit.Start(t.Context()))
	if err := process.Wait(); err != nil {
		t.Fatalf("%v: %s", err, readOutput())
	}

	counted, outcomeCounts := map[string]int{}, map[Outcome]int{}
	for _, e := range readEntries(t, dir) {
		outcomeCounts[e.Outcome]++
		if !countsAsAttempt(e.Outcome) {
			continue
		}
		counted[e.Label]++
		if page := awkwardPages[e.Label]; e.Outcome != page.outcome || e.Outcome == OK && e.FailedRequests != page.failedRequests {
			t.Errorf("logged %+v, expected %+v", e, page)
		}
	}
	for name, page := range awkwardPages {
		if counted[name] != instanceCount {
			t.Errorf("%s has %d of %d instances", name, counted[name], instanceCount)
		}
		if page.minBytes > 0 {
			f.exit.checkCompleteTraces(t, name, instanceCount, 80, page.minBytes)
		}
	}
	f.exit.checkDataSet(t)
	output, stats := strings.Split(strings.TrimSpace(readOutput()), "\n"), f.exit.daemon.Stats()
	t.Logf("outcomes: %v\npublished: %d\ndropped: %v\n%s", outcomeCounts, stats.Published, stats.Dropped, output[len(output)-1])
}
