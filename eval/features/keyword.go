package features

// The sets of Oh, Li and Hopper, "Fingerprinting Keywords in Search Queries
// over Tor" (PETS 2017), section 4 and appendix B.

import (
	"iter"

	"github.com/cellshift/cellshift/internal/format/capture"
)

// cellsIn returns how many whole cells of 512 bytes a sum of sizes stands for, with its sign.
func cellsIn(sum int64) int64 { return sum / 512 }

func abs[T int32 | int64 | float64](x T) T { return max(x, -x) }

func oneIf(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

func first[T any](s []T, n int) []T { return s[:min(n, len(s))] }

// runs yields each run of records in one direction.
func runs(records []capture.Record) iter.Seq[[]capture.Record] {
	return func(yield func([]capture.Record) bool) {
		start := 0
		for i := 1; i <= len(records); i++ {
			if i == len(records) || (records[i].Size < 0) != (records[start].Size < 0) {
				if !yield(records[start:i]) {
					return
				}
				start = i
			}
		}
	}
}

// A tally counts records, and their bytes without sign, in each direction.
type tally struct{ in, out, inBytes, outBytes int64 }

func tallyOf(records []capture.Record) (t tally) {
	var sum int64
	for _, r := range records {
		size := int64(r.Size)
		t.in -= size >> 63
		t.inBytes -= min(size, 0)
		sum += size
	}
	t.out, t.outBytes = int64(len(records))-t.in, sum+t.inBytes
	return t
}

// sizesOf describes the sizes, without sign, of some records.
func sizesOf(run []capture.Record) (count, largest, mean, sum float32) {
	var most int32
	var bytes int64
	for _, r := range run {
		most, bytes = max(most, abs(r.Size)), bytes+int64(abs(r.Size))
	}
	return float32(len(run)), float32(most), float32(float64(bytes) / float64(max(1, len(run)))), float32(bytes)
}

func total(v []float32, s *Sample, _ int) []float32 {
	t := tallyOf(s.Records)
	return append(v, float32(t.in+t.out), float32(t.in), float32(t.out), float32(cellsIn(t.inBytes)), float32(cellsIn(t.outBytes)))
}

func torCell(v []float32, s *Sample, _ int) []float32 {
	for run := range runs(s.Records) {
		t := tallyOf(run)
		v = append(v, float32(cellsIn(t.outBytes-t.inBytes)))
	}
	return v
}

func rounded(v []float32, records []capture.Record) []float32 {
	const step = 600
	for _, r := range records {
		size := (abs(r.Size) + step - 1) / step * step
		if r.Size < 0 {
			size = -size
		}
		v = append(v, float32(size))
	}
	return v
}

func roundedTCP(v []float32, s *Sample, n int) []float32 { return rounded(v, first(s.Payloads, n)) }
func roundedTLS(v []float32, s *Sample, n int) []float32 { return rounded(v, first(s.Records, n)) }

// unique marks the records of a common size.
func unique(v []float32, s *Sample, n int) []float32 {
	for _, r := range first(s.Records, n) {
		v = append(v, oneIf(abs(r.Size) <= 1050))
	}
	return v
}

const burstOutgoingWidth = 14

// burstOutgoing describes the bursts of outgoing records, each of which ends
// at two incoming records in a row: the longest, the mean, their number, how
// many pass each of six lengths, and the first five.
func burstOutgoing(v []float32, s *Sample, _ int) []float32 {
	var stats [burstOutgoingWidth]float32
	var length, sum, count int
	end := func() {
		if length == 0 {
			return
		}
		stats[0] = max(stats[0], float32(length))
		for i, over := range [...]int{2, 5, 10, 15, 20, 50} {
			stats[3+i] += oneIf(length > over)
		}
		if count < 5 {
			stats[9+count] = float32(length)
		}
		length, sum, count = 0, sum+length, count+1
	}
	for run := range runs(s.Records) {
		if run[0].Size > 0 {
			length += len(run)
		} else if len(run) > 1 {
			end()
		}
	}
	end()
	stats[1], stats[2] = float32(sum)/float32(max(1, count)), float32(count)
	return append(v, stats[:]...)
}

func runningSums(v []float32, records []capture.Record) []float32 {
	var sum int64
	for _, r := range records {
		sum += int64(r.Size)
		v = append(v, float32(sum))
	}
	return v
}

func cumulTLS(v []float32, s *Sample, n int) []float32 {
	return runningSums(v, first(s.Records, n))
}

func burstIncoming(v []float32, s *Sample, _ int) []float32 {
	for run := range runs(s.Records) {
		if run[0].Size < 0 && len(run) > 2 {
			count, largest, mean, sum := sizesOf(run)
			v = append(v, count, mean, largest, sum)
		}
	}
	return v
}
