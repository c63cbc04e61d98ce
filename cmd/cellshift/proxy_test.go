package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	xproxy "golang.org/x/net/proxy"

	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

const proxyToken = "k3y0fth3t3st5678abcdefgh12345678"

// A consentLab is a network whose exit records marked loads in dir/exit, and whose one site is web.test.
type consentLab struct {
	*testing.T
	dir    string
	client *torlab.Node
}

func (c consentLab) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c consentLab) await(what string, ready func() bool) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	c.must(c.client.Await(ctx, what, ready))
}

func startConsentLab(t *testing.T) consentLab {
	c := consentLab{T: t, dir: t.TempDir()}
	bin, err := torbuild.Cached(t.Context(), t.Output())
	c.must(err)
	tokenFile := filepath.Join(c.dir, "token")
	c.must(os.WriteFile(tokenFile, []byte(proxyToken), 0o600))
	socksDir := t.TempDir()
	c.must(os.Chmod(socksDir, 0o700))
	network, err := torlab.Start(t.Context(), torlab.Config{Tor: filepath.Join(bin, "tor"), Nodes: []torlab.Spec{
		{Role: torlab.Exit, Torrc: []string{
			"CellTraceMode consent", "SafeLogging 1", "CellTraceTokenFile " + torlab.Quote(tokenFile), "ExitPolicy reject *:25, accept *:*",
		}},
		// The proxy runs outside the network's namespace, so this SocksPort is a socket and not a port.
		{Role: torlab.Client, Stock: true, Torrc: []string{
			"SocksPort unix:" + filepath.Join(socksDir, "s"), "CookieAuthentication 1",
			"ExitNodes " + torlab.ExitFingerprint, "StrictNodes 1",
		}},
	}})
	c.must(err)
	t.Cleanup(func() { c.must(network.Close()) })
	c.client = network.Node("client")

	// A client with FetchUselessDescriptors has this too, but only after a while.
	key := "desc/id/" + network.Node("exit").Fingerprint
	descriptor, err := network.Node("authority").Info(t.Context(), key)
	c.must(err)
	_, err = c.client.Ask(t.Context(), "+POSTDESCRIPTOR\r\n"+strings.TrimSpace(descriptor)+"\r\n.")
	c.must(err)
	_, err = c.client.Info(t.Context(), key)
	c.must(err)

	listener, err := network.Listen("web.test", 443)
	c.must(err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "a page")
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })

	cfg := config.Default()
	cfg.Tor.Control, cfg.Tor.Mode = network.Node("exit").ControlSocket, config.Consent
	cfg.Shards.ExitDir, cfg.Shards.EntryDir, cfg.Shards.Reserve = filepath.Join(c.dir, "exit"), filepath.Join(c.dir, "entry"), 0
	d, err := daemon.New(cfg, slog.New(slog.DiscardHandler))
	c.must(err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := d.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	c.await("the daemon to attach", func() bool { return d.Stats().Attached })
	return c
}

func (c consentLab) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Context(), "cellshift", args...)
	cmd.Dir = c.dir
	return cmd
}

// startProxy returns once the proxy listens. Its loads last until it ends. wait returns the rest of its messages.
func (c consentLab) startProxy(out string) (cmd *exec.Cmd, wait func() string) {
	cmd = c.command("proxy", out, "--token-file", "token", "--control", c.client.ControlSocket, "--listen", "./socks", "--linger", "1m")
	pipe, err := cmd.StderrPipe()
	c.must(err)
	c.must(cmd.Start())
	messages := bufio.NewReader(pipe)
	first, _ := messages.ReadString('\n')
	if !strings.Contains(first, "listening on") {
		c.Fatalf("the proxy said %q", first)
	}
	return cmd, func() string {
		rest, _ := io.ReadAll(messages)
		_ = cmd.Wait() // the caller checks the status
		return string(rest)
	}
}

func (c consentLab) fetch(user, password, target string) error {
	dialer, err := xproxy.SOCKS5("unix", filepath.Join(c.dir, "socks"), &xproxy.Auth{User: user, Password: password}, xproxy.Direct)
	c.must(err)
	conn, err := dialer.Dial("tcp", target)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

func (c consentLab) reloadClient() {
	c.must(c.client.Signal(syscall.SIGHUP))
	c.await("the reload", func() bool {
		reply, _ := c.client.Ask(c.Context(), "GETCONF __LeaveStreamsUnattached")
		return strings.HasSuffix(reply, "=0")
	})
}

func TestProxyCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("needs tor")
	}
	t.Parallel()
	c := startConsentLab(t)

	// Left to itself after a reload, tor would leave the marked circuit at the dead host.
	proxy, wait := c.startProxy("run1")
	c.reloadClient()
	const user, password = "<torS0X>0", "good.test:1"
	c.must(c.fetch(user, password, "web.test:443"))
	if reply, _ := c.client.Ask(t.Context(), "GETCONF __LeaveStreamsUnattached"); !strings.HasSuffix(reply, "=1") {
		t.Errorf("after a reload, a load has %s", reply)
	}
	if c.fetch(user, password, "dead.test:443") == nil || c.fetch("bad.test", "1", "dead.test:443") == nil {
		t.Error("a host that doesn't resolve gave a page")
	}
	// If the exit itself refused this, the client would shun it, and no later load would succeed.
	if c.fetch(user, password, "192.0.2.1:25") == nil {
		t.Error("a port that the exit rejects gave a page")
	}
	c.must(c.fetch(user, password, "web.test:443"))
	c.must(c.fetch("last.test", "1", "web.test:443")) // meanwhile the proxy sees the others' connections close
	c.must(proxy.Process.Signal(os.Interrupt))
	if said := wait(); !proxy.ProcessState.Success() || !strings.Contains(said, "of 3 loads succeeded") {
		t.Errorf("%v: %s", proxy.ProcessState, said)
	}

	var kept []byte
	c.await("the traces", func() bool {
		kept, _ = c.command("convert", "exit", "-").CombinedOutput()
		return strings.Contains(string(kept), `"label":"good.test"`)
	})
	if strings.Contains(string(kept), "bad.test") {
		t.Errorf("a failed load was kept: %s", kept)
	}

	// The proxy outlasts a restart of the client, which only the open load does not.
	proxy, wait = c.startProxy("run1")
	c.must(c.fetch("cut.test", "1", "web.test:443"))
	c.client.Stop(syscall.SIGKILL)
	c.must(c.client.Start(t.Context()))
	c.must(c.fetch("after.test", "1", "web.test:443"))
	c.must(c.fetch("last.test", "2", "web.test:443"))
	c.must(proxy.Process.Signal(os.Interrupt))
	if said := wait(); !proxy.ProcessState.Success() || !strings.Contains(said, `"cut.test": interrupted`) {
		t.Errorf("%v: %s", proxy.ProcessState, said)
	}
	log, err := loadlog.Read(filepath.Join(c.dir, "run1"))
	c.must(err)
	if !slices.ContainsFunc(log.Entries, func(e loadlog.Entry) bool { return e.Label == "after.test" && e.Outcome == loadlog.OK }) {
		t.Errorf("logged %+v", log.Entries)
	}

	files, err := filepath.Glob(filepath.Join(c.dir, "run1", "*"))
	c.must(err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		c.must(err)
		if strings.Contains(string(text), proxyToken) {
			t.Errorf("the token is in %s", file)
		}
	}
}
