package replay

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/trace"
)

// patience bounds the wait for a stream to connect, and for bytes that are overdue.
const patience = time.Minute

// A Stream is both ends of a connection through tor.
type Stream struct {
	client, server net.Conn
	payload        Payload

	connected time.Time     // when the client learned of it
	oneWay    time.Duration // how long that news took
}

// Connect dials the listener through tor. The caller closes the client, and then the server.
func Connect(ctx context.Context, dial func(context.Context) (net.Conn, error), listener net.Listener, p Payload) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &Stream{payload: p}
	var accepted time.Time
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	group.Go(func() (err error) {
		s.server, err = listener.Accept()
		accepted = time.Now()
		return err
	})
	group.Go(func() (err error) {
		s.client, err = dial(ctx)
		s.connected = time.Now()
		return err
	})
	if err := group.Wait(); err != nil {
		s.close()
		return nil, err
	}
	s.oneWay = s.connected.Sub(accepted)
	return s, nil
}

// CloseClient ends the stream.
func (s *Stream) CloseClient() {
	if s.client != nil {
		_ = s.client.Close()
	}
}

// CloseServer releases the other end.
func (s *Stream) CloseServer() {
	if s.server != nil {
		_ = s.server.Close()
	}
}

func (s *Stream) close() {
	s.CloseClient()
	s.CloseServer()
}

// Play returns when every cell of the script has arrived.
func (s *Stream) Play(ctx context.Context, script *Script) (skips Skips, err error) {
	for i, act := range script.acts {
		began := time.Now()
		if err := s.playAct(ctx, act); err != nil {
			return nil, err
		}
		if i == len(script.acts)-1 {
			break
		}
		ended := time.Now()
		if err := sleepUntil(ctx, ended.Add(quietTime)); err != nil {
			return nil, err
		}
		due := script.acts[i+1][0].Time - act[0].Time
		skips = append(skips, skip{
			at:     (ended.Sub(s.connected) + quietTime/2).Microseconds(),
			length: max(0, due-time.Since(began).Microseconds()),
		})
	}
	return skips, nil
}

// playAct sets the server's clock behind the client's by the path's delay, so
// that on a steady path the exit sees each cell when the trace has it.
func (s *Stream) playAct(parent context.Context, act []trace.Cell) error {
	group, ctx := errgroup.WithContext(parent)
	// Closing both ends frees the goroutines that are blocked.
	stop := context.AfterFunc(parent, s.close)
	defer stop()
	abort := func(err error) error {
		if err != nil {
			s.close()
		}
		return err
	}

	start := time.Now()
	end := start.Add(time.Duration(act[len(act)-1].Time-act[0].Time) * time.Microsecond)
	serverStart := make(chan time.Time, 1)
	startServer := sync.OnceFunc(func() { serverStart <- time.Now() })
	if act[0].Dir == trace.ToClient {
		// No cell of the client's can start the server's clock.
		serverStart <- start.Add(s.oneWay)
		startServer = func() {}
	}

	up, down := burstsOf(act, trace.ToServer), burstsOf(act, trace.ToClient)
	group.Go(func() error { return abort(s.send(ctx, s.client, up, trace.ToServer, start)) })
	group.Go(func() error { return abort(receive(s.server, s.total(up, trace.ToServer), end, startServer)) })
	group.Go(func() error { return abort(receive(s.client, s.total(down, trace.ToClient), end, func() {})) })
	group.Go(func() error {
		select {
		case start := <-serverStart:
			return abort(s.send(ctx, s.server, down, trace.ToClient, start))
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return group.Wait()
}

func (s *Stream) total(bursts []burst, dir int8) (bytes int) {
	for _, b := range bursts {
		bytes += s.payload.bytes(b.cells, dir)
	}
	return bytes
}

func (s *Stream) send(ctx context.Context, conn net.Conn, bursts []burst, dir int8, start time.Time) error {
	var zeros []byte
	for _, b := range bursts {
		size := s.payload.bytes(b.cells, dir)
		if size > len(zeros) {
			zeros = make([]byte, size)
		}
		if err := sleepUntil(ctx, start.Add(b.at)); err != nil {
			return err
		}
		if _, err := conn.Write(zeros[:size]); err != nil {
			return err
		}
	}
	return nil
}

// receive reads size bytes, the last of which are due at end, and calls arrived after each read.
func receive(conn net.Conn, size int, end time.Time, arrived func()) error {
	buf := make([]byte, 32<<10)
	for size > 0 {
		if err := conn.SetReadDeadline(time.Now().Add(max(0, time.Until(end)) + patience)); err != nil {
			return err
		}
		n, err := io.ReadAtLeast(conn, buf, 1)
		if err != nil {
			return fmt.Errorf("the stream broke off with %d bytes to go: %w", size, err)
		}
		size -= n
		arrived()
	}
	return nil
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
