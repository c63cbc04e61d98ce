// Package streamtest runs real nats-server processes on loopback, for tests
// that kill them.
package streamtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Release is a build of nats-server.
type Release string

// The releases that the tests run.
const (
	Current Release = "current" // the version in go.mod
	Debian  Release = "debian"  // Debian's package, which `make test` unpacks
)

// Releases lists them all.
var Releases = []Release{Current, Debian}

// current lets the go command build the server, and keep it in its cache.
var current = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("env", "CGO_ENABLED=0", "go", "tool", "-n", "nats-server").Output()
})

func (r Release) path(tb testing.TB) string {
	tb.Helper()
	if r == Current {
		path, err := current()
		must(tb, err)
		return strings.TrimSpace(string(path))
	}
	_, here, _, _ := runtime.Caller(0)
	for _, path := range []string{filepath.Join(here, "../../../bin/nats-server"), "/usr/sbin/nats-server"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	tb.Skip("Debian's nats-server is missing; `make test` fetches it")
	return ""
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A Server is one nats-server with JetStream. It ends with the test.
type Server struct {
	URL   string
	Name  string
	Store string // its directory of streams

	tb      testing.TB
	program string
	config  string
	lines   []string
	address string
	cmd     *exec.Cmd

	tlsFirst bool
	roots    *x509.CertPool
}

// getFreeAddress has a loopback address to itself, so nothing else takes the port
// while the server is down.
func getFreeAddress(tb testing.TB) string {
	tb.Helper()
	pid := os.Getpid()
	l, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:0", 1+pid>>8%250, pid%256, 1+hosts.Add(1)%250))
	must(tb, err)
	defer l.Close()
	return l.Addr().String()
}

var hosts atomic.Uint32

func newServer(tb testing.TB, release Release, name string, lines []string) *Server {
	tb.Helper()
	dir := tb.TempDir()
	s := &Server{
		Name: name, Store: filepath.Join(dir, "store"),
		tb: tb, program: release.path(tb), config: filepath.Join(dir, "nats.conf"), address: getFreeAddress(tb),
	}
	s.URL = "nats://" + s.address
	s.lines = []string{fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q }", name, s.address, s.Store)}
	s.lines = append(s.lines, lines...)
	tb.Cleanup(s.Kill)
	return s
}

// Start runs a server with these further lines in its config.
func Start(tb testing.TB, release Release, lines ...string) *Server {
	tb.Helper()
	s := newServer(tb, release, "single", lines)
	s.Restart()
	return s
}

// Restart starts the server, killing it first if it runs, and returns when it listens.
// Any lines are added to its config.
func (s *Server) Restart(lines ...string) {
	s.tb.Helper()
	s.Kill()
	s.lines = append(s.lines, lines...)
	must(s.tb, os.WriteFile(s.config, []byte(strings.Join(s.lines, "\n")+"\n"), 0o600))
	s.cmd = exec.Command(s.program, "-c", s.config)
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(s.tb, s.cmd.Start())
	WaitUntil(s.tb, "nats-server to listen", func() bool {
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return false
		}
		defer conn.Close()
		// Only a response tells: a child that is being forked can still hold getFreeAddress's socket.
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		if s.tlsFirst {
			return tls.Client(conn, &tls.Config{RootCAs: s.roots, ServerName: s.getHost()}).Handshake() == nil
		}
		_, err = conn.Read(make([]byte, 1))
		return err == nil
	})
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Freeze stops the server with SIGSTOP, and returns once all of its threads have stopped.
func (s *Server) Freeze() {
	s.tb.Helper()
	must(s.tb, s.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(s.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(s.tb, err)
}

// Signal sends the running server a signal, such as SIGCONT.
func (s *Server) Signal(signal os.Signal) { must(s.tb, s.cmd.Process.Signal(signal)) }

// OnEachRelease runs a test in parallel against a new server of each release,
// with these further lines in its config.
func OnEachRelease(t *testing.T, test func(*testing.T, *Server), lines ...string) {
	t.Parallel()
	for _, release := range Releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, Start(t, release, lines...))
		})
	}
}

// Account returns the config that puts every client in an account with these JetStream limits.
func Account(limits string) string {
	return "accounts { A { users: [{user: u, password: p}], jetstream { " + limits + " } } }\nno_auth_user: u"
}

// Limit restarts the server with these limits on JetStream as a whole.
func (s *Server) Limit(limits string) {
	s.tb.Helper()
	s.Restart(fmt.Sprintf("jetstream { store_dir: %q, limits { %s } }", s.Store, limits))
}

// Client returns a plain nats.go client that reconnects by itself.
func (s *Server) Client(options ...nats.Option) jetstream.JetStream {
	s.tb.Helper()
	options = append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(time.Minute))
	conn, err := nats.Connect(s.URL, options...)
	must(s.tb, err)
	s.tb.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(s.tb, err)
	return js
}

// Info describes a stream. It is empty while the stream is missing or doesn't answer.
func Info(js jetstream.JetStream, name string) jetstream.StreamInfo {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s, err := js.Stream(ctx, name); err == nil {
		return *s.CachedInfo()
	}
	return jetstream.StreamInfo{}
}

// WaitUntil polls until ready, and fails the test after two minutes.
func WaitUntil(tb testing.TB, what string, ready func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !ready(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("gave up waiting for", what)
		}
	}
}
