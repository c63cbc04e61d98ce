// Package stream carries traces over NATS JetStream, one message for each trace.
// docs/nats.md gives the bytes of a message.
//
// A Publisher repeats each message under one id until the server has stored it.
// A Reader reads a stream back, and hides the duplicates that the server let through.
package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/setup"
)

const (
	// RequestTimeout is how long a server may make no progress before the client reconnects.
	RequestTimeout = 10 * time.Second
	// OutageTimeout is how long a command retries during an outage.
	OutageTimeout = time.Minute
	// apiTimeout is shorter, because a cluster ignores requests during an election.
	apiTimeout = RequestTimeout / 2
)

// A conn is one connection. It never reconnects by itself, because its user must
// check what the server still has before it sends anything again.
type conn struct {
	*nats.Conn
	js     jetstream.JetStream
	ctx    context.Context // ends with the connection; its cause is the reason
	cancel context.CancelCauseFunc

	hasReceived atomic.Bool // the server has sent at least one byte
}

// Dial implements nats.CustomDialer, so that no read or write outlasts c.ctx.
func (c *conn) Dial(network, address string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: apiTimeout}).DialContext(c.ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	return watchedSocket{socket, &c.hasReceived}, nil
}

type watchedSocket struct {
	net.Conn
	hasReceived *atomic.Bool
}

func (s watchedSocket) Read(buffer []byte) (int, error) {
	n, err := s.Conn.Read(buffer)
	if n > 0 {
		s.hasReceived.Store(true)
	}
	return n, err
}

// A dialer connects to the servers of an address, and to those that they have advertised.
type dialer struct {
	Address
	discoveredServers []string
}

func (d *dialer) dial(ctx context.Context) (*conn, error) {
	options, err := d.Auth.loadOptions()
	if err != nil {
		return nil, err
	}
	c := new(conn)
	// A deadline of ctx would replace apiTimeout in each request.
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })
	context.AfterFunc(c.ctx, func() { stopWatching() })
	// rejectSecondAck subscribes to all replies to this connection, and must get no others.
	inboxPrefix := cmp.Or(d.Auth.InboxPrefix, "_INBOX") + "." + rand.Text()[:12]
	options = append(options, nats.Name("cellshift"), nats.NoReconnect(), nats.SetCustomDialer(c), nats.CustomInboxPrefix(inboxPrefix),
		nats.Timeout(apiTimeout), nats.FlusherTimeout(RequestTimeout), nats.PingInterval(RequestTimeout), nats.WriteBufferSize(256<<10),
		nats.ClosedHandler(c.handleClose), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.cancel(err) }))
	c.Conn, err = nats.Connect(strings.Join(slices.Concat(d.Servers, d.discoveredServers), ","), options...)
	if err != nil {
		err = c.explainDialError(err)
		c.cancel(err)
		return nil, err
	}
	// A cluster advertises IP addresses, which a certificate for a host name doesn't cover.
	if _, err := c.TLSConnectionState(); err != nil {
		d.discoveredServers = slices.Compact(slices.Sorted(slices.Values(append(d.discoveredServers, c.DiscoveredServers()...))))
	}

	// Both constructors fail only on an invalid option.
	timeout, window := jetstream.WithDefaultTimeout(apiTimeout), jetstream.WithPublishAsyncMaxPending(windowMessages)
	if d.Auth.Domain == "" {
		c.js, _ = jetstream.New(c.Conn, timeout, window)
	} else {
		c.js, _ = jetstream.NewWithDomain(c.Conn, d.Auth.Domain, timeout, window)
	}
	return c, nil
}

// handleClose keeps the server's last error, which may name a limit that it enforced.
func (c *conn) handleClose(closed *nats.Conn) {
	err := closed.LastError()
	if _, isNetworkError := errors.AsType[*net.OpError](err); err == nil || isNetworkError || errors.Is(err, io.EOF) {
		c.cancel(errConnectionClosed)
	} else {
		c.cancel(fmt.Errorf("%w: %w", errConnectionClosed, err))
	}
}

func (c *conn) close() {
	c.cancel(errConnectionClosed)
	c.Close()
}

func (c *conn) getStream(name string) (jetstream.Stream, error) {
	s, err := c.js.Stream(c.ctx, name)
	if err != nil {
		return nil, err
	}
	// Without a leader, a replica that lags behind may respond.
	if cluster := s.CachedInfo().Cluster; cluster != nil && len(cluster.Replicas) > 0 && cluster.Leader == "" {
		return nil, fmt.Errorf("%w: the stream has no leader", ErrUnavailable)
	}
	return s, nil
}

// A Backoff spaces out the retries during one outage. The zero value is ready for use.
type Backoff struct {
	startedAt time.Time
	delay     time.Duration
}

// Wait returns nil when the next attempt is due. It returns failure if that is a configuration
// error, or if the outage has exceeded timeout. With a timeout of 0, it fails only when ctx ends.
func (b *Backoff) Wait(ctx context.Context, failure error, timeout time.Duration) error {
	if b.startedAt.IsZero() {
		b.startedAt = time.Now()
	}
	if timeout > 0 && ctx.Err() == nil && (setup.Is(failure) || time.Since(b.startedAt) > timeout) {
		return failure
	}
	maxDelay := time.Second
	if setup.Is(failure) {
		maxDelay = RequestTimeout // the server logs each refusal
	}
	b.delay = min(2*b.delay+25*time.Millisecond, maxDelay)
	select {
	case <-ctx.Done():
	case <-time.After(b.delay):
	}
	return context.Cause(ctx)
}

// reset ends the outage, if there is one, and reports that to status.
func (b *Backoff) reset(status func(error)) {
	if !b.startedAt.IsZero() {
		*b = Backoff{}
		status(nil)
	}
}
