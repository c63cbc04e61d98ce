package browser

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/cellshift/cellshift/lab/netns"
)

//go:embed firefox.js
var firefoxPreferences string

// oldestFirefox is the first that can give a container a proxy of its own.
const oldestFirefox = 141

// remoteAgent is where Firefox listens, inside its namespace. A page can't reach
// it, as its connections to loopback go to the proxy too.
var remoteAgent = netip.MustParseAddrPort("127.0.0.1:9222")

var firefoxEnv = []string{
	// The whole browser ends if a page's process does, as the protocol has no event for that.
	"MOZ_CRASHREPORTER=1", "MOZ_CRASHREPORTER_NO_REPORT=1", "MOZ_CRASHREPORTER_SHUTDOWN=1",
	// Tor Browser is to start no tor of its own, and to wait for none.
	"TOR_PROVIDER=none", "TOR_SKIP_LAUNCH=1",
}

type firefox struct {
	browser *Browser
	process *netns.Process
	bidi    *bidi // nil until it has been greeted
	page    atomic.Pointer[firefoxPage]
}

func launchFirefox(b *Browser, path string) (engine, error) {
	profile := b.file("profile")
	if err := os.Mkdir(profile, 0o700); err != nil {
		return nil, err
	}
	preferences := fmt.Sprintf("%suser_pref(\"javascript.enabled\", %t);\n", firefoxPreferences, !b.config.NoJavaScript)
	if err := os.WriteFile(filepath.Join(profile, "user.js"), []byte(preferences), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		path, "--headless", "--no-remote", "--profile", profile, "--window-size=1000,700",
		"--remote-debugging-port", strconv.Itoa(int(remoteAgent.Port())),
	}
	process, err := b.run(slices.Concat(args, b.config.Flags), firefoxEnv)
	return &firefox{browser: b, process: process}, err
}

func (f *firefox) greet(ctx context.Context) (string, error) {
	socket, err := f.connect(ctx)
	if err != nil {
		return "", err
	}
	f.bidi = newBidi(socket)
	go func() {
		f.bidi.dispatch(f.handle)
		f.browser.crashed()
	}()

	var session struct {
		Capabilities struct{ BrowserVersion string }
	}
	capabilities := params{
		"acceptInsecureCerts": f.browser.config.AnyCert,
		// A dialog that stays open shows as a load that hangs.
		"unhandledPromptBehavior": params{"default": "accept"},
	}
	if err := f.bidi.call(ctx, "session.new", params{"capabilities": params{"alwaysMatch": capabilities}}, &session); err != nil {
		return "", err
	}
	version := session.Capabilities.BrowserVersion
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n < oldestFirefox {
		return "", fmt.Errorf("it is based on Firefox %s, and %d or later is needed", version, oldestFirefox)
	}
	return "Firefox/" + version, nil
}

// connect tries until Firefox listens.
func (f *firefox) connect(ctx context.Context) (*websocket.Conn, error) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return f.browser.ns.Dial(ctx, netip.Addr{}, remoteAgent)
	}}
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}
	for {
		socket, _, err := websocket.Dial(ctx, "ws://"+remoteAgent.String()+"/session", options) //nolint:bodyclose // Dial closes it
		if err == nil {
			return socket, nil
		}
		select {
		case <-time.After(poll):
		case <-f.process.Done():
			return nil, errors.Join(ErrCrashed, f.process.Wait())
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (f *firefox) close() {
	if f.bidi != nil {
		_ = f.bidi.socket.CloseNow()
		<-f.bidi.ended
	}
}

// tabEvents are subscribed to for each tab, which includes its frames.
var tabEvents = []string{"browsingContext", "network.beforeRequestSent", "network.responseCompleted", "network.fetchError"}

// abortedRequest is the error of a request that the page or a later navigation has cancelled.
const abortedRequest = "NS_BINDING_ABORTED"

func (f *firefox) handle(event bidiMessage) {
	p := f.page.Load()
	if p == nil {
		return
	}
	e, progress := event.Params, p.tab.progress
	requestID := fmt.Sprint(e.Request.Request, "/", e.RedirectCount)
	switch event.Method {
	case "network.beforeRequestSent":
		progress.onRequestStart(requestID)
	case "network.responseCompleted":
		progress.onRequestEnd(requestID, false)
	case "network.fetchError":
		progress.onRequestEnd(requestID, e.ErrorText != abortedRequest)
	}
	if e.Context != p.context {
		return
	}
	switch event.Method {
	case "browsingContext.navigationStarted":
		progress.onNavigationStart(e.Navigation)
	case "browsingContext.navigationFailed", "browsingContext.navigationAborted", "browsingContext.downloadWillBegin":
		progress.onNavigationAbort(e.Navigation)
	case "network.fetchError":
		if e.ErrorText == abortedRequest { // Firefox has no other event for a navigation that ends with the status 204
			progress.onNavigationAbort(e.Navigation)
		}
	case "browsingContext.navigationCommitted":
		progress.onCommit(e.URL)
	case "browsingContext.load":
		progress.onLoad()
	case "browsingContext.contextDestroyed":
		p.tab.fail(ErrCrashed)
	}
}

// A firefoxPage is a tab in a container of its own.
type firefoxPage struct {
	bidi               *bidi
	tab                *Tab
	container, context string
	subscription       string
}

func (f *firefox) open(ctx context.Context, tab *Tab, proxy net.Addr) (page, error) {
	var created struct{ UserContext, Context, Subscription string }
	proxying := params{"proxyType": "manual", "socksProxy": proxy.String(), "socksVersion": 5}
	if err := f.bidi.call(ctx, "browser.createUserContext", params{"proxy": proxying}, &created); err != nil {
		return nil, err
	}
	p := &firefoxPage{bidi: f.bidi, tab: tab, container: created.UserContext}
	if err := f.bidi.call(ctx, "browsingContext.create", params{"type": "tab", "userContext": p.container}, &created); err != nil {
		return nil, err
	}
	p.context = created.Context
	f.page.Store(p)
	if err := f.bidi.call(ctx, "session.subscribe", params{"events": tabEvents, "contexts": []string{p.context}}, &created); err != nil {
		return nil, err
	}
	p.subscription = created.Subscription
	return p, nil
}

func (p *firefoxPage) navigate(ctx context.Context, url string) error {
	err := p.bidi.call(ctx, "browsingContext.navigate", params{"context": p.context, "url": url, "wait": "interactive"}, nil)
	documentCount, _ := p.tab.progress.getDocumentCount()
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "context got discarded"):
		return ErrCrashed
	case strings.Contains(err.Error(), abortedRequest) && documentCount > 0:
		return nil // a script has sent the tab on to another page
	}
	return err
}

func (p *firefoxPage) evaluate(ctx context.Context, script string) (string, error) {
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Text string }
	}
	// A sandbox runs even where the page's own scripts may not.
	target := params{"context": p.context, "sandbox": "cellshift"}
	args := params{"expression": script, "target": target, "awaitPromise": false}
	if err := p.bidi.call(ctx, "script.evaluate", args, &reply); err != nil {
		return "", err
	}
	if reply.ExceptionDetails != nil {
		return "", exception(reply.ExceptionDetails.Text)
	}
	return reply.Result.Value, nil
}

func (p *firefoxPage) press(ctx context.Context, key rune) error {
	if key == enter {
		key = '\ue006' // WebDriver's name for it
	}
	motions := []params{{"type": "keyDown", "value": string(key)}, {"type": "keyUp", "value": string(key)}}
	keyboard := params{"type": "key", "id": "keyboard", "actions": motions}
	return p.bidi.call(ctx, "input.performActions", params{"context": p.context, "actions": []params{keyboard}}, nil)
}

func (p *firefoxPage) captureScreenshot(ctx context.Context) ([]byte, error) {
	var reply struct{ Data []byte }
	err := p.bidi.call(ctx, "browsingContext.captureScreenshot", params{"context": p.context}, &reply)
	return reply.Data, err
}

func (p *firefoxPage) close(ctx context.Context) error {
	if err := p.bidi.call(ctx, "session.unsubscribe", params{"subscriptions": []string{p.subscription}}, nil); err != nil {
		return err
	}
	return p.bidi.call(ctx, "browser.removeUserContext", params{"userContext": p.container}, nil)
}
