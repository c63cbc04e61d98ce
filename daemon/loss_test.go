package daemon

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

func lossMetric(kind string) string { return fmt.Sprintf("unacknowledged_losses{kind=%q}", kind) }

// showsLoss checks that a loss is in the log, the metrics, the health check and the doctor's report.
func (p *process) showsLoss(t *testing.T, cfg config.Config, kind string, count uint64, words string) {
	t.Helper()
	waitForReport(t, cfg, func(s status.Report) bool { return countLoss(s, kind) >= count })
	p.logged.waitForText(t, "loss="+kind, 1)
	if m := p.metrics(); m[lossMetric(kind)] != float64(count) || m["healthy"] != 0 {
		t.Errorf("expected %d of %s, and ill health; got %v", count, kind, m)
	}
	code, verdict := p.health()
	if code != http.StatusServiceUnavailable {
		t.Errorf("the health check gives %d", code)
	}
	contains(t, verdict, words)
	found := false
	for line := range strings.Lines(diagnose(t, cfg).finding("loss")) {
		found = found || strings.HasPrefix(line, doctor.Failed) && strings.Contains(line, words) && strings.Contains(line, "--acknowledge")
	}
	if !found {
		t.Errorf("doctor does not fail for %s: %+v", kind, diagnose(t, cfg))
	}
}

// recovers acknowledges the losses, and checks that nothing else is wrong.
func (p *process) recovers(t *testing.T, cfg config.Config) {
	t.Helper()
	excused := diagnoseWith(t, cfg, doctor.Options{Wait: time.Minute, LossesAsWarnings: true})
	if excused.Failures > 0 || !strings.Contains(excused.finding("loss"), "--acknowledge") {
		t.Errorf("excusing gave %+v", excused)
	}
	d := diagnoseWith(t, cfg, doctor.Options{Wait: time.Minute, Acknowledge: true})
	if d.Failures > 0 || !strings.Contains(d.finding("loss"), "acknowledged") {
		t.Errorf("acknowledging gave %+v", d)
	}
	if code, verdict := p.health(); code != http.StatusOK || total(p.metrics(), "unacknowledged_losses") != 0 {
		t.Errorf("after acknowledging, the health check gives %d %q", code, verdict)
	}
	if again := diagnose(t, cfg).finding("loss"); again != "" {
		t.Errorf("doctor still says %s", again)
	}
}

func TestOnRealTorAKillAndWhatWentUnheardAreShownOnce(t *testing.T) {
	t.Parallel()
	n := startNetwork(t)
	cfg := testConfig(t, n.Node("exit").ControlSocket)
	cfg.Monitor.Listen = "127.0.0.1:0"
	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	p.kill()
	contains(t, diagnose(t, cfg).finding("daemon"), "fail: it is not running, and did not stop cleanly")
	n.load("unheard")
	n.load("unheard too")

	p = launch(t, cfg)
	p.showsLoss(t, cfg, "unclean_stop", 1, "did not stop cleanly")
	p.showsLoss(t, cfg, "unheard", 2, "went unheard")
	p.terminate()

	// A restart neither forgets them nor counts them again, though tor still reports its two.
	p = launch(t, cfg)
	waitUntil(t, "tor's answer", func() bool { return p.metrics()[`tor_dropped_circuits_total{reason="unheard"}`] == 2 })
	if m := p.metrics(); m[lossMetric("unheard")] != 2 || m[lossMetric("unclean_stop")] != 1 || m["last_stop_unclean"] != 0 {
		t.Errorf("after a clean restart: %v", m)
	}
	p.recovers(t, cfg)
	p.terminate()

	n.load("unheard later")
	p = launch(t, cfg)
	p.showsLoss(t, cfg, "unheard", 1, "went unheard")
	p.terminate()
}

func TestOnlyWhatTorHasCountedSinceTheSnapshotIsNew(t *testing.T) {
	for name, c := range map[string]struct{ socketCreatedAt, unheard, expected int }{
		"the same tor":                     {1, 5, 0},
		"the same tor, later":              {1, 7, 2},
		"a new tor that has counted more":  {2, 7, 7},
		"a new tor, known by a fall alone": {1, 3, 3},
	} {
		tor := torConnState{snapshot: status.TorSnapshot{SocketCreatedAt: 1, Drops: torctl.Drops{Unheard: 5}}}
		tor.addDrops(status.TorSnapshot{SocketCreatedAt: int64(c.socketCreatedAt), Drops: torctl.Drops{Unheard: uint64(c.unheard)}})
		if tor.newDrops.Unheard != uint64(c.expected) {
			t.Errorf("%s: got %d, expected %d", name, tor.newDrops.Unheard, c.expected)
		}
	}
}

func TestTimeClearsOnlyTheLossesThatCannotBeMadeGood(t *testing.T) {
	cfg := testConfig(t, torctltest.Start(t, torctltest.Options{}).Address)
	must(t, os.MkdirAll(cfg.Shards.ExitDir, 0o700))
	long := time.Now().Add(-2 * time.Hour).Format(time.RFC3339)
	earlier := fmt.Sprintf(`{"losses":{"unheard":{"count":3,"last":%q},"missing_shard":{"count":1,"last":%[1]q}}}`, long)
	must(t, os.WriteFile(filepath.Join(cfg.Shards.ExitDir, ".state"), []byte(earlier), 0o600))
	d := start(t, cfg)
	if line := d.getStatusLine(); strings.Contains(line, "unheard") || !strings.Contains(line, "taken away") {
		t.Errorf("the status is %s", line)
	}
	waitForReport(t, cfg, func(status.Report) bool { return true })
	contains(t, diagnose(t, cfg).finding("loss"), "warn: circuits went unheard", "fail: shards were taken away")
}

func TestTheManualNamesEveryKindOfLoss(t *testing.T) {
	manual, err := os.ReadFile("../docs/monitoring.md")
	must(t, err)
	for _, kind := range status.LossKinds {
		contains(t, string(manual), "`"+kind.Name+"`")
	}
}

func TestAShiftThatFailsIsNotTakenForAMissingRTT(t *testing.T) {
	loads := tracetest.Loads(1, 3, tracetest.PageLength)
	loads[0].Cells = loads[0].Cells[:1]
	// Its last cell reaches the entry after the latest time that a trace can hold.
	tooLate := trace.Cell{Time: trace.MaxTime, Dir: trace.ToClient, Cmd: trace.CmdRelay, Relay: trace.RelayData}
	loads[1].Cells = append(loads[1].Cells, tooLate)

	d := start(t, testConfig(t, torctltest.SocketPath(t)))
	d.store.publish(loads)
	if s := d.Stats(); s.Unshifted != 1 || s.Unshiftable != 1 || s.Shifted != 1 {
		t.Errorf("got %+v", s)
	}
	d.logged.waitForText(t, "loss=unshiftable", 1)

	in := trace.Slice(loads)
	_, err := Replay(t.Context(), testConfig(t, "/absent"), &in, 0, nil, slog.New(slog.DiscardHandler))
	contains(t, fmt.Sprint(err), "passes the limit")
}

func (p *process) health() (code int, body string) {
	p.tb.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://" + p.monitor() + "/healthz")
	must(p.tb, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(p.tb, err)
	return reply.StatusCode, string(text)
}

func TestAnAcknowledgementClearsOnlyWhatWasSeen(t *testing.T) {
	cfg := testConfig(t, torctltest.SocketPath(t))
	d := start(t, cfg)
	d.store.tracker.addLoss("gap", 2)
	seen := waitForReport(t, cfg, func(r status.Report) bool { return countLoss(r, "gap") == 2 })
	d.store.tracker.addLoss("gap", 3)
	d.store.tracker.addLoss("memory", 1)
	must(t, status.Acknowledge(t.Context(), &cfg, seen))
	must(t, d.end())
	stopped := status.Get(t.Context(), &cfg)
	if countLoss(stopped, "gap") != 3 || countLoss(stopped, "memory") != 1 {
		t.Errorf("got %+v", stopped)
	}
	must(t, status.Acknowledge(t.Context(), &cfg, stopped))
	if report := status.Get(t.Context(), &cfg); len(report.Losses) > 0 || report.State != status.Stopped {
		t.Errorf("with the daemon stopped, acknowledging left %+v", report)
	}
}
