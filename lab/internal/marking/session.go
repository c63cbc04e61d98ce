// Package marking gives each load a fresh circuit of the researcher's own tor
// client, marks it for an exit in consent mode, keeps all of the load's streams
// on it, reports its success to the exit, and closes it. The crawler and the
// proxy both run on it.
package marking

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/torctl"
)

// userPrefix starts the SOCKS user name of every session's streams.
const userPrefix = "cellshift-"

// These errors describe the client or the exit, and not the page.
var (
	// ErrUnavailable reports a client or an exit that is down or unreachable.
	ErrUnavailable = errors.New("tor is unavailable")
	// ErrNotRecorded reports an exit that is reachable, but stores no trace of a load.
	ErrNotRecorded = errors.New("the load is not recorded")
	// ErrSplit reports a load of which the exit has at most a part.
	ErrSplit = errors.New("the marked circuit did not carry the whole load")
)

// Config says how to set up the client.
type Config struct {
	Tor   torctl.Config // the client's control port
	Token string        // the exit's; if it is empty, no load can be marked

	Conflux    bool // split each load over two legs, and make one at a time; otherwise conflux is off
	Capture    bool // put a Tap between the client and its guard
	Optimistic bool // grant each request at once, so that its first data follows its BEGIN
	// PlainMarkers sends no commit, even to an exit that supports it, so that a
	// guard sees only one marker on each circuit.
	PlainMarkers bool

	// Warn reports an outage, its end, or an exit that supports no commits. It may be nil.
	Warn func(message string)

	// Listen and Dial are for a client that is in another network namespace.
	// They make TCP sockets on its loopback device, and from its address.
	Listen func() (net.Listener, error)
	Dial   capture.DialFunc
}

// A Session holds one tor client, across its reloads and restarts. Its loads may overlap.
type Session struct {
	Tap *capture.Tap // nil without Config.Capture

	config     Config
	userPrefix string // of this session's SOCKS user names
	stopTap    func()

	hasStarted atomic.Bool // a load has started
	inOutage   atomic.Bool

	mu       sync.Mutex
	client   *client // replaced when its control connection has ended
	settings settings
}

// Open checks and sets up the client. The context bounds only that. The caller
// must Close the Session, which restores the client's settings.
func Open(ctx context.Context, config Config) (*Session, error) {
	if config.Dial == nil {
		config.Dial, config.Listen = new(net.Dialer).DialContext, listenOnLoopback
	}
	if config.Warn == nil {
		config.Warn = func(string) {}
	}
	s := &Session{config: config, userPrefix: userPrefix + rand.Text(), settings: newSettings(config)}
	var err error
	if s.client, err = dialClient(ctx, &s.config, s.userPrefix); err != nil {
		return nil, err
	}
	if err := s.setUp(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Session) setUp(ctx context.Context) error {
	if s.config.Token != "" {
		if _, err := s.client.getPinnedExit(); err != nil {
			return err
		}
	}
	if err := s.dropDeadTap(ctx); err != nil {
		return err
	}
	// A session that was killed may have left this on.
	if err := s.client.setOptions(leaveUnattached + "=0"); err != nil {
		return err
	}
	if s.config.Capture {
		if err := s.startTap(); err != nil {
			return err
		}
	}
	_, err := s.prepareClient(ctx)
	return err
}

// prepareClient returns the client with the session's settings in force. It
// reconnects after a restart of tor. A reload, such as logrotate requests every
// night, also resets every option to the torrc's value.
func (s *Session) prepareClient(ctx context.Context) (*client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client.alive.Err() != nil {
		next, err := dialClient(ctx, &s.config, s.userPrefix)
		if err != nil {
			return nil, fmt.Errorf("%w: cannot reconnect to the client: %w", ErrUnavailable, err)
		}
		s.client.close()
		s.client = next
	}
	return s.client, s.settings.apply(s.client)
}

// preventSweep keeps tor from closing a circuit on which a stream has failed,
// for an exit that leaves no marker stream open. tor's next sweep still runs.
func (s *Session) preventSweep() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings.require("NewCircuitPeriod", sweepInterval)
	return s.settings.apply(s.client)
}

// Close restores the client's settings.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.settings.restore(s.client)
	if s.client.alive.Err() != nil {
		err = nil // its settings ended with it
	}
	s.client.close()
	if s.stopTap != nil {
		s.stopTap()
	}
	return err
}

// IsMisconfigured reports whether err, from Load.Start, means that no load can be
// recorded until the user acts. Once a load has started, the same error counts
// as an outage: the exit's daemon may be restarting.
func (s *Session) IsMisconfigured(err error) bool {
	return errors.Is(err, ErrNotRecorded) && !s.hasStarted.Load()
}

// IsSecret is the function of that name, for the session's token.
func (s *Session) IsSecret(text string) bool { return IsSecret(text, s.config.Token) }

// IsSecret reports whether a user's text holds the token or may be a marker,
// and so must be neither logged nor sent.
func IsSecret(text, token string) bool {
	text = strings.ToLower(text)
	token = strings.ToLower(strings.TrimSpace(token))
	return strings.Contains(text, torctl.MarkerDomain) || token != "" && strings.Contains(text, token)
}
