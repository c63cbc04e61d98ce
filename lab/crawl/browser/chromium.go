package browser

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-rod/rod/lib/cdp"
)

// allHosts takes back Chromium's rule that loopback addresses skip the proxy.
const allHosts = "<-loopback>"

var chromiumFlags = []string{
	"--headless", "--remote-debugging-pipe", "--no-startup-window", "--no-first-run", "--window-size=1000,700",
	// The browser's own requests go to a closed port, and so stay out of every trace.
	"--proxy-server=socks5://127.0.0.1:1", "--proxy-bypass-list=" + allHosts,
	// The C library could ask a resolver outside the namespace, through a unix socket.
	"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	"--disable-quic", "--force-webrtc-ip-handling-policy=disable_non_proxied_udp", "--webrtc-ip-handling-policy=disable_non_proxied_udp",
	"--disable-background-networking", "--disable-component-update", "--disable-domain-reliability", "--disable-sync",
	"--disable-extensions", "--disable-default-apps", "--disable-component-extensions-with-background-pages",
	"--disable-breakpad", "--disable-field-trial-config", "--password-store=basic", "--mute-audio",
	"--disable-gpu", "--disable-software-rasterizer", "--disable-dev-shm-usage",
	"--disable-features=AutofillServerCommunication,OptimizationHints,Translate,MediaRouter,HttpsUpgrades," +
		"NetworkTimeServiceQuerying,PreconnectToSearch,SpareRendererForSitePerProcess,BackForwardCache,RenderDocument",
}

type chromium struct {
	browser *Browser
	pipe    *pipe
	client  *cdp.Client
	page    atomic.Pointer[chromiumPage]
	ended   chan struct{}

	userAgentOverride params // set by greet
}

func launchChromium(b *Browser, path string) (engine, error) {
	args := slices.Concat([]string{path}, chromiumFlags, b.config.Flags, []string{"--user-data-dir=" + b.file("profile")})
	if b.config.AnyCert {
		args = append(args, "--ignore-certificate-errors")
	}
	if b.config.NoJavaScript {
		args = append(args, "--blink-settings=scriptEnabled=false")
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium has no sandbox for root, and won't start without this
	}

	theirIn, commands, inErr := os.Pipe()
	replies, theirOut, outErr := os.Pipe()
	p := &pipe{commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	err := errors.Join(inErr, outErr)
	if err == nil {
		_, err = b.run(args, nil, theirIn, theirOut)
	}
	_ = theirIn.Close()
	_ = theirOut.Close()
	if err != nil {
		p.close()
		return nil, err
	}
	c := &chromium{browser: b, pipe: p, client: cdp.New().Start(p), ended: make(chan struct{})}
	go c.dispatch()
	return c, nil
}

func (c *chromium) greet(ctx context.Context) (string, error) {
	var version struct{ Product, UserAgent string }
	err := c.call(ctx, "", "Browser.getVersion", nil, &version)
	c.userAgentOverride = newUserAgentOverride(version.UserAgent)
	return version.Product, err
}

func (c *chromium) close() {
	c.pipe.close()
	<-c.ended
}

func (c *chromium) dispatch() {
	defer close(c.ended)
	defer c.browser.crashed()
	for event := range c.client.Event() {
		p := c.page.Load()
		if p == nil {
			continue
		}
		if event.SessionID == p.session {
			p.handle(event)
		}
		if _, isWatched := p.sessions.Load(event.SessionID); isWatched {
			p.handleNetworkEvent(event)
		}
	}
}

// call runs a command and, unless result is nil, decodes its reply.
func (c *chromium) call(ctx context.Context, session, method string, args params, result any) error {
	if args == nil {
		args = params{}
	}
	reply, err := c.client.Call(ctx, session, method, args)
	if refusal, ok := errors.AsType[*cdp.Error](err); ok {
		return fmt.Errorf("%s: %s", method, refusal.Message)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return ErrCrashed
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(reply, result)
}

type chromiumPage struct {
	engine           *chromium
	tab              *Tab
	profile, session string
	mainFrame        string
	sessions         sync.Map // the ids of the page's session and of its children's
}

func (c *chromium) open(ctx context.Context, tab *Tab, proxy net.Addr) (page, error) {
	var created struct{ BrowserContextID, TargetID, SessionID string }
	proxying := params{"proxyServer": "socks5://" + proxy.String(), "proxyBypassList": allHosts}
	if err := c.call(ctx, "", "Target.createBrowserContext", proxying, &created); err != nil {
		return nil, err
	}
	profile := created.BrowserContextID
	if err := c.call(ctx, "", "Browser.setDownloadBehavior", params{"behavior": "deny", "browserContextId": profile}, nil); err != nil {
		return nil, err
	}
	if err := c.call(ctx, "", "Target.createTarget", params{"url": blank, "browserContextId": profile}, &created); err != nil {
		return nil, err
	}
	if err := c.call(ctx, "", "Target.attachToTarget", params{"targetId": created.TargetID, "flatten": true}, &created); err != nil {
		return nil, err
	}

	p := &chromiumPage{engine: c, tab: tab, profile: profile, session: created.SessionID, mainFrame: created.TargetID}
	c.page.Store(p)
	if err := p.call(ctx, "Inspector.enable", nil, nil); err != nil {
		return nil, err
	}
	if err := p.watchNetwork(ctx, p.session); err != nil {
		return nil, err
	}
	return p, p.call(ctx, "Page.enable", nil, nil)
}

func (p *chromiumPage) call(ctx context.Context, method string, args params, result any) error {
	return p.engine.call(ctx, p.session, method, args, result)
}

func (p *chromiumPage) handle(event *cdp.Event) {
	switch event.Method {
	case "Inspector.targetCrashed":
		p.tab.fail(ErrCrashed)
	case "Page.javascriptDialogOpening":
		// A dialog that stays open shows as a load that hangs.
		go func() { _ = p.call(p.tab.alive, "Page.handleJavaScriptDialog", params{"accept": true}, nil) }()
	case "Page.frameNavigated":
		var e struct {
			Frame struct{ ParentID, URL string }
		}
		if json.Unmarshal(event.Params, &e) == nil && e.Frame.ParentID == "" {
			p.tab.progress.onCommit(e.Frame.URL)
		}
	case "Page.loadEventFired":
		p.tab.progress.onLoad()
	}
}

func (p *chromiumPage) navigate(ctx context.Context, url string) error {
	var reply struct{ ErrorText string }
	if err := p.call(ctx, "Page.navigate", params{"url": url}, &reply); err != nil {
		return err
	}
	if reply.ErrorText != "" {
		return errors.New(reply.ErrorText)
	}
	return nil
}

func (p *chromiumPage) evaluate(ctx context.Context, script string) (string, error) {
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Exception struct{ Description string } }
	}
	if err := p.call(ctx, "Runtime.evaluate", params{"expression": script, "returnByValue": true}, &reply); err != nil {
		return "", err
	}
	if reply.ExceptionDetails != nil {
		return "", exception(reply.ExceptionDetails.Exception.Description)
	}
	return reply.Result.Value, nil
}

func (p *chromiumPage) press(ctx context.Context, r rune) error {
	key := params{"key": string(r), "text": string(r)}
	if r == enter {
		key = params{"key": "Enter", "code": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}
	}
	for _, motion := range []string{"keyDown", "keyUp"} {
		key["type"] = motion
		if err := p.call(ctx, "Input.dispatchKeyEvent", key, nil); err != nil {
			return err
		}
	}
	return nil
}

func (p *chromiumPage) captureScreenshot(ctx context.Context) ([]byte, error) {
	var reply struct{ Data []byte }
	err := p.call(ctx, "Page.captureScreenshot", params{"optimizeForSpeed": true}, &reply)
	return reply.Data, err
}

func (p *chromiumPage) close(ctx context.Context) error {
	return p.engine.call(ctx, "", "Target.disposeBrowserContext", params{"browserContextId": p.profile}, nil)
}

// A pipe carries the protocol on the browser's descriptors 3 and 4, where a zero
// byte ends each message. Unlike a debugging port, no other program can use it.
type pipe struct {
	commands, replies *os.File
	reader            *bufio.Reader
}

func (p *pipe) Send(message []byte) error {
	_, err := p.commands.Write(append(message, 0))
	return err
}

func (p *pipe) Read() ([]byte, error) {
	message, err := p.reader.ReadBytes(0)
	return bytes.TrimSuffix(message, []byte{0}), err
}

func (p *pipe) close() {
	_ = p.commands.Close()
	_ = p.replies.Close()
}
