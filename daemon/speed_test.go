package daemon

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// busyExit returns the events of a relay with so many circuits open at once,
// each of which has sent all its cells. Then, for so many turns, one of them
// closes and another takes its place. Batches of different circuits interleave.
func busyExit(open, turns int) (events []byte, cells int) {
	loads, rng := tracetest.Loads(7, 5000, tracetest.GTT23Length), rand.New(rand.NewPCG(7, 7))
	var closes [][]byte
	for n := 0; n < open+turns; {
		var group [][][]byte
		for ; len(group) < 100; n++ {
			load := loads[n%len(loads)]
			load.ID = ""
			lines := torctltest.Lines(uint64(n+1), &load)
			group, cells = append(group, lines), cells+len(load.Cells)
			events = append(events, lines[0]...)
		}
		for batch, more := 1, true; more; batch++ {
			more = false
			for _, lines := range group {
				if batch < len(lines)-1 {
					events, more = append(events, lines[batch]...), true
				}
			}
		}
		for _, lines := range group {
			if len(closes) == open {
				i := rng.IntN(open)
				events = append(events, closes[i]...)
				closes[i], closes = closes[open-1], closes[:open-1]
			}
			closes = append(closes, lines[len(lines)-1])
		}
	}
	return append(events, bytes.Join(closes, nil)...), cells
}

// BenchmarkTargetDaemon charges the built binary for all that it does, from
// start to exit, with the default config.
func BenchmarkTargetDaemon(b *testing.B) {
	const open, turns, rounds = 20_000, 40_000, 3
	events, cells := busyExit(open, turns)
	tor := torctltest.Start(b, torctltest.Options{})
	p := launch(b, testConfig(b, tor.Address))
	session := tor.Subscriber()
	for range rounds {
		_, err := session.Write(events)
		must(b, err)
	}
	peak := p.peakMiB()
	p.terminate()
	if expected := fmt.Sprintf("published=%d dropped=0 ", rounds*(open+turns)); !strings.Contains(p.logged.String(), expected) {
		b.Fatalf("expected %s in:\n%s", expected, p.logged)
	}

	rate := float64(rounds*cells) / (p.ProcessState.UserTime() + p.ProcessState.SystemTime()).Seconds()
	speed.Report(b, speed.Row{
		Work: "Daemon, control socket to shards", Ours: fmt.Sprintf("%.1f ns/cell", 1e9/rate),
		Baseline: "a 1 Gbit/s exit carries 0.243M cells/s",
		Score:    rate / 1e6, Unit: "M cells/s", Must: 10, Aim: 20,
	})
	speed.Report(b, speed.Row{
		Work: "Daemon's peak memory, 20,000 open circuits", Ours: fmt.Sprintf("%.0f MiB resident", peak),
		Baseline: fmt.Sprintf("%d cells a circuit, as in GTT23", cells/(open+turns)),
		Score:    peak, Unit: " MiB", Must: 150, AtMost: true,
	})
}
