package daemon

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/cellshift/cellshift/daemon/internal/torcheck"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/torctl"
)

const (
	// Circuits that open while the daemon is away are lost, so it retries often.
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = time.Second
	// setupRetryDelay is longer, since tor logs every connection and every failed authentication.
	setupRetryDelay = 10 * time.Second
	// quitTimeout is how long tor has to send what it holds when the daemon stops.
	quitTimeout = 2 * time.Second
)

// torConnState is the counters of the goroutine that reads from tor.
type torConnState struct {
	liveness
	attached                                              bool
	attaches, malformed, forbidden, overflow, interrupted uint64

	drops    torctl.Drops // as tor last reported them
	newDrops torctl.Drops // the part that no earlier run had been told of
	snapshot status.TorSnapshot
}

// liveness says whether the goroutine that reads from tor is moving, and why it is not attached.
type liveness struct {
	lastErr        error     // from the last attempt or connection; nil while attached
	lastProgressAt time.Time // the last attempt, or line from tor
	lastResponseAt time.Time // to the periodic request for tor's status
	lastEventAt    time.Time // the last line about a circuit; never set in a study
	isStudyOver    bool
}

// addDrops adds to newDrops what tor has counted since the last snapshot.
func (t *torConnState) addDrops(now status.TorSnapshot) {
	before := t.snapshot.Drops
	if now.SocketCreatedAt != t.snapshot.SocketCreatedAt || now.Drops.Unheard < before.Unheard || now.Drops.Circuits < before.Circuits {
		before = torctl.Drops{} // tor has restarted, and counts from 0
	}
	t.newDrops.Unheard += now.Drops.Unheard - before.Unheard
	t.newDrops.Circuits += now.Drops.Circuits - before.Circuits
	t.drops, t.snapshot = now.Drops, now
}

// getSocketCreatedAt identifies the running tor. It is 0 for a TCP port, or with no socket.
func (d *Daemon) getSocketCreatedAt() int64 {
	network, path, _ := torctl.SplitAddress(d.cfg.Tor.Control)
	if socket, err := os.Stat(path); err == nil && network == "unix" {
		return socket.ModTime().UnixNano()
	}
	return 0
}

// follow keeps exactly one connection to tor until ctx ends, and records each gap between two.
func (d *Daemon) follow(ctx context.Context) error {
	var gapStart time.Time
	var gapCause error
	endGap := func() {
		if length := time.Since(gapStart).Round(time.Millisecond); gapCause != nil && !d.cfg.IsPastStudyEnd() {
			d.store.tracker.update(func(h *status.History, now time.Time) {
				h.AddGap(status.Gap{Start: now.Add(-length).UTC(), Seconds: length.Seconds(), Cause: gapCause.Error()})
			})
		}
		gapCause = nil
	}
	defer endGap()
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		socketCreatedAt := d.getSocketCreatedAt()
		conn, err := d.attach(ctx)
		if err == nil {
			endGap()
			attachedAt := time.Now()
			if err = d.record(ctx, conn); time.Since(attachedAt) > maxRetryDelay {
				delay = minRetryDelay
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case conn != nil:
			gapStart, gapCause = time.Now(), err
			d.log.Warn("lost the connection to tor", "cause", err)
		case !setup.Is(err):
			d.log.logWaiting(d.cfg.Tor.Control, err)
		// After a study, tor may be in any mode, and there are still shards to publish.
		case !torcheck.IsPause(err) && d.Stats().Attaches == 0 && !d.cfg.IsPastStudyEnd():
			return err
		default:
			if gapCause == nil {
				gapStart = time.Now()
			}
			gapCause, delay = err, setupRetryDelay
			d.log.logErrorThrottled("cannot attach to tor, and will keep trying", err)
		}
		d.mu.Lock()
		d.tor.lastErr, d.tor.lastProgressAt = err, time.Now()
		d.mu.Unlock()
		if d.waitToRetry(ctx, delay, socketCreatedAt) {
			delay = minRetryDelay
		}
	}
}

// waitToRetry waits for delay, or less if tor restarts, which it reports.
func (d *Daemon) waitToRetry(ctx context.Context, delay time.Duration, socketCreatedAt int64) (restarted bool) {
	for deadline := time.Now().Add(delay); time.Now().Before(deadline) && !restarted && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Until(deadline), 250*time.Millisecond)):
			restarted = d.getSocketCreatedAt() != socketCreatedAt
		}
	}
	return restarted
}

// attach returns a connection on which events have begun to flow.
func (d *Daemon) attach(ctx context.Context) (*torctl.Conn, error) {
	dialConfig, err := torcheck.GetDialConfig(&d.cfg.Tor)
	if err != nil {
		return nil, err
	}
	conn, err := torctl.Dial(ctx, dialConfig)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	mode, err := conn.Mode()
	if err = torcheck.Explain(&d.cfg.Tor, err); err == nil {
		_, err = torcheck.Verify(&d.cfg, conn, mode)
	}
	if err == nil {
		err = conn.Subscribe()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

var errConnectionClosed = errors.New("tor closed the connection")

// record reads conn until it fails or ctx ends, closes it, and returns why it ended.
func (d *Daemon) record(ctx context.Context, conn *torctl.Conn) error {
	socketCreatedAt := d.getSocketCreatedAt()
	d.mu.Lock()
	d.tor.attached, d.tor.lastErr, d.tor.lastProgressAt = true, nil, time.Now()
	d.tor.attaches++
	d.mu.Unlock()
	d.log.logAttached(d.cfg.Tor.Control, d.cfg.Tor.Mode)

	defer context.AfterFunc(ctx, func() { conn.Quit(quitTimeout) })()
	var e torctl.Event
	err := conn.Next(&e)
	for ; err == nil; err = conn.Next(&e) {
		d.handle(&e, socketCreatedAt)
	}
	_ = conn.Close()

	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		err = errConnectionClosed
	} else if ctx.Err() == nil {
		d.tor.interrupted += d.collector.Counts().Open
	}
	d.tor.attached = false
	d.collector.Detach()
	return err
}

func (d *Daemon) handle(e *torctl.Event, socketCreatedAt int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tor.lastProgressAt = time.Now()
	if e.Kind == torctl.Status {
		d.tor.lastResponseAt = d.tor.lastProgressAt
	} else if d.sealer == nil {
		d.tor.lastEventAt = d.tor.lastProgressAt
	}
	circuit := d.collector.Add(e)
	switch {
	case e.Kind == torctl.Malformed:
		d.tor.malformed++
	case e.Kind == torctl.Status:
		if e.Over && !d.tor.isStudyOver {
			d.log.Warn(torcheck.StudyOver)
		}
		d.tor.isStudyOver = e.Over
		d.tor.addDrops(status.TorSnapshot{SocketCreatedAt: socketCreatedAt, Drops: e.Drops})
	case circuit == nil:
	case !isAllowed(&d.cfg, circuit):
		d.tor.forbidden++
	default:
		d.mu.Unlock()
		queued := d.queue.put(circuit)
		d.mu.Lock()
		if !queued {
			d.tor.overflow++
		}
	}
}
