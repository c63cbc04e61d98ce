package shift_test

import (
	"math"
	"slices"
	"sort"

	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// This file is the paper's pseudocode, transcribed with no thought of speed and
// with the corrections in docs/algorithm.md. It is the tests' oracle and the
// benchmark's baseline.

func triggerToReply(cells []trace.Cell, trigger, reply uint8) []shift.Estimate {
	start := int64(-1)
	for i, cell := range cells {
		if cell.Dir == -1 && cell.Relay == trigger && start < 0 {
			start = cell.Time
		} else if cell.Dir == 1 && cell.Relay == reply && start >= 0 {
			if cell.Time == start {
				return nil
			}
			return []shift.Estimate{{Time: cell.Time - start, Index: i}}
		}
	}
	return nil
}

func dataToSendme(cells []trace.Cell, inc int) (rtts []shift.Estimate, triggers []int64, stray bool) {
	data := 0
	for i, cell := range cells {
		if cell.Dir == -1 && cell.Relay == trace.RelayData {
			data++
			if data%inc == 0 {
				triggers = append(triggers, cell.Time)
			}
		} else if cell.Dir == 1 && cell.Relay == trace.RelaySendme && !cell.Stream {
			if len(triggers) == 0 {
				stray = true
				continue
			}
			rtts = append(rtts, shift.Estimate{Time: cell.Time - triggers[0], Index: i})
			triggers = triggers[1:]
		}
	}
	return rtts, triggers, stray
}

func isLeg(cells []trace.Cell) bool {
	i := slices.IndexFunc(cells, func(c trace.Cell) bool {
		return c.Dir == -1 && (c.Relay == trace.RelayLinked || c.Relay == trace.RelayConnected || c.Relay == trace.RelayData)
	})
	return i >= 0 && cells[i].Relay == trace.RelayLinked
}

func exceedsWindow(cells []trace.Cell) bool {
	data, sendmes := 0, 0
	for _, cell := range cells {
		if cell.Dir == -1 && cell.Relay == trace.RelayData {
			data++
			if data-31*sendmes > 124+31*sendmes {
				return true
			}
		} else if cell.Dir == 1 && cell.Relay == trace.RelaySendme && !cell.Stream {
			sendmes++
		}
	}
	return false
}

func roundTripTimes(t *trace.Trace) []shift.Estimate {
	inc := int(t.SendmeInc)
	if inc == 0 {
		inc = 31
	}
	first := triggerToReply(t.Cells, trace.RelayConnected, trace.RelayData)
	if isLeg(t.Cells) {
		first = triggerToReply(t.Cells, trace.RelayLinked, trace.RelayLinkedAck)
	}
	sendmes, waiting, legacy := dataToSendme(t.Cells, inc)
	if len(sendmes) == 0 {
		return first
	}
	smallest, last := float64(propDelay(sendmes)), t.Cells[len(t.Cells)-1]
	if len(waiting) > 0 && last.Cmd == trace.CmdDestroy && float64(last.Time-waiting[0]) > 1.5*smallest {
		legacy = true
	}
	if t.SendmeInc == 0 && len(waiting) > 0 && last.Cmd != trace.CmdDestroy && !isLeg(t.Cells) && exceedsWindow(t.Cells) {
		legacy = true
	}
	if legacy && t.SendmeInc == 0 {
		return append(first, shift.Estimate{Time: int64(smallest), Index: sendmes[0].Index})[:1]
	}
	if first != nil && !isLeg(t.Cells) && float64(first[0].Time) < smallest/4 {
		first = nil
	}
	if first != nil && first[0].Index > sendmes[0].Index {
		first = nil
	}
	return append(first, sendmes...)
}

func timeAt(estimated []shift.Estimate, index int) int64 {
	for _, est := range estimated {
		if index <= est.Index {
			return est.Time
		}
	}
	return estimated[len(estimated)-1].Time
}

func propDelay(rtts []shift.Estimate) int64 {
	smallest := rtts[0].Time
	for _, rtt := range rtts {
		smallest = min(smallest, rtt.Time)
	}
	return smallest
}

func congestion(rtts []shift.Estimate) (cong []shift.Estimate) {
	for _, est := range rtts {
		est.Time -= propDelay(rtts)
		cong = append(cong, est)
	}
	return cong
}

// literalShift works in sixths of a microsecond, which float64 holds exactly here.
func literalShift(t *trace.Trace, hops float64, newProp int64, newCong []shift.Estimate, period int) []trace.Cell {
	rtts := roundTripTimes(t)
	prevSend, prevRecv := int64(1), int64(1)
	shifted := slices.Clone(t.Cells)
	for i := range shifted {
		cell := &shifted[i]
		rtt, newRTT := float64(timeAt(rtts, i)), float64(newProp+timeAt(newCong, i%period))
		if cell.Dir == 1 {
			sixths := 6*float64(cell.Time) - rtt*3 + newRTT*(3-hops)
			cell.Time = max(int64(math.Floor((sixths+3)/6)), prevRecv)
			prevRecv = cell.Time
		} else {
			sixths := 6*float64(cell.Time) + newRTT*hops
			cell.Time = max(int64(math.Floor((sixths+3)/6)), prevSend)
			prevSend = cell.Time
		}
	}
	sort.SliceStable(shifted, func(a, b int) bool { return shifted[a].Time < shifted[b].Time })
	return shifted
}

// literalMove returns nil for a trace with no estimate.
func literalMove(t *trace.Trace, hops float64) []trace.Cell {
	rtts := roundTripTimes(t)
	if len(rtts) == 0 {
		return nil
	}
	return literalShift(t, hops, propDelay(rtts), congestion(rtts), len(t.Cells))
}
