package defense

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// RegulaTor is the defense of Holland and Hopper, "RegulaTor: A Straightforward
// Website Fingerprinting Defense" (PETS 2022). The download goes in surges whose
// rate decays, and the upload in random slots among them. A field that is zero takes
// its value from the preset, which is heavy unless it is "light".
type RegulaTor struct {
	Preset    string
	Rate      float64       // R, cells a second at the start of a surge
	Decay     float64       // D, what is left of the rate after a second
	Threshold float64       // T, the seconds' worth of waiting cells that start a new surge
	Budget    int           // N, the most dummies in the surges
	Ratio     float64       // U, incoming cells for each outgoing one
	DelayCap  time.Duration // C, the longest that an outgoing cell waits
}

var (
	heavy = RegulaTor{
		Preset: "heavy", Rate: 277, Decay: 0.94, Threshold: 3.55, Budget: 3550, Ratio: 3.95, DelayCap: 1770 * time.Millisecond,
	}
	light = RegulaTor{
		Preset: "light", Rate: 260, Decay: 0.86, Threshold: 3.75, Budget: 2080, Ratio: 4.02, DelayCap: 2080 * time.Millisecond,
	}
)

// The first surge waits for ten incoming cells. Until then the authors'
// simulator sends ten cells a second in and, for the first second, five out.
const (
	setupCells = 10
	setupGap   = 100_000 // in microseconds
	slowestGap = 1e6     // the rate decays to one cell a second
)

var regulatorEntry = entry{
	Name: "regulator",
	Help: "RegulaTor: incoming cells in decaying surges, outgoing ones in random slots among them",
	New: func() (Defense, []setting.Setting) {
		r := &RegulaTor{Preset: heavy.Preset}
		return r, r.settings()
	},
}

func (r *RegulaTor) settings() []setting.Setting {
	either := func(ifHeavy, ifLight any) string { return fmt.Sprintf("%v, or %v if light", ifHeavy, ifLight) }
	preset := orElse(&r.Preset, setting.Text(&r.Preset, heavy.Preset, light.Preset), heavy.Preset)
	rate := orElse(&r.Rate, setting.Number(&r.Rate, 1, 1e6), either(heavy.Rate, light.Rate))
	decay := orElse(&r.Decay, setting.Number(&r.Decay, 0.001, 1), either(heavy.Decay, light.Decay))
	threshold := orElse(&r.Threshold, setting.Number(&r.Threshold, 0.001, 1e6), either(heavy.Threshold, light.Threshold))
	budget := orElse(&r.Budget, setting.Count(&r.Budget, trace.MaxCells), either(heavy.Budget, light.Budget))
	ratio := orElse(&r.Ratio, setting.Number(&r.Ratio, 1, 1e6), either(heavy.Ratio, light.Ratio))
	delayCap := orElse(&r.DelayCap, setting.Duration(&r.DelayCap, time.Microsecond, maxDuration), either(heavy.DelayCap, light.DelayCap))
	return []setting.Setting{
		{Name: "preset", Help: "the paper's heavy or light settings", Value: preset},
		{Name: "rate", Symbol: "R", Help: "cells a second at the start of a surge", Value: rate},
		{Name: "decay", Symbol: "D", Help: "the share of the rate that is left after a second", Value: decay},
		{Name: "threshold", Symbol: "T", Help: "surge again once `X` times the rate is waiting", Value: threshold},
		{Name: "budget", Symbol: "N", Help: "the most dummies in the surges", Value: budget},
		{Name: "ratio", Symbol: "U", Help: "incoming cells for each outgoing one", Value: ratio},
		{Name: "delay-cap", Symbol: "C", Help: "the longest that an outgoing cell waits", Value: delayCap},
	}
}

func (RegulaTor) markTrusted() {}

// Check implements Defense.
func (r RegulaTor) Check() error { return setting.Check(r.settings()) }

func (r RegulaTor) withPreset() RegulaTor {
	preset := heavy
	if r.Preset == light.Preset {
		preset = light
	}
	return RegulaTor{
		Rate: cmp.Or(r.Rate, preset.Rate), Decay: cmp.Or(r.Decay, preset.Decay), Threshold: cmp.Or(r.Threshold, preset.Threshold),
		Budget: cmp.Or(r.Budget, preset.Budget), Ratio: cmp.Or(r.Ratio, preset.Ratio), DelayCap: cmp.Or(r.DelayCap, preset.DelayCap),
	}
}

// regulatorState is the download of one trace.
type regulatorState struct {
	RegulaTor
	wire   *Wire
	in     queue
	unseen queue // the incoming cells that have yet to reach the sender
}

// Defend implements Defense.
func (r RegulaTor) Defend(_ context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error {
	r = r.withPreset()
	in := newQueue(t.Cells, trace.ToClient)
	buffers := regulatorBufferPool.Get().(*regulatorBuffers)
	defer regulatorBufferPool.Put(buffers)
	buffers.download.reset()
	g := regulatorState{RegulaTor: r, wire: &buffers.download, in: in, unseen: in}
	g.sendSurges(g.sendSetup(t.Cells[0].Time), rng.IntN(r.Budget+1))
	r.addUpload(w, buffers, t.Cells, rng)
	return nil
}

type regulatorBuffers struct {
	download   Wire
	slotCounts []int32 // of the upload, after each packet of the download
}

var regulatorBufferPool = sync.Pool{New: func() any { return new(regulatorBuffers) }}

// addUpload puts the download on w, merged with the upload. As in the authors' simulator, its
// slots are one in Ratio of the download's times, sampled with replacement.
func (r RegulaTor) addUpload(w *Wire, buffers *regulatorBuffers, cells []trace.Cell, rng *rand.Rand) {
	download, carried := buffers.download.packets, buffers.download.carried
	buffers.slotCounts = append(buffers.slotCounts[:0], make([]int32, len(download))...)
	slotCounts := buffers.slotCounts
	for range int(float64(len(download)) / r.Ratio) {
		slotCounts[rng.IntN(len(download))]++
	}

	out, delayCap := newQueue(cells, trace.ToServer), r.DelayCap.Microseconds()
	sendOverdue := func(now int64) {
		for out.head < now-delayCap {
			out.send(w, out.head+delayCap)
		}
	}
	for i, packet := range download {
		sendOverdue(packet.Time)
		if i < setupCells && i%2 == 0 && packet.Time == cells[0].Time+int64(i)*setupGap {
			out.send(w, packet.Time)
		}
		w.Put(packet.Time, packet.Dir)
		if len(carried) > 0 && int(carried[0]) == i {
			carried = carried[1:]
			w.Carry()
		}
		for range slotCounts[i] {
			out.send(w, packet.Time)
		}
	}
	sendOverdue(never)
}

// sendSetup sends at a low, fixed rate, and returns when the first surge starts.
func (g *regulatorState) sendSetup(now int64) int64 {
	for g.in.head != never && !g.wire.Full() && g.countArrived(now) < setupCells {
		g.in.send(g.wire, now)
		now += setupGap
	}
	return now
}

// sendSurges sends the rest of the download, with at most so many dummies.
func (g *regulatorState) sendSurges(start int64, dummies int) {
	firstGap := 1e6 / g.Rate
	growth := -math.Log(g.Decay) / 1e6
	// The clock counts microseconds from start, and keeps their fractions.
	var clock float64
	for gap := firstGap; g.in.head != never && !g.wire.Full(); {
		now := start + int64(clock)
		waiting := g.countArrived(now) - g.in.popped
		if float64(waiting)*gap > g.Threshold*1e6 {
			gap = firstGap
		}

		step := gap
		if waiting == 0 && dummies == 0 {
			// Passing half of the empty slots at a time makes a long silence cheap.
			step *= max(1, math.Floor(float64(g.in.head-now)/gap/2))
		} else {
			if waiting == 0 {
				dummies--
			}
			g.in.send(g.wire, now)
		}
		clock += step
		gap = widened(gap, growth*step)
	}
}

// widened returns gap times e to the x, up to slowestGap.
func widened(gap, x float64) float64 {
	// From one slot to the next x is tiny. Four terms of the series are then
	// right to eleven digits, and math.Exp would take half of the simulation's time.
	if x < 1.0/256 {
		gap += gap * x * (1 + x*(1.0/2+x*(1.0/6)))
	} else {
		gap *= math.Exp(x)
	}
	if gap > slowestGap {
		return slowestGap
	}
	return gap
}

// countArrived counts the incoming cells that are due by now, sent or not.
func (g *regulatorState) countArrived(now int64) int {
	for g.unseen.head <= now {
		g.unseen.pop()
	}
	return g.unseen.popped
}
