package classify

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A ranking replaces each feature's values by their order, which is all that a
// tree needs of them. Past 32,768 values, neighbours share a rank.
type ranking struct {
	n, width        int
	byColumn, byRow []uint16    // the same ranks, in both orders
	values          [][]float32 // by feature, the greatest value of each rank
	shared          []bool      // by feature, whether different values share a rank
}

func newRanking(task work.Task, rows [][]float32) (*ranking, error) {
	n, width := len(rows), len(rows[0])
	r := &ranking{n, width, make([]uint16, n*width), make([]uint16, n*width), make([][]float32, width), make([]bool, width)}
	return r, task.Each(width, func() func(int) {
		keys, scratch := make([]uint64, n), make([]uint64, n)
		return func(feature int) {
			for i, row := range rows {
				keys[i] = uint64(sortable(row[feature]))<<32 | uint64(i)
			}
			sortByValue(keys, scratch)
			r.rank(feature, keys, rows)
		}
	})
}

// sortable returns bits that sort as the values do, and are the same for -0 and 0.
func sortable(value float32) uint32 {
	bits := int32(math.Float32bits(value)) * int32(oneIf(value != 0))
	return uint32(bits ^ (bits>>31 | math.MinInt32))
}

// sortByValue sorts keys by their upper halves, a byte at a time, which is several times as fast as comparing them.
func sortByValue(keys, scratch []uint64) {
	var starts [4][256]int32
	for _, key := range keys {
		for digit := range starts {
			starts[digit][uint8(key>>(32+8*digit))]++
		}
	}
	for digit := range starts {
		var sum int32
		for i, n := range starts[digit] {
			starts[digit][i], sum = sum, sum+n
		}
		for _, key := range keys {
			at := &starts[digit][uint8(key>>(32+8*digit))]
			scratch[*at] = key
			*at++
		}
		keys, scratch = scratch, keys
	}
}

// rank fills in a feature from sorted keys, each of which is a value above its row.
func (r *ranking) rank(feature int, keys []uint64, rows [][]float32) {
	var values []float32
	each, first := chunks(r.n, simd.MaxRank+1), 0
	for i, key := range keys {
		row := int(uint32(key))
		switch {
		case i > 0 && key>>32 == keys[i-1]>>32:
		case i > 0 && i-first < each:
			values[len(values)-1], r.shared[feature] = rows[row][feature], true
		default:
			values, first = append(values, rows[row][feature]), i
		}
		rank := uint16(len(values) - 1)
		r.byColumn[feature*r.n+row], r.byRow[row*r.width+feature] = rank, rank
	}
	r.values[feature] = values
}

// A column holds a feature's rank for row i at i*stride.
type column struct {
	ranks  []uint16
	stride int
}

func (c column) rank(row int32) uint16 { return c.ranks[int(row)*c.stride] }

// column picks the order that is faster for a node of that many rows. Once its
// whole rows fit the cache, they serve every node below it from there.
func (r *ranking) column(feature int32, rows int) column {
	if rows*r.width <= 1<<15 {
		return column{r.byRow[feature:], r.width}
	}
	return column{r.byColumn[int(feature)*r.n:], 1}
}

// between returns the threshold midway between two ranks of a feature.
func (r *ranking) between(feature int32, below, above uint16) float32 {
	values := r.values[feature]
	threshold := values[below]/2 + values[above]/2
	if threshold >= values[above] || threshold < values[below] {
		return values[below]
	}
	if !r.shared[feature] {
		return threshold
	}
	// Only the greatest value of a rank is sure not to part the values of one.
	next, exact := slices.BinarySearch(values[below:above], threshold)
	return values[int(below)+next-oneIf(!exact)]
}
