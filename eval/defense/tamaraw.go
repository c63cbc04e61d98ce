package defense

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// Tamaraw is the defense of Cai et al., "A Systematic Approach to Developing
// and Evaluating Website Fingerprinting Defenses" (CCS 2014). Each direction
// has its own interval, real cells keep their order across both, and each
// direction ends on a multiple of cells.
type Tamaraw struct {
	Out, In  time.Duration
	Multiple int // L
}

var tamarawEntry = entry{
	Name: "tamaraw",
	Help: "Tamaraw: a fixed rate each way, up to a multiple of cells",
	New: func() (Defense, []setting.Setting) {
		t := &Tamaraw{Out: 40 * time.Millisecond, In: 12 * time.Millisecond, Multiple: 100}
		return t, t.settings()
	},
}

func (t *Tamaraw) settings() []setting.Setting {
	return []setting.Setting{
		{Name: "out", Help: "time between outgoing cells", Value: setting.Duration(&t.Out, time.Microsecond, maxDuration)},
		{Name: "in", Help: "time between incoming cells", Value: setting.Duration(&t.In, time.Microsecond, maxDuration)},
		{Name: "multiple", Symbol: "L", Help: "pad each way to a multiple of `N` cells", Value: setting.Count(&t.Multiple, trace.MaxCells)},
	}
}

func (Tamaraw) markTrusted() {}

// Check implements Defense.
func (t Tamaraw) Check() error { return setting.Check(t.settings()) }

// A clock gives one direction its slots.
type clock struct {
	dir           int8
	next, between int64
	sent          int
}

// Defend implements Defense.
func (t Tamaraw) Defend(_ context.Context, w *Wire, load *trace.Trace, _ *rand.Rand) error {
	cells := load.Cells
	out := &clock{dir: trace.ToServer, next: cells[0].Time, between: t.Out.Microseconds()}
	in := &clock{dir: trace.ToClient, next: cells[0].Time, between: t.In.Microseconds()}
	over := func(c *clock) bool { return len(cells) == 0 && c.sent > 0 && c.sent%t.Multiple == 0 }
	for !w.Full() {
		c := out
		if over(out) || in.next < out.next && !over(in) {
			c = in
		}
		if over(c) {
			break
		}
		w.Put(c.next, c.dir)
		if len(cells) > 0 && cells[0].Dir == c.dir && cells[0].Time <= c.next {
			cells = cells[1:]
			w.Carry()
		}
		c.next += c.between
		c.sent++
	}
	return nil
}
