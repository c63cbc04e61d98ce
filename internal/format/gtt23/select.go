package gtt23

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
	"github.com/cellshift/cellshift/trace"
)

// A Selection describes the rows that the caller needs. The zero Selection is all of them.
type Selection struct {
	Lengths, Days, Ports trace.Ranges            // nil for any
	HasLabel             func(label string) bool // nil for any; it must be safe for concurrent use
	// OnSkip is told of the rows that are left out, on any goroutine.
	OnSkip func(rowCount int)
}

// A condition is a test of one field. It accepts a value that doesn't decide, such as a shortened label.
type condition struct {
	field   field
	accepts func(value []byte) bool
	indexed bool // an index has applied it
}

func (d *decoder) fails(c condition) bool { return !c.accepts(d.spans[c.field].of(d.row)) }

// Select makes r leave out rows that s excludes, without decoding their cells. Where the file has a complete index, their
// chunks are not read either. Some excluded rows may remain, so the caller still filters. Call it before Next.
func (r *Reader) Select(s Selection) {
	r.conditions, r.onSkip = r.layout.compile(s), s.OnSkip
	// The size of a rowSet must be bounded by that of the file.
	if len(r.conditions) == 0 || r.data.Unwritten() > 0 || r.data.Rows == 0 || r.data.Rows > math.MaxUint32 {
		return
	}
	sample, err := r.sampleRows()
	if err != nil {
		return // the scan reports it
	}
	for i, c := range r.conditions {
		// Any index that can't be used costs only time, since the scan applies its condition.
		if rows, err := r.selectByIndex(c, sample); err == nil {
			r.selected, r.conditions[i].indexed = r.selected.intersect(rows), true
		}
	}
	if r.selected != nil {
		r.onSkip(int(r.data.Rows) - r.selected.count())
	}
}

// skipRow accounts for a row that fails a condition.
func (r *Reader) skipRow(failed condition) error {
	if failed.indexed {
		return fmt.Errorf("it doesn't have the value that /%s lists it under, so other rows may have been missed; "+
			"run cellshift index on the file", indexPath(failed.field))
	}
	r.onSkip(1)
	return nil
}

// compile returns the conditions of s on the fields that l has.
func (l *layout) compile(s Selection) (conditions []condition) {
	if s.HasLabel != nil && l.has(fieldLabel) {
		conditions = append(conditions, condition{field: fieldLabel, accepts: func(value []byte) bool {
			label, _, _ := bytes.Cut(value, []byte{0})
			mayDiffer := len(label) == 0 || !utf8.Valid(label) || l.has(fieldWhole) && bytes.IndexByte(label, '~') >= 0
			return mayDiffer || s.HasLabel(string(label))
		}})
	}
	addRanges := func(f field, ranges trace.Ranges) {
		if ranges != nil && l.has(f) {
			conditions = append(conditions, condition{field: f, accepts: func(value []byte) bool {
				number := hdf5.Uint(value)
				return number > math.MaxUint32 || ranges.Has(uint32(number))
			}})
		}
	}
	if l.has(fieldFullDay) {
		s.Days = wrapDays(s.Days)
	}
	addRanges(fieldDay, s.Days)
	addRanges(fieldPort, s.Ports)
	addRanges(fieldLen, s.Lengths)
	return conditions
}

// wrapDays returns the values that the field day has for these days.
func wrapDays(days trace.Ranges) (wrapped trace.Ranges) {
	var has [math.MaxUint8 + 1]bool
	for _, span := range days {
		for i := range min(span[1]-span[0], math.MaxUint8) + 1 {
			has[wrapDay(span[0]+i)] = true
		}
	}
	for day := range uint32(len(has)) {
		if has[day] {
			wrapped = append(wrapped, [2]uint32{day, day})
		}
	}
	return wrapped
}

// A rowSample holds the fields of a few evenly spaced rows, by which an index of other data is recognized.
type rowSample struct {
	step uint64 // a power of two
	rows [][]byte
}

func (r *Reader) sampleRows() (rowSample, error) {
	const maxRows = 8
	sample := rowSample{step: 1}
	for sample.step*maxRows < r.data.Rows {
		sample.step *= 2
	}
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.reset(r)
	var stored []byte
	for row := uint64(0); row < r.data.Rows; row += sample.step {
		c, _ := r.data.FindChunk(row, 1) // every row is stored
		var err error
		if stored, err = r.data.AppendChunk(stored[:0], c); err != nil {
			return sample, err
		}
		if err := d.view.Load(r.data, c, stored); err != nil {
			return sample, err
		}
		if err := d.fetchFields(int(row-c.First()) * r.data.Type.Size); err != nil {
			return sample, err
		}
		sample.rows = append(sample.rows, slices.Clone(d.row))
	}
	return sample, nil
}

var errIndexMismatch = errors.New("the index doesn't list each row once under its value")

// selectByIndex returns the rows whose values in a field's index meet c. It fails unless the index lists every row once.
func (r *Reader) selectByIndex(c condition, sample rowSample) (rowSet, error) {
	listed, selected := newRowSet(r.data.Rows), newRowSet(r.data.Rows)
	err := r.visitIndex(c.field, func(value []byte, rows []uint64) error {
		accepted := c.accepts(value)
		for _, row := range rows {
			if row >= r.data.Rows || listed.has(row) {
				return errIndexMismatch
			}
			if row&(sample.step-1) == 0 && !equalValues(value, r.layout.indexValue(c.field, sample.rows[row/sample.step])) {
				return errIndexMismatch
			}
			listed.add(row)
			if accepted {
				selected.add(row)
			}
		}
		return nil
	})
	if err == nil && uint64(listed.count()) != r.data.Rows {
		err = errIndexMismatch
	}
	return selected, err
}

// SkippedBytes estimates how much of the file Select has saved from being read, for a progress bar.
func (r *Reader) SkippedBytes() int64 {
	if r.selected == nil {
		return 0
	}
	skipped := r.file.Size()
	for c, found := r.findChunk(0); found; c, found = r.findChunk(c.End()) {
		skipped -= int64(c.Stored())
	}
	return skipped
}
