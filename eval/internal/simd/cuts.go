package simd

// This file holds the inner loop of a decision tree.

import "math"

// Ranks holds one row's rank by each of Lanes features.
type Ranks [Lanes]uint16

// A Draw is a row of a tree's sample. Its tag is its class above the number of times that it was drawn.
type Draw struct {
	Row int32
	Tag uint32
}

// What a tag can hold.
const (
	// TimesBits is the width of the number of times in a tag, and MaxTimes its mask.
	TimesBits = 12
	MaxTimes  = 1<<TimesBits - 1
	// MaxRank is the greatest rank, and MaxDrawn the greatest sum of times, that BestCut takes.
	MaxRank  = math.MaxInt16
	MaxDrawn = math.MaxInt16
	// Cuts is how many cuts of each feature BestCut tries.
	Cuts = 8
)

// A choice is the bits of an impurity, with a lane and a cut in place of the lowest.
const (
	choiceMask = Lanes*Cuts - 1
	infinity   = 0xff << 23
)

// BestCut parts the draws, whose ranks are given, into those above cuts[cut][lane] and the
// rest, for every cut and lane. It returns the parting of least Gini impurity, to one part in
// 65,000. That is infinite if each leaves a side empty. The draws of a class must be adjacent.
func BestCut(draws []Draw, ranks []Ranks, cuts *[Cuts]Ranks) (cut, lane int, impurity float32) {
	_ = ranks[len(draws)-1]
	var choice uint32
	if use == plain {
		choice = bestCutGo(draws, ranks, cuts)
	} else {
		choice = bestCutVector(draws, ranks, cuts)
	}
	return int(choice % Cuts), int(choice & choiceMask / Cuts), math.Float32frombits(min(choice&^choiceMask, infinity))
}

// quartet is how many lanes the plain form adds at once, as the quarters of a word.
const quartet = 4

func quarters(r []uint16) uint64 {
	return uint64(r[0]) | uint64(r[1])<<16 | uint64(r[2])<<32 | uint64(r[3])<<48
}

func bestCutGo(draws []Draw, ranks []Ranks, cuts *[Cuts]Ranks) uint32 {
	const ones = 0x0001_0001_0001_0001
	choice := uint32(math.MaxUint32)
	for first := 0; first < Lanes; first += quartet {
		// Adding a room to a rank sets the quarter's top bit if the rank is above the cut.
		var room, above [Cuts]uint64
		for cut := range cuts {
			room[cut] = MaxRank*ones - quarters(cuts[cut][first:])
		}
		if room == [Cuts]uint64{} {
			continue
		}
		var sides [Cuts][quartet]splitStats
		var all splitStats
		var class int32
		for i, d := range draws {
			rank, times := quarters(ranks[i][first:]), uint64(d.Tag&MaxTimes)
			for cut := range above {
				above[cut] += (rank + room[cut]) >> 15 & ones * times
			}
			class += int32(times)
			if i+1 < len(draws) && draws[i+1].Tag>>TimesBits == d.Tag>>TimesBits {
				continue
			}
			for cut := range above {
				for q := range quartet {
					sides[cut][q].add(int32(uint16(above[cut])), class)
					above[cut] >>= 16
				}
			}
			all.add(class, class)
			class = 0
		}
		for cut := range sides {
			for q, s := range sides[cut] {
				rest := splitStats{size: all.size - s.size, squares: all.squares - s.products + s.squares - s.products}
				bits := math.Float32bits(s.impurity() + rest.impurity())
				choice = min(choice, bits&^choiceMask|uint32((first+q)*Cuts+cut))
			}
		}
	}
	return choice
}

// A splitStats sums, over the classes, the draws above a cut, their squares, and their products with all of the class's.
type splitStats struct{ size, squares, products int32 }

func (s *splitStats) add(above, class int32) {
	s.size += above
	s.squares += above * above
	s.products += above * class
}

// impurity is Gini's times the size. That of an empty side is NaN, whose bits are above any number's.
func (s splitStats) impurity() float32 { return float32(s.size*s.size-s.squares) / float32(s.size) }
