package torlab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cellshift/cellshift/lab/netns"
)

const (
	pollInterval = 50 * time.Millisecond
	logTailLines = 8
)

var nickname = regexp.MustCompile(`^[A-Za-z0-9]{1,19}$`)

// A Node is one tor. Its paths are valid outside the namespace.
type Node struct {
	Spec
	Addr          netip.Addr
	Fingerprint   string // empty for a client
	Dir           string // its data directory
	ControlSocket string // unix socket, with cookie authentication
	CookieFile    string
	SocksSocket   string // unix socket; only a client listens on it
	LogFile       string // notices and worse, across restarts
	// TorrcFile holds Spec.Torrc. Edits count from the next SIGHUP or Start.
	TorrcFile string
	// DefaultsFile holds the rest of its settings, for --defaults-torrc.
	DefaultsFile string

	network *Network
	process atomic.Pointer[netns.Process]
}

func (n *Network) newNode(spec Spec, addr netip.Addr) (*Node, error) {
	spec.Name = cmp.Or(spec.Name, string(spec.Role))
	if !nickname.MatchString(spec.Name) || n.Node(spec.Name) != nil {
		return nil, fmt.Errorf("node name %q must be unique, and 1 to 19 letters and digits", spec.Name)
	}
	tor, err := exec.LookPath(cmp.Or(spec.Tor, n.config.Tor))
	if err != nil {
		return nil, err
	}
	if spec.Tor, err = filepath.Abs(tor); err != nil {
		return nil, err
	}
	dir := filepath.Join(n.Namespace.Dir, spec.Name)
	node := &Node{
		Spec: spec, Addr: addr, Dir: dir, network: n,
		ControlSocket: filepath.Join(dir, "control"),
		CookieFile:    filepath.Join(dir, "control_auth_cookie"),
		SocksSocket:   filepath.Join(dir, "socks"),
		LogFile:       filepath.Join(dir, "log"),
		TorrcFile:     filepath.Join(dir, "torrc"),
		DefaultsFile:  filepath.Join(dir, "torrc-defaults"),
	}
	keys := filepath.Join(dir, "keys")
	if err := os.MkdirAll(keys, 0o700); err != nil {
		return nil, err
	}
	if spec.Role != Client {
		node.Fingerprint, err = writeRelayKey(keys)
	}
	return node, err
}

// Start starts a stopped node. It returns once the node answers on its control
// socket and can carry or build circuits.
func (node *Node) Start(ctx context.Context) error {
	if err := node.launch(ctx); err != nil {
		return err
	}
	return node.Await(ctx, "it to be ready", func() bool {
		if node.Role != Client {
			// A relay has no exit policy until it has made its descriptor.
			_, err := node.Info(ctx, "exit-policy/full")
			return err == nil
		}
		enough, _ := node.Info(ctx, "status/enough-dir-info") // retried
		return enough == "1"
	})
}

// launch returns once the node listens.
func (node *Node) launch(ctx context.Context) error {
	log, err := os.OpenFile(node.LogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	args := []string{node.Tor, "--defaults-torrc", node.DefaultsFile, "-f", node.TorrcFile}
	process, err := node.network.Namespace.Start(args, nil, null, log, log)
	if err != nil {
		return fmt.Errorf("%s: %w", node.Name, err)
	}
	node.process.Store(process)
	return node.Await(ctx, "it to start", func() bool {
		_, err := node.Info(ctx, "version")
		return err == nil
	})
}

// Stop sends sig, such as SIGTERM or SIGKILL, and waits for the node to end.
func (node *Node) Stop(sig syscall.Signal) {
	process := node.process.Load()
	_ = process.Signal(sig) // it fails only if the node has ended already
	<-process.Done()
}

// Restart stops the node with SIGTERM and starts it again.
func (node *Node) Restart(ctx context.Context) error {
	node.Stop(syscall.SIGTERM)
	return node.Start(ctx)
}

// Signal sends the node a signal.
func (node *Node) Signal(sig syscall.Signal) error { return node.process.Load().Signal(sig) }

// Pid returns the node's process id, as the caller sees it.
func (node *Node) Pid() int { return node.process.Load().Pid }

// Log returns what the node has logged so far.
func (node *Node) Log() string {
	log, err := os.ReadFile(node.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Await polls until ready reports true. If the node or the context ends first,
// the error says what was awaited, and ends with the node's last log lines.
func (node *Node) Await(ctx context.Context, what string, ready func() bool) error {
	process := node.process.Load()
	for !ready() {
		select {
		case <-time.After(pollInterval):
		case <-process.Done():
			return node.failure(fmt.Errorf("waiting for %s: %w", what, ended(process)))
		case <-ctx.Done():
			cause := context.Cause(ctx)
			if errors.Is(cause, context.Canceled) {
				return cause
			}
			return node.failure(fmt.Errorf("waiting for %s: %w", what, cause))
		}
	}
	return nil
}

// Watch returns an error as soon as any node ends, or nil when the context does.
func (n *Network) Watch(ctx context.Context) error {
	return each(ctx, n.nodes, func(node *Node, ctx context.Context) error {
		process := node.process.Load()
		select {
		case <-process.Done():
			return node.failure(ended(process))
		case <-ctx.Done():
			return nil
		}
	})
}

func ended(process *netns.Process) error {
	return fmt.Errorf("tor ended (%w)", cmp.Or(process.Wait(), errors.New("exit status 0")))
}

func (node *Node) failure(cause error) error {
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(node.Log()), "\n"), func(line string) bool {
		return strings.HasSuffix(line, "New control connection opened.") // our own polling
	})
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n\t")
	return fmt.Errorf("%s: %w; its log ends:\n\t%s", node.Name, cause, tail)
}
