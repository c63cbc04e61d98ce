// Package collector assembles tor's events into whole traces. It holds cells as
// tor packed them, under a hard cap on memory, and accounts for every circuit
// that opens: each is finished, dropped for a named reason, or still open.
package collector

import (
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// A Reason is why a circuit gave no trace.
type Reason uint8

// The reasons.
const (
	Gap        Reason = iota // cells are missing or out of order
	Malformed                // a line about it broke the protocol or a limit of traces
	Memory                   // the collector was at its cap
	Detached                 // the connection to tor ended before it closed
	EmptyLeg                 // it was a conflux leg that carried no stream cell
	FailedLoad               // its client did not commit the load, which therefore failed
	reasons
)

func (r Reason) String() string {
	return [reasons]string{"gap", "malformed", "memory", "detached", "empty_leg", "failed_load"}[r]
}

// Counts are a Collector's accounts. Opened is always the sum of Finished,
// Dropped and Open.
type Counts struct {
	Opened   uint64
	Finished uint64
	Dropped  [reasons]uint64 // indexed by Reason
	Open     uint64
	Bytes    int64 // charged against the cap for open circuits
}

// A Circuit is a whole trace whose cells are still packed.
type Circuit struct {
	torctl.Closing
	Cells  int
	Packed []byte // as torctl.AppendCells reads it
}

// circuitCost is what an open circuit takes beside its chunks: its map entry,
// in a table that has just doubled.
const circuitCost = 128

type circuit struct {
	cells uint64
	span  int64
	data  chain
}

// A Collector follows the circuits of one tor. It is not safe for concurrent use.
type Collector struct {
	limit  int64
	open   map[uint64]circuit
	peak   int // the most circuits that were open at once
	arena  arena
	counts Counts
	done   Circuit
}

// New returns a Collector that keeps open circuits in at most limit bytes.
func New(limit int64) *Collector {
	return &Collector{limit: limit, open: map[uint64]circuit{}}
}

// Add takes tor's next event. If that completes a trace, Add returns it, valid
// until the next call. Events about a circuit that isn't open are ignored: it
// was counted when it was dropped.
func (c *Collector) Add(e *torctl.Event) *Circuit {
	switch e.Kind {
	case torctl.Open:
		c.start(e.Circuit)
	case torctl.Cells:
		c.extend(e)
	case torctl.Close:
		return c.finish(e)
	case torctl.Malformed:
		c.drop(e.Circuit, Malformed)
	case torctl.Pair, torctl.Status:
	}
	return nil
}

func (c *Collector) start(n uint64) {
	c.drop(n, Malformed) // tor never opens one number twice
	c.counts.Opened++
	if !c.fits(len(c.open)+1, 0) {
		c.counts.Dropped[Memory]++
		return
	}
	c.open[n] = circuit{}
	c.peak = max(c.peak, len(c.open))
}

// fits reports whether the cap allows so many circuits and more chunks. The map
// and the arena keep the memory of their busiest moments, so those are what
// count. Each is also kept from taking the other's last eighth for good.
func (c *Collector) fits(circuits, chunks int) bool {
	table := int64(max(c.peak, circuits)) * circuitCost
	cells := int64(max(c.arena.made, c.arena.used+chunks)) * chunkSize
	return table+cells <= c.limit && max(table, cells) <= c.limit-c.limit/8
}

func (c *Collector) extend(e *torctl.Event) {
	circ, ok := c.open[e.Circuit]
	switch {
	case !ok:
	case e.First != circ.cells:
		c.drop(e.Circuit, Gap)
	case circ.cells+e.Count > trace.MaxCells || circ.span+e.Span > trace.MaxTime:
		c.drop(e.Circuit, Malformed)
	case !c.fits(0, circ.data.chunksFor(len(e.Packed))):
		c.drop(e.Circuit, Memory)
	default:
		circ.cells += e.Count
		circ.span += e.Span
		c.arena.write(&circ.data, e.Packed)
		c.open[e.Circuit] = circ
	}
}

func (c *Collector) finish(e *torctl.Event) *Circuit {
	circ, ok := c.open[e.Circuit]
	if !ok {
		return nil
	}
	if e.Count != circ.cells {
		c.drop(e.Circuit, Gap)
		return nil
	}
	if e.LoadFailed {
		c.drop(e.Circuit, FailedLoad)
		return nil
	}
	c.done = Circuit{Closing: e.Closing, Cells: int(circ.cells), Packed: c.arena.appendTo(c.done.Packed[:0], circ.data)}
	// Such a leg has its set's label, but nothing of that site's traffic.
	if e.Set != "" && !torctl.HasStreamCell(c.done.Packed) {
		c.drop(e.Circuit, EmptyLeg)
		return nil
	}
	c.arena.release(circ.data)
	delete(c.open, e.Circuit)
	c.counts.Finished++
	return &c.done
}

func (c *Collector) drop(n uint64, why Reason) {
	if circ, ok := c.open[n]; ok {
		c.arena.release(circ.data)
		delete(c.open, n)
		c.counts.Dropped[why]++
	}
}

// Detach drops every open circuit and gives their memory back. tor tells a new
// connection nothing more about them, and a new tor reuses their numbers.
func (c *Collector) Detach() {
	c.counts.Dropped[Detached] += uint64(len(c.open))
	c.open, c.peak, c.arena = map[uint64]circuit{}, 0, arena{}
}

// Counts returns the accounts since New.
func (c *Collector) Counts() Counts {
	counts := c.counts
	counts.Open = uint64(len(c.open))
	counts.Bytes = int64(len(c.open))*circuitCost + int64(c.arena.used)*chunkSize
	return counts
}
