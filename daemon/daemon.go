// Package daemon is `cellshift run`: it stays attached to a patched tor, and
// turns every circuit that tor reports into an exit trace and an entry trace on
// disk.
//
// One goroutine reads tor's events into the collector. Finished circuits cross
// a bounded queue to a second one, which unpacks, shifts and stores them, so a
// slow disk never holds up the reading for long.
package daemon

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cellshift/cellshift/collector"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// A Daemon records one tor.
type Daemon struct {
	cfg      config.Config
	log      *logger
	queue    *queue
	store    *store
	sealer   *sealer     // nil outside a study
	unpacked trace.Batch // for publish

	settings     map[string]string // for `doctor`
	startedAt    time.Time
	uncleanStops uint64

	mu        sync.Mutex // guards the rest, for Stats
	collector *collector.Collector
	tor       torConnState
}

// New checks cfg, locks its directories and recovers their unfinished shards. Call
// Run once, which lets go of them.
func New(cfg config.Config, log *slog.Logger) (*Daemon, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	d := &Daemon{cfg: cfg, log: newLogger(log), queue: newQueue(), collector: collector.New(int64(cfg.Collector.MaxMemory))}
	if cfg.NATS.URL != "" {
		d.queue.pace = livePace
	}
	var err error
	if d.store, err = openStore(&d.cfg, d.log); err != nil {
		return nil, err
	}
	d.settings, d.startedAt = cfg.DigestValues(), time.Now()
	d.store.tracker.update(func(h *status.History, _ time.Time) {
		if h.Running {
			d.uncleanStops = 1
		}
		h.Running, h.Failure, d.tor.snapshot = true, "", h.Tor
	})
	if cfg.Tor.Mode == config.Study {
		d.sealer, d.queue.pace, d.queue.enqueueTimeout = newSealer(d), pace, sealEnqueueTimeout
	}
	d.store.tracker.addStats(d.Stats())
	d.store.tracker.save(func(*status.History, time.Time) {})
	return d, nil
}

// Run records until ctx ends, then stores what tor has already sent, finishes
// the shards and returns nil.
//
// It waits for a tor that isn't up, and outlasts tor's restarts. A fault in the
// set-up, such as a wrong password or a tor without the patch, ends it with a
// *setup.Error if it has never attached. After that such a fault is logged
// and waited out, since it is tor that has changed and may change back.
func (d *Daemon) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	workers.Go(d.drain)
	workers.Go(func() { d.trackStats(ctx) })
	workers.Go(func() { d.serveStatus(ctx) })
	for _, path := range d.cfg.PreviousModeDirs(config.StateDir) {
		workers.Go(func() { d.store.finishPublishing(ctx, path) })
	}
	if d.sealer != nil {
		workers.Go(func() { d.sealer.run(ctx) })
	}

	err := d.follow(ctx)
	stop()
	d.queue.close()
	workers.Wait()
	if d.sealer != nil {
		err = errors.Join(err, d.sealer.close())
	}
	err = errors.Join(err, d.store.closeWriters())
	d.store.tracker.addStats(d.Stats())
	d.store.tracker.save(func(h *status.History, _ time.Time) {
		if h.Running = false; err != nil {
			h.Failure = err.Error()
		}
	})
	feedCtx, cancel := context.WithTimeout(context.Background(), feedStopTimeout)
	defer cancel()
	if err := d.store.closeFeeds(feedCtx); err != nil {
		d.log.Warn("NATS does not have every trace yet", "cause", err)
	}
	d.store.closeDirs()
	d.store.tracker.logLosses(0)
	if stats := d.Stats(); stats.Attaches > 0 || err == nil {
		d.log.Info("stopped", stats.attrs()...)
	}
	return err
}

// trackStats keeps the history and the log up to date until ctx ends.
func (d *Daemon) trackStats(ctx context.Context) {
	for updates, summaries := time.Tick(500*time.Millisecond), time.Tick(10*time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-summaries:
			d.log.Info("accounts", d.Stats().attrs()...)
		case <-updates:
			d.store.tracker.addStats(d.Stats())
			d.store.tracker.logLosses(lossLogInterval)
		}
	}
}

// drain carries finished circuits from the queue to the store, or in a study to the sealer.
func (d *Daemon) drain() {
	for circuits := range d.queue.batches() {
		if d.sealer != nil {
			d.sealer.hold(circuits)
		} else {
			d.publish(circuits, uint32(getWallTime().Unix()/(24*60*60)))
		}
	}
}

// publish unpacks circuits and stores them. One goroutine at a time may call it.
func (d *Daemon) publish(circuits []collector.Circuit, day uint32) {
	batch := &d.unpacked
	for i := range circuits {
		if d.sealer != nil && i%fetchedTogether == 0 {
			prefetch(circuits[i:min(i+fetchedTogether, len(circuits))])
		}
		c := &circuits[i]
		t := trace.Trace{
			ID: d.traceID(c), Label: c.Label, Host: c.Host, Set: c.Set, Position: c.Position, Day: day,
			Port: c.Port, SendmeInc: c.SendmeInc, Truncated: c.Truncated, Study: d.sealer != nil,
			Cells: torctl.AppendCells(batch.Alloc(c.Cells)[:0], c.Packed),
		}
		loadlog.Untag(&t)
		batch.Add(t)
		if batch.Full() || i == len(circuits)-1 {
			d.store.publish(batch.Traces)
			batch.Reset()
		}
	}
}

// traceID is random, except in a test network, where it is the key by which a
// guard's trace and an exit's are paired.
func (d *Daemon) traceID(c *collector.Circuit) string {
	if d.cfg.Tor.Mode == config.Testnet && c.Key != "" {
		return c.Key
	}
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}
