package crawl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	xproxy "golang.org/x/net/proxy"

	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/trace"
)

// A testProxy is a proxy in front of a fixture's client.
type testProxy struct {
	*fixture
	address, dir string
	notes        trace.Notes
	ended        chan struct{}
	stop         func() (*Report, error)
}

// startProxy takes the client and the token from config.
func (f *fixture) startProxy(t *testing.T, config Config) *testProxy {
	listener, err := Listen("127.0.0.1:0")
	check(t, err)
	p := &testProxy{fixture: f, address: listener.Addr().String(), dir: f.exit.newLogDir(t), ended: make(chan struct{})}
	ready := make(chan struct{})
	proxyConfig := ProxyConfig{
		Tor: config.Tor, Token: config.Token, Dial: config.Dial, Warn: config.Warn,
		Linger: 3 * time.Second, Idle: 6 * time.Second, Timeout: 2 * time.Minute,
		Exit: Exit{Name: f.exit.shards, TraceTimeout: time.Minute}, Notes: &p.notes, Ready: func() { close(ready) },
	}
	ctx, cancel := context.WithCancel(t.Context())
	var report *Report
	go func() {
		defer close(p.ended)
		report, err = Proxy(ctx, listener, p.dir, proxyConfig)
	}()
	p.stop = func() (*Report, error) {
		cancel()
		<-p.ended
		return report, err
	}
	select {
	case <-ready:
	case <-p.ended:
		t.Fatal(err)
	}
	return p
}

func (f *fixture) testProxy(t *testing.T) {
	p := f.startProxy(t, f.config)

	// Each spends most of its time waiting for a load to end.
	var tests sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"curl": p.testCurl, "tor browser": p.testTorBrowser, "silent": p.testSilent, "failed": p.testFailed,
		"optimistic": p.testOptimistic, "bypass": p.testBypass, "secrets": p.testSecrets,
	} {
		tests.Go(func() { t.Run(name, test) })
	}
	tests.Wait()
	t.Run("back to back", p.testBackToBack)

	// The end of the proxy cuts off a load whose client is still there.
	held, err := p.newDialer("held", "x").Dial("tcp", "web.test:80")
	check(t, err)
	defer held.Close()
	_, err = p.stop()
	check(t, err)
	p.waitForEntries(t, "held", Interrupted)
}

// testBackToBack makes loads faster than tor builds spare circuits.
func (p *testProxy) testBackToBack(t *testing.T) {
	const loadCount, clientCount = 132, 4
	var clients sync.WaitGroup
	for range clientCount {
		clients.Go(func() {
			for range loadCount / clientCount {
				client := newHTTPClient(p.newDialer("back to back", fmt.Sprint(rand.Uint64())))
				if err := get(client, "http://web.test/search"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
	p.waitForEntries(t, "back to back", slices.Repeat([]Outcome{OK}, loadCount)...)
	p.exit.checkCompleteTraces(t, "back to back", loadCount, 80, MinResultBytes)
}

// waitForEntries waits for a label's lines in the log, and checks their outcomes.
func (p *testProxy) waitForEntries(t *testing.T, label string, expected ...Outcome) (found []Entry) {
	t.Helper()
	waitUntil(t, fmt.Sprintf("%d loads of %q", len(expected), label), func() bool {
		found = nil
		for _, e := range readEntries(t, p.dir) {
			if e.Label == label {
				found = append(found, e)
			}
		}
		return len(found) >= len(expected)
	})
	for i, e := range found {
		if i >= len(expected) || e.Outcome != expected[i] {
			t.Fatalf("logged %+v, expected %v", found, expected)
		}
	}
	return found
}

func curl(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "curl", append([]string{"--disable", "--silent", "--show-error", "--include"}, args...)...)
	cmd.Env = []string{} // so that no proxy is taken from it
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// fetch returns how many bytes curl got through the proxy.
func (p *testProxy) fetch(t *testing.T, credentials, url string) (int, error) {
	out, err := curl(t, "--raw", "--proxy", "socks5h://"+credentials+p.address, url)
	return len(out), err
}

// testCurl follows the manual, with a host that doesn't resolve in mid-page.
func (p *testProxy) testCurl(t *testing.T) {
	const credentials = "curl.test:1@"
	first, err := p.fetch(t, credentials, "http://web.test:443/big")
	check(t, err)
	if _, err := p.fetch(t, credentials, "http://dead.test/"); err == nil {
		t.Error("a host that doesn't resolve gave a page")
	}
	second, err := p.fetch(t, credentials, "http://web.test/big")
	check(t, err)

	one := p.exit.checkCompleteTraces(t, "curl.test", 1, 443, first+second)[0]
	stored := time.Now()
	e := p.waitForEntries(t, "curl.test", OK)[0]
	if e.Bytes != first+second || e.URL != "web.test:443" || !strings.HasPrefix(one.ID, e.ID) || e.ID == "" || e.FailedRequests != 1 {
		t.Errorf("logged %+v for %d bytes and the trace %s", e, first+second, one.ID)
	}
	if streams := countCells(one, trace.ToServer, trace.RelayBegin); streams != 3 {
		t.Errorf("the trace has %d streams", streams)
	}
	if delay := stored.Sub(e.Time).Seconds() - e.Seconds; delay > 5 {
		t.Errorf("it was stored %.1f s after its end", delay)
	}

	// The same command makes another load.
	_, err = p.fetch(t, credentials, "http://web.test/big")
	check(t, err)
	p.waitForEntries(t, "curl.test", OK, OK)
}

func (p *testProxy) newDialer(user, password string) xproxy.Dialer {
	dialer, _ := xproxy.SOCKS5("tcp", p.address, &xproxy.Auth{User: user, Password: password}, xproxy.Direct) // it never fails
	return dialer
}

// newTorBrowser returns a client that has the credentials that Tor Browser makes for a site.
func (p *testProxy) newTorBrowser(site string) *http.Client {
	nonces := fmt.Sprintf("%064x", rand.Uint64())
	return newHTTPClient(p.newDialer(site+":0", nonces))
}

func newHTTPClient(dialer xproxy.Dialer) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: dialer.(xproxy.ContextDialer).DialContext}}
}

func get(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}

// testTorBrowser has 8 loads open at once. Each has another size, so that no mix-up goes unseen.
func (p *testProxy) testTorBrowser(t *testing.T) {
	const sites = 8
	var loads, begun sync.WaitGroup
	begun.Add(sites)
	for i := range sites {
		loads.Go(func() {
			client := p.newTorBrowser(fmt.Sprintf("site%d.test", i))
			defer client.CloseIdleConnections()
			err := get(client, "http://web.test:443/?keep")
			begun.Done()
			begun.Wait()
			for _, url := range []string{"http://dead.test/", "http://[2001:db8::1]/", "http://hidden.onion/"} {
				if get(client, url) == nil {
					t.Errorf("got %s", url)
				}
			}
			for range i + 1 {
				err = errors.Join(err, get(client, "http://web.test/big"))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	check(t, get(p.newTorBrowser(torBrowserItself), "http://web.test/"))
	loads.Wait()
	for i := range sites {
		site := fmt.Sprintf("site%d.test", i)
		e := p.waitForEntries(t, site, OK)[0]
		one := p.exit.checkCompleteTraces(t, site, 1, 443, e.Bytes)[0]
		if e.Bytes/bigBytes != i+1 || countCells(one, trace.ToServer, trace.RelayBegin) != i+3 {
			t.Errorf("%s: %d bytes and %d streams", site, e.Bytes, countCells(one, trace.ToServer, trace.RelayBegin))
		}
	}
	if len(p.exit.readTraces(t, selectLabel(torBrowserItself), nil)) > 0 {
		t.Error("the browser's own request was recorded")
	}
}

// testSilent keeps its connection open, as a browser does, and comes back after its load has ended.
func (p *testProxy) testSilent(t *testing.T) {
	client := p.newTorBrowser("silent.test")
	check(t, get(client, "http://web.test/big?keep"))
	p.waitForEntries(t, "silent.test", OK)
	check(t, get(client, "http://web.test/"))
	p.waitForEntries(t, "silent.test", OK, Split)
	p.exit.checkCompleteTraces(t, "silent.test", 1, 80, bigBytes)
}

// testFailed gives one label a load that fails and one that succeeds.
func (p *testProxy) testFailed(t *testing.T) {
	failing := map[string]string{"mixed:1@": "http://dead.test/", "onion:1@": "http://hidden.onion/", "mail:1@": "http://web.test:25/"}
	for credentials, url := range failing {
		if _, err := p.fetch(t, credentials, url); err == nil {
			t.Errorf("got %s", url)
		}
	}
	p.waitForEntries(t, "mixed", Failed)
	for label, reason := range map[string]string{"onion": "has no exit", "mail": "does not allow port 25"} {
		if e := p.waitForEntries(t, label, Failed)[0]; e.Marked != "" || !strings.Contains(e.Reason, reason) {
			t.Errorf("logged %+v", e)
		}
	}
	_, err := p.fetch(t, "mixed:2@", "http://web.test/big")
	check(t, err)
	p.waitForEntries(t, "mixed", Failed, OK)
	p.exit.checkCompleteTraces(t, "mixed", 1, 80, bigBytes)
}

// testOptimistic sends data with its second request. That host doesn't resolve, so
// the exit gets the data only if nothing on the way waited for the connection.
func (p *testProxy) testOptimistic(t *testing.T) {
	check(t, get(newHTTPClient(p.newDialer("early", "x")), "http://web.test/"))
	conn, err := net.Dial("tcp", p.address)
	check(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "\x05\x01\x02"+"\x01\x05early\x01x"+"\x05\x01\x00\x03\x09dead.test\x00\x50"+"GET / HTTP/1.0\r\n\r\n")
	check(t, err)
	one := p.exit.waitForTraces(t, "early", 1)[0]
	dataCount, streamCount := countCells(one, trace.ToServer, trace.RelayData), countCells(one, trace.ToServer, trace.RelayBegin)
	if dataCount != 2 || streamCount != 2 {
		t.Errorf("the exit got %d DATA cells and %d streams", dataCount, streamCount)
	}
}

// testBypass goes straight to tor, with the credentials of a load that is open in the proxy.
func (p *testProxy) testBypass(t *testing.T) {
	client := newHTTPClient(p.newDialer("bypass", "x"))
	check(t, get(client, "http://web.test/?keep"))
	check(t, get(newHTTPClient(p.newDirectDialer(t, "bypass")), "http://web.test/big"))
	client.CloseIdleConnections()
	if dataCount := countCells(p.exit.waitForTraces(t, "bypass", 1)[0], trace.ToClient, trace.RelayData); dataCount != 1 {
		t.Errorf("%d DATA cells were recorded", dataCount)
	}
}

// newDirectDialer returns a dialer for the client's own SocksPort.
func (f *fixture) newDirectDialer(tb testing.TB, user string) xproxy.Dialer {
	address, err := f.client.Info(tb.Context(), "net/listeners/socks")
	check(tb, err)
	dialer, err := xproxy.SOCKS5("tcp", strings.Trim(address, `"`), &xproxy.Auth{User: user, Password: "x"}, namespaceDialer(f.config.Dial))
	check(tb, err)
	return dialer
}

type namespaceDialer capture.DialFunc

func (d namespaceDialer) Dial(network, address string) (net.Conn, error) {
	return d(context.Background(), network, address)
}

// testSecrets makes the mistakes that would put the token in the log, where readEntries looks for it.
func (p *testProxy) testSecrets(t *testing.T) {
	mistakes := map[string]string{"a:1@": "a." + token + ".cellshift.invalid", strings.ToUpper(token) + ":1@": "web.test"}
	for credentials, host := range mistakes {
		if _, err := p.fetch(t, credentials, "http://"+host+"/"); err == nil {
			t.Error("a request that names the token was carried")
		}
	}
	if reply := p.requestLoad(t, "PUT", token); !strings.HasPrefix(reply, "HTTP/1.1 400") || strings.Contains(reply, token) {
		t.Errorf("got %q", reply)
	}
	if refused := p.notes.Counts()["connections refused for naming the token or a marker"]; refused != 2 {
		t.Errorf("noted %v", p.notes.Lines())
	}
}

func TestProxyDropsMalformedConnections(t *testing.T) {
	listener, err := Listen("127.0.0.1:0")
	check(t, err)
	p := &proxy{refusals: map[string]bool{}}
	defer socks.Serve(listener, p.handle)()

	const connections = 2000
	rng := rand.New(rand.NewPCG(1, 2))
	starts := []string{"", "\x04", "\x05\x01\x00\x05\x01\x00\x09", "\x05\x01\x02\x01\xff", "PUT /load HTTP/1.1\r\nA: "}
	junk := make([]byte, 16<<10)
	send := func(count int) (heap int64, goroutines int) {
		for i := range count {
			for j := range 300 {
				junk[j] = byte(128 + rng.IntN(128))
			}
			conn, err := net.Dial("tcp", listener.Addr().String())
			check(t, err)
			check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
			_, _ = conn.Write(append([]byte(starts[i%len(starts)]), junk...)) // the proxy may hang up first
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("the proxy kept a connection that began with %q", starts[i%len(starts)])
			}
			check(t, conn.Close())
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc), runtime.NumGoroutine()
	}
	heapBefore, goroutinesBefore := send(len(starts))
	heap, goroutines := send(connections)
	if heap-heapBefore > 1<<20 || goroutines-goroutinesBefore > 50 {
		t.Errorf("the heap grew by %d bytes and the goroutines by %d", heap-heapBefore, goroutines-goroutinesBefore)
	}
}

func TestListen(t *testing.T) {
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0", "10.0.0.1:0", "web.test:0", "unix:@name", "unix:", "70000"} {
		if _, err := Listen(address); !errors.Is(err, ErrNotLocal) {
			t.Errorf("%s: got %v", address, err)
		}
	}

	path := filepath.Join(t.TempDir(), "s")
	first, err := Listen(path)
	check(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v: %v", info, err)
	}
	if _, err := Listen(path); err == nil {
		t.Error("a live socket was replaced")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false) // as a kill leaves it
	check(t, first.Close())
	second, err := Listen("unix:" + path)
	check(t, err)
	check(t, second.Close())
}

func TestParseLabel(t *testing.T) {
	nonce := strings.Repeat("0f", 16)
	for credentials, expected := range map[socks.Credentials]string{
		{User: "example.org:0", Password: nonce + nonce}:        "example.org",
		{User: "example.org", Password: nonce}:                  "example.org",
		{User: "example.org:8080", Password: "1"}:               "example.org:8080",
		{User: " cafe\u0301  au\nlait", Password: "1"}:          "caf\u00e9 au lait",
		{User: "<torS0X>0", Password: "example.org:0:" + nonce}: "example.org",
		{User: "<torS0X>0", Password: "--unknown--:0:" + nonce}: torBrowserItself,
		{User: "<torS0X>0", Password: "example.org:1"}:          "example.org",
		{User: "<torS0X>0", Password: nonce}:                    "",
	} {
		if got := parseLabel(credentials); got != expected {
			t.Errorf("%+v: got %q", credentials, got)
		}
	}
}
