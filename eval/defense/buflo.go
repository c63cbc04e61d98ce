package defense

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// BuFLO is the defense of Dyer et al., "Peek-a-Boo, I Still See You" (IEEE S&P
// 2012). One packet goes each way in every interval, until nothing is left to
// send and the least duration has passed.
type BuFLO struct {
	Size     int           // d, in bytes; real cells fill the packets as a stream
	Interval time.Duration // rho
	Least    time.Duration // tau
}

var bufloEntry = entry{
	Name: "buflo",
	Help: "BuFLO: one packet each way at every interval",
	New: func() (Defense, []setting.Setting) {
		b := &BuFLO{Size: trace.CellSize, Interval: 20 * time.Millisecond, Least: 10 * time.Second}
		return b, b.settings()
	},
}

func (b *BuFLO) settings() []setting.Setting {
	interval := setting.Duration(&b.Interval, time.Microsecond, maxDuration)
	return []setting.Setting{
		{Name: "size", Symbol: "d", Help: "`BYTES` in a packet", Value: setting.Count(&b.Size, trace.MaxCells)},
		{Name: "interval", Symbol: "rho", Help: "time between packets", Value: interval},
		{Name: "duration", Symbol: "tau", Help: "least time to keep sending", Value: setting.Duration(&b.Least, 0, maxDuration)},
	}
}

func (BuFLO) markTrusted() {}

// Check implements Defense.
func (b BuFLO) Check() error { return setting.Check(b.settings()) }

// Defend implements Defense.
func (b BuFLO) Defend(_ context.Context, w *Wire, t *trace.Trace, _ *rand.Rand) error {
	w.PacketSize = b.Size
	cells := t.Cells
	queues := [...]struct {
		dir        int8
		next, sent int // the first cell that isn't all sent, and its bytes that are
	}{{dir: trace.ToServer}, {dir: trace.ToClient}}
	for now := cells[0].Time; !w.Full(); now += b.Interval.Microseconds() {
		for i := range queues {
			q := &queues[i]
			w.Put(now, q.dir)
			for capacity := b.Size; capacity > 0 && q.next < len(cells) && cells[q.next].Time <= now; {
				if cells[q.next].Dir != q.dir {
					q.next++
					continue
				}
				n := min(capacity, trace.CellSize-q.sent)
				capacity -= n
				q.sent += n
				if q.sent == trace.CellSize {
					q.next, q.sent = q.next+1, 0
					w.Carry()
				}
			}
		}
		if len(w.carried) == len(cells) && now-cells[0].Time >= b.Least.Microseconds() {
			break
		}
	}
	return nil
}
