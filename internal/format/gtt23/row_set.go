package gtt23

import (
	"math"
	"math/bits"
)

// A rowSet has a bit for each row of a file. The nil rowSet has every row.
type rowSet []uint64

func newRowSet(rowCount uint64) rowSet { return make(rowSet, rowCount/64+1) }

func (s rowSet) add(row uint64) { s[row/64] |= 1 << (row % 64) }

func (s rowSet) has(row uint64) bool { return s == nil || s[row/64]>>(row%64)&1 != 0 }

// intersect returns the rows that both sets have, in the memory of other, which must not be nil.
func (s rowSet) intersect(other rowSet) rowSet {
	for i, word := range s {
		other[i] &= word
	}
	return other
}

// count returns the number of rows. s must not be nil.
func (s rowSet) count() (count int) {
	for _, word := range s {
		count += bits.OnesCount64(word)
	}
	return count
}

// findFrom returns the first row of s that is at least row, or math.MaxUint64.
func (s rowSet) findFrom(row uint64) uint64 {
	if s == nil {
		return row
	}
	for ; row/64 < uint64(len(s)); row = row&^63 + 64 {
		if word := s[row/64] >> (row % 64); word != 0 {
			return row + uint64(bits.TrailingZeros64(word))
		}
	}
	return math.MaxUint64
}

// countRun returns how many consecutive rows s has from first on, up to limit.
func (s rowSet) countRun(first uint64, limit int) (count int) {
	for count < limit && first != math.MaxUint64 && s.has(first+uint64(count)) {
		count++
	}
	return count
}
