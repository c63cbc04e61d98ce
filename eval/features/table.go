// Package features turns traces and captures into the vectors that classifiers
// take, stores them as libsvm text, CSV or npz, and ranks sets of features by
// how well they tell labels apart.
package features

import (
	"fmt"
	"strconv"

	"github.com/cellshift/cellshift/eval/internal/spill"
)

// Limits on a Table.
const (
	MaxCols   = 100_000
	MaxValues = 1 << 30
)

var errTooLarge = fmt.Errorf("the features would pass the limit of %d values (4 GiB); use fewer traces or a shorter set, "+
	"such as CUMUL, on which the classifier nearest does millions", MaxValues)

// An Instance says which trace a row of features came from.
type Instance struct {
	ID    string
	Label string // empty for background
	// Group is shared by the rows that must share a fold: a trace and its
	// augmented copies, or the legs of one conflux set. If it is empty, the
	// rows of one ID are a group.
	Group string
	Model string // as in trace.Trace; no file of features stores it
	// Site is what a background trace visits, where its host tells.
	Site string
	Day  uint32 // from 1; 0 if unknown
}

// A Table holds one row of finite numbers for each instance.
type Table struct {
	Set       string // the name of the set, or of the file that it was read from
	Instances []Instance
	Cols      int
	Values    []float32 // row after row
	Names     []string  // of the columns; nil if unknown
	Classes   Classes   // as its file numbers the labels; nil if it doesn't

	disk *spill.Floats // holds Values, if they aren't in memory
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.Instances) }

// Row returns row i without copying it.
func (t *Table) Row(i int) []float32 { return t.Values[i*t.Cols : (i+1)*t.Cols : (i+1)*t.Cols] }

// Widen pads each row with zeros to cols columns. Other programs leave zeros
// out of libsvm text, so two files of one set can differ in width.
func (t *Table) Widen(cols int) error {
	if cols <= t.Cols {
		return nil
	}
	if err := checkPadding(t.Len(), cols, len(t.Values)); err != nil {
		return err
	}
	values := make([]float32, t.Len()*cols)
	for i := range t.Instances {
		copy(values[i*cols:], t.Row(i))
	}
	t.Cols, t.Values, t.Names = cols, values, nil
	return nil
}

// A table holds every zero that libsvm text leaves out. Past smallTable values, they
// may outnumber the rest only by so much, or a small file could fill the memory.
const (
	smallTable = 1 << 26
	maxPadding = 100
)

// checkPadding reports whether a table of this size may be made from so many given values.
func checkPadding(rows, cols, given int) error {
	switch size := rows * cols; {
	case size > MaxValues:
		return errTooLarge
	case size > smallTable && size > maxPadding*given:
		return fmt.Errorf("%d rows of %d features are too sparse: past %d values (256 MiB), the limit is %d for each that is given; "+
			"number the features without gaps", rows, cols, smallTable, maxPadding)
	}
	return nil
}

// Columns returns the names of the columns, or f1, f2 and so on if they have none.
func (t *Table) Columns() []string {
	if t.Names != nil {
		return t.Names
	}
	names := make([]string, t.Cols)
	for i := range names {
		names[i] = "f" + strconv.Itoa(i+1)
	}
	return names
}
