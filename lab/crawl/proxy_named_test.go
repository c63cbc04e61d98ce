package crawl

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/crawl/browser"
	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/lab/netns"
	"github.com/cellshift/cellshift/trace"
)

// The tests here are parts of TestNetwork.

func (f *fixture) testNamedLoads(t *testing.T) {
	p := f.startProxy(t, f.config)
	t.Run("no credentials", p.testNamed)
	t.Run("redirect", p.testNamedRedirect)
	t.Run("chromium", p.testChromiumFlags)
	_, err := p.stop()
	check(t, err)
}

func (p *testProxy) requestLoad(t *testing.T, method, text string, more ...string) string {
	t.Helper()
	out, err := curl(t, append(more, "--request", method, "--data-raw", text, "http://"+p.address+"/load")...)
	check(t, err)
	return out
}

func (p *testProxy) endNamed(t *testing.T, reason string) (e Entry) {
	t.Helper()
	_, line, _ := strings.Cut(p.requestLoad(t, "DELETE", reason), "\r\n\r\n")
	check(t, json.Unmarshal([]byte(line), &e))
	return e
}

// testNamed has clients without credentials: a Firefox that its own driver steers, and curl.
func (p *testProxy) testNamed(t *testing.T) {
	if _, err := p.fetch(t, "", "http://web.test/"); err == nil {
		t.Error("a client with no name got a page")
	}
	for expected, reply := range map[string]string{
		"403":           p.requestLoad(t, "PUT", "page", "--header", "Origin: http://web.test"),
		"403 Forbidden": p.requestLoad(t, "PUT", "page", "--header", "Host: rebound.test:9060"),
		"400":           p.requestLoad(t, "PUT", strings.Repeat("x", 121)),
		"409":           p.requestLoad(t, "DELETE", ""),
	} {
		if !strings.HasPrefix(reply, "HTTP/1.1 "+expected) {
			t.Errorf("got %q, expected %s", reply, expected)
		}
	}

	tab := p.openFirefox(t)
	p.requestLoad(t, "PUT", "named fox")
	check(t, tab.Navigate(t.Context(), "http://web.test/plain"))
	e := p.endNamed(t, "")
	one := p.exit.checkCompleteTraces(t, "named fox", 1, 80, e.Bytes)[0]
	if e.Outcome != OK || e.Bytes < bigBytes || countCells(one, trace.ToServer, trace.RelayBegin) < 3 {
		t.Errorf("logged %+v", e)
	}
	if len(p.web.findRequests("/on?named")) > 0 {
		t.Error("the page's script ran")
	}

	p.requestLoad(t, "PUT", "named curl")
	_, err := p.fetch(t, "", "http://web.test/")
	check(t, err)
	if e := p.endNamed(t, "a captcha"); e.Outcome != Failed || e.Reason != "a captcha" {
		t.Errorf("logged %+v", e)
	}
}

// forwardFrom connects a listener in a browser's namespace to the proxy.
func (p *testProxy) forwardFrom(t *testing.T, listener net.Listener) {
	t.Cleanup(socks.Serve(listener, func(_ context.Context, conn net.Conn) {
		outside, err := net.Dial("tcp", p.address)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(outside, conn)
			_ = outside.Close()
		}()
		_, _ = io.Copy(conn, outside)
	}))
}

// openFirefox opens a tab whose proxy is the running one. It runs no scripts.
func (p *testProxy) openFirefox(t *testing.T) *browser.Tab {
	fox, err := browser.Start(t.Context(), browser.Config{Firefox: true, NoJavaScript: true})
	check(t, err)
	t.Cleanup(func() { check(t, fox.Close()) })
	inside, err := fox.Listen()
	check(t, err)
	p.forwardFrom(t, inside)
	tab, err := fox.Open(t.Context(), inside.Addr())
	check(t, err)
	page, err := tab.Page(t.Context())
	if err != nil || !page.Broken {
		t.Errorf("with no scripts, a blank tab is described as %+v: %v", page, err)
	}
	return tab
}

// testNamedRedirect changes credentials on a redirect to another domain, as Tor Browser does.
func (p *testProxy) testNamedRedirect(t *testing.T) {
	first, second := p.newTorBrowser("web.test"), p.newTorBrowser("other.test")
	for range 2 {
		p.requestLoad(t, "PUT", "named redirect")
		check(t, get(first, "http://web.test/"))
		check(t, get(p.newTorBrowser(torBrowserItself), "http://web.test/big"))
		check(t, get(second, "http://other.test/big"))
		if e := p.endNamed(t, ""); e.Outcome != OK || e.Bytes/bigBytes != 1 {
			t.Errorf("logged %+v", e)
		}
	}
	p.exit.checkCompleteTraces(t, "named redirect", 2, 80, bigBytes)

	// What the page sends after its load has ended starts no trace under its domain.
	check(t, get(second, "http://other.test/"))
	p.waitForEntries(t, "other.test", Split)
}

// testChromiumFlags runs the full Chromium with the manual's flags. No request of its own may reach the exit.
func (p *testProxy) testChromiumFlags(t *testing.T) {
	ns, err := netns.New()
	check(t, err)
	defer ns.Close()
	listener, err := ns.Listen(netip.MustParseAddrPort("127.0.0.1:9060"))
	check(t, err)
	p.forwardFrom(t, listener)

	command := strings.Join(readManualBlock(t, "proxy.md", "chromium "), " ")
	path, err := browser.Config{Program: "chromium"}.Find()
	check(t, err)
	flags := strings.ReplaceAll(strings.TrimPrefix(command, "chromium"), `\ `, "")
	args := []string{"/bin/sh", "-c", path + flags + " --headless --no-sandbox --disable-gpu --dump-dom http://web.test/late"}
	output, err := os.Create(filepath.Join(ns.Dir, "output"))
	check(t, err)
	defer output.Close()

	p.requestLoad(t, "PUT", "named chromium")
	process, err := ns.Start(args, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + ns.Dir, "TMPDIR=" + ns.Dir}, output, output, output)
	check(t, err)
	check(t, process.Wait())
	if e := p.endNamed(t, ""); e.Outcome != OK || e.URL != "web.test:80" || e.FailedRequests > 0 {
		t.Errorf("logged %+v, and the exits resolved %q", e, p.Lookups())
	}
	p.exit.checkCompleteTraces(t, "named chromium", 1, 80, bigBytes)
}
