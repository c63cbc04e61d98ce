package shift

import (
	"math"

	"github.com/cellshift/cellshift/trace"
)

const (
	// turnRecords is how many TLS records tor reads from one connection, 16 KB, before it turns to the others.
	turnRecords = 4
	// reach is how many turns a client's cell may be moved past, each way. It keeps the time linear.
	reach = 8
)

// A turn is a run of the exit's cells that the observer handles with none of the client's in between.
type turn struct {
	end  int   // the place in the download after its last cell
	time int64 // of that cell
}

// interleave appends to dst the download's cells, with each of the client's between two turns.
func (d *download) interleave(dst, cells []trace.Cell, toServer []int32, earliest int64, r *route) []trace.Cell {
	// The trace doesn't tell how its RTT is split among the links. So a relay's place on the path is in doubt by about
	// one link's delay, and the doubt shrinks to nothing toward the client.
	doubt := latency(r.prop, min(r.halfHops, wholePath-r.halfHops)).round()
	up := upload{route: r}
	written, now := 0, earliest // the download's cells in dst, and the time of dst's last cell
	flush := func(end int) {
		for ; written < end; written++ {
			c := cells[d.cells[written]]
			now = max(now, d.times[written])
			c.Time = now
			dst = append(dst, c)
		}
	}

	// A pause is known by how many turns come before it.
	due, nearest, pause := earliest, 0, 0
	for _, i := range toServer {
		time, trigger := up.timeOf(int(i), cells[i].Time)
		due = max(due, time)
		for nearest < len(d.turns) && d.turns[nearest].time <= due {
			nearest++
		}
		pause = max(pause, d.likeliestPause(nearest, due, doubt))
		// No reply comes before the cell that it answers.
		for pause < len(d.turns) && int(d.cells[d.startOf(pause)]) <= trigger {
			pause++
		}

		flush(d.startOf(pause))
		_, closes := d.span(pause)
		now = max(now, min(due, closes))
		c := cells[i]
		c.Time = now
		dst = append(dst, c)
	}
	flush(len(d.cells))
	return dst
}

// startOf returns the place in the download of the first cell after a pause.
func (d *download) startOf(pause int) int {
	if pause == 0 {
		return 0
	}
	return d.turns[pause-1].end
}

// span returns the times of the turns on either side of a pause.
func (d *download) span(pause int) (opens, closes int64) {
	opens, closes = math.MinInt64/2, math.MaxInt64/2
	if pause > 0 {
		opens = d.turns[pause-1].time
	}
	if pause < len(d.turns) {
		closes = d.turns[pause].time
	}
	return opens, closes
}

// likeliestPause returns the pause that most probably holds a cell that is due at this time, give or take
// the doubt. A long pause nearby is likelier than a short one at the very time, which is the nearest.
func (d *download) likeliestPause(nearest int, due, doubt int64) int {
	if doubt == 0 {
		return nearest
	}
	// share is the distribution function of a triangle around due, scaled to run from -1 to 1.
	share := func(time int64) float64 {
		x := float64(min(max(time-due, -doubt), doubt)) / float64(doubt)
		return float64(x * (2 - math.Abs(x))) // the conversion keeps processors from rounding differently
	}
	first, last := nearest, nearest
	for first > max(nearest-reach, 0) && d.turns[first-1].time > due-doubt {
		first--
	}
	for last < min(nearest+reach, len(d.turns)) && d.turns[last].time < due+doubt {
		last++
	}
	best, most := nearest, 0.0
	for pause := first; pause <= last; pause++ {
		opens, closes := d.span(pause)
		if chance := share(closes) - share(opens); chance > most {
			best, most = pause, chance
		}
	}
	return best
}
