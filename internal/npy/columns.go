package npy

import (
	"errors"
	"io"
	"slices"

	"github.com/cellshift/cellshift/internal/tempfile"
)

// bandSize is about how many bytes of rows are gathered from the columns at a time.
const bandSize = 32 << 20

// A transposer yields the rows of an array that is stored by columns. A
// compressed array can't be read out of order, so it is first copied to a
// nameless temporary file.
type transposer struct {
	array   *Array
	columns io.Reader // nil once copied
	file    *io.SectionReader
	next    int64  // the first row after the band
	band    []byte // whole rows
	unread  []byte // of the band
}

func (t *transposer) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		if err := t.gather(); err != nil {
			return 0, err
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *transposer) copyColumns() (err error) {
	if t.file, err = tempfile.Spool(t.columns); err != nil {
		return err
	}
	size := t.file.Size()
	t.columns = nil
	rowSize := int64(t.array.RowSize())
	if size%rowSize != 0 || size/rowSize != t.array.Rows {
		return errors.New("its data doesn't have the size that its shape says")
	}
	return nil
}

// gather fills the band with the next rows.
func (t *transposer) gather() error {
	a := t.array
	if t.next == a.Rows {
		return io.EOF
	}
	if t.columns != nil {
		if err := t.copyColumns(); err != nil {
			return err
		}
	}
	rowSize := a.RowSize()
	rows := int(min(int64(1+bandSize/rowSize), a.Rows-t.next))
	t.band = slices.Grow(t.band[:0], rows*rowSize)[:rows*rowSize]
	column := make([]byte, rows*a.Size)
	for j := range a.Width {
		if _, err := t.file.ReadAt(column, (a.findColumn(j)*a.Rows+t.next)*int64(a.Size)); err != nil {
			return err
		}
		for i := range rows {
			copy(t.band[i*rowSize+j*a.Size:], column[i*a.Size:][:a.Size])
		}
	}
	t.unread = t.band
	t.next += int64(rows)
	return nil
}

// findColumn returns the Fortran-order index of the item that has this index in a C-order row.
func (a *Array) findColumn(index int) (column int64) {
	rest := int64(index)
	for _, size := range slices.Backward(a.Shape[1:]) {
		column, rest = column*size+rest%size, rest/size
	}
	return column
}
