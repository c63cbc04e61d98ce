package torctl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cretz/bine/control"
)

const (
	readBuffer = 256 << 10
	// maxReply bounds a reply during set-up, and how far a line is followed in
	// search of its end.
	maxReply = 4 << 20
	// pollsPerTimeout is how often tor is asked for its status before its
	// silence counts as a failure.
	pollsPerTimeout = 12
	pollCommand     = "GETINFO celltrace/dropped\r\n"
)

// A Conn is an authenticated control connection. bine handles its set-up; after
// Subscribe, Next reads from the same buffer. Only Quit and Close may be called
// while another method runs.
type Conn struct {
	wire  *wire
	lines *bufio.Reader
	bine  *control.Conn

	release string // from PROTOCOLINFO

	closed    chan struct{}
	closeOnce sync.Once
	poller    sync.WaitGroup
}

func newConn(socket net.Conn, timeout time.Duration) *Conn {
	w := &wire{Conn: socket, timeout: timeout}
	text := textproto.NewConn(w)
	text.R = bufio.NewReaderSize(w, readBuffer)
	return &Conn{wire: w, lines: text.R, bine: control.NewConn(text), closed: make(chan struct{})}
}

// Subscribe asks for the events that Next returns. tor reports only circuits
// that it begins to record after this.
func (c *Conn) Subscribe() error {
	if _, err := c.Request("SETEVENTS CELLTRACE"); err != nil {
		return err
	}
	c.wire.streaming = true
	c.poller.Go(c.poll)
	return nil
}

// poll keeps a live tor from ever being silent for long, so that Next can tell
// one that hangs from one that has nothing to record.
func (c *Conn) poll() {
	tick := time.NewTicker(c.wire.timeout / pollsPerTimeout)
	defer tick.Stop()
	for {
		if _, err := io.WriteString(c.wire, pollCommand); err != nil {
			return
		}
		select {
		case <-tick.C:
		case <-c.closed:
			return
		}
	}
}

// Next waits for the next event and stores it in e. A bad line is an event too,
// of kind Malformed; an error means that the connection is of no more use. It
// is io.EOF if tor hung up. A line that lacks its end is never delivered.
func (c *Conn) Next(e *Event) error {
	for {
		line, err := c.lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			e.Kind, e.Circuit = Malformed, 0
			return c.skipLine()
		}
		if err != nil {
			return err
		}
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
		if string(line) != "250 OK" && string(line) != "250 closing connection" {
			e.Parse(line)
			return nil
		}
	}
}

func (c *Conn) skipLine() error {
	for range maxReply / readBuffer {
		if _, err := c.lines.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return errEndless
}

// Quit asks tor to hang up once it has sent what it holds for us, so that Next
// returns those events and then io.EOF. Next fails if that takes over grace.
func (c *Conn) Quit(grace time.Duration) {
	cutoff := time.Now().Add(grace)
	c.wire.cutoff.Store(&cutoff)
	// A connection that fails here fails in Next too.
	_ = c.wire.SetDeadline(cutoff)
	_, _ = io.WriteString(c.wire, "QUIT\r\n")
}

// Close ends the connection at once, and with it any call to Next.
func (c *Conn) Close() (err error) {
	c.closeOnce.Do(func() {
		close(c.closed)
		err = c.wire.Close()
		c.poller.Wait()
	})
	return err
}

var errEndless = fmt.Errorf("the control port sent over %d MiB with no end to its reply or line", maxReply>>20)

// A wire is the socket with the limits that bine lacks.
type wire struct {
	net.Conn
	timeout   time.Duration
	streaming bool                      // set-up is over
	budget    int                       // bytes that the awaited reply may still take
	cutoff    atomic.Pointer[time.Time] // set by Quit
}

// expectReply gives one exchange a deadline and a size.
func (w *wire) expectReply() {
	w.budget = maxReply
	_ = w.SetReadDeadline(time.Now().Add(w.timeout))
}

func (w *wire) Read(p []byte) (int, error) {
	if w.streaming {
		_ = w.SetReadDeadline(time.Now().Add(w.timeout))
		// Checked after, so that the line above can't undo a concurrent Quit.
		if cutoff := w.cutoff.Load(); cutoff != nil {
			_ = w.SetReadDeadline(*cutoff)
		}
	} else if w.budget <= 0 {
		return 0, errEndless
	}
	n, err := w.Conn.Read(p)
	w.budget -= n
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("tor has stopped answering: %w", os.ErrDeadlineExceeded)
	}
	return n, err
}
