package defense

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// FRONT is the defense of Gong and Wang, "Zero-delay Lightweight Defenses
// against Website Fingerprinting" (USENIX Security 2020). Each side draws a
// number of dummies and a window, and sends the dummies at Rayleigh-distributed
// times, which the server counts from its first real cell. It delays nothing.
type FRONT struct {
	Dummies              int // N, the most that one side sends
	MinWindow, MaxWindow time.Duration
	// Either side's own N, if it isn't 0.
	ClientDummies, ServerDummies int
}

var frontEntry = entry{
	Name: "front",
	Help: "FRONT: dummies at random times, most of them early, and no delay",
	New: func() (Defense, []setting.Setting) {
		f := &FRONT{Dummies: 1700, MinWindow: time.Second, MaxWindow: 14 * time.Second}
		return f, f.settings()
	},
}

func (f *FRONT) settings() []setting.Setting {
	own := func(at *int) setting.Value { return orElse(at, setting.Count(at, trace.MaxCells), "") }
	return []setting.Setting{
		{Name: "dummies", Symbol: "N", Help: "the most dummies that each side sends", Value: setting.Count(&f.Dummies, trace.MaxCells)},
		{Name: "client-dummies", Symbol: "Nc", Help: "the client's own most dummies", Value: own(&f.ClientDummies)},
		{Name: "server-dummies", Symbol: "Ns", Help: "the server's own most dummies", Value: own(&f.ServerDummies)},
		{Name: "min-window", Help: "shortest padding window", Value: setting.Duration(&f.MinWindow, 0, maxDuration)},
		{Name: "max-window", Help: "longest padding window", Value: setting.Duration(&f.MaxWindow, 0, maxDuration)},
	}
}

func (FRONT) markTrusted() {}

// Check implements Defense.
func (f FRONT) Check() error {
	if f.MaxWindow < f.MinWindow {
		return fmt.Errorf("the longest window must be at least the shortest, %v", f.MinWindow)
	}
	return setting.Check(f.settings())
}

// Defend implements Defense.
func (f FRONT) Defend(_ context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error {
	cells := t.Cells
	tick := clockTick(cells)
	out := f.newEndpoint(f.ClientDummies, cells[0].Time, tick, rng)
	in := f.newEndpoint(f.ServerDummies, newQueue(cells, trace.ToClient).head, tick, rng)
	for _, c := range cells {
		for min(out.next, in.next) < c.Time {
			if out.next <= in.next {
				w.Put(out.next, trace.ToServer)
				out.advance(rng)
			} else {
				w.Put(in.next, trace.ToClient)
				in.advance(rng)
			}
		}
		w.Put(c.Time, c.Dir)
		w.Carry()
	}
	return nil
}

// An endpoint samples its dummies in order of time, so none is sorted, or drawn only to be dropped.
type endpoint struct {
	next        int64 // the time of the next dummy
	left        int   // dummies after it
	exponential float64
	window      float64 // in ticks
	start, tick int64
}

func (f FRONT) newEndpoint(dummies int, start, tick int64, rng *rand.Rand) endpoint {
	if start == never {
		return endpoint{next: never}
	}
	window := float64(f.MinWindow.Microseconds()) + rng.Float64()*float64((f.MaxWindow-f.MinWindow).Microseconds())
	s := endpoint{left: 1 + rng.IntN(cmp.Or(dummies, f.Dummies)), window: window / float64(tick), start: start, tick: tick}
	s.advance(rng)
	return s
}

// advance relies on two facts: a Rayleigh variate is the root of twice an
// exponential one, and the least of n exponentials is one of them over n.
func (s *endpoint) advance(rng *rand.Rand) {
	if s.left == 0 {
		s.next = never
		return
	}
	s.exponential += rng.ExpFloat64() / float64(s.left)
	s.next, s.left = s.start+int64(s.window*math.Sqrt(2*s.exponential)+0.5)*s.tick, s.left-1
}

// clockTick returns the precision of a trace's times, up to a millisecond.
// Dummies timed any finer would stand out.
func clockTick(cells []trace.Cell) int64 {
	tick := int64(1000)
	for i := 0; i < len(cells) && tick > 1; i++ {
		for (cells[i].Time-cells[0].Time)%tick != 0 {
			tick /= 10
		}
	}
	return tick
}
