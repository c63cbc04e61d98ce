// Package distance measures how far apart two traces are by the directions of
// their cells, with the six functions of the CellShift paper's Table I.
package distance

import (
	"math"
	"math/bits"

	"github.com/cellshift/cellshift/trace"
)

// Length is how many cells of each trace are compared.
const Length = 5000

// Directions is the directions of a trace's first Length cells.
type Directions struct {
	n        int
	toServer []uint64 // a bit for each cell
}

// DirectionsOf returns the directions of the first Length cells.
func DirectionsOf(cells []trace.Cell) Directions {
	n := min(len(cells), Length)
	d := Directions{n, make([]uint64, (n+63)/64)}
	for i := range cells[:n] {
		d.toServer[i/64] |= uint64(^uint8(cells[i].Dir)>>7) << (i % 64)
	}
	return d
}

// Six holds one value for each distance function.
type Six[T any] struct {
	Manhattan   T `json:"manhattan"`
	Canberra    T `json:"canberra"`
	Levenshtein T `json:"levenshtein"`
	Euclidean   T `json:"euclidean"`
	Cosine      T `json:"cosine"`
	Hamming     T `json:"hamming"`
}

// Names are the functions' names, in the order of All.
var Names = [6]string{"manhattan", "canberra", "levenshtein", "euclidean", "cosine", "hamming"}

// All returns the six values in the order of Names.
func (s *Six[T]) All() [6]*T {
	return [6]*T{&s.Manhattan, &s.Canberra, &s.Levenshtein, &s.Euclidean, &s.Cosine, &s.Hamming}
}

// Between compares a and b as vectors of +1 and -1, padded with zeros to
// Length. Levenshtein compares them without the padding.
func Between(a, b Directions) Six[float64] {
	if a.n > b.n {
		a, b = b, a
	}
	// Every function but one follows from the number of opposite and of unmatched cells.
	count := 0
	for i, word := range a.toServer {
		count += bits.OnesCount64((word ^ b.toServer[i]) << max(64*(i+1)-a.n, 0))
	}
	opposite, unmatched := float64(count), float64(b.n-a.n)
	cosine := min(unmatched, 1) // an empty trace has no angle: it is like only another
	if a.n > 0 {
		cosine = 1 - (float64(a.n)-2*opposite)/math.Sqrt(float64(a.n)*float64(b.n))
	}
	return Six[float64]{
		Manhattan:   2*opposite + unmatched,
		Canberra:    opposite + unmatched,
		Levenshtein: float64(levenshtein(a, b, count+b.n-a.n)),
		Euclidean:   math.Sqrt(4*opposite + unmatched),
		Cosine:      cosine,
		Hamming:     (opposite + unmatched) / Length,
	}
}

// levenshtein is Myers' bit-parallel edit distance (1999), 64 cells of a at a
// time. The distance is known to be at most bound, so only the words within
// that many cells of the diagonal are computed (Ukkonen 1985).
func levenshtein(a, b Directions, bound int) int {
	if a.n == 0 {
		return b.n
	}
	// plus and minus mark where a column of the table rises and falls going down.
	var plus, minus [(Length + 63) / 64]uint64
	for w := range a.toServer {
		plus[w] = math.MaxUint64
	}
	// A path that strays further than this beyond the two ends' diagonals costs more than bound.
	slack := (bound - (b.n - a.n)) / 2
	first, top := 0, 0 // top is the table's value just above word first
	for j := range b.n {
		for ; 64*(first+1) <= j-(b.n-a.n)-slack; first++ {
			top += bits.OnesCount64(plus[first]) - bits.OnesCount64(minus[first])
		}
		top++
		flip := b.toServer[j/64]>>(j%64)&1 - 1
		rise, fall := uint64(1), uint64(0)
		for w, last := first, min((j+slack)/64, len(a.toServer)-1); w <= last; w++ {
			equal, p, m := a.toServer[w]^flip, plus[w], minus[w]
			vertical := equal | m
			equal |= fall
			horizontal := (equal&p + p) ^ p | equal
			hp, hm := m|^(horizontal|p), p&horizontal
			hp, rise = hp<<1|rise, hp>>63
			hm, fall = hm<<1|fall, hm>>63
			plus[w], minus[w] = hm|^(vertical|hp), hp&vertical
		}
	}
	for w := first; w < len(a.toServer); w++ {
		unused := max(64*(w+1)-a.n, 0)
		top += bits.OnesCount64(plus[w]<<unused) - bits.OnesCount64(minus[w]<<unused)
	}
	return top
}
