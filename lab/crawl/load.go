package crawl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/lab/crawl/browser"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/lab/internal/socks"
)

const (
	minKeyGap, maxKeyGap = 100 * time.Millisecond, 700 * time.Millisecond
	// tabTimeout is how long the browser may take to open or close a tab.
	tabTimeout = time.Minute
	// inspectTimeout bounds the description and the screenshot of a page that may be hung.
	inspectTimeout = 10 * time.Second
	// maxFollowedDocuments is how many documents get a Config.Wait, so that the
	// load of a page that refreshes itself ends.
	maxFollowedDocuments = 4
)

// A Visit is what one load does.
type Visit struct {
	Label    string
	ID       string // if set, the ids of the load's traces start with it
	URL      string
	Keys     string // if set, typed into the page's search box and followed by Enter
	MinBytes int    // a page with less HTML is a failed load
}

// A Result describes one load.
type Result struct {
	loadlog.Result
	Start      time.Time // after any wait for the client or the exit; zero if the page was never requested
	Pcap       []byte    // with Config.Capture, if the load succeeded
	Screenshot []byte    // a PNG, with Config.Screenshots, if the browser could take one
}

// Load makes one load and closes its circuit. During an outage of the client or
// the exit it waits first. A load that fails is a Result. An error means that no
// further load can succeed.
func (c *Crawler) Load(ctx context.Context, visit Visit) (Result, error) {
	if err := c.startBrowser(ctx); err != nil {
		return Result{}, cmp.Or(context.Cause(ctx), err)
	}
	l := &load{Crawler: c, Visit: visit, circuit: c.session.NewLoad()}
	c.last = l.circuit
	defer l.circuit.Close()

	var fatal error
	failure := l.startCircuit(ctx)
	switch {
	case failure == nil:
		l.result.Start = time.Now()
		failure = l.run(ctx)
	case marking.IsOutage(failure) && !l.circuit.IsMarked():
		fatal = failure
	}
	if ctx.Err() != nil && failure != nil {
		failure = errInterrupted
	}
	setOutcome(&l.result.Result, failure)
	if failure != nil {
		l.result.Pcap = nil
	}
	if l.circuit.IsMarked() {
		l.result.Marked, l.result.ID = l.Label, l.ID
	}

	if l.result.Outcome == Crashed || l.result.Outcome == TimedOut {
		fatal = c.closeBrowser()
	}
	return l.result, cmp.Or(context.Cause(ctx), fatal)
}

type load struct {
	*Crawler
	Visit
	circuit *marking.Load
	result  Result
}

func (l *load) startCircuit(ctx context.Context) error {
	timeout := cmp.Or(l.config.OutageTimeout, DefaultOutageTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w for %v", marking.ErrUnavailable, timeout))
	defer cancel()
	if l.config.Token == "" {
		return l.circuit.Start(ctx, "", socks.Request{})
	}
	target, err := url.Parse(l.URL)
	if err != nil {
		return err
	}
	port, err := parsePort(target)
	if err != nil {
		return err
	}
	return l.circuit.Start(ctx, loadlog.Tag(l.Label, l.ID), socks.Request{Host: target.Hostname(), Port: port})
}

// carry serves one connection of the browser, which reports any failure itself.
func (l *load) carry(ctx context.Context, conn net.Conn) {
	request, err := socks.Accept(conn)
	if err == nil && parseLabel(request.Credentials) != torBrowserItself {
		_ = l.circuit.Carry(ctx, conn, request)
	}
}

// run loads the page on the started circuit, and returns why that failed.
func (l *load) run(ctx context.Context) error {
	l.result.Browser = l.browser.Version
	listener, err := l.browser.Listen()
	if err != nil {
		return fmt.Errorf("%w: %w", browser.ErrCrashed, err)
	}
	stop := socks.Serve(listener, l.carry)
	defer stop()

	opening, cancel := context.WithTimeoutCause(ctx, tabTimeout, errTimeout)
	defer cancel()
	tab, err := l.browser.Open(opening, listener.Addr())
	if err != nil {
		return err
	}
	defer l.closeTab(ctx, tab)

	browsing, cancel := l.circuit.WithCircuit(ctx)
	defer cancel()
	failure := l.browse(browsing, tab)
	l.result.FailedRequests = tab.CountFailedRequests()
	if failure == nil {
		failure = l.checkPage(browsing, tab)
	} else if count, _ := tab.DocumentCount(); count > 0 {
		_, _ = l.describePage(browsing, tab, inspectTimeout) // only for the log
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	failure = finishLoad(ctx, l.circuit, &l.result.Result, failure, l.config.KeepFailed)

	// The circuit ends first, so that no trace has what the screenshot or the tab's closing sends.
	l.circuit.Close()
	if l.config.Screenshots {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		l.result.Screenshot, _ = tab.CaptureScreenshot(ctx) // the outcome stands without one
	}
	return failure
}

func (l *load) closeTab(ctx context.Context, tab *browser.Tab) {
	l.circuit.Close()
	ctx, cancel := context.WithTimeout(ctx, tabTimeout)
	defer cancel()
	if tab.Close(ctx) != nil {
		_ = l.closeBrowser() // the next load starts another
	}
}

// browse makes all of the load's traffic, and captures it.
func (l *load) browse(ctx context.Context, tab *browser.Tab) error {
	if tap := l.session.Tap; tap != nil {
		linkCount := 1
		if l.config.Conflux {
			linkCount = 2
		}
		tap.Start()
		defer func() { l.result.Pcap = tap.Stop().Pcap(linkCount) }()
	}
	if err := l.navigate(ctx, tab); err != nil {
		return err
	}
	return l.waitForLastDocument(ctx, tab)
}

func (l *load) navigate(ctx context.Context, tab *browser.Tab) error {
	typing := time.Duration(utf8.RuneCountInString(l.Keys)) * maxKeyGap
	ctx, cancel := context.WithTimeoutCause(ctx, l.config.Timeout+typing, errTimeout)
	defer cancel()
	err := tab.Navigate(ctx, l.URL)
	if err != nil || l.Keys == "" {
		return err
	}
	return tab.Search(ctx, cmp.Or(l.config.Box, DefaultBox), l.Keys, func() time.Duration {
		return minKeyGap + rand.N(maxKeyGap-minKeyGap)
	})
}

// waitForLastDocument lets a loaded page run for Config.Wait. If the page has
// navigated by then, as a meta refresh does, it does the same for the next one.
func (l *load) waitForLastDocument(ctx context.Context, tab *browser.Tab) error {
	for range maxFollowedDocuments {
		countBefore, _ := tab.DocumentCount()
		if err := tab.Wait(ctx, l.config.Wait); err != nil {
			return err
		}
		// The round trip to the page also delivers the events that it has already caused.
		if _, err := l.describePage(ctx, tab, l.config.Timeout); err != nil {
			return err
		}
		if count, isLoaded := tab.DocumentCount(); isLoaded && count == countBefore {
			return nil
		}
		loading, cancel := context.WithTimeoutCause(ctx, l.config.Timeout, errTimeout)
		err := tab.WaitForLoad(loading, countBefore)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// describePage stores what the tab shows in the result.
func (l *load) describePage(ctx context.Context, tab *browser.Tab, timeout time.Duration) (browser.Page, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	page, err := tab.Page(ctx)
	if err == nil {
		l.result.Status, l.result.Bytes, l.result.FinalURL, l.result.Title = page.Status, page.Bytes, page.URL, page.Title
	}
	return page, err
}

// checkPage fails unless the tab shows a real page.
func (l *load) checkPage(ctx context.Context, tab *browser.Tab) error {
	page, err := l.describePage(ctx, tab, l.config.Timeout)
	switch {
	case err != nil:
		return err
	case page.Broken:
		return errors.New("the browser shows its error page")
	case page.Bytes < l.MinBytes:
		return errSmall
	case page.Status >= http.StatusBadRequest:
		return fmt.Errorf("HTTP status %d", page.Status)
	}
	return nil
}
