package classify

// This file finds the neighbours of k-NN's test rows.

import (
	"math"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// search gives each test row the prediction of its k nearest training rows. It measures
// in full only the rows that the sketch can't rule out, which gives what measuring all would.
func (m *metric) search(task work.Task, k int, test [][]float32) ([]Guess, error) {
	var s sketch
	if err := s.draw(task.Part(0), m); err != nil {
		return nil, err
	}

	guesses := make([]Guess, len(test))
	return guesses, task.Each(chunks(len(test), pointBlock), func() func(int) {
		points, sketched := paddedRows(pointBlock, m.width), newPanels(pointBlock, len(s.features))
		distances, gaps := newDistanceTable(len(m.x)), simd.Floats(len(m.weights))
		knnVoter := newKNNVoter(k, m.class, 1)
		return func(step int) {
			rows := chunk(test, step, pointBlock)
			for i, row := range rows {
				m.scale.apply(points[i], 1, row)
			}
			s.pack(sketched, points[:len(rows)])
			s.measure(distances, sketched.rows(0, len(rows)), 0, s.x.count())
			m.refine(distances, points[:len(rows)], knnVoter, gaps)
			for i := range rows {
				guesses[step*pointBlock+i] = knnVoter.decide(distances.from(i))
			}
		}
	})
}

// refine turns the bounds that might sway the vote into distances. A training row serves all points while it is in the cache.
func (m *metric) refine(bounds distanceTable, points [][]float32, j *knnVoter, gaps []float32) {
	found := make([]nearestRows, len(points))
	for i := range found {
		found[i] = newNearestRows(j.k)
	}
	for row, x := range m.x {
		side := j.side(row)
		for i, point := range points {
			d := &bounds.values[i*bounds.stride+row]
			if *d <= found[i].reach(side) {
				*d = simd.Gaps(gaps, point, x, m.weights)
				found[i].offer(*d, row, side)
			}
		}
	}
}

// nearestRows are the rows that a knnVoter uses: the k nearest, and the nearest of another side than the very nearest.
type nearestRows struct {
	near              nearest
	side              int     // of the very nearest
	first, competitor float32 // the distances of that row, and of the nearest of another side
}

func newNearestRows(k int) nearestRows {
	return nearestRows{near: nearest{size: k}, first: math.MaxFloat32, competitor: math.MaxFloat32}
}

// reach returns the distance past which a row of a side can't be one of them.
func (w *nearestRows) reach(side int) float32 {
	reach := w.near.reach(w.near.size)
	if w.competitor > reach && side != w.side {
		return w.competitor
	}
	return reach
}

func (w *nearestRows) offer(distance float32, row, side int) {
	w.near.offer(distance, row)
	switch {
	case side == w.side:
		w.first = min(w.first, distance)
	case distance < w.first:
		w.side, w.first, w.competitor = side, distance, w.first
	default:
		w.competitor = min(w.competitor, distance)
	}
}
