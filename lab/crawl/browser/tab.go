package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// poll is how often a page that is not yet ready is asked again.
	poll  = 100 * time.Millisecond
	blank = "about:blank"
	enter = '\r'
)

// A page is what an engine can do with a tab.
type page interface {
	navigate(ctx context.Context, url string) error
	// evaluate runs a script whose value is a string. If that throws, the error is an exception.
	evaluate(ctx context.Context, script string) (string, error)
	press(ctx context.Context, key rune) error
	captureScreenshot(ctx context.Context) (png []byte, err error)
	close(ctx context.Context) error
}

type exception string

func (e exception) Error() string { return fmt.Sprintf("in the page: %.200q", string(e)) }

// A Tab is a page in a profile of its own, which starts with no cache, cookies,
// connections or TLS sessions.
type Tab struct {
	page     page
	progress *progress

	alive context.Context // ends when the page crashes or closes
	fail  context.CancelCauseFunc
}

// Open opens a blank tab whose every connection goes to the SOCKS 5 proxy,
// which must come from Listen.
func (b *Browser) Open(ctx context.Context, proxy net.Addr) (_ *Tab, err error) {
	t := &Tab{progress: newProgress()}
	t.alive, t.fail = context.WithCancelCause(context.Background())
	b.tab.Store(t)
	ctx, cancel := t.bound(ctx)
	defer cancel()
	if t.page, err = b.engine.open(ctx, t, proxy); err != nil {
		return nil, err
	}
	return t, nil
}

// Close closes the tab and discards its profile.
func (t *Tab) Close(ctx context.Context) error {
	t.fail(errors.New("the tab is closed"))
	return t.page.close(ctx)
}

// bound also ends a context when the page crashes, as its commands are then never answered.
func (t *Tab) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.alive, func() { cancel(context.Cause(t.alive)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Wait lets the page run for a while, and fails if it crashes.
func (t *Tab) Wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-t.alive.Done():
		return context.Cause(t.alive)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// DocumentCount returns how many documents the tab has shown, and whether the
// last one has loaded with no navigation after it.
func (t *Tab) DocumentCount() (count int, isLoaded bool) { return t.progress.getDocumentCount() }

// WaitForLoad waits until the tab has shown minCount documents, and the last one has loaded.
func (t *Tab) WaitForLoad(ctx context.Context, minCount int) error {
	ctx, cancel := t.bound(ctx)
	defer cancel()
	for {
		if count, isLoaded := t.DocumentCount(); isLoaded && count >= minCount {
			return nil
		}
		select {
		case <-t.progress.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Navigate opens a URL and waits for its load event.
func (t *Tab) Navigate(ctx context.Context, url string) error {
	ctx, cancel := t.bound(ctx)
	defer cancel()
	count, _ := t.DocumentCount()
	if err := t.page.navigate(ctx, url); err != nil {
		return err
	}
	return t.WaitForLoad(ctx, count+1)
}

// evaluate tries again while the page is between two documents.
func (t *Tab) evaluate(ctx context.Context, expression string, value any) error {
	for {
		text, err := t.page.evaluate(ctx, "JSON.stringify("+expression+")")
		if err == nil {
			return json.Unmarshal([]byte(text), value)
		}
		if _, threw := errors.AsType[exception](err); threw {
			return err
		}
		if err := t.Wait(ctx, poll); err != nil {
			return err
		}
	}
}

// Search types text into the first visible element that the CSS selector
// matches, presses Enter, and waits for the result to load. Before each key it
// waits as long as gap says.
func (t *Tab) Search(ctx context.Context, selector, text string, gap func() time.Duration) error {
	ctx, cancel := t.bound(ctx)
	defer cancel()
	if err := t.focus(ctx, selector); err != nil {
		return fmt.Errorf("looking for the search box: %w", err)
	}
	for _, key := range text {
		if err := t.press(ctx, gap(), key); err != nil {
			return err
		}
	}

	var before string
	if err := t.evaluate(ctx, "location.href", &before); err != nil {
		return err
	}
	countBefore, _ := t.DocumentCount()
	if err := t.press(ctx, gap(), enter); err != nil {
		return err
	}
	// Some engines show the result in the same document, and only change its address.
	for now, count := before, countBefore; now == before && count == countBefore; count, _ = t.DocumentCount() {
		if err := t.Wait(ctx, poll); err != nil {
			return err
		}
		if err := t.evaluate(ctx, "location.href", &now); err != nil {
			return err
		}
	}
	return t.WaitForLoad(ctx, countBefore)
}

func (t *Tab) focus(ctx context.Context, selector string) error {
	quoted, err := json.Marshal(selector)
	if err != nil {
		return err
	}
	script := fmt.Sprintf(`[...document.querySelectorAll(%s)].some(e => (e.focus(), document.activeElement === e))`, quoted)
	for focused := false; !focused; {
		if err := t.Wait(ctx, poll); err != nil {
			return err
		}
		if err := t.evaluate(ctx, script, &focused); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tab) press(ctx context.Context, after time.Duration, key rune) error {
	if err := t.Wait(ctx, after); err != nil {
		return err
	}
	return t.page.press(ctx, key)
}

// A Page is what a tab shows.
type Page struct {
	URL    string // after any redirects, and at most 2,000 characters of it
	Title  string // at most 300 characters of it
	Status int    // of the HTTP response
	Bytes  int    // of its HTML as it now stands
	Broken bool   // it is the browser's own error page
}

// describePage has no prototype, as a page may give objects a toJSON. It avoids
// document.title, which an element named "title" would replace.
const describePage = `((navigation, broken) => ({
	__proto__: null,
	URL: (broken && navigation?.name || location.href).slice(0, 2000),
	Title: (document.querySelector("title")?.text ?? "").replace(/\s+/g, " ").trim().slice(0, 300),
	Status: navigation?.responseStatus,
	Bytes: new TextEncoder().encode(document.documentElement?.outerHTML).length,
	Broken: broken,
}))(performance.getEntriesByType("navigation")[0], /^(chrome-error|about):/.test(document.documentURI))`

// Page describes the document in the tab.
func (t *Tab) Page(ctx context.Context) (page Page, err error) {
	ctx, cancel := t.bound(ctx)
	defer cancel()
	err = t.evaluate(ctx, describePage, &page)
	return page, err
}

// CountFailedRequests counts the requests that have failed or are still open. A
// request that got an HTTP error status, or that the page cancelled, is neither.
func (t *Tab) CountFailedRequests() int { return t.progress.countFailedRequests() }

// CaptureScreenshot returns the visible part of the page as a PNG.
func (t *Tab) CaptureScreenshot(ctx context.Context) ([]byte, error) {
	ctx, cancel := t.bound(ctx)
	defer cancel()
	return t.page.captureScreenshot(ctx)
}
