package lab

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/lab/torlab"
)

// The networks that Config.Network can name.
const (
	Steady = "steady" // fast, even links, and relays that carry nothing but the loads
	Busy   = "busy"   // all of Ingredients
)

// What makes a network busy.
const (
	Limits    = "limits"    // relays and links with little bandwidth
	Downloads = "downloads" // other people's downloads, which come and go on the same relays
	Tails     = "tails"     // long-tailed latencies, and lost packets
	Consensus = "consensus" // the public network's scheduler and congestion control
)

// Ingredients lists what Config.Without can take out of the busy network.
func Ingredients() []string { return []string{Limits, Downloads, Tails, Consensus} }

// MaxCompetition is the most that Config.Competition can be. There the downloads alone overfill the guard and the exit.
const MaxCompetition = 3

// publicParams are those of the public consensus of 17 January 2026 that bear on when an exit circuit's cells are sent.
var publicParams = []string{
	"CircuitPriorityHalflifeMsec=30000", "KISTSchedRunInterval=3",
	"cc_cwnd_full_gap=4", "cc_cwnd_full_minpct=25", "cc_cwnd_inc=1", "cc_cwnd_inc_rate=31", "cc_cwnd_min=124",
	"cc_sscap_exit=600", "cc_vegas_alpha_exit=186", "cc_vegas_delta_exit=310",
	"circ_max_cell_queue_size=1250", "circ_max_cell_queue_size_out=1000",
}

// Relays' bandwidths under Limits, in bits a second.
const (
	middleRate   = 2e6       // the median
	middleSpread = 0.5       // of its logarithm
	sharedRate   = 0.85e6    // the guard's and the exit's, for each middle
	leastRate    = 8 * 76800 // that tor lets a relay have
)

// guardCells covers the exit's 5,000 and the cells that only a guard sees.
const guardCells = 6000

func (c Config) has(ingredient string) bool {
	return c.Network == Busy && !slices.Contains(c.Without, ingredient)
}

func (c Config) competition() float64 { return cmp.Or(c.Competition, 1) }

func (c Config) checkNetwork() error {
	if c.Network != "" && c.Network != Steady && c.Network != Busy {
		return option.Errorf("{network} must be %s or %s, not %q", Steady, Busy, c.Network)
	}
	for _, name := range c.Without {
		if !slices.Contains(Ingredients(), name) {
			return option.Errorf("{without} takes %s, not %q", strings.Join(Ingredients(), ", "), name)
		}
	}
	inRange := c.Competition >= 0 && c.Competition <= MaxCompetition
	switch {
	case !inRange:
		return option.Errorf("{competition} must be above 0 and at most %d, not %v", MaxCompetition, c.Competition)
	case c.Network != Busy && len(c.Without) > 0:
		return option.Errorf("{without} needs {network} %s", Busy)
	case c.competition() != 1 && !c.has(Downloads):
		return option.Errorf("{competition} needs {network} %s, with its %s", Busy, Downloads)
	}
	return nil
}

// layout gives each client middles of its own. Loads that run at the same time
// then share the guard and the exit but no link, so each can have its own delays.
// The background traffic uses every relay, and so the links between them too.
func (c Config) layout() torlab.Config {
	const testnet = "CellTraceMode testnet"
	clients, legs := c.clients(), 1
	if c.Conflux {
		legs = 2
	}
	middles := clients * legs
	shared := c.limit(sharedRate * float64(middles))

	nodes := []torlab.Spec{{Role: torlab.Authority}, {Role: torlab.Exit, Torrc: append([]string{testnet}, shared...)}}
	for leg := range legs {
		torrc := append([]string{testnet, fmt.Sprint("CellTraceMaxCells ", guardCells)}, shared...)
		nodes = append(nodes, torlab.Spec{Name: fmt.Sprint("guard", leg), Role: torlab.Guard, Torrc: torrc})
	}
	rates := distuv.LogNormal{Mu: math.Log(middleRate), Sigma: middleSpread}
	for i := range clients {
		// A stream that is slow to connect must not be moved to a second circuit, which would split its load.
		torrc := []string{testnet, "StrictNodes 1", "__DisablePredictedCircuits 1", "CircuitStreamTimeout 120"}
		client := torlab.Spec{Name: fmt.Sprint("client", i), Role: torlab.Client, Torrc: torrc}
		for leg := range legs {
			// Even quantiles, so that every run has the same mix of slow and fast relays.
			rate := rates.Quantile((float64(leg*clients+i) + 0.5) / float64(middles))
			name := fmt.Sprint("middle", i*legs+leg)
			nodes = append(nodes, torlab.Spec{Name: name, Role: torlab.Middle, Torrc: c.limit(rate)})
			client.Path = append(client.Path, name)
		}
		nodes = append(nodes, client)
	}
	if c.has(Downloads) {
		nodes = append(nodes, competingSpec)
	}

	layout := torlab.Config{Tor: c.Tor, Nodes: nodes, Delays: true, Conflux: c.Conflux, Legacy: c.Legacy}
	if c.has(Consensus) {
		layout.Params = publicParams
	}
	return layout
}

// limit returns the torrc lines that hold a relay to so many bits a second, if the network has limits.
func (c Config) limit(rate float64) []string {
	if !c.has(Limits) {
		return nil
	}
	rate = max(rate, leastRate)
	return []string{
		"CountPrivateBandwidth 1", // or tor would exempt the lab's addresses
		fmt.Sprintf("BandwidthRate %.0f", rate/8),
		fmt.Sprintf("BandwidthBurst %.0f", rate/8),
	}
}

// loadingClients returns the clients that make the loads.
func loadingClients(network *torlab.Network) []*torlab.Node {
	return slices.DeleteFunc(network.Nodes(torlab.Client), func(node *torlab.Node) bool { return node.Name == competingSpec.Name })
}
