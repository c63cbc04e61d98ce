package defense

import (
	"math"
	"math/bits"
	"math/rand/v2"
)

const (
	// Finite bins double in width, from under a microsecond up to 10 s.
	finiteBins = 25
	longestBin = 10e6 // in microseconds
	// A histogram is as full as if so many delays had been drawn for it.
	histogramSampleCount = 10_000
)

// A histogram holds tokens for delays. The bin after the finite ones is for an infinite delay.
type histogram struct {
	tokens [finiteBins + 1]int32
	total  int32
	lowest int // no bin before it has a token
	full   *histogram
}

// binEnd is where a bin ends, in microseconds.
func binEnd(bin int) float64 { return longestBin / float64(int(1)<<(finiteBins-1-bin)) }

// normalHistogram bins the positive part of a normal distribution, given in seconds.
// One draw in burst is infinite, so that is the mean length of a run of dummies.
func normalHistogram(mean, deviation float64, burst int32) *histogram {
	below := func(micros float64) float64 { return math.Erfc((mean-micros/1e6)/deviation/math.Sqrt2) / 2 }
	h := &histogram{}
	var start float64
	for bin := range finiteBins {
		h.tokens[bin] = int32(math.Round(histogramSampleCount * (below(binEnd(bin)) - below(start))))
		h.total += h.tokens[bin]
		start = binEnd(bin)
	}
	h.tokens[finiteBins] = (h.total + burst - 2) / (burst - 1)
	h.total += h.tokens[finiteBins]
	h.full = h
	return h
}

// binOf returns the finite bin that holds a delay.
func binOf(delay int64) int {
	const perLongest = 1 << (finiteBins - 1)
	return bits.Len64(uint64(min(delay, longestBin-1)) * perLongest / longestBin)
}

// sample returns a delay in microseconds, or never. It may return never for any delay beyond limit.
func (h *histogram) sample(rng *rand.Rand, limit int64) int64 {
	last := binOf(limit)
	if last < h.lowest {
		return never
	}
	token := rng.Int32N(h.total)
	for bin := h.lowest; bin <= last; bin++ {
		token -= h.tokens[bin]
		if token < 0 {
			return int64(binEnd(bin) * (1 + rng.Float64()) / 2)
		}
	}
	return never
}

// remove takes a token from the bin of a delay or, if that is empty, from the
// nearest shorter one that isn't, or else the nearest longer one.
func (h *histogram) remove(delay int64) {
	for h.tokens[h.lowest] == 0 {
		h.lowest++
	}
	bin := max(binOf(delay), h.lowest)
	for h.tokens[bin] == 0 {
		bin--
	}
	h.tokens[bin]--
	h.total--
	if h.total == 0 {
		*h = *h.full
	}
}

// maxSpentFraction is fitted, so that such histograms pad as much as ones kept from trace to trace.
const maxSpentFraction = 0.85

// spendTokens returns h with a random fraction of its tokens spent. Short delays
// are the commonest in traffic, so their tokens are the first to go.
func (h *histogram) spendTokens(rng *rand.Rand) histogram {
	left := *h
	spent := int32(rng.Float64() * maxSpentFraction * float64(h.total))
	left.total -= spent
	for bin := 0; spent > 0; bin++ {
		taken := min(spent, left.tokens[bin])
		left.tokens[bin] -= taken
		spent -= taken
	}
	return left
}
