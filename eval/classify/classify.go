// Package classify holds the classifiers of the keyword-fingerprinting paper
// (Oh, Li and Hopper, 2017): an RBF support vector machine, Wang's k-NN and
// k-FP. Whatever they learn, scaling included, comes from the training rows
// alone, and no result depends on the number of cores. The table also has the
// CellShift paper's neural networks, which are trained by PyTorch.
package classify

import (
	"context"
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
)

// Background is the class of whatever is not monitored. It is also the answer
// of neighbours who disagree.
const Background = 0

// A Set is what a classifier learns from: rows of one width, in two classes or more.
// Their order settles the last ties, so it must be random.
type Set struct {
	Rows  [][]float32
	Class []int
	// Group numbers the rows that must stay together when the set is split.
	Group []int
	// Balance makes the monitored rows together count as much as the background,
	// as repeating them would.
	Balance bool
}

// Pick returns the set of the given rows.
func (s Set) Pick(rows []int) Set {
	return Set{pick(s.Rows, rows), pick(s.Class, rows), pick(s.Group, rows), s.Balance}
}

func pick[T any](from []T, indices []int) []T {
	picked := make([]T, len(indices))
	for i, index := range indices {
		picked[i] = from[index]
	}
	return picked
}

// boost returns how many times each monitored row counts.
func (s Set) boost() float64 {
	background := 0
	for _, class := range s.Class {
		if class == Background {
			background++
		}
	}
	if !s.Balance || background == 0 || background == len(s.Class) {
		return 1
	}
	return max(1, float64(background)/float64(len(s.Class)-background))
}

// A Guess is a classifier's answer for one row.
type Guess struct {
	Class int
	// Score ranks the guesses for a precision-recall curve. If the training set
	// has background it grows with the evidence that the row is monitored, and
	// otherwise with the evidence for Class.
	Score float32
	// Neighbor is 1 more than the index of the nearest training row, if the classifier goes by
	// neighbours, and otherwise 0. The intervals of a cross-validation allow for neighbours that err together.
	Neighbor int32
}

// A Job is one training, and the rows to test it on.
type Job struct {
	Train Set
	// Valid is for choices such as when to stop training. If it is empty, a
	// classifier that needs one holds out some of Train's groups.
	Valid Set
	// Test may join several test sets, since no guess may depend on another test row.
	Test [][]float32
	Seed uint64
	// Missing, if not nil, is the value of a feature that a row lacks.
	Missing *float32
	// FirstWins asks that ties go to the lowest class, as in published results.
	FirstWins bool
	// Progress is told what fraction of the job is done, from any goroutine. An experiment always sets it.
	Progress func(fraction float64)
	// Say, unless it is nil, is given messages for the user, such as the end of an epoch.
	Say func(text string)
}

// A Result is what a classifier makes of a job.
type Result struct {
	Guesses []Guess // one for each test row
	Chosen  *Params // by a search within the training set, if there was one
	// Notes are counted over all jobs and shown to the user, so they are plural: "searches that ...".
	Notes []string
}

// A Classifier learns from a job's training set and guesses the class of each
// test row. It leaves the rows as they are, and gives up when ctx ends.
type Classifier interface {
	Classify(ctx context.Context, job Job) (Result, error)
}

const lanes = simd.Lanes

// A scaler maps the range that each feature has in training to [-1, 1], and a
// feature that is constant there to 0.
type scaler struct {
	middle, factor []float32
	// missing is a value that becomes NaN. It is itself NaN if there is none.
	missing float32
}

var nan = float32(math.NaN())

func newScaler(rows [][]float32, missing float32) scaler {
	width := len(rows[0])
	low := slices.Repeat([]float32{math.MaxFloat32}, width)
	high := slices.Repeat([]float32{-math.MaxFloat32}, width)
	for _, row := range rows {
		for k, v := range row {
			if v < low[k] && v != missing {
				low[k] = v
			}
			if v > high[k] && v != missing {
				high[k] = v
			}
		}
	}
	s := scaler{make([]float32, width), make([]float32, width), missing}
	for k := range width {
		if half := high[k]/2 - low[k]/2; half > 1/float32(math.MaxFloat32/2) {
			s.middle[k], s.factor[k] = low[k]/2+high[k]/2, 1/half
		}
	}
	return s
}

// pack scales rows into dst, which must have room for their panels.
func (s scaler) pack(dst panels, rows [][]float32) {
	for i, row := range rows {
		s.apply(dst.at(i / lanes)[i%lanes:], lanes, row)
	}
}

// apply scales feature k of row into dst[k*stride].
func (s scaler) apply(dst []float32, stride int, row []float32) {
	// A test row may lie far outside the range, but its distances must stay finite.
	const limit = 1e12
	for k, v := range row {
		x := (v - s.middle[k]) * s.factor[k]
		switch {
		case v == s.missing:
			x = nan
		case !(x >= -limit && x <= limit):
			x = float32(math.Copysign(limit, float64(x)))
		}
		dst[k*stride] = x
	}
}

// panels is a matrix in the form that package simd takes.
type panels struct {
	values []float32
	width  int
}

func newPanels(rows, width int) panels { return panels{simd.Floats(simd.Pad(rows) * width), width} }

func (p panels) count() int { return len(p.values) / (lanes * p.width) }

func (p panels) at(i int) []float32 { return p.values[i*lanes*p.width:][:lanes*p.width] }

// rows returns the panels that hold n rows from first, which must start a panel.
func (p panels) rows(first, n int) panels {
	return panels{p.values[first*p.width:][:simd.Pad(n)*p.width], p.width}
}

// copyRow copies row from of src to row to of p.
func (p panels) copyRow(to int, src panels, from int) {
	out, in := p.at(to / lanes)[to%lanes:], src.at(from / lanes)[from%lanes:]
	for k := 0; k < len(in); k += lanes {
		out[k] = in[k]
	}
}

// grow returns n aligned floats of any value, in s if it has room.
func grow(s []float32, n int) []float32 {
	if cap(s) < n {
		return simd.Floats(n)
	}
	return s[:n]
}

// chunk returns the i-th run of size elements of s; the last may be short.
func chunk[T any](s []T, i, size int) []T { return s[i*size : min((i+1)*size, len(s))] }

func chunks(n, size int) int { return (n + size - 1) / size }
