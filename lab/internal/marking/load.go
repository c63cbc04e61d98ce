package marking

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/torctl"
)

// The interval between attempts to start a load during an outage doubles within these bounds.
const minRetryInterval, maxRetryInterval = 500 * time.Millisecond, 15 * time.Second

// ErrOnion reports a load that can't be marked.
var ErrOnion = errors.New("an onion service has no exit")

// IsOnion reports whether a host is an onion service.
func IsOnion(host string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(host), "."), ".onion")
}

// IsOutage reports whether err describes the client or the exit, and not the page.
func IsOutage(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrNotRecorded)
}

// A Load is the streams that share one fresh circuit. They wait until Start
// has succeeded, as the marker must be the circuit's first stream. Only Carry and
// Bytes may be called concurrently with other methods.
type Load struct {
	session *Session

	started      chan struct{}
	open         context.Context // ends at Close
	closeStreams context.CancelFunc

	// These are set by Start.
	route       *route
	policy      exitPolicy // applies only to a marked load
	port        uint16
	isMarked    bool
	needsCommit bool

	sent, received atomic.Int64
	failedTargets  sync.Map // the "host:port" of each optimistic stream that never connected

	closedCircuits []circuit
}

// NewLoad returns a load that has no circuit yet. The caller must Close it.
func (s *Session) NewLoad() *Load {
	l := &Load{session: s, started: make(chan struct{})}
	l.open, l.closeStreams = context.WithCancel(context.Background())
	return l
}

// Start marks a circuit with label and the port of first, the load's first request,
// and lets its streams through. With an empty label it marks nothing, and tor
// chooses the circuits. It retries during an outage, until ctx ends.
func (l *Load) Start(ctx context.Context, label string, first socks.Request) error {
	s := l.session
	var outage error
	for interval := minRetryInterval; ; interval = min(2*interval, maxRetryInterval) {
		err := l.tryStart(ctx, label, first)
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), outage)
		}
		// A second plain marker would leave a stub under the load's id.
		if !IsOutage(err) || s.IsMisconfigured(err) || l.isMarked {
			return err
		}
		outage = err
		if !s.inOutage.Swap(true) {
			s.config.Warn(fmt.Sprintf("waiting, because %v", err))
		}
		if err := Sleep(ctx, interval); err != nil {
			return errors.Join(err, outage)
		}
	}

	if label != "" {
		s.hasStarted.Store(true)
	}
	if (label != "" || s.config.Token == "") && s.inOutage.Swap(false) {
		s.config.Warn("the outage has ended")
	}
	close(l.started)
	return nil
}

func (l *Load) tryStart(ctx context.Context, label string, first socks.Request) error {
	l.closeRoute()
	c, err := l.session.prepareClient(ctx)
	if err != nil {
		return err
	}
	if label != "" {
		return l.mark(ctx, c, label, first)
	}
	if err := c.checkDirectoryInfo(); err != nil {
		return err
	}
	l.route = c.newRoute(false)
	return c.linkConfluxSet(ctx)
}

func (l *Load) mark(ctx context.Context, c *client, label string, first socks.Request) error {
	s := l.session
	exit, err := c.getPinnedExit() // a reload may have changed it
	if err != nil {
		return err
	}
	if l.policy, err = c.getExitPolicy(exit); err != nil {
		return err
	}
	if err := l.policy.check(first); err != nil {
		return err
	}
	probed, err := c.probe(ctx, exit, first.Port)
	if err != nil {
		return err
	}

	l.port, l.needsCommit = first.Port, probed.supportsCommit && !s.config.PlainMarkers
	formatHost, expectedReply := torctl.LoadMarkerHost, replyRecording
	if !l.needsCommit {
		formatHost, expectedReply = torctl.MarkerHost, replyPlain
		if err := s.preventSweep(); err != nil {
			return err
		}
	}
	host, err := formatHost(label, s.config.Token)
	if err != nil {
		return err
	}
	if l.route, err = c.openRoute(ctx, exit); err != nil {
		return err
	}
	if err := c.linkConfluxSet(ctx); err != nil {
		return err
	}

	reply, err := l.route.sendMarker(ctx, socks.Request{Host: host, Port: l.port})
	l.isMarked = reply == expectedReply || !l.needsCommit && l.route.getCircuitID() != anyCircuit
	if err == nil && reply != expectedReply {
		c.probedExit.Store(nil) // the exit may now run another tor
		return newReplyError(reply)
	}
	return err
}

// IsMarked reports whether the exit may have accepted the marker, even if Start then failed.
func (l *Load) IsMarked() bool { return l.isMarked }

// Bytes returns how much the load's streams have sent and received so far.
func (l *Load) Bytes() (sent, received int64) { return l.sent.Load(), l.received.Load() }

// WithCircuit returns a context that also ends when a started load loses its circuit or its client.
func (l *Load) WithCircuit(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	alive := l.route.alive
	stop := context.AfterFunc(alive, func() { cancel(context.Cause(alive)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Check reports an error unless the client of a started load still runs, and the
// marked circuit, if there is one, is still open and has carried every stream.
func (l *Load) Check() error {
	// The request also finds a closed circuit or client whose event is still in flight.
	_, err := l.route.getCircuit()
	if l.route.alive.Err() != nil {
		return context.Cause(l.route.alive)
	}
	if errors.Is(err, ErrSplit) && !l.isMarked {
		return nil
	}
	return err
}

// Commit tells the exit that a started load has succeeded, which ends its trace. The
// daemon discards the trace of any other load. It reports whether the trace is truncated.
func (l *Load) Commit(ctx context.Context) (truncated bool, err error) {
	if !l.needsCommit {
		return false, nil
	}
	ctx = context.WithoutCancel(ctx) // only the reply tells whether there is a trace
	if _, err := l.session.prepareClient(ctx); err != nil {
		return false, err
	}
	reply, err := l.route.sendMarker(ctx, socks.Request{Host: torctl.CommitHost, Port: l.port})
	switch reply {
	case replyCommitted, replyCommittedTruncated:
		return reply == replyCommittedTruncated, nil
	case replyNoListener:
		return false, errNoListener
	}
	return false, errors.Join(fmt.Errorf("%w: the exit did not confirm the commit", ErrNotRecorded), err)
}

// Close closes the load's circuits, and then its streams. In the other order, each
// trace would end with the client's END cells, and with replies that never reach the guard.
func (l *Load) Close() {
	l.closeRoute()
	l.closeStreams()
}

func (l *Load) closeRoute() {
	if l.route != nil && l.route.open.Err() == nil {
		l.closedCircuits = l.route.close()
	}
}

// Flush builds and closes an empty circuit along each path that Close has closed,
// if only a DESTROY ends the load's trace: tor can hold that until a link's next
// cell. A failure costs only that delay, so none is reported.
func (l *Load) Flush(ctx context.Context) {
	if !l.isMarked || l.needsCommit {
		return
	}
	c := l.route.client
	for _, circ := range l.closedCircuits {
		if id, err := c.buildCircuit(ctx, circ.path, "controller"); err == nil {
			_, _ = c.request("CLOSECIRCUIT " + id)
		}
	}
}
