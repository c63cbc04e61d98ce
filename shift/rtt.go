package shift

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// An Estimate is a duration measured within a trace.
type Estimate struct {
	Time    int64 // microseconds
	Index   int   // the cell that completed the measurement
	Trigger int   // the cell that began it
}

// RoundTripTimes returns the trace's RTT estimates in order of index, or none
// if it has none (Pseudocode 5). They are valid until s is next used.
func (s *Shifter) RoundTripTimes(t *trace.Trace) []Estimate {
	return s.measure(t).rtts
}

// roundTripTimes returns the first estimate and those from SENDMEs, and the departure from the paper's program that the trace takes.
func (s *Shifter) roundTripTimes(x *index, m *model) ([]Estimate, departure) {
	isLeg := isConfluxLeg(x.Cells)
	first, found := connectedToData(x)
	if isLeg {
		first, found = linkedToAck(x)
	} else if found && m.skipsOptimisticData {
		found = !hasOptimisticData(x, first)
	}
	useFirst := found && first.Time > 0
	rtts, hasUnmatchedSendme := dataToSendme(s.scratch.rtts[:0], x)

	if x.SendmeInc == 0 && (hasUnmatchedSendme || hasOverdueTrigger(x, rtts) || !isLeg && exceedsWindow(x, rtts)) {
		return legacyRTT(rtts, first, useFirst), legacyFlowControl
	}
	if useFirst && len(rtts) > 0 {
		crossedConnected := !isLeg && 4*first.Time < PropDelay(rtts)
		spansDownload := first.Index > rtts[0].Index
		useFirst = !crossedConnected && !spansDownload
	}
	if useFirst {
		rtts = slices.Insert(rtts, 0, first)
	}

	switch {
	case x.SendmeInc != 0 && x.SendmeInc != defaultInc:
		return rtts, legacyFlowControl
	case isLeg:
		return rtts, confluxLeg
	case found && !useFirst:
		return rtts, firstEstimateDropped
	}
	return rtts, noDeparture
}

// connectedToData is Pseudocode 2: the first CONNECTED cell triggers a DATA cell in reply.
func connectedToData(x *index) (Estimate, bool) {
	return replyTime(x, trace.RelayConnected, trace.RelayData)
}

// dataToSendme is Pseudocode 3: each trigger is answered by a SENDME, oldest first.
// It appends to the empty rtts, and reports whether a SENDME came with no trigger waiting.
func dataToSendme(rtts []Estimate, x *index) (_ []Estimate, hasUnmatched bool) {
	cells, waiting := x.Cells, x.triggers
	for _, i := range x.toServer {
		reply := &cells[i]
		if reply.Relay != trace.RelaySendme || reply.Stream {
			continue
		}
		if len(waiting) == 0 || waiting[0] > int(i) {
			hasUnmatched = true
			continue
		}
		trigger := waiting[0]
		waiting = waiting[1:]
		rtts = append(rtts, Estimate{Time: reply.Time - cells[trigger].Time, Index: int(i), Trigger: trigger})
	}
	return rtts, hasUnmatched
}

// linkedToAck stands in for connectedToData on a conflux leg, where the reply to CONNECTED may take another leg.
func linkedToAck(x *index) (Estimate, bool) {
	return replyTime(x, trace.RelayLinked, trace.RelayLinkedAck)
}

// isConfluxLeg reports whether a circuit is a conflux leg, which is linked before it carries any stream.
func isConfluxLeg(cells []trace.Cell) bool {
	for _, c := range cells {
		if c.Dir != trace.ToClient {
			continue
		}
		switch c.Relay {
		case trace.RelayLinked:
			return true
		case trace.RelayConnected, trace.RelayData:
			return false
		}
	}
	return false
}

// replyTime measures from the exit's first trigger cell to the client's first reply cell after it.
func replyTime(x *index, trigger, reply uint8) (Estimate, bool) {
	cells := x.Cells
	start := slices.IndexFunc(cells, func(c trace.Cell) bool { return c.Dir == trace.ToClient && c.Relay == trigger })
	if start < 0 {
		return Estimate{}, false
	}
	for _, i := range x.toServer {
		if int(i) > start && cells[i].Relay == reply {
			return Estimate{cells[i].Time - cells[start].Time, int(i), start}, true
		}
	}
	return Estimate{}, false
}

// hasOptimisticData reports whether the client sent DATA before the CONNECTED cell that triggered first.
func hasOptimisticData(x *index, first Estimate) bool {
	return slices.ContainsFunc(x.Cells[:first.Trigger], func(c trace.Cell) bool {
		return c.Dir == trace.ToServer && c.Relay == trace.RelayData
	})
}

// PropDelay returns the smallest of the RTTs, which stands for the path's
// propagation delay (Pseudocode 5). Of none it is math.MaxInt64.
func PropDelay(rtts []Estimate) int64 {
	smallest := int64(math.MaxInt64)
	for _, e := range rtts {
		smallest = min(smallest, e.Time)
	}
	return smallest
}

// Congestion appends to dst the RTTs less their smallest (Pseudocode 5).
func Congestion(dst, rtts []Estimate) []Estimate {
	prop := PropDelay(rtts)
	for _, e := range rtts {
		dst = append(dst, Estimate{e.Time - prop, e.Index, e.Trigger})
	}
	return dst
}

// twelfths is a duration in twelfths of a microsecond, in which every latency is exact.
type twelfths int64

// latency is the part of an RTT that so many half hops take (Pseudocode 5). A round trip has twelve.
func latency(rtt, halfHops int64) twelfths { return twelfths(rtt * halfHops) }

// round returns the nearest microsecond, halves up.
func (t twelfths) round() int64 {
	// Division must round down, so lift negative values past zero first.
	const lift = 1 << 58
	return int64(uint64(t+6+12*lift)/12) - lift
}

// A lookup walks a list of estimates along a trace.
type lookup struct {
	estimates []Estimate
	period    int // the estimates repeat after this many cells; 0 if they don't
	next      int // no earlier estimate can apply in this period
	start     int // the first cell of this period
}

// timeAt returns the estimate that applies to cell i (Pseudocode 4), and the
// first later cell to which another may. Calls must not go back in i.
func (l *lookup) timeAt(i int) (time int64, until int) {
	if len(l.estimates) == 1 {
		return l.estimates[0].Time, math.MaxInt
	}
	until = math.MaxInt
	if l.period > 0 {
		if i-l.start >= l.period {
			l.start, l.next = i-i%l.period, 0
		}
		until = l.start + l.period
	}
	e := estimateFrom(l.estimates, i-l.start, &l.next)
	if l.next < len(l.estimates)-1 {
		until = min(until, l.start+e.Index+1)
	}
	return e.Time, until
}

// estimateFrom returns the first estimate whose index is at least i, or else the last. The search starts at *next, and updates it.
func estimateFrom(estimates []Estimate, i int, next *int) Estimate {
	for *next < len(estimates)-1 && estimates[*next].Index < i {
		*next++
	}
	return estimates[*next]
}
