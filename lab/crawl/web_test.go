package crawl

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

const (
	bigBytes  = 100_000
	slowBytes = 400_000
	hugeBytes = 3_000_000

	// acceptDelay is longer than the 10 s for which a stock client waits.
	acceptDelay  = 12 * time.Second
	rejectedPort = 8081

	// deadScript makes a new stream after one has failed, for a host that doesn't resolve.
	deadScript = `<img src=http://dead.test/ onerror="const x = new XMLHttpRequest; x.open('GET', '/big', false); x.send()">`
)

// pageBodies are by path. A body's SLOW is a new host that takes acceptDelay to accept a connection.
var pageBodies = map[string]string{
	"/big":      "<title> A  big\npage </title><!--" + strings.Repeat("x", bigBytes) + "-->",
	"/huge":     "<!--" + strings.Repeat("x", hugeBytes) + "-->",
	"/image":    strings.Repeat("x", slowBytes),
	"/search":   strings.Repeat("x", MinResultBytes),
	"/box":      `<form action=/search><input name=q oninput="fetch('/key')"></form>`,
	"/dialog":   `<script>alert(1)</script>`,
	"/dead":     deadScript,
	"/ipv6":     strings.Replace(deadScript, "dead.test", "[2001:db8::1]", 1),
	"/rejected": strings.Replace(deadScript, "dead.test", fmt.Sprint("port.test:", rejectedPort), 1),
	"/private":  strings.Replace(deadScript, "dead.test", "127.0.0.1", 1),
	"/silent":   strings.Replace(deadScript, "dead.test", "silent.test", 1),
	"/slow":     `<iframe src=http://SLOW/image></iframe>`,
	"/refresh":  `<meta http-equiv=refresh content="0; url=/late">`,
	"/late":     `<title>Late</title><iframe src=/big></iframe>`,
	"/reload":   `<meta http-equiv=refresh content=0>`,
	"/nothing":  `<title>Nothing</title><meta http-equiv=refresh content="0; url=/no-content">`,
	"/open":     `<script>fetch("/hang")</script>`,
	"/frames":   `<iframe src=http://other.test/dead></iframe>`,
	"/consent":  `<title>Before you continue</title><img name=title><button>Accept all</button>`,
	"/moved":    `<script>location = "/big?moved"</script>`,
	"/scripted": `<script>document.write("<img src=/on" + location.search + ">")</script><noscript><img src=/off></noscript>`,
	"/hints":    `<link rel=prefetch href=/prefetched><link rel=preconnect href=http://hint.test><script>alert(1)</script>`,
	"/plain":    `<script>fetch("/on?named")</script><img src=http://dead.test/><object data=/big></object>`,
}

// A testWeb serves the same pages at web.test and other.test, on ports 80 and 443
// without TLS, and at tls.test with it. dead.test doesn't resolve, and silent.test
// never accepts a connection.
type testWeb struct {
	tb            testing.TB
	network       *torlab.Network
	server        *http.Server
	slowHostCount atomic.Int64
	hangHooks     sync.Map // func() by query, called by /hang

	mu       sync.Mutex
	requests []webRequest
}

type webRequest struct {
	host, uri, cookie string
	at                time.Time
}

func startWeb(tb testing.TB, network *torlab.Network) *testWeb {
	w := &testWeb{tb: tb, network: network}
	w.server = &http.Server{Handler: w}
	tb.Cleanup(func() { _ = w.server.Close() })
	serve := func(listener net.Listener, err error) {
		check(tb, err)
		go func() { _ = w.server.Serve(listener) }()
	}
	serve(network.Listen("web.test", 80))
	serve(network.Listen("web.test", 443))
	serve(network.Listen("other.test", 80))
	serve(network.Listen("port.test", rejectedPort))
	serve(network.Namespace.Listen(netip.MustParseAddrPort("127.0.0.1:80")))

	listener, err := network.Listen("tls.test", 443)
	check(tb, err)
	secure := &httptest.Server{Listener: listener, Config: &http.Server{Handler: w}}
	secure.StartTLS()
	tb.Cleanup(secure.Close)

	_, err = w.listenWithFullBacklog("silent.test")
	check(tb, err)
	return w
}

// listenWithFullBacklog returns a listener for which the kernel drops every SYN until the first Accept.
func (w *testWeb) listenWithFullBacklog(host string) (net.Listener, error) {
	listener, err := w.network.Listen(host, 80)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(w.tb.Context(), func() { _ = listener.Close() })
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return nil, err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), 0) }); controlErr != nil || err != nil {
		return nil, fmt.Errorf("shrinking the backlog: %w, %w", controlErr, err)
	}
	filler, err := w.network.Namespace.Dial(w.tb.Context(), netip.Addr{}, listener.Addr().(*net.TCPAddr).AddrPort())
	if err != nil {
		return nil, err
	}
	return listener, filler.Close()
}

func (w *testWeb) startSlowHost() string {
	host := fmt.Sprintf("slow%d.test", w.slowHostCount.Add(1))
	listener, err := w.listenWithFullBacklog(host)
	if err != nil {
		w.tb.Error(err)
		return host
	}
	time.AfterFunc(acceptDelay, func() { _ = w.server.Serve(listener) })
	return host
}

func (w *testWeb) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/zeros" { // for the benchmark
		var size int64
		_, _ = fmt.Sscan(r.URL.RawQuery, &size)
		_, _ = io.CopyN(out, zeros{}, size)
		return
	}
	w.mu.Lock()
	w.requests = append(w.requests, webRequest{r.Host, r.URL.RequestURI(), r.Header.Get("Cookie"), time.Now()})
	w.mu.Unlock()
	out.Header().Set("Content-Type", "text/html; charset=utf-8")
	if r.URL.RawQuery != "keep" {
		out.Header().Set("Connection", "close")
	}
	out.Header().Set("Set-Cookie", "seen=1; Max-Age=3600")
	out.Header().Set("Cache-Control", "max-age=3600")

	body := pageBodies[r.URL.Path]
	switch r.URL.Path {
	case "/key":
		out.Header().Set("Cache-Control", "no-store")
	case "/missing":
		out.WriteHeader(http.StatusNotFound)
	case "/forbidden":
		out.WriteHeader(http.StatusForbidden)
	case "/no-content":
		out.WriteHeader(http.StatusNoContent)
	case "/bot-wall":
		agent := r.UserAgent() + r.Header.Get("Sec-CH-UA")
		if strings.Contains(agent, "Headless") || !strings.HasPrefix(agent, "Mozilla/") {
			out.WriteHeader(http.StatusForbidden)
		}
	case "/redirect":
		out.Header().Set("Location", "http://other.test/big?redirected")
		out.WriteHeader(http.StatusFound)
	case "/slow":
		body = strings.Replace(body, "SLOW", w.startSlowHost(), 1)
	case "/late":
		time.Sleep(3 * time.Second) // longer than the crawl's Wait
	case "/hang":
		if hook, ok := w.hangHooks.Load(r.URL.RawQuery); ok {
			hook.(func())()
		}
		<-r.Context().Done()
	}
	_, _ = io.WriteString(out, `<!doctype html><link rel=icon href="data:,"><body>`+body)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// newHangingVisit returns a visit whose page calls hook, and never arrives.
func (w *testWeb) newHangingVisit(label string, hook func()) Visit {
	query := strings.ReplaceAll(label, " ", "-")
	w.hangHooks.Store(query, hook)
	return newVisit(label, "/hang?"+query)
}

func (w *testWeb) findRequests(uri string) []webRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r webRequest) bool { return r.uri != uri })
}

func (w *testWeb) hasRequestFor(host string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.requests, func(r webRequest) bool { return r.host == host })
}
