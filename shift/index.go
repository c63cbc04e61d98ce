package shift

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// defaultInc is the SENDME increment under congestion control, assumed for a
// trace that doesn't record its own.
const defaultInc = 31

// An index says where in a trace the few cells are that measure a round trip.
// About seven cells in eight are DATA toward the client, so with it the steps of
// the paper needn't each walk the whole trace.
type index struct {
	*trace.Trace
	toServer []int32 // the client's cells
	triggers []int   // each DATA cell toward the client that a SENDME is to answer: the 31st, the 62nd and so on
}

// index returns the index of t, which is valid until the next is made.
func (s *Shifter) index(t *trace.Trace) index {
	// This pass waits for memory, so it is kept clear of branches that would hold up its loads.
	sets := s.scratch.sets[:0]
	for chunk := range slices.Chunk(asWords(t.Cells), 64) {
		sets = append(sets, notDownloads(chunk))
	}

	cells, inc := t.Cells, int(cmp.Or(t.SendmeInc, defaultInc))
	toServer := slices.Grow(s.scratch.toServer[:0], len(cells))[:len(cells)]
	triggers := s.scratch.triggers[:0]
	clientCells := 0
	// due is the index of the next trigger, if only downloads come before it. Each other cell puts it off by one.
	due := inc - 1
	for n, others := range sets {
		for ; others != 0; others &= others - 1 {
			i := 64*n + bits.TrailingZeros64(others)
			for ; due < i; due += inc {
				triggers = append(triggers, due)
			}
			due++
			toServer[clientCells] = int32(i)
			clientCells += int(^uint8(cells[i].Dir) >> 7) // one unless it is toward the client
		}
	}
	for ; due < len(cells); due += inc {
		triggers = append(triggers, due)
	}

	s.scratch.sets, s.scratch.toServer, s.scratch.triggers = sets, toServer, triggers
	return index{t, toServer[:clientCells], triggers}
}

// notDownloads returns a bit for each of up to 64 cells, set unless it is DATA toward
// the client. No processor can predict that, so it doesn't branch on it.
//
//go:noinline
func notDownloads(cells []words) (set uint64) {
	unused := 64 - len(cells)
	// Eight at a time, since counting the cells would cost as much as looking at them.
	for ; len(cells) >= 8; cells = cells[8:] {
		set = push(push(push(push(set, cells[0]), cells[1]), cells[2]), cells[3])
		set = push(push(push(push(set, cells[4]), cells[5]), cells[6]), cells[7])
	}
	for i := range cells {
		set = push(set, cells[i])
	}
	return bits.Reverse64(^set) >> unused
}

// push shifts into set the bit that says whether c is DATA toward the client.
func push(set uint64, c words) uint64 {
	_, download := bits.Sub64(uint64(c.unlessDownload()), 1, 0)
	set, _ = bits.Add64(set, set, download)
	return set
}
