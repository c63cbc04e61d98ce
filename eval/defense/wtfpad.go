package defense

import (
	"context"
	"math/rand/v2"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// WTFPAD is the adaptive padding of Juarez et al., "Toward an Efficient Website
// Fingerprinting Defense" (ESORICS 2016). After each cell that it sends or
// receives, a side draws a delay, and sends a dummy if it has sent nothing else
// by then. It delays nothing.
//
// Published results come from the authors' simulator, so this follows it where it
// departs from the paper: both padding states draw from the gap histograms, and
// it is real cells, not infinite draws, that lead back to waiting.
type WTFPAD struct {
	// Fresh starts each trace with full histograms, and about doubles the padding. The authors'
	// simulator spends tokens from one trace to the next, so by default each starts with some spent.
	Fresh bool
}

var wtfpadEntry = entry{
	Name: "wtfpad",
	Help: "WTF-PAD: dummies in the unusually long gaps, and no delay",
	New: func() (Defense, []setting.Setting) {
		d := &WTFPAD{}
		return d, []setting.Setting{{Name: "fresh", Help: "start each trace with full histograms", Value: setting.Switch(&d.Fresh)}}
	},
}

// The gap histograms of the authors' normal_rcv settings.
var (
	clientOnSend    = normalHistogram(0.06129599, 0.03995375, 21)
	clientOnReceive = normalHistogram(0.0001368523, 0.0009233190, 21)
	serverOnSend    = normalHistogram(0.01325997, 0.0973761, 34)
	serverOnReceive = normalHistogram(0.01325997, 0.0126454036, 34)
)

type padState uint8

const (
	inBurst padState = iota
	inGap
	waiting
)

// A padder is the state machine of one side.
type padder struct {
	real              queue
	onSend, onReceive histogram
	state             padState
	hasPadded         bool
	// timers holds the times of the dummies to come, after never, and the soonest last.
	timers    []int64
	end, tick int64 // of the trace
}

func (WTFPAD) markTrusted() {}

// Check implements Defense.
func (WTFPAD) Check() error { return nil }

// Defend implements Defense.
func (d WTFPAD) Defend(_ context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error {
	tick := clockTick(t.Cells)
	atStart := func(h *histogram) histogram {
		if d.Fresh {
			return *h
		}
		return h.spendTokens(rng)
	}
	newPadder := func(dir int8, onSend, onReceive *histogram) padder {
		return padder{
			real: newQueue(t.Cells, dir), onSend: atStart(onSend), onReceive: atStart(onReceive),
			timers: append(make([]int64, 0, 16), never), end: t.Cells[len(t.Cells)-1].Time, tick: tick,
		}
	}
	sides := [...]padder{newPadder(trace.ToServer, clientOnSend, clientOnReceive), newPadder(trace.ToClient, serverOnSend, serverOnReceive)}

	for cells := t.Cells; len(cells) > 0 && !w.Full(); {
		from := 0
		if sides[1].timer() < sides[0].timer() {
			from = 1
		}
		now := sides[from].timer()
		if now < cells[0].Time {
			sides[from].sendDummy(w)
		} else {
			from, now = way(cells[0].Dir), cells[0].Time
			sides[from].sendReal(w)
			cells = cells[1:]
		}
		sender, receiver := &sides[from], &sides[1-from]
		sender.arm(&sender.onSend, now, rng)
		receiver.arm(&receiver.onReceive, now, rng)
	}
	return nil
}

func (p *padder) timer() int64 { return p.timers[len(p.timers)-1] }

func (p *padder) sendDummy(w *Wire) {
	w.Put(p.timer(), p.real.dir)
	p.timers = p.timers[:len(p.timers)-1]
	if p.state == inBurst {
		p.state = inGap
	}
}

func (p *padder) sendReal(w *Wire) {
	p.real.send(w, p.real.head)
	switch {
	case p.state == waiting:
		p.state = inBurst
	case p.state == inGap:
		p.state = waiting
	case p.hasPadded:
		p.state = inGap
	}
}

// arm draws a delay, and sets a timer if that ends before the side's next packet.
func (p *padder) arm(h *histogram, now int64, rng *rand.Rand) {
	silence := min(p.real.head, p.timer(), p.end) - now
	if p.state == waiting || silence <= 0 {
		return
	}
	delay := h.sample(rng, silence)
	if delay < silence {
		p.timers = append(p.timers, now+delay-delay%p.tick)
		p.hasPadded = true
	}
	h.remove(min(delay, silence))
}
