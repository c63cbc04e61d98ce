package defense

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cellshift/cellshift/trace"
)

// A Wire collects the packets of one defended trace, in order of time.
// It knows which are real, though the defended trace doesn't show it.
type Wire struct {
	// PacketSize is in bytes, and starts as trace.CellSize.
	PacketSize int

	packets []trace.Cell
	// carried lists, for each real cell in the order that they went, the packet
	// that completed it.
	carried      []int32
	pathSwitches []pathSwitch
}

// A pathSwitch says that the packets from first on take a path.
type pathSwitch struct{ first, path int }

// Put sends a packet, which is padding unless Carry follows. Time is in microseconds, as in the trace.
func (w *Wire) Put(time int64, dir int8) {
	// Filling it in place avoids a copy through the stack, which stalls the CPU.
	w.packets = append(w.packets, trace.Cell{})
	packet := &w.packets[len(w.packets)-1]
	packet.Time, packet.Dir = time, dir
}

// Carry says that the latest packet completed the next real cell of its direction.
func (w *Wire) Carry() { w.carried = append(w.carried, int32(len(w.packets)-1)) }

// Take sends the packets that follow on another path than 0. Each path is seen as a trace of its own.
func (w *Wire) Take(path int) {
	w.pathSwitches = append(w.pathSwitches, pathSwitch{len(w.packets), path})
}

// Full reports whether the packets are more than a trace can hold.
func (w *Wire) Full() bool { return len(w.packets) > trace.MaxCells }

func (w *Wire) reset() {
	*w = Wire{PacketSize: trace.CellSize, packets: w.packets[:0], carried: w.carried[:0], pathSwitches: w.pathSwitches[:0]}
}

// A trustedDefense is held to the rules by this package's property test,
// and so skips checkOrder and checkCarried, which would slow every run.
type trustedDefense interface{ markTrusted() }

func (w *Wire) checkOrder(id string) error {
	var latest int64
	for i, p := range w.packets {
		if p.Time < latest || p.Dir*p.Dir != 1 {
			return fmt.Errorf("trace %q: the defense sent packet %d out of order, or with no direction", id, i+1)
		}
		latest = p.Time
	}
	return nil
}

// check reports whether the packets that d sent make a valid trace that holds all of load.
func (w *Wire) check(d Defense, load *trace.Trace) error {
	if w.Full() || len(w.packets) > 0 && w.packets[len(w.packets)-1].Time > trace.MaxTime {
		seconds := float64(load.Cells[len(load.Cells)-1].Time-load.Cells[0].Time) / 1e6
		return fmt.Errorf("padding trace %q, which lasts %.0f s, would pass the limit of %d cells; "+
			"cut it at its idle gaps, or pad less", load.ID, seconds, trace.MaxCells)
	}
	if _, isTrusted := d.(trustedDefense); isTrusted {
		return nil
	}
	if err := w.checkOrder(load.ID); err != nil {
		return err
	}
	return w.checkCarried(load)
}

// checkCarried reports a real cell that was dropped, made up, or sent before it was there.
func (w *Wire) checkCarried(load *trace.Trace) error {
	if len(w.carried) != len(load.Cells) || w.carried[0] < 0 {
		return fmt.Errorf("trace %q: the defense must send each of its %d real cells once, and mark the rest as dummies, but sent %d",
			load.ID, len(load.Cells), len(w.carried))
	}
	queues := [...]queue{newQueue(load.Cells, trace.ToServer), newQueue(load.Cells, trace.ToClient)}
	for _, i := range w.carried {
		packet := w.packets[i]
		q := &queues[way(packet.Dir)]
		if packet.Time < q.head {
			return fmt.Errorf("trace %q: the defense sent packet %d as a real cell, when none was waiting to go that way", load.ID, i+1)
		}
		q.pop()
	}
	return nil
}

// appendTraces appends what is seen of load on each path. Several make a set, so that they share a fold.
func (w *Wire) appendTraces(traces []trace.Trace, load trace.Trace) []trace.Trace {
	load.Cells, load.SendmeInc, load.Wire = w.packets, 0, nil
	if len(w.pathSwitches) == 0 {
		return append(traces, load)
	}
	paths := w.byPath()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		leg := load
		leg.ID = load.ID + pathSeparator + strconv.Itoa(path)
		leg.Parent = cmp.Or(load.Parent, load.ID)
		leg.Set = cmp.Or(load.Set, load.Parent, load.ID)
		leg.Cells = paths[path]
		traces = append(traces, leg)
	}
	return traces
}

func (w *Wire) byPath() map[int][]trace.Cell {
	paths := map[int][]trace.Cell{}
	var current pathSwitch
	for _, next := range append(w.pathSwitches, pathSwitch{first: len(w.packets)}) {
		if next.first > current.first {
			paths[current.path] = append(paths[current.path], w.packets[current.first:next.first]...)
		}
		current = next
	}
	return paths
}
