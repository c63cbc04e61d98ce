package marking

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/torctl"
)

// A client is one run of the researcher's tor, from the session's connection to
// its control port until that ends. It is safe for concurrent use.
type client struct {
	config     *Config
	userPrefix string

	alive context.Context // ends with either control connection
	fail  context.CancelCauseFunc

	controlMu sync.Mutex
	control   *torctl.Conn
	events    *torctl.Conn
	steering  sync.WaitGroup

	socksAddress atomic.Pointer[string] // HOST:PORT or unix:PATH

	routesMu sync.Mutex
	routes   map[string]*route // by SOCKS user name

	probeLock  chan struct{}              // held for the length of a probe
	probedExit atomic.Pointer[probedExit] // nil if the next load must probe
	// rejectsExit is set once tor takes the exit's policy to be "reject *:*",
	// which lasts until tor restarts.
	rejectsExit    atomic.Bool
	warnOfOwnPaths sync.Once
}

func dialClient(ctx context.Context, config *Config, userPrefix string) (_ *client, err error) {
	c := &client{config: config, userPrefix: userPrefix, routes: map[string]*route{}, probeLock: make(chan struct{}, 1)}
	c.alive, c.fail = context.WithCancelCause(context.Background())
	if c.control, err = torctl.Dial(ctx, config.Tor); err != nil {
		return nil, err
	}
	if c.events, err = torctl.Dial(ctx, config.Tor); err != nil {
		return nil, errors.Join(err, c.control.Close())
	}
	if err := errors.Join(c.findSocksPort(), c.events.WatchStreams()); err != nil {
		c.close()
		return nil, err
	}
	c.steering.Go(func() { c.disconnect(c.events.SteerStreams(c.steer)) })
	return c, nil
}

func (c *client) disconnect(cause error) {
	c.fail(fmt.Errorf("%w: the client's control connection has ended: %w", ErrUnavailable, cause))
}

func (c *client) close() {
	_ = c.control.Close()
	_ = c.events.Close()
	c.steering.Wait()
}

// request sends one command. Any error but tor's refusal ends the client.
func (c *client) request(command string) ([]string, error) {
	c.controlMu.Lock()
	defer c.controlMu.Unlock()
	reply, err := c.control.Request(command)
	if _, refused := errors.AsType[*textproto.Error](err); refused {
		verb, _, _ := strings.Cut(command, "=") // a value may be a secret
		return nil, fmt.Errorf("tor's control port: %s: %w", verb, err)
	}
	if err != nil {
		c.disconnect(err)
		return nil, context.Cause(c.alive)
	}
	return reply, nil
}

// getValue sends a GETINFO or GETCONF for one key, and returns its first value.
func (c *client) getValue(command string) (string, error) {
	reply, err := c.request(command)
	if err != nil {
		return "", err
	}
	_, value, _ := strings.Cut(reply[0], "=")
	return strings.TrimSpace(value), nil
}

func (c *client) getInfo(key string) (string, error) { return c.getValue("GETINFO " + key) }

func (c *client) getOption(name string) (string, error) { return c.getValue("GETCONF " + name) }

func (c *client) setOptions(assignments string) error {
	_, err := c.request("SETCONF " + assignments)
	return err
}

// findSocksPort takes the one that the control port names, so that the tor whose
// settings are checked is the one that gets the token.
func (c *client) findSocksPort() error {
	listeners, err := c.getInfo("net/listeners/socks")
	if err != nil {
		return err
	}
	quoted, err := strconv.QuotedPrefix(listeners)
	if err != nil {
		return errors.New("this tor has no open SocksPort; give it one in its torrc")
	}
	address, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
	c.socksAddress.Store(&address)

	options, err := c.getOption("SocksPort")
	if strings.Contains(strings.ToLower(options), "noisolatesocksauth") {
		return errors.New("this tor's SocksPort has NoIsolateSOCKSAuth, so loads would share circuits; remove that flag")
	}
	return err
}

// dialSocks connects to tor's SocksPort. The connection closes with ctx.
func (c *client) dialSocks(ctx context.Context) (net.Conn, error) {
	dial, network := c.config.Dial, "tcp"
	address, isUnix := strings.CutPrefix(*c.socksAddress.Load(), "unix:")
	if isUnix {
		dial, network = new(net.Dialer).DialContext, "unix"
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: the client's SocksPort: %w", ErrUnavailable, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, nil
}

var fingerprint = regexp.MustCompile(`^\$?([0-9A-Fa-f]{40})([~=]\w+)?$`)

// getPinnedExit returns the fingerprint of the only exit that the client may use.
// With several, a probe could not tell that each of them is patched.
func (c *client) getPinnedExit() (string, error) {
	nodes, err := c.getOption("ExitNodes")
	if err != nil {
		return "", err
	}
	strict, err := c.getOption("StrictNodes")
	if err != nil {
		return "", err
	}
	match := fingerprint.FindStringSubmatch(nodes)
	if match == nil || strict != "1" {
		return "", fmt.Errorf("%w: this tor does not pin one exit (ExitNodes is %q and StrictNodes is %s), "+
			"so the token could go to a stranger; put `ExitNodes FINGERPRINT` and `StrictNodes 1` in its torrc",
			ErrNotRecorded, nodes, strict)
	}
	return strings.ToUpper(match[1]), nil
}

// checkDirectoryInfo fails while tor builds no circuits by itself, as after a restart.
func (c *client) checkDirectoryInfo() error {
	enough, err := c.getInfo("status/enough-dir-info")
	if err == nil && enough != "1" {
		return fmt.Errorf("%w: the client lacks the directory information to build circuits", ErrUnavailable)
	}
	return err
}
