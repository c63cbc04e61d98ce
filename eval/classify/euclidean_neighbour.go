package classify

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// NeighbourErrors returns, for each test row, the chance that its nearest training
// row has another class, if ties are broken at random, and the index of that row. The distance is
// Euclidean, over features scaled as for the SVM. Only the test rows are copied into memory.
func NeighbourErrors(ctx context.Context, train, test Set, missing *float32) (chances []float64, neighbors []int, err error) {
	const rowsPerStep = 16 * lanes
	width, lacking := len(train.Rows[0]), nan
	if missing != nil {
		lacking = *missing
	}
	scale := newScaler(train.Rows, lacking)
	pack := func(dst panels, rows [][]float32) {
		scale.pack(dst, rows)
		if missing != nil {
			dst.fillMissing()
		}
	}
	points := newPanels(len(test.Rows), width)
	pack(points, test.Rows)

	var mu sync.Mutex
	var searches [][]closest
	err = work.Reporting(ctx, nil).Each(chunks(len(train.Rows), rowsPerStep), func() func(int) {
		found := slices.Repeat([]closest{{distance: math.MaxFloat32}}, len(test.Rows))
		mu.Lock()
		defer mu.Unlock()
		searches = append(searches, found)

		block, tile := newPanels(rowsPerStep, width), simd.Floats(lanes*rowsPerStep)
		return func(step int) {
			classes := chunk(train.Class, step, rowsPerStep)
			pack(block, chunk(train.Rows, step, rowsPerStep))
			for p := range points.count() {
				for b := range chunks(len(classes), lanes) {
					simd.Squares(tile[b*lanes:], rowsPerStep, points.at(p), block.at(b))
				}
				for i, class := range chunk(test.Class, p, lanes) {
					found[p*lanes+i].search(tile[i*rowsPerStep:], classes, class, step*rowsPerStep)
				}
			}
		}
	})
	if err != nil {
		return nil, nil, err
	}

	chances, neighbors = make([]float64, len(test.Rows)), make([]int, len(test.Rows))
	for i := range chances {
		all := closest{distance: math.MaxFloat32}
		for _, found := range searches {
			all.merge(found[i])
		}
		chances[i], neighbors[i] = float64(all.others)/float64(all.rows), all.firstRow
	}
	return chances, neighbors, nil
}

// closest counts the rows at the least distance so far, and those of them that have another class.
type closest struct {
	distance     float32
	rows, others int
	firstRow     int
}

func (c *closest) merge(other closest) {
	switch {
	case other.distance < c.distance:
		*c = other
	case other.distance == c.distance:
		c.rows += other.rows
		c.others += other.others
		c.firstRow = min(c.firstRow, other.firstRow)
	}
}

func (c *closest) search(distances []float32, classes []int, own, firstRow int) {
	for i, class := range classes {
		if distances[i] > c.distance {
			continue
		}
		row := closest{distance: distances[i], rows: 1, firstRow: firstRow + i}
		if class != own {
			row.others = 1
		}
		c.merge(row)
	}
}

// fillMissing puts each missing value in the middle of its feature's range.
func (p panels) fillMissing() {
	for i, v := range p.values {
		if math.IsNaN(float64(v)) {
			p.values[i] = 0
		}
	}
}

// IsClassical reports whether c is one of this package's classifiers on hand-made features.
func IsClassical(c Classifier) bool {
	switch c.(type) {
	case SVM, *SVM, KNN, *KNN, KFP, *KFP, Nearest, *Nearest:
		return true
	}
	return false
}
