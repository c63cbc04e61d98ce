package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/torctl/torbuild"
	"github.com/cellshift/cellshift/trace"
)

const (
	token     = "0123456789abcdef"
	site      = "site.test:443"
	pageCells = 200
	// The hash is of the password, from `tor --hash-password`.
	password       = "open sesame"
	hashedPassword = "16:1C017E21E0B96B2060A134A61E4D756BE0C92D226D33140788ABAF4E29"
)

// A network is real tor, with one site and an exit set up by the sample torrc.
type network struct {
	*torlab.Network
	t *testing.T
}

func startNetwork(t *testing.T) network {
	t.Helper()
	bin, err := torbuild.Cached(t.Context(), nil)
	must(t, err)
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	sample, err := os.ReadFile("../etc/torrc")
	must(t, err)
	n, err := torlab.Start(t.Context(), torlab.Config{Tor: bin + "/tor", Nodes: []torlab.Spec{{Role: torlab.Exit, Torrc: []string{
		strings.ReplaceAll(string(sample), "/etc/tor/celltrace-token", torlab.Quote(tokenFile)),
		"HashedControlPassword " + hashedPassword,
	}}}})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })

	listener, err := n.Listen("site.test", 443)
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = conn.Write(make([]byte, pageCells*498))
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return network{n, t}
}

// load fetches the page on a new circuit marked with label, and leaves the circuit open.
func (n network) load(label string) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), 2*time.Minute)
	defer cancel()
	marker, err := torctl.MarkerHost(label, token)
	must(n.t, err)
	if _, err := n.Node("client").Dial(ctx, label, net.JoinHostPort(marker, "443")); !errors.Is(err, torlab.ErrRefused) {
		n.t.Fatal("the marker:", err)
	}
	conn, err := n.Node("client").Dial(ctx, label, site)
	must(n.t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("?"))
	must(n.t, err)
	_, err = io.ReadFull(conn, make([]byte, pageCells*498))
	must(n.t, err)
}

// closeCircuits ends the open traces, and waits until so many are on disk.
func (n network) closeCircuits(cfg config.Config, total int) {
	n.t.Helper()
	must(n.t, n.Node("client").CloseCircuits(n.t.Context()))
	nudged := time.Now()
	waitUntil(n.t, "the traces to be stored", func() bool {
		// tor can hold a DESTROY back until the next cell on its channel, which
		// an unmarked circuit supplies.
		if time.Since(nudged) > time.Second {
			if conn, err := n.Node("client").Dial(n.t.Context(), nudged.String(), site); err == nil {
				_ = conn.Close()
			}
			nudged = time.Now()
		}
		return len(stored(n.t, cfg.Shards.EntryDir)) >= total
	})
}

func TestRealTorReloadsRestartsAndOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	n := startNetwork(t)
	exit := n.Node("exit")
	contains(t, refusal(t, testConfig(t, n.Node("middle").ControlSocket)), "CellTraceMode off")

	cfg := testConfig(t, exit.ControlSocket)
	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	n.load("open across a reload")
	must(t, exit.Signal(syscall.SIGHUP))
	waitUntil(t, "tor to reload", func() bool { return strings.Contains(exit.Log(), "Received reload signal") })
	n.load("after the reload")
	n.closeCircuits(cfg, 2)

	for i, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		n.load("open when tor is " + sig.String())
		exit.Stop(sig)
		must(t, exit.Start(t.Context()))
		p.logged.waitForText(t, "attached to tor", i+2)
		n.load("after tor was " + sig.String())
		n.closeCircuits(cfg, i+3)
	}
	p.terminate()
	contains(t, p.logged.String(), "opened=6 published=4 dropped=2 open=0 shifted=4 unshifted=0 dropped_detached=2\n")

	// The rest is by password, which tor offers beside the cookie.
	cfg.Tor.PasswordFile = filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(cfg.Tor.PasswordFile, []byte("wrong"), 0o600))
	contains(t, refusal(t, cfg), "tor refused the password")
	must(t, os.WriteFile(cfg.Tor.PasswordFile, []byte(password+"\n"), 0o600))
	p = launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	n.load("before the daemon was killed")
	n.closeCircuits(cfg, 5)
	n.load("open when the daemon is killed")
	p.kill()
	p = launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	n.load("after the daemon was killed")
	n.closeCircuits(cfg, 6)
	p.terminate()

	expected := []string{
		"after the daemon was killed", "after the reload", "after tor was killed", "after tor was terminated",
		"before the daemon was killed", "open across a reload",
	}
	for _, dir := range []string{cfg.Shards.ExitDir, cfg.Shards.EntryDir} {
		var labels []string
		for _, got := range stored(t, dir) {
			labels = append(labels, got.Label)
			if got.Cells[0].Cmd != trace.CmdCreate2 || len(got.Cells) < pageCells || got.Port != 443 || got.SendmeInc != 31 {
				t.Errorf("%s: %q is not a whole load: %d cells from %+v, port %d", dir, got.Label, len(got.Cells), got.Cells[0], got.Port)
			}
		}
		slices.Sort(labels)
		if !slices.Equal(labels, expected) {
			t.Errorf("%s holds %q", dir, labels)
		}
	}
}
