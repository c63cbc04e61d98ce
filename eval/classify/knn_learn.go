package classify

// This file learns k-NN's weights.

import (
	"math"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

const (
	// advisers is how many neighbours of each kind adjust the weights at a point.
	advisers = 5
	// One pass over a sketch finds the nearest rows for each of a block of points, and some
	// that are nearly so. Each point takes its advisers from that shortlist, by the weights of its own turn.
	shortlist = 8
)

func (m *metric) learn(task work.Task) error {
	const panelsPerStep = 16
	n := len(m.x)
	distances, trainingPoints, t := newDistanceTable(n), make([]trainingPoint, pointBlock), newWeightLearner(m)
	var s sketch
	redraw := 0
	for first := 0; first < n; first += pointBlock {
		// The weights move less and less, so a sketch serves longer and longer.
		if first >= redraw {
			redraw = first + first/3 + 4*pointBlock
			if err := s.draw(task.Part(0), m); err != nil {
				return err
			}
		}
		s.weigh(m.weights)

		points := min(pointBlock, n-first)
		err := task.Part(float64(points)/float64(n)).Each(chunks(s.x.count(), panelsPerStep), func() func(int) {
			return func(i int) {
				s.measure(distances, s.x.rows(first, points), i*panelsPerStep, min((i+1)*panelsPerStep, s.x.count()))
			}
		})
		if err != nil {
			return err
		}
		err = task.Part(0).Each(points, func() func(int) {
			gaps := simd.Floats(len(m.weights))
			return func(i int) { trainingPoints[i].prepare(m, first+i, distances.from(i), gaps) }
		})
		if err != nil {
			return err
		}
		for i := range points {
			t.adjust(&trainingPoints[i])
		}
	}
	return nil
}

// A trainingPoint is a row with its shortlists, of its own class and of the others.
type trainingPoint struct {
	point       int
	same, other nearest
}

// prepare measures in full the rows with the least bounds, and then every other that could be an adviser. It overwrites bounds.
func (l *trainingPoint) prepare(m *metric, point int, bounds, gaps []float32) {
	const done = math.MaxFloat32
	bounds[point] = done
	same, other := leastBounds(bounds, m.class, m.class[point])

	*l = trainingPoint{point, nearest{shortlist, l.same.rows[:0]}, nearest{shortlist, l.other.rows[:0]}}
	measure := func(list *nearest, row int) {
		list.offer(simd.Gaps(gaps, m.x[point], m.x[row], m.weights), row)
		bounds[row] = done
	}
	for _, r := range same {
		measure(&l.same, r.row)
	}
	for _, r := range other {
		measure(&l.other, r.row)
	}

	reach := max(l.same.reach(advisers), l.other.reach(advisers))
	for row := nextBelow(bounds, 0, reach); row < len(bounds); row = nextBelow(bounds, row+1, reach) {
		list := &l.other
		if m.class[row] == m.class[point] {
			list = &l.same
		}
		if bounds[row] < list.reach(advisers) {
			measure(list, row)
		}
	}
}

// leastBounds returns a shortlist of the rows of one class, and one of the others.
func leastBounds(bounds []float32, class []int, own int) (same, other []ranked) {
	lists := [2]nearest{newNearest(shortlist), newNearest(shortlist)}
	reach := float32(math.MaxFloat32)
	for row := nextBelow(bounds, 0, reach); row < len(bounds); row = nextBelow(bounds, row+1, reach) {
		list := &lists[oneIf(class[row] != own)]
		if bounds[row] < list.reach(shortlist) {
			list.insert(ranked{bounds[row], row})
			reach = max(lists[0].reach(shortlist), lists[1].reach(shortlist))
		}
	}
	return lists[0].rows, lists[1].rows
}

// nextBelow returns the first row from the given one whose value is below limit, or else len(values).
func nextBelow(values []float32, row int, limit float32) int {
	for i, v := range values[row:] {
		if v < limit {
			return row + i
		}
	}
	return len(values)
}

// A weightLearner adjusts the weights, one training point at a time.
type weightLearner struct {
	*metric
	own, others [][]float32 // each adviser's gaps to the point
	close       []int       // by feature, how many advisers of other classes are as near as one of the point's own
}

func newWeightLearner(m *metric) weightLearner {
	return weightLearner{m, paddedRows(advisers, m.width), paddedRows(advisers, m.width), make([]int, m.width)}
}

// advisers returns the nearest rows of a shortlist, and fills in their gaps to the point.
func (t weightLearner) advisers(gaps [][]float32, point int, list []ranked) []ranked {
	near := newNearest(advisers)
	for _, r := range list {
		near.offer(simd.Gaps(gaps[0], t.x[point], t.x[r.row], t.weights), r.row)
	}
	for i, r := range near.rows {
		simd.Gaps(gaps[i], t.x[point], t.x[r.row], t.weights)
	}
	return near.rows
}

// adjust takes weight from the features by which other classes come as close as
// the point's own. The rest gain equally, so that those classes stay as far away.
func (t weightLearner) adjust(l *trainingPoint) {
	same, other := t.advisers(t.own, l.point, l.same.rows), t.advisers(t.others, l.point, l.other.rows)
	if len(same) == 0 || len(other) == 0 {
		return
	}
	badness := float32(0.2)
	for _, r := range other {
		if r.value <= same[len(same)-1].value {
			badness += 1.0 / advisers
		}
	}

	// Gaps are never negative, so their bits compare as they do, and faster.
	farthest, apart := t.own[0][:t.width], t.others[0][:t.width]
	for _, gaps := range t.own[1:len(same)] {
		for k, gap := range gaps[:len(farthest)] {
			farthest[k] = math.Float32frombits(max(math.Float32bits(farthest[k]), math.Float32bits(gap)))
		}
	}
	counts := t.close[:len(farthest)]
	for k, gap := range apart {
		counts[k] = oneIf(gap <= farthest[k])
	}
	for _, gaps := range t.others[1:len(other)] {
		for k, gap := range gaps[:len(farthest)] {
			counts[k] += oneIf(gap <= farthest[k])
			apart[k] += gap
		}
	}
	var lost, gaining float32
	for k, near := range counts {
		cut := t.weights[k] * float32(near) * (0.01 / advisers * badness)
		t.weights[k] -= cut
		lost += cut * apart[k]
		gaining += apart[k] * float32(oneIf(near == 0))
	}
	var gain float32
	if gaining > 0 {
		gain = lost / gaining
	}
	t.normalise(min(gain, 1e20))
}

// normalise adds gain to the features that earned it. Only the weights' ratios
// matter, so it also keeps them from drifting out of a float's range.
func (t weightLearner) normalise(gain float32) {
	weights := t.weights[:len(t.close)]
	var sum float32
	for k, near := range t.close {
		weights[k] += gain * float32(oneIf(near == 0))
		sum += weights[k]
	}
	factor := float32(len(weights)) / sum
	for k, w := range weights {
		w *= factor
		if w < 1e-15 {
			w = 1e-15
		}
		weights[k] = w
	}
}
