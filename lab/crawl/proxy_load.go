package crawl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/torctl"
)

const (
	// pollInterval is how often a load is checked for its end.
	pollInterval = 100 * time.Millisecond
	// startTimeout is how long a load waits during an outage. It is tor's own SocksTimeout.
	startTimeout = 2 * time.Minute
	maxSpent     = 10_000
)

var (
	errRest     = fmt.Errorf("%w: this is more of a load that had ended, and was not marked", marking.ErrSplit)
	errNothing  = errors.New("nothing was received")
	errFinished = errors.New("the client ended the load")
)

// A proxied is one load of a proxy's client.
type proxied struct {
	credentials socks.Credentials // empty for a named load
	label       string
	isRest      bool          // it has the credentials of a load that has ended
	circuit     *marking.Load // nil until its first stream

	// The client of a named load calls end, with errFinished or with why the load failed.
	open context.Context
	end  context.CancelCauseFunc

	logged chan struct{} // closed once entry is complete
	entry  Entry

	// These are under the proxy's lock.
	streams       int
	changed       time.Time // when a stream last came or went
	firstErr      error     // why its first stream never connected
	failedStreams int       // those that never connected
	isClosing     bool
	// browserCredentials are those of Tor Browser that the load has carried. Its pages go on using them.
	browserCredentials map[socks.Credentials]bool
}

func newProxied(credentials socks.Credentials, label string) *proxied {
	l := &proxied{credentials: credentials, label: label, logged: make(chan struct{}), browserCredentials: map[socks.Credentials]bool{}}
	l.open, l.end = context.WithCancelCause(context.Background())
	return l
}

// join counts a stream into its load, and starts that if the stream is its first.
// It returns no load, and why, for a stream that is refused.
func (p *proxy) join(request socks.Request) (l *proxied, isFirst bool, why string) {
	request.Credentials = decodeCredentials(request.Credentials)
	label := parseLabel(request.Credentials)
	if p.session.IsSecret(label) || p.session.IsSecret(request.Host) {
		return nil, false, "naming the token or a marker"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l = p.loads[request.Credentials]
	if p.named != nil && !p.named.isClosing && label != torBrowserItself {
		l = p.named
	}
	switch {
	case p.alive.Err() != nil:
		return nil, false, "coming as the proxy ended"
	case l == nil && request.User == "":
		return nil, false, "having no user name while no load was named"
	case l == nil && len(p.loads) >= MaxProxyLoads:
		return nil, false, fmt.Sprintf("passing the limit of %d loads at once", MaxProxyLoads)
	case l == nil:
		l = newProxied(request.Credentials, label)
		l.isRest = p.spent[request.Credentials]
		p.loads[request.Credentials] = l
	}

	if isTorBrowser(request.Credentials) && len(l.browserCredentials) < MaxProxyLoads {
		l.browserCredentials[request.Credentials] = true
	}
	l.streams++
	l.changed = time.Now()
	isFirst = l.circuit == nil
	if isFirst {
		l.circuit = p.session.NewLoad()
		p.running.Go(func() { p.run(l, request) })
	}
	return l, isFirst, ""
}

func (p *proxy) leave(l *proxied, isFirst bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.streams--
	l.changed = time.Now()
	if err != nil {
		l.failedStreams++
	}
	if isFirst {
		l.firstErr = err
	}
}

// run takes a load from its first request to its line in the log.
func (p *proxy) run(l *proxied, first socks.Request) {
	defer close(l.logged)
	start := time.Now()
	e := &l.entry
	*e = newEntry(start, l.label, first.Target())
	id := loadlog.NewID(l.label, torctl.MaxMarkerLabel)
	pending := p.watcher.expect(l.label, id)
	defer pending.cancel()

	var fatal error
	failure := p.start(l, first, id)
	if failure == nil {
		failure = p.finish(l)
	} else if p.session.IsMisconfigured(failure) {
		fatal = failure
	}
	l.circuit.Close()
	e.Seconds = secondsSince(start)
	l.circuit.Flush(context.WithoutCancel(p.alive))
	if l.label == torBrowserItself {
		return
	}

	setOutcome(&e.Result, failure)
	if l.circuit.IsMarked() {
		e.Marked, e.ID = l.label, id
	}
	_, received := l.circuit.Bytes()
	e.Bytes = int(received)
	// An error that leaves the outcome as it was only means that the proxy is ending.
	if err := pending.confirm(p.alive, e); err != nil && e.Outcome == Unrecorded {
		fatal = err
	}
	p.record(e, fatal)
}

// start gives a load its circuit. A load for which that fails takes no more streams.
func (p *proxy) start(l *proxied, first socks.Request, id string) error {
	timeout := min(startTimeout, p.config.Timeout)
	ctx, cancel := context.WithTimeoutCause(l.open, timeout, fmt.Errorf("%w for %v", marking.ErrUnavailable, timeout))
	defer cancel()
	defer context.AfterFunc(p.alive, cancel)()

	var err error
	if l.isRest || l.label == torBrowserItself {
		err = l.circuit.Start(ctx, "", first)
	} else if err = checkLabel(l.label); err == nil {
		err = l.circuit.Start(ctx, loadlog.Tag(l.label, id), first)
	}
	if err == nil {
		return nil
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.retire(l)
	if l.isRest {
		p.addSpent(l.credentials)
	}
	if p.alive.Err() != nil && !errors.Is(err, marking.ErrNotRecorded) {
		return errInterrupted
	}
	return err
}

// finish waits for the end of a started load, commits it, and returns why it failed.
func (p *proxy) finish(l *proxied) error {
	ctx, cancel := context.WithTimeoutCause(p.alive, p.config.Timeout, errTimeout)
	defer cancel()
	failure := p.waitForEnd(ctx, l)

	p.mu.Lock()
	failure = cmp.Or(failure, l.firstErr)
	l.entry.FailedRequests = l.failedStreams
	p.mu.Unlock()
	if _, received := l.circuit.Bytes(); received == 0 {
		failure = cmp.Or(failure, errNothing)
	}
	if l.isRest {
		return errRest
	}
	return finishLoad(ctx, l.circuit, &l.entry.Result, failure, p.config.KeepFailed)
}

// checkLabel says what is wrong with a label in terms of that label, without its id.
func checkLabel(label string) error {
	_, err := torctl.MarkerHost(label, "anytokenanytoken")
	return err
}

// waitForEnd returns once the load takes no more streams, with an error if it was cut off.
func (p *proxy) waitForEnd(ctx context.Context, l *proxied) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var carried int64
	active := time.Now()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		case <-l.open.Done():
		}
		if sent, received := l.circuit.Bytes(); sent+received != carried {
			carried, active = sent+received, time.Now()
		}

		p.mu.Lock()
		ended, failure := p.hasEnded(ctx, l, active)
		if ended {
			p.retire(l)
			// A client that still holds connections, as a browser does, may yet go on with the same page.
			if l.streams > 0 {
				p.addSpent(l.credentials)
			}
			for credentials := range l.browserCredentials {
				p.addSpent(credentials)
			}
		}
		p.mu.Unlock()
		if ended {
			return failure
		}
	}
}

// hasEnded reports whether a load is over, and why it failed. The caller holds the lock.
func (p *proxy) hasEnded(ctx context.Context, l *proxied, active time.Time) (bool, error) {
	isNamed := l.credentials.User == ""
	hasLeft := !isNamed && l.streams == 0
	switch {
	case errors.Is(context.Cause(l.open), errFinished):
		return true, nil
	case l.open.Err() != nil:
		return true, context.Cause(l.open)
	case hasLeft:
		return ctx.Err() != nil || time.Since(l.changed) >= p.config.Linger, nil
	case p.alive.Err() != nil:
		return true, errInterrupted
	case ctx.Err() != nil:
		return true, errTimeout
	}
	quiet := min(time.Since(active), time.Since(l.changed))
	return !isNamed && quiet >= p.config.Idle, nil
}

// retire has a load take no more streams. The caller holds the lock.
func (p *proxy) retire(l *proxied) {
	l.isClosing = true
	delete(p.loads, l.credentials)
	delete(p.spent, l.credentials)
}

// addSpent keeps credentials from starting a marked load. The caller holds the lock.
func (p *proxy) addSpent(credentials socks.Credentials) {
	for other := range p.spent {
		if len(p.spent) < maxSpent {
			break
		}
		delete(p.spent, other)
	}
	p.spent[credentials] = true
}
