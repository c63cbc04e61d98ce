package crawl

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// The tests here are parts of TestOutages.

const wrongToken = "k3y0fth3t3st5678abcdefgh12345679"

func (f *fixture) testOutages(t *testing.T) {
	t.Run("first load", f.testFirstLoad)
	t.Run("restarts", f.testRestarts)
	t.Run("rejected exit", f.testRejectedExit)
}

// testFirstLoad has a wrong token, a stopped daemon and an exit in mode off, and then resumes.
func (f *fixture) testFirstLoad(t *testing.T) {
	dir, plan := f.exit.newLogDir(t), newPlan(newVisit("first", "/big?first"))
	plan.Instances = 2
	expectRefusal := func(config Config, text string) {
		t.Helper()
		_, err := Run(t.Context(), dir, config, plan)
		expectError(t, err, text)

		proxy := f.startProxy(t, config)
		if _, err := proxy.fetch(t, "first:1@", "http://web.test/big?first"); err == nil {
			t.Error("the proxy carried a load that is not recorded")
		}
		<-proxy.ended
		_, err = proxy.stop()
		expectError(t, err, text)
	}

	config := f.config
	config.Token = wrongToken
	expectRefusal(config, "the exit refused the token")

	f.exit.stopDaemon()
	expectRefusal(f.config, "no daemon is reading")
	f.exit.startDaemon(t)

	f.setOptions(t, "ExitNodes="+f.Node("stranger").Fingerprint)
	expectRefusal(f.config, "CellTraceMode is consent")
	f.setOptions(t, "ExitNodes="+f.exit.Fingerprint)

	if requests := f.web.findRequests("/big?first"); len(requests) > 0 {
		t.Errorf("the page was loaded %d times without being recorded", len(requests))
	}
	runCrawl(t, dir, f.config, plan)
	checkOutcomes(t, dir, map[string]string{"first": "unrecorded unrecorded unrecorded ok ok"})
}

// testRestarts restarts the daemon, the client and the exit during one crawl, in which each instance has one attempt.
func (f *fixture) testRestarts(t *testing.T) {
	config, dir := f.config, f.exit.newLogDir(t)
	config.Wait = 500 * time.Millisecond
	var outageCount atomic.Int64
	config.Warn = func(message string) {
		t.Log(message)
		if strings.HasPrefix(message, "waiting") {
			outageCount.Add(1)
		}
	}
	// Two loads succeed after each restart, and no more until the next one has begun.
	const loadsPerStep = 2
	steps := []struct{ stop, start func() }{
		{f.exit.stopDaemon, func() { f.exit.startDaemon(t) }},
		{func() { f.client.Stop(syscall.SIGKILL) }, func() { check(t, f.client.Start(t.Context())) }},
		// This is systemd's signal. The exit refuses streams for some seconds, after which the client rejects it.
		{func() { check(t, f.exit.Signal(syscall.SIGINT)) }, func() {
			f.exit.Stop(0)
			check(t, f.exit.Start(t.Context()))
		}},
	}
	plan := newPlan(newVisit("restarted", "/big"))
	plan.Instances, plan.Attempts = loadsPerStep*(len(steps)+1), 1
	stepDue, stepBegun := make(chan struct{}), make(chan struct{})
	plan.Progress = func(done, total int) {
		if done%loadsPerStep == 0 && done < total {
			stepDue <- struct{}{}
			<-stepBegun
		}
	}

	var crawling sync.WaitGroup
	crawling.Go(func() {
		defer close(stepDue)
		if report, err := Run(t.Context(), dir, config, plan); err != nil || report.Succeeded != plan.Instances {
			t.Errorf("got %+v and %v", report, err)
		}
	})
	for i, step := range steps {
		if _, isCrawling := <-stepDue; !isCrawling {
			break
		}
		step.stop()
		stepBegun <- struct{}{}
		waitUntil(t, "the crawl to notice the outage", func() bool { return outageCount.Load() > int64(i) })
		step.start()
	}
	crawling.Wait()
	if t.Failed() {
		return
	}
	f.exit.checkCompleteTraces(t, "restarted", plan.Instances, 80, bigBytes)
}

// testRejectedExit has the exit answer RESOURCELIMIT in mid-load, by giving it an
// address to connect from that it doesn't have. tor holds that against it for good.
func (f *fixture) testRejectedExit(t *testing.T) {
	setExitOption := func(assignment string) {
		if _, err := f.exit.Ask(t.Context(), "SETCONF "+assignment); err != nil {
			t.Error(err)
		}
	}
	setExitOption("OutboundBindAddressExit=192.0.2.1")
	dir, plan := f.exit.newLogDir(t), newPlan(newVisit("rejected", "/big"))
	plan.Attempts = 1
	plan.Loaded = func(Entry) { setExitOption("OutboundBindAddressExit") }
	runCrawl(t, dir, f.config, plan)
	checkOutcomes(t, dir, map[string]string{"rejected": "interrupted ok"})
	f.exit.checkCompleteTraces(t, "rejected", 1, 80, bigBytes)
}
