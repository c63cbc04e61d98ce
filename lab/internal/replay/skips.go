package replay

import "github.com/cellshift/cellshift/trace"

// A skip is idle time that was not waited for. Its times are in microseconds.
type skip struct {
	at     int64 // since the stream was connected, in the middle of the quiet
	length int64
}

// Skips are the idle periods that a replay left out, in order.
type Skips []skip

// Restore puts the skipped time back among the cells of the replay's trace.
// The stream was connected at the given time of that trace.
func (skips Skips) Restore(cells []trace.Cell, connected int64) {
	var added int64
	for i := range cells {
		for len(skips) > 0 && cells[i].Time > connected+skips[0].at {
			added += skips[0].length
			skips = skips[1:]
		}
		cells[i].Time = min(cells[i].Time+added, trace.MaxTime)
	}
}
