package daemon

import "github.com/cellshift/cellshift/collector"

// fetchedTogether is how many circuits prefetch takes. They fit in a core's cache.
const fetchedTogether = 32

// prefetch brings shuffled circuits into the cache. These reads all wait for memory
// at once, whereas those of the unpacking would wait one after another.
// The sum is returned only so that the compiler keeps the reads.
//
//go:noinline
func prefetch(circuits []collector.Circuit) (sum byte) {
	const cacheLine = 64
	for i := range circuits {
		c := &circuits[i]
		sum += c.Label[0] + c.Host[0] // isAllowed has checked that they are hashes
		for at := 0; at < len(c.Packed); at += cacheLine {
			sum += c.Packed[at]
		}
	}
	return sum
}
