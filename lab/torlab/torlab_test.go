package torlab_test

import (
	"errors"
	"io"
	"net"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tor(t *testing.T) string {
	t.Helper()
	bin, err := torbuild.Cached(t.Context(), io.Discard)
	check(t, err)
	return filepath.Join(bin, "tor")
}

func roundTrip(t *testing.T, conn net.Conn) time.Duration {
	t.Helper()
	began := time.Now()
	_, err := conn.Write([]byte("ping"))
	check(t, err)
	got := make([]byte, 4)
	_, err = io.ReadFull(conn, got)
	check(t, err)
	if string(got) != "ping" {
		t.Fatalf("the echo was %q", got)
	}
	return time.Since(began)
}

func TestNetwork(t *testing.T) {
	binary := tor(t)
	scratch, err := os.MkdirTemp("/tmp", `a "b" #c `) //nolint:usetesting // t.TempDir is too long to be used
	check(t, err)
	defer os.RemoveAll(scratch)
	t.Setenv("TMPDIR", scratch)

	ctx := t.Context()
	n, err := torlab.Start(ctx, torlab.Config{Tor: binary, Delays: true, Nodes: []torlab.Spec{
		{Name: "exit1", Role: torlab.Exit},
		{Name: "exit2", Role: torlab.Exit, Torrc: []string{"ContactInfo second"}},
		{Role: torlab.Client, Path: []string{"exit2"}},
	}})
	check(t, err)
	defer n.Close()
	client, guard, exit := n.Node("client"), n.Node("guard"), n.Node("exit2")

	listener, err := n.Listen("Echo.test", 7)
	check(t, err)
	defer listener.Close()
	peers := make(chan string, 16)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			peers <- conn.RemoteAddr().(*net.TCPAddr).IP.String()
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	dial := func(t *testing.T, isolation string) net.Conn {
		conn, err := client.Dial(ctx, isolation, "echo.test:7")
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		if peer := <-peers; peer != exit.Addr.String() {
			t.Errorf("the stream left from %s, not from the pinned exit", peer)
		}
		return conn
	}

	t.Run("isolation", func(t *testing.T) {
		for _, isolation := range []string{"a", "b", "a"} {
			roundTrip(t, dial(t, isolation))
		}
		if circuits, err := client.Circuits(ctx); err != nil || len(circuits) != 2 {
			t.Errorf("circuits %v, error %v", circuits, err)
		}
		check(t, client.CloseCircuits(ctx))
		if circuits, err := client.Circuits(ctx); err != nil || len(circuits) != 0 {
			t.Errorf("after closing: circuits %v, error %v", circuits, err)
		}
	})
	t.Run("unknown host", func(t *testing.T) {
		if _, err := client.Dial(ctx, "c", "missing.test:7"); !errors.Is(err, torlab.ErrRefused) {
			t.Errorf("got %v", err)
		}
		if !slices.Contains(n.Lookups(), "missing.test") {
			t.Errorf("lookups: %v", n.Lookups())
		}
	})
	t.Run("delays", func(t *testing.T) {
		conn := dial(t, "d")
		for _, link := range [][2]*torlab.Node{{client, guard}, {exit, n.Node("middle")}} {
			n.SetDelay(link[0], link[1], torlab.Delay{Latency: 200 * time.Millisecond})
			defer n.SetDelay(link[0], link[1], torlab.Delay{})
		}
		if took := roundTrip(t, conn); took < 400*time.Millisecond {
			t.Errorf("the round trip took %v", took)
		}
	})
	t.Run("control", func(t *testing.T) {
		if got, err := exit.Ask(ctx, "GETCONF ContactInfo"); got != "ContactInfo=second" {
			t.Errorf("got %q, %v", got, err)
		}
		var refusal *textproto.Error
		if _, err := exit.Info(ctx, "nonsense"); !errors.As(err, &refusal) || refusal.Code != 552 {
			t.Errorf("got %v", err)
		}
		for _, node := range n.Nodes(torlab.Authority, torlab.Guard, torlab.Middle, torlab.Exit, torlab.Client) {
			got, err := node.Ask(ctx, "GETCONF DirAuthority")
			if strings.Count(got, "DirAuthority=") != 1 || !strings.Contains(got, n.Node("authority").Fingerprint) {
				t.Errorf("%s knows %q, %v", node.Name, got, err)
			}
		}
	})
	t.Run("restart", func(t *testing.T) {
		before := exit.Pid()
		check(t, exit.Restart(ctx))
		if exit.Pid() == before {
			t.Error("the pid is the same")
		}
		roundTrip(t, dial(t, "e"))
	})
	t.Run("watch", func(t *testing.T) {
		check(t, guard.Signal(syscall.SIGKILL))
		if err := n.Watch(ctx); err == nil || !strings.HasPrefix(err.Error(), "guard: tor ended (signal: killed)") {
			t.Errorf("got %v", err)
		}
	})

	check(t, n.Close())
	if left, _ := os.ReadDir(scratch); len(left) > 0 || !strings.HasPrefix(exit.Dir, scratch) || syscall.Kill(exit.Pid(), 0) == nil {
		t.Errorf("after Close: files %v of %s, or process %d", left, exit.Dir, exit.Pid())
	}
}

func TestStartNamesTheCause(t *testing.T) {
	for expected, spec := range map[string]torlab.Spec{
		"Unknown option 'Nonsense'": {Role: torlab.Guard, Torrc: []string{"Nonsense 1"}},
		"must be unique":            {Role: torlab.Guard, Name: "exit"},
		"unknown role":              {Role: "bridge"},
		"which is no node":          {Role: torlab.Client, Path: []string{"nobody"}},
		"/no/such/tor":              {Role: torlab.Exit, Tor: "/no/such/tor"},
	} {
		n, err := torlab.Start(t.Context(), torlab.Config{Tor: tor(t), Nodes: []torlab.Spec{spec}})
		if err == nil {
			_ = n.Close()
		}
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected %q, got %v", expected, err)
		}
	}
}
