package research

import (
	"runtime"
	"runtime/debug"
)

// tightenHeap has a large heap collected sooner. Go lets a heap double between
// collections, which for the features of millions of traces is gigabytes of garbage.
func tightenHeap() {
	const large, slackPercent = 512 << 20, 20
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.HeapAlloc > large {
		debug.SetGCPercent(slackPercent)
	}
}
