package shift

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// tor writes at most recordBytes of cells into one TLS record, and a relay can pass none of them on until all have come.
const (
	cellBytes   = 514
	recordBytes = 4048
)

// A download is the exit's cells on their way to the observer. Its slices are reused from one trace to the next.
type download struct {
	cells []int32 // their indexes in the trace
	times []int64 // when each leaves the path's queues, by the exit's clock; later, when it passes the observer
	turns []turn

	marks []mark
	paces []int64
}

// A mark is a cell whose wait in the queues is known, since a reply to it measured a round trip.
type mark struct {
	at    int   // its place in the download
	leave int64 // when it was sent, plus its wait
}

// time works out when the exit's cells from first on pass the observer, and in which turns.
func (d *download) time(cells []trace.Cell, first int, earliest int64, r *route) {
	d.cells = d.cells[:0]
	for i := first; i < len(cells); i++ {
		if cells[i].Dir == trace.ToClient {
			d.cells = append(d.cells, int32(i))
		}
	}
	d.mark(cells, r)
	d.queue(cells, d.pace(cells))
	d.deliver(cells, earliest, r)
}

// mark gives each trigger the congestion that its reply measured. The paper gives that to the cells of one RTT later.
func (d *download) mark(cells []trace.Cell, r *route) {
	d.marks = d.marks[:0]
	next, previous := 0, -1
	for _, e := range r.own {
		at, found := slices.BinarySearch(d.cells, int32(e.Trigger))
		if found && at > previous {
			d.marks = append(d.marks, mark{at, cells[e.Trigger].Time + r.congestionAt(e.Index, &next)})
			previous = at
		}
	}
}

// pace returns the time that the path's slowest link takes for a cell, or 0 if nothing shows it. Where a trigger
// joined the queue before the last one had left it, the link was busy all the while, so their replies are spaced by its rate.
func (d *download) pace(cells []trace.Cell) int64 {
	d.paces = d.paces[:0]
	for k := 1; k < len(d.marks); k++ {
		last, this := d.marks[k-1], d.marks[k]
		between := this.at - last.at
		if between >= defaultInc && cells[d.cells[this.at]].Time <= last.leave+schedulerTick {
			d.paces = append(d.paces, max(this.leave-last.leave, 0)/int64(between))
		}
	}
	if len(d.paces) == 0 {
		return 0
	}
	slices.Sort(d.paces)
	return d.paces[(len(d.paces)-1)/2]
}

// queue lets the cells leave one by one at the link's pace. Each mark sets the clock right.
func (d *download) queue(cells []trace.Cell, pace int64) {
	d.times = slices.Grow(d.times[:0], len(d.cells))[:len(d.cells)]
	free, from := int64(0), 0 // when the link can take the next cell, and which that is
	drain := func(to int, limit int64) {
		for j := from; j < to; j++ {
			leave := max(cells[d.cells[j]].Time, free)
			d.times[j], free = min(leave, limit), leave+pace
		}
	}
	for _, m := range d.marks {
		drain(m.at, m.leave)
		d.times[m.at], free, from = m.leave, m.leave+pace, m.at+1
	}
	drain(len(d.cells), math.MaxInt64)
}

// deliver moves each TLS record to the observer, as a whole and in order, and groups the records into turns.
func (d *download) deliver(cells []trace.Cell, earliest int64, r *route) {
	d.turns = d.turns[:0]
	sent := func(j int) int64 { return cells[d.cells[j]].Time }
	previous := earliest
	start, burst, records := 0, 0, 0 // where the record and its burst start, and the burst's records so far
	for end := 1; end <= len(d.cells); end++ {
		burstEnds := end == len(d.cells) || sent(end)-sent(end-1) > schedulerTick
		recordIsFull := (end-burst+1)*cellBytes > (records+1)*recordBytes
		if !burstEnds && !recordIsFull {
			continue
		}
		wait := d.times[end-1] - sent(end-1)
		previous = max(previous, sent(end-1)+r.offset+downloadDelay(r.prop, wait, r.halfHops).round())
		for j := start; j < end; j++ {
			d.times[j] = previous
		}
		// A burst's first record finds the relay idle, and has a turn to itself.
		if burstEnds || records%turnRecords == 0 {
			d.turns = append(d.turns, turn{end, previous})
		}
		start, records = end, records+1
		if burstEnds {
			burst, records = end, 0
		}
	}
}
