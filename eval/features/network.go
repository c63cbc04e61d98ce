package features

// This file has the inputs of the neural networks. Times are in microseconds
// since the trace's first cell. A set of several channels lists one after the other.

import "github.com/cellshift/cellshift/trace"

const (
	tamSlots = 1800
	tamSpan  = 80_000_000

	mtafSlots    = 8000
	mtafSlot     = 20_000
	mtafChannels = 8
)

func seconds(microseconds int64) float32 { return float32(float64(microseconds) / 1e6) }

// directionIndex is 0 for an outgoing record and 1 for an incoming one.
func directionIndex(r trace.Transfer) int {
	if r.Size < 0 {
		return 1
	}
	return 0
}

// timing is Tik-Tok's input: each cell's direction times its seconds. A cell
// at time 0 is put at one microsecond, so that it keeps its direction.
func timing(v []float32, s *Sample, n int) []float32 {
	for _, r := range first(s.Records, n) {
		v = append(v, float32(1-2*directionIndex(r))*seconds(max(r.Time-s.Records[0].Time, 1)))
	}
	return v
}

// gaps is the second of Var-CNN's inputs: the seconds from each cell to the next.
func gaps(v []float32, s *Sample, n int) []float32 {
	records := first(s.Records, n+1)
	for i := 1; i < len(records); i++ {
		v = append(v, seconds(max(records[i].Time-records[i-1].Time, 0)))
	}
	return v
}

// slotOf returns the slot of a record, where perSpan slots take span. Later records are in the last one.
func slotOf(r trace.Transfer, s *Sample, perSpan, span, slots int64) int {
	return int(min(max(r.Time-s.Records[0].Time, 0)*perSpan/span, slots-1))
}

// tam is RF's traffic aggregation matrix: the outgoing cells in each slot, and
// then the incoming. The last slot starts at 80 seconds.
func tam(v []float32, s *Sample, n int) []float32 {
	v = append(v, make([]float32, n)...)
	counts := v[len(v)-n:]
	for _, r := range s.Records {
		counts[directionIndex(r)*tamSlots+slotOf(r, s, tamSlots-1, tamSpan, tamSlots)]++
	}
	return v
}

// mtaf is the input of ARES. For the outgoing cells of each slot, and then for
// the incoming, it has their count, the milliseconds that they span, their bursts, and a burst's mean size.
func mtaf(v []float32, s *Sample, n int) []float32 {
	v = append(v, make([]float32, n)...)
	values := v[len(v)-n:]

	var began [2]int64 // each side's first time in the present slot
	lastSlot, lastDirection := -1, -1
	for _, r := range s.Records {
		slot := slotOf(r, s, 1, mtafSlot, mtafSlots)
		at := values[directionIndex(r)*mtafChannels/2*mtafSlots+slot:]
		cells, span, bursts, mean := &at[0], &at[mtafSlots], &at[2*mtafSlots], &at[3*mtafSlots]

		if *cells == 0 {
			began[directionIndex(r)] = r.Time
		}
		if slot != lastSlot || directionIndex(r) != lastDirection {
			*bursts++
		}
		*cells++
		*span = float32(float64(r.Time-began[directionIndex(r)]) / 1e3)
		*mean = *cells / *bursts
		lastSlot, lastDirection = slot, directionIndex(r)
	}
	return v
}

// Channels returns how many sequences of one length make up each row of t, or 0 if its columns have no names that tell.
func (t *Table) Channels() int {
	set, err := ParseSet(formatSetName(t.Names))
	if err != nil {
		return 0
	}
	return set.Channels()
}

// Channels returns how many sequences of one length make up the set.
func (s Set) Channels() int {
	channels, length := 0, 0
	for _, k := range s.parts {
		own := max(1, map[string]int{"TAM": 2, "MTAF": mtafChannels}[k.name])
		if channels > 0 && k.width/own != length {
			return 1
		}
		channels, length = channels+own, k.width/own
	}
	return channels
}
