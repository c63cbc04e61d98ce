package torlab

import (
	"fmt"
	"os"
	"time"
)

// Waits tells how long nodes have stood ready to run with no core to run on.
type Waits struct {
	Total time.Duration
	Wakes int64 // how often they then ran
}

// MeanSince returns the mean wait after an earlier reading.
func (w Waits) MeanSince(earlier Waits) time.Duration {
	return (w.Total - earlier.Total) / time.Duration(max(w.Wakes-earlier.Wakes, 1))
}

// Waits sums the kernel's counts for the running nodes that have one of these roles.
func (n *Network) Waits(roles ...Role) Waits {
	var sum Waits
	for _, node := range n.Nodes(roles...) {
		var ran, waited, wakes int64
		counts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", node.Pid())) // a node that has ended adds nothing
		_, _ = fmt.Sscan(string(counts), &ran, &waited, &wakes)
		sum.Total += time.Duration(waited)
		sum.Wakes += wakes
	}
	return sum
}
