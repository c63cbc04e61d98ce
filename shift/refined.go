package shift

import (
	"math"

	"github.com/cellshift/cellshift/trace"
)

// Refined names the model that adds what else Tor's protocol tells of a guard's view.
const Refined = "refined"

var refined = model{
	name:       Refined,
	help:       "adds what else Tor's protocol tells of a guard's view",
	shift:      (*Shifter).shiftRefined,
	extraCells: extraCells,
	lastResort: firstExchange,

	skipsOptimisticData: true,
}

// The refined model is in three files. This one holds the circuit's building and the client's cells,
// refined_queue.go times the exit's cells, and refined_turns.go puts the two directions in one order.
const (
	// schedulerTick is how often a relay writes queued cells under the public consensus, in microseconds.
	// Cells closer together than this travel as one burst.
	schedulerTick = 3000
	// extraCells is how many more cells of a circuit's building a guard sees than an exit.
	extraCells = 4
)

// The paper spreads congestion evenly over both directions and all links. Here it is of two kinds. Up to the length of
// the propagation delay it is brief queues anywhere, three quarters of it toward the client, as most cells go that way.
// Any more is a standing queue of the download, at the slowest link.

// downloadDelay is how long one of the exit's cells takes for so many half hops.
func downloadDelay(prop, congestion, halfHops int64) twelfths {
	brief := min(congestion, prop)
	delay := latency(prop+brief*3/2, halfHops)
	// Past the middle of the path, the slowest link is more likely behind than ahead.
	if 2*halfHops > wholePath {
		delay += latency(congestion-brief, 2*wholePath)
	}
	return delay
}

// uploadDelay is how long one of the client's cells takes for so many half hops.
func uploadDelay(prop, congestion, halfHops int64) twelfths {
	return latency(prop+min(congestion, prop)/2, halfHops)
}

// firstExchange is the estimate of last resort: from the server's first DATA
// to the client's next. That is a reply in TLS and in most other protocols,
// though later than a SENDME by the time that the application takes.
func firstExchange(cells []trace.Cell) (Estimate, bool) {
	trigger, lastBegin := -1, int64(math.MinInt64)
	for i, c := range cells {
		switch {
		case c.Dir == trace.ToClient:
			if trigger < 0 && c.Relay == trace.RelayData {
				trigger = i
			}
		case c.Relay == trace.RelayBegin:
			lastBegin = c.Time
		case c.Relay == trace.RelayData && trigger >= 0 && c.Time > lastBegin+schedulerTick:
			// DATA that came with a BEGIN is another stream's first, and no reply.
			e := Estimate{Time: c.Time - cells[trigger].Time, Index: i, Trigger: trigger}
			// The client sent nothing before CREATED2 reached it, so no RTT is longer than that wait.
			if fromCreation(cells) && cells[2].Dir == trace.ToServer {
				e.Time = min(e.Time, cells[2].Time-cells[1].Time)
			}
			return e, true
		}
	}
	return Estimate{}, false
}

func fromCreation(cells []trace.Cell) bool {
	return len(cells) > 2 &&
		cells[0].Dir == trace.ToServer && cells[0].Cmd == trace.CmdCreate2 &&
		cells[1].Dir == trace.ToClient && cells[1].Cmd == trace.CmdCreated2
}

// building appends to dst the cells with which the client built the circuit,
// as an observer sees them from time 0: a request and its answer for each hop
// at or beyond the observer. The exit sees only the last two.
func building(dst []trace.Cell, halfHops, prop, handshake int64) []trace.Cell {
	request := trace.Cell{Dir: trace.ToServer, Cmd: trace.CmdCreate2}
	answer := trace.Cell{Dir: trace.ToClient, Cmd: trace.CmdCreated2}
	// In half hops from the client.
	for observer, hop := wholePath-halfHops, int64(2); hop <= wholePath; hop += 2 {
		if hop < observer {
			continue
		}
		answer.Time = request.Time + latency(prop, 2*(hop-observer)).round() + handshake
		dst = append(dst, request, answer)
		next := answer.Time + latency(prop, 2*observer).round()
		request = trace.Cell{Time: next, Dir: trace.ToServer, Cmd: trace.CmdRelayEarly, Relay: trace.RelayExtend2}
		answer = trace.Cell{Dir: trace.ToClient, Cmd: trace.CmdRelay, Relay: trace.RelayExtended2}
	}
	return dst
}

// A route is the two paths of a refined shift: the trace's own and the new one.
type route struct {
	halfHops      int64
	own, new      []Estimate
	ownProp, prop int64
	idle          int64 // the least of new, which is counted in prop
	offset        int64 // added to every time
}

// congestionAt returns the new path's congestion at the first estimate from cell i on, or at the last.
// next remembers where to look, so calls must not go back in i.
func (r *route) congestionAt(i int, next *int) int64 {
	return estimateFrom(r.new, i, next).Time - r.idle
}

// shiftRefined is shift under the refined model. dst has the capacity for extraCells more.
func (s *Shifter) shiftRefined(dst, cells []trace.Cell, toServer []int32, d delays) []trace.Cell {
	r := route{halfHops: d.halfHops, own: d.own, new: d.congestion, ownProp: PropDelay(d.own), idle: PropDelay(d.congestion)}
	r.prop = d.prop + r.idle

	first, earliest := 0, int64(0)
	if fromCreation(cells) {
		// The building cells replace CREATE2 and CREATED2, and the rest follows on from the last of them.
		// They meet the brief queues that the first estimate found, and none of the download's.
		rtt := r.prop + min(r.new[0].Time-r.idle, r.prop)
		dst = building(dst, r.halfHops, rtt, cells[1].Time-cells[0].Time)
		first, toServer, earliest = 2, toServer[1:], dst[len(dst)-1].Time
		r.offset = earliest - cells[1].Time - latency(r.prop, r.halfHops).round()
	}

	down := &s.scratch.download
	down.time(cells, first, earliest, &r)
	return down.interleave(dst, cells, toServer, earliest, &r)
}

// An upload times the client's cells, each by the next reply that measured a round trip.
type upload struct {
	*route
	nextOwn, nextNew int
}

// timeOf returns when the client's cell i, which reached the exit at that time, passes the observer. If the cell
// completes an estimate, trigger is the cell that it answers, and else -1. Calls must not go back in i.
func (u *upload) timeOf(i int, atExit int64) (time int64, trigger int) {
	own := estimateFrom(u.own, i, &u.nextOwn)
	back := uploadDelay(u.ownProp, own.Time-u.ownProp, wholePath)
	forth := uploadDelay(u.prop, u.congestionAt(i, &u.nextNew), wholePath-u.halfHops)
	time = atExit + u.offset + (forth - back).round()
	if own.Index != i {
		return time, -1
	}
	return time, own.Trigger
}
