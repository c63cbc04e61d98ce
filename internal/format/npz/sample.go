package npz

// This file tells from an array's first rows what its numbers stand for.

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/cellshift/cellshift/internal/npy"
)

// sampleSize is about how many bytes of an array are examined.
const sampleSize = 1 << 20

// A sample is the first rows of an array.
type sample struct {
	*npy.Array
	name string
	rows [][]float64 // nil for text
}

func readSample(archive *npy.Archive, name string) (*sample, error) {
	array, err := archive.Open(name)
	if err != nil {
		return nil, err
	}
	s := &sample{Array: array, name: name}
	if array.IsText() || array.Rows == 0 {
		return s, nil
	}
	data, err := array.Read(nil, min(1+sampleSize/array.RowSize(), maxPieceRows))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for row := range slices.Chunk(data, array.RowSize()) {
		s.rows = append(s.rows, array.Floats(nil, row))
	}
	return s, nil
}

func (s *sample) hasNegatives() bool { return countValues(s.rows, isNegative) > 0 }

// holdsClasses reports whether each row is one item or is one-hot.
func (s *sample) holdsClasses() bool {
	isNotOneHot := func(row []float64) bool {
		_, err := findOneHot(row)
		return err != nil
	}
	return len(s.Shape) > 0 && (s.Width == 1 || !s.IsText() && !slices.ContainsFunc(s.rows, isNotOneHot))
}

func countValues(rows [][]float64, matches func(float64) bool) (count int) {
	for _, row := range rows {
		for _, value := range row {
			if matches(value) {
				count++
			}
		}
	}
	return count
}

func isNegative(v float64) bool { return v < 0 }

func isPositive(v float64) bool { return v > 0 }

func hasFraction(v float64) bool { return v != math.Trunc(v) }

func isSize(v float64) bool { return v != 0 && math.Abs(v) != 1 }

var errNotTimes = errors.New("most numbers in its rows are below an earlier one, so they are not times since a trace's start; " +
	"sum gaps with numpy.cumsum, or keep only directions with numpy.sign")

// holdsTimes reports whether rows hold seconds, which may be signed, and not directions or sizes.
func holdsTimes(itemType npy.Type, rows [][]float64) (bool, error) {
	if itemType.Kind != 'f' {
		return false, nil
	}
	var largest float64
	var cellCount, risingCount, fallingCount int
	for _, row := range rows {
		var latest float64
		for _, value := range row {
			switch value = math.Abs(value); {
			case value == 0:
				continue
			case value < latest:
				fallingCount++
			case value > latest && latest > 0:
				risingCount++
			}
			cellCount++
			latest = max(latest, value)
		}
		largest = max(largest, latest)
	}
	switch {
	case cellCount == 0:
		return true, nil
	case countValues(rows, hasFraction) == 0:
		// From a cell's size up, integers are more likely bytes or milliseconds than seconds.
		const minCellSize = 498
		return risingCount > 0 && fallingCount == 0 && largest < minCellSize, nil
	case fallingCount > cellCount/2:
		return false, errNotTimes
	}
	return true, nil
}
