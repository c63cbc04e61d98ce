// Package crawl makes labelled loads through the researcher's own tor client. Each
// has a fresh circuit, which it can mark for an exit in consent mode.
//
// A Crawler loads pages and searches for keywords in a real browser, with a new
// profile each time, and can capture each load on its way to the guard. Run works
// through a list with one or more. Proxy takes the loads of any other client.
package crawl

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/cellshift/cellshift/lab/crawl/browser"
	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/torctl"
)

// DefaultBox finds the search box of most engines.
const DefaultBox = "input[name=q],textarea[name=q],input[type=search]"

// DefaultOutageTimeout is the default of Config.OutageTimeout.
const DefaultOutageTimeout = 6 * time.Hour

// A Browser says which browser to run, and how.
type Browser = browser.Config

// Config says how to make each load.
type Config struct {
	Tor   torctl.Config // the client's control port
	Token string        // the exit's; if it is empty, no load is marked

	Browser Browser

	Conflux     bool // split each load over two legs; otherwise conflux is off during the crawl
	Capture     bool // record each load between the client and its guard
	Optimistic  bool // let Chromium send before a connection is made, as Firefox always may
	Screenshots bool // take one at the end of each load
	KeepFailed  bool // have the exit store the traces of failed loads too
	// PlainMarkers has the exit store every load without confirming it, so that a
	// guard sees only one marker on each circuit.
	PlainMarkers bool

	Timeout       time.Duration // for a page to load, without its typing and Wait
	Wait          time.Duration // how long a page keeps running after its load event
	OutageTimeout time.Duration // how long a load waits for the client or the exit; if 0, DefaultOutageTimeout
	Box           string        // CSS selector of the search box; if empty, DefaultBox

	// Warn reports an outage, its end, or an exit that runs an earlier patch. It may be nil.
	Warn func(message string)

	// Listen and Dial are for a client that is in another network namespace.
	// They make TCP sockets on its loopback device, and from its address.
	Listen func() (net.Listener, error)
	Dial   capture.DialFunc
}

// A Crawler makes loads one at a time, in one browser and through one tor client.
type Crawler struct {
	config  Config
	session *marking.Session
	browser *browser.Browser // nil before its first load, and after a crash
	last    *marking.Load
}

// Open checks and sets up the client, and starts the browser. The context
// bounds only that. The caller must Close the Crawler, which restores the
// client's settings.
func Open(ctx context.Context, config Config) (*Crawler, error) {
	if _, err := config.Browser.Find(); err != nil {
		return nil, err
	}
	session, err := marking.Open(ctx, marking.Config{
		Tor: config.Tor, Token: config.Token, Conflux: config.Conflux, Capture: config.Capture,
		Optimistic: config.Optimistic || config.Browser.Firefox, PlainMarkers: config.PlainMarkers,
		Warn: config.Warn, Listen: config.Listen, Dial: config.Dial,
	})
	if err != nil {
		return nil, err
	}
	c := &Crawler{config: config, session: session}
	if err := c.startBrowser(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// newSibling returns a Crawler that shares c's client, and has a browser of its
// own. The caller must call its closeBrowser, and not its Close.
func (c *Crawler) newSibling() *Crawler { return &Crawler{config: c.config, session: c.session} }

func (c *Crawler) startBrowser(ctx context.Context) (err error) {
	if c.browser == nil {
		c.browser, err = browser.Start(ctx, c.config.Browser)
	}
	return err
}

func (c *Crawler) closeBrowser() error {
	if c.browser == nil {
		return nil
	}
	err := c.browser.Close()
	c.browser = nil
	return err
}

// Close ends the browser and restores the client's settings.
func (c *Crawler) Close() error { return errors.Join(c.closeBrowser(), c.session.Close()) }

// Flush has an exit that supports no commits end the last load's trace at once.
func (c *Crawler) Flush(ctx context.Context) {
	if c.last != nil {
		c.last.Flush(ctx)
	}
}
