package torlab

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"sync"
)

// A Dialer makes connections through a client. It speaks SOCKS 4a, whose
// single exchange lets data follow the request at once.
type Dialer struct {
	Client *Node
	// Isolation is the SOCKS user name. Streams share a circuit only if they
	// share it.
	Isolation string
	// Optimistic returns from DialContext before the exit has connected, so
	// that the first DATA follows BEGIN. A refusal then shows in Read.
	Optimistic bool
}

// Dial connects through a client to "host:port", as a Dialer does.
func (node *Node) Dial(ctx context.Context, isolation, address string) (net.Conn, error) {
	return Dialer{Client: node, Isolation: isolation}.DialContext(ctx, "tcp", address)
}

// DialContext connects to "host:port". The exit resolves the host.
func (d Dialer) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the port in %q is not a number up to %d", address, math.MaxUint16)
	}
	raw, err := new(net.Dialer).DialContext(ctx, "unix", d.Client.SocksSocket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := &socksConn{Conn: raw, granted: sync.OnceValue(func() error {
		var reply [8]byte
		if _, err := io.ReadFull(raw, reply[:]); err != nil {
			return fmt.Errorf("connecting to %s through tor: %w", address, err)
		}
		if reply[1] != 0x5a {
			return fmt.Errorf("connecting to %s: %w", address, ErrRefused)
		}
		return nil
	})}
	request := binary.BigEndian.AppendUint16([]byte{4, 1}, uint16(port))
	_, err = raw.Write(fmt.Appendf(request, "\x00\x00\x00\x01%s\x00%s\x00", d.Isolation, host))
	if err == nil && !d.Optimistic {
		err = conn.granted()
	}
	if err != nil {
		_ = raw.Close()
		return nil, errors.Join(context.Cause(ctx), err)
	}
	return conn, nil
}

// ErrRefused reports a stream that tor ended before it was connected.
var ErrRefused = errors.New("tor refused the stream")

type socksConn struct {
	net.Conn
	granted func() error
}

func (c *socksConn) Read(p []byte) (int, error) {
	if err := c.granted(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
