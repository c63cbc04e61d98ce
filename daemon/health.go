package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/internal/torcheck"
	"github.com/cellshift/cellshift/daemon/status"
)

// storeTimeout is how long one batch may take to store before that is a stall.
const storeTimeout = time.Minute

// A stopwatch times a goroutine's present task, for another goroutine to read.
type stopwatch struct{ began atomic.Pointer[time.Time] }

func (s *stopwatch) start() {
	now := time.Now()
	s.began.Store(&now)
}

func (s *stopwatch) stop() { s.began.Store(nil) }

func (s *stopwatch) elapsed() time.Duration {
	if began := s.began.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// getLiveness returns the state of the connection to tor. Unlike the counts,
// which come from Stats alone, it is current in every mode.
func (d *Daemon) getLiveness() liveness {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tor.liveness
}

// checkStall names the stage that has stopped moving, if one has. A tor that is
// absent, idle or hung is no stall: the reader still loops, to dial again.
func (d *Daemon) checkStall() error {
	if d.queue.busy.elapsed() > storeTimeout {
		return fmt.Errorf("storing traces has made no progress for over %v; check the disk that holds the shards", storeTimeout)
	}
	// No wait for tor outlasts the timeout, and an attempt has only a few.
	limit := 3*time.Duration(d.cfg.Tor.Timeout) + 2*setupRetryDelay
	if last := d.getLiveness().lastProgressAt; !last.IsZero() && time.Since(last) > limit {
		return fmt.Errorf("reading from tor has made no progress for over %v; restart the daemon", limit)
	}
	return nil
}

// evaluate is the one judgement of the daemon's health. s must come from Stats.
func (d *Daemon) evaluate(s Stats) status.Report {
	var obstacles []string
	addFirst := func(errs ...error) {
		if err := cmp.Or(errs...); err != nil {
			obstacles = append(obstacles, err.Error())
		}
	}
	addFirst(d.checkStall())
	addFirst(d.checkTor(s))
	addFirst(d.checkWritable(), d.cfg.Shards.CheckSpace(s.DiskBytes))
	isRecording := len(obstacles) == 0
	addFirst(d.store.dirs[0].Err(), d.store.dirs[1].Err())

	if d.sealer != nil && isRecording {
		if err := d.sealer.flushErr.Load(); err != nil {
			addFirst(fmt.Errorf("a sealed batch waits in memory: %w", *err))
		}
	}

	var streamErr error
	var backlog int64
	for _, name := range slices.Sorted(maps.Keys(s.NATS)) {
		stats := s.NATS[name]
		streamErr, backlog = cmp.Or(streamErr, d.cfg.CheckMessageSize(name, stats.MaxMessageSize)), backlog+stats.Backlog
		if !stats.Connected && streamErr == nil {
			streamErr = fmt.Errorf("traces wait in the shards for NATS: %w", cmp.Or(stats.Err, errConnecting))
		}
	}
	addFirst(streamErr)

	d.store.tracker.addStats(s)
	exit := d.store.dirs[0]
	report := status.NewReport(&d.cfg, status.Running, obstacles, status.LoadHistory(exit.Header()), exit.Now())
	report.Recording, report.BacklogBytes, report.ShardBytes, report.Settings = isRecording, backlog, s.DiskBytes, d.settings
	return report
}

var errConnecting = errors.New("connecting")

func (d *Daemon) checkTor(s Stats) error {
	switch live := d.getLiveness(); {
	case live.isStudyOver || d.cfg.IsPastStudyEnd():
		return errors.New(torcheck.StudyOver) // and whatever tor does now, it has no traces to give
	case !s.Attached:
		return fmt.Errorf("waiting for tor at %s: %w", d.cfg.Tor.Control, cmp.Or(live.lastErr, errConnecting))
	}
	return nil
}

// checkWritable asks the disk, since the next write may be an hour away.
func (d *Daemon) checkWritable() error {
	for _, dir := range d.store.dirs {
		if err := unix.Access(dir.Path(), unix.W_OK); err != nil && dir.Err() == nil {
			return fmt.Errorf("cannot write to %s: %w; give the directory to the daemon's user", dir.Path(), err)
		}
	}
	return nil
}

// getStatusLine is one line on what the daemon is doing.
func (d *Daemon) getStatusLine() string {
	s := d.Stats()
	state := "recording in " + d.cfg.Tor.Mode + " mode"
	if report := d.evaluate(s); !report.Healthy {
		state = strings.Join(report.Problems, " | ")
	}
	return fmt.Sprintf("%s (%d published, %d dropped)", state, s.Published, s.TotalDropped())
}
