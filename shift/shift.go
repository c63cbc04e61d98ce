package shift

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// Paper names the model that the CellShift paper describes.
const Paper = "paper"

var paper = model{name: Paper, help: "equals the paper's own program", shift: (*Shifter).shift}

// wholePath is the distance from the exit to the client, in half hops.
const wholePath = 6

// minTime is the earliest time of a shifted cell, in microseconds.
const minTime int64 = 1

// halfHops is each position's distance from the exit, doubled to keep the ISP's whole.
var halfHops = [...]int64{trace.Middle: 2, trace.Entry: 4, trace.ISP: 5, trace.Client: wholePath}

// delays is all that decides a cell's new time.
type delays struct {
	halfHops   int64
	own        []Estimate // the RTTs that the trace has
	prop       int64      // of the new path
	congestion []Estimate // on top of prop
	period     int        // of congestion, in cells
}

// shift is Pseudocode 6, taken one direction at a time. It appends to dst, which has the capacity.
func (s *Shifter) shift(dst, cells []trace.Cell, toServer []int32, d delays) []trace.Cell {
	arrivals := shiftToServer(s.scratch.arrivals[:0], cells, toServer, &d)
	s.scratch.arrivals = arrivals

	shifted := dst[len(dst):][:len(cells)]
	mergeToClient(shifted, cells, toServer, arrivals, &d)
	return dst[:len(dst)+len(shifted)]
}

// ofClientCell is what a cell toward the server moves by (lines 12 and 14): back
// to the client by the old RTT, then forward to the target by the new one.
func (d *delays) ofClientCell(rtt, newCongestion int64) int64 {
	return (latency(d.prop+newCongestion, wholePath-d.halfHops) - latency(rtt, wholePath)).round()
}

// ofExitCell is what a cell toward the client moves by (line 20): forward to the target by the new RTT.
func (d *delays) ofExitCell(newCongestion int64) int64 {
	return latency(d.prop+newCongestion, d.halfHops).round()
}

// shiftToServer appends to arrivals the new times of the client's cells, kept
// in order (lines 10 to 17). A last entry that is never due ends the list.
func shiftToServer(arrivals []int64, cells []trace.Cell, toServer []int32, d *delays) []int64 {
	own, congestion := lookup{estimates: d.own}, lookup{estimates: d.congestion, period: d.period}
	arrivals = slices.Grow(arrivals, len(toServer)+1)[:len(toServer)]
	delay, previous, until := int64(0), minTime, 0
	for n, i := range toServer {
		if int(i) >= until {
			rtt, rttUntil := own.timeAt(int(i))
			extra, extraUntil := congestion.timeAt(int(i))
			delay, until = d.ofClientCell(rtt, extra), min(rttUntil, extraUntil)
		}
		previous = max(cells[i].Time+delay, previous)
		arrivals[n] = previous
	}
	return append(arrivals, math.MaxInt64)
}
