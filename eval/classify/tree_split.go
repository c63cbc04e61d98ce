package classify

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/cellshift/cellshift/eval/internal/simd"
)

// cutsPerFeature is how many thresholds a node tries for each feature. Counting the rows
// above each is far quicker than sorting them, and a forest is as accurate as with every threshold.
const cutsPerFeature = 3 * simd.Cuts

// A split sends left the rows whose rank by a feature is at most the given one.
type split struct {
	feature  int32
	rank     uint16
	impurity float32
}

// A splitter finds a node's best Gini split among the square root of the features.
type splitter struct {
	*ranking
	source   *rand.PCG
	features []int32

	tried []split     // a split for each feature that the node tries, which leaves neither side empty
	few   []simd.Draw // see thin
	ranks []simd.Ranks
}

func newSplitter(r *ranking) splitter {
	return splitter{ranking: r, features: make([]int32, r.width), ranks: make([]simd.Ranks, min(r.n, simd.MaxDrawn))}
}

// reset forgets the last tree, so that the next depends on source alone.
func (s *splitter) reset(source *rand.PCG) {
	s.source = source
	for k := range s.features {
		s.features[k] = int32(k)
	}
}

// below returns a random number below n.
func (s *splitter) below(n int) int {
	high, _ := bits.Mul64(s.source.Uint64(), uint64(n))
	return int(high)
}

// bestSplit takes draws in order of class. It finds nothing if they have one class, or are alike in every feature.
func (s *splitter) bestSplit(drawn []simd.Draw) (best split, found bool) {
	if drawn[0].Tag>>simd.TimesBits == drawn[len(drawn)-1].Tag>>simd.TimesBits {
		return split{}, false
	}
	s.drawFeatures(drawn)
	if len(s.tried) == 0 {
		return split{}, false
	}

	best = s.tried[0]
	judged := s.thin(drawn)
	for group := range chunks(len(s.tried), lanes) {
		if other := s.bestOf(chunk(s.tried, group, lanes), judged); other.impurity < best.impurity {
			best = other
		}
	}
	return best, true
}

// drawFeatures fills in s.tried. A feature that is constant in the node doesn't count.
func (s *splitter) drawFeatures(drawn []simd.Draw) {
	tries := int(math.Sqrt(float64(s.width)))
	s.tried = s.tried[:0]
	for k := 0; k < s.width && len(s.tried) < tries; k++ {
		other := k + s.below(s.width-k)
		s.features[k], s.features[other] = s.features[other], s.features[k]
		ranks := s.column(s.features[k], len(drawn))
		// The last row is of another class than the first, so it is the likeliest to differ.
		last := ranks.rank(drawn[len(drawn)-1].Row)
		for _, d := range drawn {
			if rank := ranks.rank(d.Row); rank != last {
				s.tried = append(s.tried, split{s.features[k], uint16(min(int(rank), int(last))), math.MaxFloat32})
				break
			}
		}
	}
}

// thin returns every second, fourth or so of the draws, if they are more than the kernel can count.
func (s *splitter) thin(drawn []simd.Draw) []simd.Draw {
	var size uint32
	for _, d := range drawn {
		size += d.Tag & simd.MaxTimes
	}
	if size <= simd.MaxDrawn {
		return drawn
	}
	shift := bits.Len32(size / (simd.MaxDrawn + 1))
	s.few = s.few[:0]
	var owed uint32
	for _, d := range drawn {
		owed += d.Tag & simd.MaxTimes
		if times := owed >> shift; times > 0 {
			s.few = append(s.few, simd.Draw{Row: d.Row, Tag: d.Tag&^simd.MaxTimes | times})
			owed -= times << shift
		}
	}
	return s.few
}

// bestOf tries the given splits, and those at the ranks of rows that are spread evenly over the draws.
func (s *splitter) bestOf(tried []split, drawn []simd.Draw) split {
	ranks := s.ranks[:len(drawn)]
	s.gather(ranks, tried, drawn)

	// Unused lanes are all zero, so they part nothing.
	var cuts [simd.Cuts]simd.Ranks
	for lane, t := range tried {
		cuts[0][lane] = t.rank
	}
	for cut := range cuts {
		cuts[cut] = cuts[0]
	}
	best, filled := tried[0], 1
	rows := min(len(drawn), cutsPerFeature-1)
	step := len(drawn) << 16 / rows // in 65,536ths of a draw
	for i, at := 1, s.below(step); i <= rows; i, at = i+1, at+step {
		cuts[filled] = ranks[at>>16]
		filled++
		if filled < simd.Cuts && i < rows {
			continue
		}
		cut, lane, impurity := simd.BestCut(drawn, ranks, &cuts)
		if impurity < best.impurity {
			best = split{tried[lane].feature, cuts[cut][lane], impurity}
		}
		filled = 0
	}
	return best
}

// gather puts each draw's ranks by the tried features in the first lanes, and zeros in the rest.
func (s *splitter) gather(ranks []simd.Ranks, tried []split, drawn []simd.Draw) {
	clear(ranks)
	for lane, t := range tried {
		gatherLane(ranks, uint(lane), s.column(t.feature, len(drawn)), drawn)
	}
}

// gatherLane fills in one lane. Inlined, its loop would lose its registers.
//
//go:noinline
func gatherLane(ranks []simd.Ranks, lane uint, c column, drawn []simd.Draw) {
	ranks, lane = ranks[:len(drawn)], lane%lanes
	for i, d := range drawn {
		ranks[i][lane] = c.rank(d.Row)
	}
}
