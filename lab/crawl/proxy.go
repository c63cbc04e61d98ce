package crawl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// Limits on a proxy.
const (
	MaxProxyLoads       = 256  // at once; a further one is refused
	MaxProxyConnections = 2048 // at once; a further one waits

	handshakeTimeout = 30 * time.Second
)

// ProxyConfig says how a proxy takes loads.
type ProxyConfig struct {
	Tor        torctl.Config // the client's control port
	Token      string        // the exit's
	Optimistic bool          // grant each request at once, so that the client sends before the exit has connected
	KeepFailed bool          // have the exit store the traces of failed loads too
	Exit       Exit          // if it has a name, the proxy ends at the first load that it has no trace of

	// A load that has credentials ends after Linger with no connection, or after Idle with no data.
	Linger, Idle time.Duration
	Timeout      time.Duration // any load that lasts this long has failed

	// These may be nil. Loaded and Refused are called one at a time.
	Ready   func()               // when the proxy takes connections
	Loaded  func(Entry)          // after each load
	Refused func(why string)     // at the first connection that is refused for each reason
	Warn    func(message string) // as in Config
	Dial    capture.DialFunc     // as in Config
	Notes   *trace.Notes         // counts the refused connections
}

// Listen listens at a Unix socket's path, or at HOST:PORT or PORT on loopback.
// Whoever can connect can have traffic recorded, so nothing else is allowed.
func Listen(address string) (net.Listener, error) {
	if strings.HasPrefix(address, "unix:") || strings.Contains(address, "/") {
		return listenUnix(strings.TrimPrefix(address, "unix:"))
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "localhost", address
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	at, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || !at.Addr().IsLoopback() {
		return nil, fmt.Errorf("%w, and %q is neither", ErrNotLocal, address)
	}
	return net.Listen("tcp", at.String())
}

// ErrNotLocal reports an address that other machines might reach.
var ErrNotLocal = errors.New("the proxy listens only on a loopback port or a Unix socket's path")

func listenUnix(path string) (net.Listener, error) {
	if path == "" || path[0] == '@' { // an abstract socket has no owner
		return nil, fmt.Errorf("%w, and %q is neither", ErrNotLocal, path)
	}
	if isDeadSocket(path) {
		_ = os.Remove(path) // if it stays, listening fails
	}
	// The file takes the socket's mode, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
		return cmp.Or(controlErr, err)
	}}
	return config.Listen(context.Background(), "unix", path)
}

// isDeadSocket reports whether path is what a killed proxy leaves.
func isDeadSocket(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != os.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// Proxy serves SOCKS 5 on a listener, which it closes, and adds each load to the
// log in the directory out. It returns without an error when the context ends.
func Proxy(ctx context.Context, listener net.Listener, out string, config ProxyConfig) (_ *Report, err error) {
	defer listener.Close()
	if _, err := torctl.MarkerHost("any", config.Token); err != nil {
		return nil, err
	}
	p := &proxy{
		config: config, report: Report{Loads: map[Outcome]int{}},
		loads: map[socks.Credentials]*proxied{}, spent: map[socks.Credentials]bool{},
		instances: map[string]int{}, refusals: map[string]bool{},
	}
	if p.watcher, err = config.Exit.watch(ctx); err != nil {
		return nil, err
	}
	defer p.watcher.close()
	if p.log, err = openJournal(out); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.log.Close()) }()
	for _, e := range p.log.entries {
		p.instances[e.Label]++
	}
	p.session, err = marking.Open(ctx, marking.Config{
		Tor: config.Tor, Token: config.Token, Optimistic: config.Optimistic, Warn: config.Warn, Dial: config.Dial,
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.session.Close()) }()
	if err := output.JobOf(ctx).MarkRecording(out); err != nil {
		return nil, err
	}
	err = p.serve(ctx, listener)
	return &p.report, err
}

type proxy struct {
	config  ProxyConfig
	session *marking.Session
	watcher *watcher

	alive   context.Context // ends when the proxy is to stop
	fail    context.CancelCauseFunc
	running sync.WaitGroup // the loads

	mu    sync.Mutex
	loads map[socks.Credentials]*proxied // those that take streams
	spent map[socks.Credentials]bool     // whatever comes with these is the rest of a load that has ended
	named *proxied                       // the load that PUT has named, which takes every connection

	logging   sync.Mutex
	log       *journal
	instances map[string]int
	refusals  map[string]bool
	report    Report
	fatal     error
}

func (p *proxy) serve(ctx context.Context, listener net.Listener) error {
	p.alive, p.fail = context.WithCancelCause(ctx)
	defer p.fail(nil)
	stop := socks.Serve(netutil.LimitListener(listener, MaxProxyConnections), p.handle)
	if p.config.Ready != nil {
		p.config.Ready()
	}
	<-p.alive.Done()

	// No load starts after this. The outcome of each depends on its connections, so they stay open until it has ended.
	p.mu.Lock()
	p.fail(nil)
	p.mu.Unlock()
	p.running.Wait()
	stop()
	return p.fatal
}

// handle tells SOCKS from HTTP by the first byte.
func (p *proxy) handle(ctx context.Context, conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // a closed connection fails its next read
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return
	}
	input := io.MultiReader(bytes.NewReader(first), conn)
	if first[0] >= 'A' && first[0] <= 'Z' {
		p.serveHTTP(conn, input)
		return
	}

	request, err := socks.Accept(struct {
		io.Reader
		io.Writer
	}{input, conn})
	if err != nil {
		p.refuse("not being a SOCKS 5 CONNECT")
		return
	}
	_ = conn.SetDeadline(time.Time{})
	l, isFirst, why := p.join(request)
	if l == nil {
		p.refuse(why)
		_ = socks.Answer(conn, socks.NotAllowed)
		return
	}
	err = l.circuit.Carry(ctx, conn, request)
	p.leave(l, isFirst, err)
}

func (p *proxy) refuse(why string) {
	p.config.Notes.Add("connections refused for "+why, 1)
	p.logging.Lock()
	defer p.logging.Unlock()
	if !p.refusals[why] && p.config.Refused != nil {
		p.config.Refused(why)
	}
	p.refusals[why] = true
}

// record logs a load that has ended. A fatal error, or a failure to log, stops the proxy.
func (p *proxy) record(e *Entry, fatal error) {
	p.logging.Lock()
	defer p.logging.Unlock()
	e.Instance, e.Attempt = p.instances[e.Label], 1
	p.instances[e.Label]++
	p.report.Planned++
	p.report.add(e)
	p.report.Succeeded = p.report.Loads[OK]

	fatal = errors.Join(fatal, p.log.add(*e))
	if p.config.Loaded != nil {
		p.config.Loaded(*e)
	}
	if fatal != nil {
		p.fatal = cmp.Or(p.fatal, fatal)
		p.fail(fatal)
	}
}
