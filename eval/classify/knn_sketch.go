package classify

import (
	"cmp"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A sketch is the training rows by the features that add most to their distances. Learning soon gathers
// the weight on few features, so a sketch finds the rows that may be near for a fraction of the work.
// Its distance is a bound: it is never more than the metric's.
type sketch struct {
	features []int
	weights  []float32
	x        panels
}

// sketchFraction is how much of a typical distance a sketch holds. The less it holds, the more rows it fails to rule out.
const sketchFraction = 0.97

// heaviest returns the fewest features that add sketchShare of a typical distance.
func (m *metric) heaviest() []int {
	adds := func(k int) float32 { return m.weights[k] * m.spread[k] }
	features := make([]int, m.width)
	var rest float32
	for k := range features {
		features[k], rest = k, rest+adds(k)
	}
	slices.SortStableFunc(features, func(a, b int) int { return cmp.Compare(adds(b), adds(a)) })

	scratch := rest * (1 - sketchFraction)
	for i, k := range features {
		rest -= adds(k)
		if rest < scratch {
			return features[:i+1]
		}
	}
	return features
}

// draw makes s a sketch of m as it is now.
func (s *sketch) draw(task work.Task, m *metric) error {
	s.features = m.heaviest()
	slices.Sort(s.features)
	s.x = panels{grow(s.x.values, simd.Pad(len(m.x))*len(s.features)), len(s.features)}
	s.weigh(m.weights)
	return task.Each(s.x.count(), func() func(int) {
		return func(p int) { s.pack(s.x.rows(p*lanes, lanes), chunk(m.x, p, lanes)) }
	})
}

// weigh takes the metric's weights, less a little so that rounding can't lift a bound above its distance.
func (s *sketch) weigh(weights []float32) {
	s.weights = s.weights[:0]
	for _, k := range s.features {
		s.weights = append(s.weights, 0.999*weights[k])
	}
}

// pack copies the sketch's features of scaled rows into dst.
func (s *sketch) pack(dst panels, rows [][]float32) {
	for i, row := range rows {
		column := dst.at(i / lanes)[i%lanes:]
		for j, k := range s.features {
			column[j*lanes] = row[k]
		}
	}
}

// measure fills in the distances from points to the training panels in [first, end).
func (s *sketch) measure(out distanceTable, points panels, first, end int) {
	for i := first; i < end; i++ {
		for p := range points.count() {
			simd.Manhattan(out.values[(p*out.stride+i)*lanes:], out.stride, points.at(p), s.x.at(i), s.weights)
		}
	}
}

// A distanceTable has the distances from a block of points to n rows.
type distanceTable struct {
	values    []float32
	n, stride int
}

func newDistanceTable(n int) distanceTable {
	// An odd number of cache lines spreads a column of the table over the cache.
	stride := simd.Pad(n) | lanes
	return distanceTable{simd.Floats(pointBlock * stride), n, stride}
}

func (t distanceTable) from(point int) []float32 { return t.values[point*t.stride:][:t.n] }
