package lab

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

// ingredientsOf tells from a network's layout and links what it is made of.
func ingredientsOf(c Config) (found []string) {
	layout := c.layout()
	hasLimit := func(n torlab.Spec) bool { return strings.Contains(strings.Join(n.Torrc, " "), "BandwidthRate") }
	limited := slices.ContainsFunc(layout.Nodes, hasLimit)
	var slow, far bool
	for i := range 100 {
		link, _ := c.drawLink(draws(1, delayStreams, i))
		slow = slow || link.Rate < linkRate
		far = far || link.Latency > 100*time.Millisecond && link.Loss > 0
	}
	for name, there := range map[string]bool{
		Limits:    limited && slow,
		Downloads: slices.ContainsFunc(layout.Nodes, func(n torlab.Spec) bool { return n.Name == competingSpec.Name }),
		Tails:     far,
		Consensus: slices.Contains(layout.Params, "KISTSchedRunInterval=3"),
	} {
		if there {
			found = append(found, name)
		}
	}
	return found
}

func TestEachIngredientCanBeLeftOut(t *testing.T) {
	if found := ingredientsOf(DefaultConfig()); found != nil {
		t.Errorf("the steady network has %v", found)
	}
	for _, name := range Ingredients() {
		found := ingredientsOf(Config{Loads: 4, Network: Busy, Without: []string{name}})
		if len(found) != len(Ingredients())-1 || slices.Contains(found, name) {
			t.Errorf("without %s, the busy network has %v", name, found)
		}
	}
}

func TestTheLargestNetworkCanStart(t *testing.T) {
	layout := Config{Loads: 100, Parallel: MaxParallel, Conflux: true, Network: Busy}.layout()
	if len(layout.Nodes) > torlab.MaxNodes {
		t.Errorf("it takes %d nodes", len(layout.Nodes))
	}
	// tor refuses a lower rate.
	if slowest := layout.Nodes[4]; !slices.Contains(slowest.Torrc, "BandwidthRate 76800") {
		t.Errorf("the slowest middle is %+v", slowest)
	}
}
