package marking

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/torctl"
)

// markerTimeout bounds the building of a circuit and one round trip on it.
const markerTimeout = 30 * time.Second

// The exit's replies to a marker, as tor's STREAM events name them. See docs/protocol.md.
const (
	replyPlain              = "DONE"
	replyRefused            = "NOTDIRECTORY"
	replyNoListener         = "TIMEOUT"
	replyCommitted          = "CONNRESET"
	replyCommittedTruncated = "CONNECTREFUSED"
	replyRecording          = "CONNECTED"
	replyUnpatched          = "RESOLVEFAILED"
)

var (
	errUnreachable = fmt.Errorf("%w: the pinned exit did not reply to a marker; check that it is up and in the consensus", ErrUnavailable)
	errNoCircuit   = fmt.Errorf("%w: the client built no circuit to the pinned exit", ErrUnavailable)
	errRefused     = fmt.Errorf("%w: the exit refused the token; check the token, and that CellTraceMode is consent", ErrNotRecorded)
	errNoListener  = fmt.Errorf("%w: no daemon is reading the exit's events; run `cellshift doctor` on the exit", ErrNotRecorded)
	errUnpatched   = fmt.Errorf("%w: the pinned exit does not run the patched tor; run `cellshift doctor` on the exit", ErrNotRecorded)
)

// newReplyError returns the error for a reply that does not mean success.
func newReplyError(reply string) error {
	switch reply {
	case replyRefused:
		return errRefused
	case replyNoListener:
		return errNoListener
	case replyUnpatched:
		return errUnpatched
	}
	return errUnreachable
}

// sendMarker requests a marker host, and returns the exit's reply, or "" if there
// was none. The stream stays open until the route closes. Errors never name the
// host, which may hold the token.
func (r *route) sendMarker(ctx context.Context, request socks.Request) (reply string, err error) {
	replies := make(chan string, 1)
	r.client.routesMu.Lock()
	r.markerStream, r.markerReply = "", replies
	r.client.routesMu.Unlock()

	if _, err := r.sendRequest(r.open, request); err != nil {
		return "", err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-time.After(markerTimeout):
		return "", nil
	case <-r.client.alive.Done():
		return "", context.Cause(r.client.alive)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// openRoute returns a pinned route whose first stream will go to exit. tor chooses
// its circuit if it can. Once tor rejects the pinned exit, it soon also reports
// that it lacks directory information.
func (c *client) openRoute(ctx context.Context, exit string) (*route, error) {
	if c.checkDirectoryInfo() == nil && !c.rejectsExit.Load() {
		return c.newRoute(true), nil
	}
	if c.config.Conflux {
		return nil, fmt.Errorf("%w: the client can build no conflux set; "+
			"restart it if the exit has restarted or run out of resources", ErrUnavailable)
	}
	r, err := c.buildRoute(ctx, exit)
	if err == nil {
		c.warnOfOwnPaths.Do(func() {
			c.config.Warn("the client builds no circuit to the exit by itself, so cellshift chooses the paths until the client restarts")
		})
	}
	return r, err
}

// buildRoute returns a route that is pinned to a new circuit to exit.
func (c *client) buildRoute(ctx context.Context, exit string) (*route, error) {
	path, err := c.choosePath(exit)
	if err != nil {
		return nil, err
	}
	circuitID, err := c.buildCircuit(ctx, path, "general")
	if err != nil {
		return nil, err
	}
	r := c.newRoute(true)
	r.pinTo(circuitID)
	return r, nil
}

// A probedExit is an exit that is known to be patched.
type probedExit struct {
	fingerprint    string
	supportsCommit bool
}

// probe sends a marker that has no token, to see that it takes a circuit of this
// very tor to exit, which answers it without asking DNS. It sends none if that exit
// has accepted every marker since the last probe.
func (c *client) probe(ctx context.Context, exit string, port uint16) (*probedExit, error) {
	select {
	case c.probeLock <- struct{}{}:
		defer func() { <-c.probeLock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if probed := c.probedExit.Load(); probed != nil && probed.fingerprint == exit {
		return probed, nil
	}

	probed, err := c.sendProbe(ctx, exit, port)
	if errors.Is(err, errNoCircuit) {
		probed, err = c.retryProbe(ctx, exit, port)
	}
	if err != nil {
		return nil, err
	}
	if !probed.supportsCommit {
		c.config.Warn("the exit runs an earlier patch, which confirms no token and stores failed loads too; " +
			"upgrade it, or use --recorded here and --only-loads on its traces")
	}
	c.probedExit.Store(probed)
	return probed, nil
}

// retryProbe tells an exit that is down from one that tor began to reject before this session.
func (c *client) retryProbe(ctx context.Context, exit string, port uint16) (*probedExit, error) {
	r, err := c.buildRoute(ctx, exit)
	if err != nil {
		return nil, err
	}
	r.close()
	probed, err := c.sendProbe(ctx, exit, port) // the exit may have come up meanwhile
	if !errors.Is(err, errNoCircuit) {
		return probed, err
	}
	c.rejectsExit.Store(true)
	return c.sendProbe(ctx, exit, port)
}

func (c *client) sendProbe(ctx context.Context, exit string, port uint16) (*probedExit, error) {
	r, err := c.openRoute(ctx, exit)
	if err != nil {
		return nil, err
	}
	defer r.close()
	reply, err := r.sendMarker(ctx, socks.Request{Host: torctl.ProbeHost, Port: port})
	if err != nil {
		return nil, err
	}
	circ, err := r.getCircuit()
	switch {
	case r.getCircuitID() == anyCircuit:
		return nil, errNoCircuit
	case errors.Is(err, ErrSplit):
		return nil, errUnreachable
	case err != nil:
		return nil, err
	case !circ.endsAt(exit):
		return nil, fmt.Errorf("%w: the client chose another exit than the pinned %s", ErrNotRecorded, exit)
	}
	switch reply {
	case replyRefused, replyPlain:
		return &probedExit{fingerprint: exit, supportsCommit: reply == replyRefused}, nil
	case replyRecording, replyCommittedTruncated, replyNoListener:
		return nil, errUnpatched // its resolver invents addresses
	}
	return nil, newReplyError(reply)
}
