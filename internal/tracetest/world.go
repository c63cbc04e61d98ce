package tracetest

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"

	"github.com/cellshift/cellshift/trace"
)

// World yields n made-up exit traces that are shaped like GTT23: 91 days, its lengths, and 100,000 sites
// whose visits follow Zipf's law. A site has a few pages, and the visits to one are alike until they are cut off.
func World(seed uint64, n int) iter.Seq[trace.Trace] {
	const sites, pagesPerSite = 100_000, 3
	return func(yield func(trace.Trace) bool) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for i := range n {
			site := uint64(math.Pow(sites, rng.Float64()))
			page := rand.New(rand.NewPCG(site, rng.Uint64N(pagesPerSite)))
			t := trace.Trace{
				ID:       fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64()),
				Label:    fmt.Sprintf("site%d.example", site),
				Position: trace.Exit, Port: 443, Day: uint32(1 + i*91/n), SendmeInc: 31,
				Cells: visit(rng, page),
			}
			if !yield(t) {
				return
			}
		}
	}
}

// visit is a load of a page, whose length varies by a tenth. One visit in five is cut off.
func visit(rng, page *rand.Rand) []trace.Cell {
	length := min(5000, 1+int(float64(GTT23Length(page))*(0.9+0.2*rng.Float64())))
	if rng.IntN(5) == 0 {
		length = min(length, GTT23Length(rng))
	}
	return load(rng, page, length)
}
