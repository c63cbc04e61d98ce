package daemon

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/internal/torcheck"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/torctltest"
)

func TestDoctorKnowsWhetherTheDaemonRunsAndWithWhichConfig(t *testing.T) {
	t.Parallel()
	cfg := testConfig(t, torctltest.Start(t, torctltest.Options{}).Address)
	if d := diagnose(t, cfg); d.Failures > 0 || !strings.HasPrefix(d.finding("daemon"), "warn: it has not been started") {
		t.Errorf("before the first start: %+v", d)
	}

	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	d := diagnoseWith(t, cfg, doctor.Options{Wait: time.Minute})
	if d.Failures > 0 || !strings.HasPrefix(d.finding("daemon"), doctor.Passed) || strings.Contains(d.finding("config"), doctor.Warned) {
		t.Errorf("while it runs: %+v", d)
	}
	edited := cfg
	edited.Shift.Model, edited.Relay.Name = "refined", "exit-1"
	if d := diagnose(t, edited); d.Failures > 0 || !strings.Contains(d.finding("config"), "other values for relay.name, shift.model;") {
		t.Errorf("after an edit: %+v", d)
	}

	p.terminate()
	diagnose(t, cfg).fails(t, "daemon", "cellshift run")

	stock := cfg
	stock.Tor.Control = torctltest.Start(t, torctltest.Options{Replies: torctltest.Unpatched()}).Address
	cause := refusal(t, stock)
	contains(t, diagnose(t, cfg).finding("daemon"), "fail: it is not running; it last stopped because "+cause)
}

func TestDoctorWaitsForARealTorThatIsStarting(t *testing.T) {
	t.Parallel()
	exit := startNetwork(t).Node("exit")
	cfg := testConfig(t, exit.ControlSocket)
	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	exit.Stop(syscall.SIGKILL)
	waitForReport(t, cfg, func(s status.Report) bool { return len(s.ListObstacles()) > 0 })
	diagnose(t, cfg).fails(t, "socket", "start tor")

	started := make(chan error, 1)
	go func() { started <- exit.Start(t.Context()) }()
	d := diagnoseWith(t, cfg, doctor.Options{Wait: time.Minute})
	must(t, <-started)
	if d.Failures > 0 || !strings.HasPrefix(d.finding("daemon"), doctor.Passed) {
		t.Errorf("got %+v", d)
	}
	p.terminate()
}

func TestAfterAStudyTheAdviceIsToEndIt(t *testing.T) {
	t.Parallel()
	keyless := torctltest.InMode(config.Study)
	keyless["GETINFO celltrace/study"] = fmt.Sprintf(
		"250-celltrace/study=percent=2 end=%sT00:00:00 key_id= over=1 private=0\n250 OK\n", inDays(30))
	keyless["GETINFO celltrace/dropped"] = "250-celltrace/dropped=circuits=0 batches=0 cells=0 unheard=0 over=1\n250 OK\n"
	for name, c := range map[string]struct {
		tor map[string]string
		end config.Date
	}{
		"ended early":                    {keyless, inDays(31)},
		"past its end":                   {keyless, inDays(-1)},
		"with its lines out of tor's rc": {torctltest.InMode("off"), inDays(-1)},
	} {
		cfg := newStudy(t, 0).cfg
		cfg.Tor.Control, cfg.Study.End = torctltest.Start(t, torctltest.Options{Replies: c.tor}).Address, c.end
		d := start(t, cfg)
		waitForReport(t, cfg, func(s status.Report) bool {
			return len(s.ListObstacles()) == 1 && s.ListObstacles()[0] == torcheck.StudyOver
		})
		diagnose(t, cfg).fails(t, "mode", "cellshift study end")
		if err := d.end(); err != nil {
			t.Errorf("%s: the daemon ended with %v", name, err)
		}
	}
}

func TestDoctorFailsForADaemonThatIsSuspended(t *testing.T) {
	t.Parallel()
	cfg := testConfig(t, torctltest.Start(t, torctltest.Options{}).Address)
	p := launch(t, cfg)
	waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
	must(t, p.Process.Signal(syscall.SIGSTOP))
	waitUntil(t, "the process to stop", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
		return strings.Contains(string(stat), ") T ")
	})
	contains(t, diagnose(t, cfg).finding("daemon"), doctor.Failed, "no sign of life")
	must(t, p.Process.Signal(syscall.SIGCONT))
	waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
	p.terminate()
}
