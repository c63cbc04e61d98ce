// Package tracetest makes up traces for tests and benchmarks, and holds the
// suite that every file format passes.
package tracetest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// Loads returns n made-up exit traces of page loads under congestion control,
// each cut to the number of cells that length draws.
func Loads(seed uint64, n int, length func(*rand.Rand) int) []trace.Trace {
	rng := rand.New(rand.NewPCG(seed, 0))
	traces := make([]trace.Trace, n)
	for i := range traces {
		traces[i] = trace.Trace{
			ID:       fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64()),
			Label:    fmt.Sprintf("site%02d", rng.IntN(100)),
			Position: trace.Exit, Port: 443, Day: uint32(1 + i*91/n), SendmeInc: 31,
			Cells: load(rng, rng, length(rng)),
		}
	}
	return traces
}

// PageLength draws the length of a whole page load: 200 to 3,000 cells.
func PageLength(rng *rand.Rand) int { return 200 + rng.IntN(2801) }

// GTT23Length draws a length as in the GTT23 data set, where 65% of circuits
// reach 10 cells, 37% reach 100 and 17% reach 1,000.
func GTT23Length(rng *rand.Rand) int {
	shares, lengths := [...]float64{0, .35, .63, .83, 1}, [...]float64{4, 10, 100, 1000, 5000}
	u, i := rng.Float64(), 0
	for u >= shares[i+1] {
		i++
	}
	return int(lengths[i] * math.Pow(lengths[i+1]/lengths[i], (u-shares[i])/(shares[i+1]-shares[i])))
}

// load imitates what makes real traces costly to compress and to predict:
// bursts of any length, gaps of every scale, and SENDMEs that land among them.
// The bursts are drawn from page, and the times from rng.
func load(rng, page *rand.Rand, length int) []trace.Cell {
	rtt := 80_000 + rng.Int64N(300_000)
	gap := func(mean float64) int64 { return 1 + int64(rng.ExpFloat64()*mean) }
	size := func(mean float64) int64 { return 1 + int64(page.ExpFloat64()*mean) }
	var cells []trace.Cell
	var now int64
	add := func(after int64, dir int8, cmd, relay uint8) {
		now += after
		cells = append(cells, trace.Cell{Time: now, Dir: dir, Cmd: cmd, Relay: relay})
	}
	add(0, trace.ToServer, trace.CmdCreate2, 0)
	add(gap(2000), trace.ToClient, trace.CmdCreated2, 0)
	add(rtt+gap(1e6), trace.ToServer, trace.CmdRelayEarly, trace.RelayBegin)
	add(gap(30_000), trace.ToClient, trace.CmdRelay, trace.RelayConnected)
	add(rtt+gap(5000), trace.ToServer, trace.CmdRelayEarly, trace.RelayData)
	for data := 0; len(cells) < length+length/8; {
		add(gap(20_000), trace.ToClient, trace.CmdRelay, trace.RelayData)
		for burst := size(20); burst > 0; burst-- {
			data++
			if data%31 == 0 {
				cells = append(cells,
					trace.Cell{Time: now + rtt + gap(8000), Dir: trace.ToServer, Cmd: trace.CmdRelay, Relay: trace.RelaySendme})
			}
			if burst > 1 {
				add(gap([...]float64{3, 3, 3, 3, 8, 8, 20, 150}[rng.IntN(8)]), trace.ToClient, trace.CmdRelay, trace.RelayData)
			}
		}
		switch page.IntN(6) {
		case 0:
			add(gap(5000), trace.ToServer, trace.CmdRelay, trace.RelayBegin)
			add(gap(20_000), trace.ToClient, trace.CmdRelay, trace.RelayConnected)
		case 1, 2, 3:
			for range size(1.5) {
				add(gap(800), trace.ToServer, trace.CmdRelay, trace.RelayData)
			}
		}
	}
	slices.SortStableFunc(cells, func(a, b trace.Cell) int { return cmp.Compare(a.Time, b.Time) })
	return cells[:length:length]
}

// Cells counts the cells of all the traces.
func Cells(traces []trace.Trace) (n int) {
	for i := range traces {
		n += len(traces[i].Cells)
	}
	return n
}
