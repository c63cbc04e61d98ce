package doctor

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/status"
)

// checkDaemon gives the daemon's own report, so it fails whenever the health check does.
func (d *doctor) checkDaemon(ctx context.Context) {
	var report status.Report
	d.waitUntil(ctx, func() bool {
		report = status.Get(ctx, &d.cfg)
		// One that has just started, or whose tor has, needs a moment to reach tor and NATS.
		isStarting := report.State == status.Locked || report.State == status.Running && len(report.ListObstacles()) > 0
		return !isStarting || d.Failures > 0
	})
	d.running = report.State == status.Running || report.State == status.Unresponsive
	problems := strings.Join(report.ListObstacles(), " | ")
	switch {
	case report.State == status.Running:
		d.checkRunning(report, problems)
	case report.State == status.Unreadable && d.Failures > 0:
		d.skip("daemon")
	case report.State == status.Unreadable:
		d.fail("daemon", problems, "run this as root, or as the daemon's user")
	case report.State == status.Locked:
		d.fail("daemon", problems, "wait for a replay, a start or a stop to end, or "+d.unit.restart())
	case !d.running && d.unit.active():
		d.fail("daemon", "the running service does not use "+d.cfg.Shards.ExitDir, "if its config has changed, "+d.unit.restart())
	case report.State != status.NeverStarted:
		d.fail("daemon", problems, d.unit.restart())
	case d.unit == nil:
		d.warn("daemon", problems, "start `cellshift run` with this config")
	}
	d.checkLosses(ctx, report)
}

func (d *doctor) checkRunning(report status.Report, problems string) {
	switch {
	case problems == "":
		d.pass("daemon", "it is running, and attached to tor")
	case d.Failures > 0:
		// The cause has most likely been given above, with its fix.
		d.warn("daemon", "it is running, and says: "+problems, "fix what is reported above")
	default:
		d.fail("daemon", "it is running, and says: "+problems, "fix that; its log says more")
	}
	var changedKeys []string
	for key, digest := range d.cfg.DigestValues() {
		if running, known := report.Settings[key]; known && running != digest {
			changedKeys = append(changedKeys, key)
		}
	}
	if slices.Sort(changedKeys); len(changedKeys) > 0 {
		d.warn("config", "the running daemon has other values for "+strings.Join(changedKeys, ", "), d.unit.restart())
	}
}

func (d *doctor) checkLosses(ctx context.Context, report status.Report) {
	if d.Acknowledge && len(report.Losses)+len(report.Gaps) > 0 {
		if err := d.unit.as(func() error { return status.Acknowledge(ctx, &d.cfg, report) }); err != nil {
			d.fail("loss", "cannot acknowledge: "+err.Error(), "run this as root, or as the daemon's user")
			return
		}
	}
	for _, loss := range report.Losses {
		switch {
		case d.Acknowledge:
			d.pass("loss", "acknowledged: %s", loss.Detail)
		case loss.Alarming && !d.LossesAsWarnings:
			d.fail("loss", loss.Detail, loss.Fix)
		default:
			d.warn("loss", loss.Detail, loss.Fix)
		}
	}
	for _, gap := range report.Gaps {
		if d.Acknowledge {
			d.pass("gap", "acknowledged: %s", gap)
		} else {
			d.warn("gap", gap.String(), "repeat your loads of that time; a day or `doctor --acknowledge` clears this")
		}
	}
}

// checkMonitor sees that the daemon has its port, or could have it.
func (d *doctor) checkMonitor(ctx context.Context) {
	address, _ := d.cfg.Monitor.ParseAddress()
	if !address.IsValid() || address.Port() == 0 {
		return
	}
	conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		d.warn("monitor", "no daemon answers at "+address.String(), "start the daemon, or restart it if monitor.listen has changed")
		return
	}
	defer conn.Close()
	if d.running {
		d.pass("monitor", "%s accepts connections", address)
	} else {
		d.fail("monitor", "something other than the daemon has "+address.String(), "set monitor.listen to a free port")
	}
}

// waitUntil polls ready for at most d.Wait.
func (d *doctor) waitUntil(ctx context.Context, ready func() bool) {
	for deadline := time.Now().Add(d.Wait); !ready() && time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}
