package defense

import "github.com/cellshift/cellshift/trace"

// A traceSummary is all that overheads need to know of a trace.
type traceSummary struct {
	packets    [2]int64 // by way
	size       int64    // of a packet
	start, end int64    // the times of the first and the last real cell
	// timeSum is of the real cells. It may wrap around, since only differences are used.
	timeSum int64
}

// summarizeCells takes all the cells as real. They are in order of time within each direction.
func summarizeCells(cells []trace.Cell) traceSummary {
	if len(cells) == 0 {
		return traceSummary{size: trace.CellSize}
	}
	var incoming, end, timeSum int64
	for _, c := range cells {
		incoming += int64(way(c.Dir))
		end = max(end, c.Time)
		timeSum += c.Time
	}
	packets := [...]int64{int64(len(cells)) - incoming, incoming}
	return traceSummary{packets: packets, size: trace.CellSize, start: cells[0].Time, end: end, timeSum: timeSum}
}

// summarize counts all packets, but takes its times from those that carried a real cell.
func (w *Wire) summarize() traceSummary {
	s := summarizeCells(w.packets)
	s.size, s.end, s.timeSum = int64(w.PacketSize), 0, 0
	for _, i := range w.carried {
		s.end = max(s.end, w.packets[i].Time)
		s.timeSum += w.packets[i].Time
	}
	return s
}
