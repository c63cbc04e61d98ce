package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/torctltest"
)

func TestCircuitsThatAreOpenWhenTorHangsAreALoss(t *testing.T) {
	t.Parallel()
	tor := torctltest.Start(t, torctltest.Options{Replies: map[string]string{"GETINFO celltrace/dropped": ""}})
	cfg := testConfig(t, tor.Address)
	cfg.Tor.Timeout = config.Duration(time.Second)
	d := start(t, cfg)
	var opens []byte
	for circuit := 1; circuit <= 40; circuit++ {
		opens = fmt.Appendf(opens, "650 CELLTRACE 1 OPEN %d\r\n", circuit)
	}
	_, err := tor.Subscriber().Write(opens)
	must(t, err)
	waitForReport(t, cfg, func(r status.Report) bool { return countLoss(r, "interrupted") == 40 && !r.Healthy })
	if s := d.stop(); s.Dropped["detached"] != 40 {
		t.Errorf("got %+v", s)
	}
}

func TestAnUpdateOfTorIsAGapAndIsNotPolled(t *testing.T) {
	t.Parallel()
	options := torctltest.Options{Address: torctltest.SocketPath(t)}
	patched, cfg := torctltest.Start(t, options), testConfig(t, options.Address)
	d := start(t, cfg)
	waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
	if finding := diagnose(t, cfg).finding("gap"); finding != "" {
		t.Error(finding)
	}

	patched.Stop()
	stock := torctltest.Start(t, torctltest.Options{Address: options.Address, Replies: torctltest.Unpatched()})
	countAttempts := func() int { return strings.Count(fmt.Sprint(stock.Commands()), "PROTOCOLINFO") }
	d.logged.waitForText(t, "cannot attach to tor", 1)
	firstAt, firstCount := time.Now(), countAttempts()
	waitUntil(t, "two more attempts", func() bool { return countAttempts() >= firstCount+2 })
	// The first may be for the new socket.
	if elapsed := time.Since(firstAt); elapsed < setupRetryDelay/2 {
		t.Errorf("two more attempts came within %v", elapsed)
	}
	stock.Stop()
	torctltest.Start(t, options)
	report := waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
	if len(report.Gaps) != 1 || report.Gaps[0].Seconds < setupRetryDelay.Seconds() {
		t.Errorf("the gaps are %+v", report.Gaps)
	}
	diagnosed := diagnose(t, cfg)
	if contains(t, diagnosed.finding("gap"), doctor.Warned, "gap in recording", "cell-trace patch"); diagnosed.Failures > 0 {
		t.Errorf("the daemon is healthy, but doctor gives %+v", diagnosed)
	}
	diagnoseWith(t, cfg, doctor.Options{Acknowledge: true})
	if finding := diagnose(t, cfg).finding("gap"); finding != "" {
		t.Errorf("after acknowledging: %s", finding)
	}
}

func TestANewControlSocketEndsTheWaitAtOnce(t *testing.T) {
	d := &Daemon{cfg: testConfig(t, torctltest.SocketPath(t))}
	before := d.getSocketCreatedAt()
	if d.waitToRetry(t.Context(), time.Millisecond, before) {
		t.Error("tor has not started")
	}
	torctltest.Start(t, torctltest.Options{Address: d.cfg.Tor.Control})
	if !d.waitToRetry(t.Context(), time.Hour, before) {
		t.Error("tor has started")
	}
}
