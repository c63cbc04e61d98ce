// Package torlab runs a private Tor network from real tor processes. They live
// in a network namespace of their own and know only their own directory
// authority. The caller stays outside, and reaches the nodes through unix
// sockets and files.
package torlab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/lab/netns"
)

// MaxNodes is the most nodes that a network can have.
const MaxNodes = 120

// startTimeout is generous, for machines that are busy with other work.
const startTimeout = 3 * time.Minute

// A Role is a node's job in the network.
type Role string

// The roles.
const (
	Authority Role = "authority"
	Guard     Role = "guard"
	Middle    Role = "middle"
	Exit      Role = "exit"
	Client    Role = "client"
)

// ExitFingerprint stands for an exit's fingerprint in the Torrc of a stock client.
const ExitFingerprint = "FINGERPRINT_OF_YOUR_EXIT"

// A Spec describes one node.
type Spec struct {
	Name  string   // letters and digits; the default is the role's name
	Role  Role     // required
	Tor   string   // the tor binary; the default is Config.Tor
	Torrc []string // lines that add to or override the node's settings
	// Path names the relays that a client may use. For each of guard, middle
	// and exit, it may use all if Path names none.
	Path []string
	// Stock leaves a client with tor's defaults, but for those that a private
	// network's addresses need. Its Torrc must give it a SocksPort and
	// CookieAuthentication, and has Path's exit in place of ExitFingerprint.
	Stock bool
}

// Config describes a network.
type Config struct {
	Tor string // path of the tor binary
	// Nodes lists the nodes. For each role that it lacks, the network gets one
	// node named after the role, so the zero value is a whole network.
	Nodes []Spec
	// Delays puts a proxy before each relay, so that SetDelay has an effect.
	Delays bool
	// Conflux has clients keep a linked set of two legs ready, which takes two
	// guards and two middles. Otherwise they build circuits only on demand.
	Conflux bool
	// Legacy turns congestion control off, leaving fixed windows.
	Legacy bool
	// Params adds to the consensus's parameters, each as NAME=VALUE.
	Params []string
}

// A Network is a running private Tor network.
type Network struct {
	// Namespace is where the nodes run. Other programs can be started in it.
	Namespace *netns.Namespace

	config Config
	nodes  []*Node
	v3     string // fingerprint of the authority's long-term key

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	serving sync.WaitGroup

	mu      sync.Mutex
	delays  map[[2]netip.Addr]Delay
	hosts   map[string]netip.Addr
	lookups []string
}

// Start returns once every node knows the consensus and clients can build
// circuits. The context bounds only the start. The caller must Close the
// network; if it dies first, the nodes die with it.
func Start(ctx context.Context, config Config) (*Network, error) {
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	n := &Network{Namespace: ns, config: config, delays: map[[2]netip.Addr]Delay{}, hosts: map[string]netip.Addr{}}
	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("not ready after %v", startTimeout))
	defer cancel()
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the private Tor network: %w", err), n.Close())
	}
	return n, nil
}

func (n *Network) start(ctx context.Context) error {
	if err := n.plan(); err != nil {
		return err
	}
	if err := n.serveDNS(); err != nil {
		return err
	}
	for _, node := range n.nodes {
		if err := node.writeConfig(); err != nil {
			return err
		}
	}
	relays := n.Nodes(Guard, Middle, Exit)
	if n.config.Delays {
		for _, relay := range relays {
			if err := n.proxy(relay); err != nil {
				return err
			}
		}
	}
	authority := n.Nodes(Authority)[0]
	if err := authority.launch(ctx); err != nil {
		return err
	}
	if err := each(ctx, relays, (*Node).launch); err != nil {
		return err
	}
	if err := authority.vote(ctx, relays); err != nil {
		return err
	}
	return each(ctx, n.Nodes(Guard, Middle, Exit, Client), func(node *Node, ctx context.Context) error {
		if node.Role != Client {
			return node.fetchConsensus(ctx)
		}
		if err := node.copyDirectory(authority); err != nil {
			return err
		}
		return node.Start(ctx)
	})
}

// plan gives each node its directory, address and keys.
func (n *Network) plan() error {
	specs := slices.Clone(n.config.Nodes)
	for _, role := range []Role{Authority, Guard, Middle, Exit, Client} {
		if !slices.ContainsFunc(specs, func(s Spec) bool { return s.Role == role }) {
			specs = append(specs, Spec{Role: role})
		}
	}
	if len(specs) > MaxNodes {
		return fmt.Errorf("%d nodes are more than the limit of %d", len(specs), MaxNodes)
	}
	for i, spec := range specs {
		node, err := n.newNode(spec, netip.AddrFrom4([4]byte{10, byte(i + 1), 0, 1}))
		if err != nil {
			return err
		}
		n.nodes = append(n.nodes, node)
	}
	authorities := n.Nodes(Authority)
	if len(authorities) > 1 {
		return errors.New("a network has only one authority")
	}
	var err error
	n.v3, err = writeAuthorityKeys(filepath.Join(authorities[0].Dir, "keys"))
	return err
}

func each(ctx context.Context, nodes []*Node, do func(*Node, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		group.Go(func() error { return do(node, ctx) })
	}
	return group.Wait()
}

// Node returns the node with this name, or nil.
func (n *Network) Node(name string) *Node {
	for _, node := range n.nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// Nodes returns the nodes that have one of these roles, in Config's order.
func (n *Network) Nodes(roles ...Role) []*Node {
	return slices.DeleteFunc(slices.Clone(n.nodes), func(node *Node) bool { return !slices.Contains(roles, node.Role) })
}

// Close kills the nodes, waits until they are gone, and removes their files.
func (n *Network) Close() error {
	n.cancel()
	err := n.Namespace.Close()
	n.serving.Wait()
	return err
}
