package browser

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/go-rod/rod/lib/cdp"
)

// childSetupTimeout bounds how long a new frame or worker stays paused.
const childSetupTimeout = 10 * time.Second

var headlessProduct = regexp.MustCompile(`HeadlessChrome/(\d+)[.\d]*`)

// newUserAgentOverride returns the user agent and the client hints of the same
// Chromium with a window, or nil if userAgent is not a headless one.
func newUserAgentOverride(userAgent string) params {
	product := headlessProduct.FindStringSubmatch(userAgent)
	if product == nil {
		return nil
	}
	major := product[1]
	return params{
		"userAgent": strings.Replace(userAgent, product[0], "Chrome/"+major+".0.0.0", 1),
		"userAgentMetadata": params{
			"brands":   []params{{"brand": "Chromium", "version": major}, {"brand": "Not=A?Brand", "version": "24"}},
			"platform": "Linux", "platformVersion": "", "architecture": "x86", "model": "", "mobile": false,
		},
	}
}

// watchNetwork has a session report its requests and its child targets, and sets its user agent.
func (p *chromiumPage) watchNetwork(ctx context.Context, session string) error {
	p.sessions.Store(session, true)
	if err := p.engine.call(ctx, session, "Network.enable", params{"maxTotalBufferSize": 0, "maxResourceBufferSize": 0}, nil); err != nil {
		return err
	}
	if override := p.engine.userAgentOverride; override != nil {
		if err := p.engine.call(ctx, session, "Network.setUserAgentOverride", override, nil); err != nil {
			return err
		}
	}
	attach := params{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true}
	return p.engine.call(ctx, session, "Target.setAutoAttach", attach, nil)
}

// startChild resumes a frame in another process, or a worker. Either may end at
// any time, so errors are ignored.
func (p *chromiumPage) startChild(session string) {
	ctx, cancel := context.WithTimeout(p.tab.alive, childSetupTimeout)
	defer cancel()
	_ = p.watchNetwork(ctx, session)
	_ = p.engine.call(p.tab.alive, session, "Runtime.runIfWaitingForDebugger", nil, nil)
}

// handleNetworkEvent takes an event of the page's session, or of a child's.
func (p *chromiumPage) handleNetworkEvent(event *cdp.Event) {
	var e struct {
		SessionID, RequestID, FrameID, Type string
		Canceled                            bool
	}
	if json.Unmarshal(event.Params, &e) != nil {
		return
	}
	progress := p.tab.progress
	switch event.Method {
	case "Target.attachedToTarget":
		go p.startChild(e.SessionID)
	case "Network.requestWillBeSent":
		progress.onRequestStart(e.RequestID)
		if e.Type == "Document" && e.FrameID == p.mainFrame {
			progress.onNavigationStart(e.RequestID)
		}
	case "Network.loadingFinished":
		progress.onRequestEnd(e.RequestID, false)
	case "Network.loadingFailed":
		progress.onRequestEnd(e.RequestID, !e.Canceled)
		if e.Canceled { // any other failure commits an error page
			progress.onNavigationAbort(e.RequestID)
		}
	}
}
