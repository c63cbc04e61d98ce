package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
)

// steppedDaemonVariable makes the test binary a daemon with the config that it
// names. The file named by clockFileVariable holds the offset of its wall clock.
const steppedDaemonVariable, clockFileVariable = "CELLSHIFT_TEST_DAEMON", "CELLSHIFT_TEST_CLOCK"

const year = 365 * 24 * time.Hour

func runSteppedDaemon(configPath string) (exitStatus int) {
	getWallTime = func() time.Time {
		text, _ := os.ReadFile(os.Getenv(clockFileVariable))
		offset, _ := time.ParseDuration(string(text))
		return time.Now().Round(0).Add(offset)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg, err := config.Load(configPath)
	if err == nil {
		err = Serve(ctx, cfg, NewLog())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// A clock is the wall clock of the daemons that it launches.
type clock struct {
	t    *testing.T
	path string
}

func newClock(t *testing.T) clock { return clock{t, filepath.Join(t.TempDir(), "offset")} }

func (c clock) setOffset(offset time.Duration) {
	must(c.t, os.WriteFile(c.path+".new", []byte(offset.String()), 0o600))
	must(c.t, os.Rename(c.path+".new", c.path))
}

func (c clock) launch(cfg config.Config, log *transcript) *process {
	p := &process{exec.CommandContext(c.t.Context(), "/proc/self/exe"), c.t, log}
	p.Env = append(os.Environ(), steppedDaemonVariable+"="+writeConfig(c.t, cfg), clockFileVariable+"="+c.path)
	p.Stderr, p.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(c.t, p.Start())
	c.t.Cleanup(func() { _ = p.Wait() })
	return p
}

func TestAfterTheClockWasAheadEveryTraceIsPublishedAndDatesAreTrue(t *testing.T) {
	t.Parallel()
	s, clock := newPublishing(t, streamtest.Current), newClock(t)
	clock.setOffset(4 * year)
	p := clock.launch(s.cfg, new(transcript))
	session := s.tor.Subscriber()
	future := s.add(session, 2)
	_, err := io.WriteString(session, "650 unknown\r\n")
	must(t, err)
	waitForReport(t, s.cfg, func(r status.Report) bool { return countLoss(r, "malformed_line") == 1 })
	s.waitForMovable(future)
	p.terminate()
	remove(t, future...)

	clock.setOffset(0)
	p = clock.launch(s.cfg, new(transcript))
	send(t, s.tor.Subscriber(), tracetest.Loads(1, 100, tracetest.PageLength)...)
	report := waitForReport(t, s.cfg, func(r status.Report) bool { return r.TracesLastHour == 100 && r.BacklogBytes == 0 })
	p.terminate()
	if count := len(stored(t, s.server.URL+"/EXIT")); count != 102 || len(report.Losses) != 1 || report.Losses[0].Last.After(time.Now()) {
		t.Errorf("the stream has %d traces, and the losses are %+v", count, report.Losses)
	}
	if name := filepath.Base(s.finished()[0]); name > time.Now().UTC().Add(time.Minute).Format(sink.StampLayout) {
		t.Errorf("a new shard is named %s", name)
	}
}

func TestAShardDatedAheadDoesNotStopRetention(t *testing.T) {
	t.Parallel()
	s := newPublishing(t, streamtest.Current)
	d := start(t, s.cfg)
	shards := s.add(s.tor.Subscriber(), 4)
	s.waitForMovable(shards)
	must(t, d.end())
	must(t, os.Chtimes(shards[0], time.Time{}, time.Now().Add(year)))
	age40Days(t, shards[1:3]...)

	s.cfg.NATS.KeepFor = config.Retention(30 * 24 * time.Hour)
	clock := newClock(t)
	p := clock.launch(s.cfg, new(transcript))
	waitUntil(t, "the old shards to be deleted", func() bool { return slices.Equal(s.finished(), []string{shards[0], shards[3]}) })
	clock.setOffset(31 * 24 * time.Hour)
	waitUntil(t, "the others to be deleted a month later", func() bool { return len(s.finished()) == 0 })
	p.terminate()
}
