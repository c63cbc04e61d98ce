package daemon

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/journal"
)

const (
	statusInterval = time.Second
	// firstAttemptTimeout is the longest that readiness waits for a first word from tor.
	firstAttemptTimeout = 5 * time.Second
	// maxStatus keeps a message within what systemd reads of one.
	maxStatus = 2000
)

// notify sends systemd a status line and any further states. Outside systemd
// it does nothing.
func notify(status string, states ...string) {
	status = strings.Join(strings.Fields(status), " ") // a line break would start another state
	status = strings.ToValidUTF8(status[:min(len(status), maxStatus)], "")
	// If systemd can't be told, its own timeouts take over.
	_, _ = systemd.SdNotify(false, strings.Join(append(states, "STATUS="+status), "\n"))
}

// supervise keeps the status line current until ctx ends, and feeds the
// watchdog for as long as every stage is moving.
func (d *Daemon) supervise(ctx context.Context) {
	interval := statusInterval
	watchdog, _ := systemd.SdWatchdogEnabled(false)
	if watchdog > 0 {
		interval = min(interval, max(watchdog/4, time.Millisecond))
	}
	if d.waitForFirstAttempt(ctx) {
		notify(d.getStatusLine(), systemd.SdNotifyReady)
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			notify("finishing the shards", systemd.SdNotifyStopping)
			return
		case <-ticker.C:
		}
		if err := d.checkStall(); err != nil {
			d.log.logErrorThrottled("the daemon is stuck", err)
			notify(d.getStatusLine())
		} else {
			notify(d.getStatusLine(), systemd.SdNotifyWatchdog)
		}
	}
}

// waitForFirstAttempt holds readiness back until tor has been tried once, so that
// a fault in the set-up fails `systemctl start` and an absent tor does not. It
// reports whether the daemon is still running.
func (d *Daemon) waitForFirstAttempt(ctx context.Context) bool {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if live := d.getLiveness(); live.lastErr != nil || d.Stats().Attached || time.Since(began) > firstAttemptTimeout {
			return true
		}
	}
	return false
}

// NewLog returns the daemon's log on standard error. If that is the journal,
// lines carry their priority, and leave the time to it.
func NewLog() *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); !toJournal {
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	return slog.New(slog.NewTextHandler(journalWriter{os.Stderr}, nil))
}

var priorities = map[string]string{"ERROR": "<3>", "WARN": "<4>", "INFO": "<6>"}

// A journalWriter replaces the time and level that start each line of a
// slog.TextHandler with a syslog priority.
type journalWriter struct{ to io.Writer }

func (j journalWriter) Write(line []byte) (int, error) {
	_, rest, _ := bytes.Cut(line, []byte("level="))
	level, rest, _ := bytes.Cut(rest, []byte(" "))
	_, err := j.to.Write(append([]byte(priorities[string(level)]), rest...))
	return len(line), err
}
