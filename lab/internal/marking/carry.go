package marking

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/lab/internal/socks"
)

// ErrEnded reports a stream that was still waiting when its load ended.
var ErrEnded = errors.New("the load ended before its host answered")

// Carry answers a client's request, and carries its stream until either end or the
// load closes it. The error says why the stream never connected.
func (l *Load) Carry(ctx context.Context, client net.Conn, request socks.Request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	defer client.Close()

	tor, err := l.connect(ctx, request)
	if err != nil {
		_ = socks.Answer(client, socks.NotAllowed) // the stream has failed either way
		return err
	}
	// A client that has stopped reading must not outlast its load.
	context.AfterFunc(ctx, func() { _ = client.Close() })

	optimistic := l.session.config.Optimistic
	if optimistic {
		_ = socks.Answer(client, socks.Granted) // the copying meets any failure again
	}
	// What the client sends is passed on at once, whether or not the exit has connected.
	var sending sync.WaitGroup
	var clientClosed atomic.Bool
	sending.Go(func() {
		if copyAndCount(tor, client, &l.sent) {
			clientClosed.Store(true)
		}
		_ = tor.(interface{ CloseWrite() error }).CloseWrite()
	})
	defer sending.Wait()
	defer cancel()

	status, _ := socks.ReadAnswer(tor)
	if !optimistic {
		_ = socks.Answer(client, status)
	}
	switch {
	case status == socks.Granted:
		copyAndCount(client, tor, &l.received)
		return nil
	case ctx.Err() != nil:
		return ErrEnded
	case optimistic && !clientClosed.Load():
		// tor also fails a stream that the client has abandoned, which says nothing of its host.
		// The client sees only a closed connection, which Firefox retries ten times.
		// The refusal of its first retry tells it of the failure.
		l.failedTargets.Store(request.Target(), true)
	}
	return fmt.Errorf("tor could not connect to the host (SOCKS status %d)", status)
}

// connect waits for the load to start, and sends the request to tor.
func (l *Load) connect(ctx context.Context, request socks.Request) (net.Conn, error) {
	select {
	case <-l.started:
	case <-ctx.Done():
		return nil, ErrEnded
	}
	if l.session.IsSecret(request.Host) {
		return nil, errors.New("a client may not send a marker of its own")
	}
	if l.isMarked {
		if err := l.policy.check(request); err != nil {
			return nil, err
		}
	}
	if _, failed := l.failedTargets.Load(request.Target()); failed {
		return nil, errors.New("an earlier connection to this host failed")
	}
	return l.route.sendRequest(ctx, request)
}

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyAndCount copies until either side ends, and counts as it goes. It reports whether src ended first.
func copyAndCount(dst io.Writer, src io.Reader, count *atomic.Int64) (srcEnded bool) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		n, readErr := src.Read(buffer[:])
		count.Add(int64(n))
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return false
			}
		}
		if readErr != nil {
			return true
		}
	}
}
