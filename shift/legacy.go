package shift

import (
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// This file tells legacy flow control from congestion control in a trace that doesn't record its increment.

// initialWindow is how many increments of DATA cells tor's congestion control sends before its first
// SENDME. Each SENDME acknowledges one increment, and widens the window by one at most.
const initialWindow = 4

// legacyRTT replaces the estimates from SENDMEs, whose kinds can't be told apart
// under legacy flow control, by one RTT that serves throughout.
func legacyRTT(rtts []Estimate, first Estimate, hasFirst bool) []Estimate {
	if hasFirst {
		return append(rtts[:0], first)
	}
	if len(rtts) == 0 {
		return rtts
	}
	rtts[0].Time = PropDelay(rtts)
	return rtts[:1]
}

// hasOverdueTrigger reports whether the circuit was destroyed long after a SENDME fell
// due, which means that it wasn't counting by 31.
func hasOverdueTrigger(x *index, rtts []Estimate) bool {
	cells, waiting := x.Cells, x.triggers[len(rtts):]
	if len(waiting) == 0 || len(rtts) == 0 {
		return false
	}
	last := cells[len(cells)-1]
	return last.Cmd == trace.CmdDestroy && 2*(last.Time-cells[waiting[0]].Time) > 3*PropDelay(rtts)
}

// exceedsWindow reports whether a trace that was truncated while a SENDME was due has more
// DATA in flight than congestion control ever allows. rtts are the estimates from counting by 31.
func exceedsWindow(x *index, rtts []Estimate) bool {
	cells := x.Cells
	if len(rtts) == 0 || len(rtts) == len(x.triggers) || cells[len(cells)-1].Cmd == trace.CmdDestroy {
		return false
	}
	// After n SENDMEs, the window ends at trigger number initialWindow+2n.
	for n := 0; n <= len(rtts) && initialWindow+2*n <= len(x.triggers); n++ {
		windowEnd, nextSendme := x.triggers[initialWindow+2*n-1], len(cells)
		if n < len(rtts) {
			nextSendme = rtts[n].Index
		}
		if windowEnd < nextSendme && slices.ContainsFunc(cells[windowEnd+1:nextSendme], isDownload) {
			return true
		}
	}
	return false
}

func isDownload(c trace.Cell) bool { return c.Dir == trace.ToClient && c.Relay == trace.RelayData }
