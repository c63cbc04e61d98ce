package shift

import "github.com/cellshift/cellshift/trace"

// This file is lines 18 to 25 of Pseudocode 6: shift the exit's cells, then sort.
// Nearly all of a shift's time is spent here, so it departs from the text in three ways.
//
//   - Each direction is in order already, so a merge does for the sort.
//   - The delay changes only where the next estimate applies, so it is worked out once for each run of cells.
//   - No processor can predict a cell's direction, so the inner loop doesn't branch on it.
//
// TestEqualsThePseudocode holds the result to a literal transcription.

// mergeToClient fills dst with the exit's cells, shifted, and the client's at their
// arrivals among them. Cells of one time keep their old order.
func mergeToClient(dst, cells []trace.Cell, toServer []int32, arrivals []int64, d *delays) {
	congestion := lookup{estimates: d.congestion, period: d.period}
	end := len(cells)
	for end > 0 && cells[end-1].Dir == trace.ToServer {
		end--
	}
	previous, out, next := minTime, 0, 0
	insert := func() {
		dst[out] = cells[toServer[next]]
		dst[out].Time = arrivals[next]
		out, next = out+1, next+1
	}
	for i := 0; i < end; {
		extra, until := congestion.timeAt(i)
		delay := d.ofExitCell(extra)
		until = min(until, end)
		for i < until {
			read, written, last := delayUntil(dst[out:], cells[i:until], delay, previous, arrivals[next])
			i, out, previous = i+read, out+written, last
			if i == until {
				break
			}
			// A cell of the client's is due no later than this one.
			if c := &cells[i]; c.Dir == trace.ToClient {
				for arrivals[next] < previous || arrivals[next] == previous && int(toServer[next]) < i {
					insert()
				}
				dst[out] = *c
				dst[out].Time = previous
				out++
			}
			i++
		}
	}
	for next < len(toServer) {
		insert()
	}
}

// delayUntil copies the exit's cells from src to dst, delayed and none before
// the previous one, until one's new time, which it returns, reaches limit. It
// drops the client's cells without branching on them. Inlined, its loop would run out of registers.
//
//go:noinline
func delayUntil(dst, src []trace.Cell, delay, previous, limit int64) (read, written int, last int64) {
	to := asWords(dst)
	for read, c := range asWords(src) {
		toClient := c.dir() >> 1 // all ones, or zero
		previous = max(previous, (c.time+delay)&toClient)
		if previous >= limit {
			return read, written, previous
		}
		to[written] = words{previous, c.kind}
		written -= int(toClient)
	}
	return len(src), written, previous
}
