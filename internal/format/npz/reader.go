package npz

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/trace"
)

// staleAdvice ends the error for rows that no longer match their identities.
const staleAdvice = "if that was meant, save the file without the array " + identityArray + ", and its traces will have no ids"

// A Reader is a trace.Reader. In a file that keeps no identities, a trace's id
// is its row's number, from 0.
type Reader struct {
	name       string
	notes      *trace.Notes
	x, y       *npy.Array
	times      *npy.Array // nil unless the times have an array of their own
	identities *npy.Array // nil if the file has none
	labels     []string   // of the class numbers; nil if the file has none
	encoding   encoding
	row        atomic.Int64
}

// NewReader returns a Reader of the npz archive in file. The name is for errors.
// With zero Arrays it finds the arrays itself.
func NewReader(file io.ReaderAt, size int64, name string, arrays Arrays, notes *trace.Notes) (*Reader, error) {
	archive, err := npy.OpenArchive(file, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return NewArchiveReader(archive, name, arrays, notes)
}

// NewArchiveReader is NewReader for arrays from any source.
func NewArchiveReader(archive *npy.Archive, name string, arrays Arrays, notes *trace.Notes) (*Reader, error) {
	r := &Reader{name: name, notes: notes}
	if err := r.open(archive, arrays); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

// HoldsFeatures reports whether an archive has rows of features, which it names in an array, and not traces.
func HoldsFeatures(archive *npy.Archive) bool { return slices.Contains(archive.Names(), "features") }

func (r *Reader) open(archive *npy.Archive, arrays Arrays) (err error) {
	if arrays.X != "features" && HoldsFeatures(archive) {
		return errors.New("it holds features, not traces")
	}
	if arrays, err = arrays.choose(archive, r.notes); err != nil {
		return err
	}
	if r.x, err = archive.Open(arrays.X); err != nil {
		return err
	}
	if r.y, err = archive.Open(arrays.Y); err != nil {
		return err
	}
	if r.y.Rows != r.x.Rows || r.y.Width != 1 && (r.y.IsText() || len(r.y.Shape) != 2) {
		return fmt.Errorf("array %s has shape %v; it must hold one class for each of %d rows", arrays.Y, r.y.Shape, r.x.Rows)
	}
	if arrays.Y != namesArray {
		if err := r.openMetadata(archive); err != nil {
			return err
		}
	}
	if !r.encoding.isTimed || arrays.Times != "" {
		if err := r.detectEncoding(archive, arrays); err != nil {
			return err
		}
	}
	if !r.encoding.isPaired && r.x.Width > trace.MaxCells {
		return trace.ErrTooLong
	}
	return nil
}

func (r *Reader) detectEncoding(archive *npy.Archive, arrays Arrays) error {
	x, err := readSample(archive, arrays.X)
	if err != nil {
		return err
	}
	var times *sample
	if arrays.Times != "" {
		if times, err = readSample(archive, arrays.Times); err != nil {
			return err
		}
		if r.times, err = archive.Open(arrays.Times); err != nil {
			return err
		}
	}
	r.encoding, err = detectEncoding(x, times)
	if errors.Is(err, errUnsigned) && r.identities != nil {
		return nil // a Writer's traces may all be outgoing
	}
	return err
}

// openMetadata opens the arrays that a Writer adds.
func (r *Reader) openMetadata(archive *npy.Archive) (err error) {
	if r.labels, err = readNames(archive, namesArray); err != nil {
		return err
	}
	offset, err := readNames(archive, offsetArray)
	if err != nil {
		return err
	}
	if len(offset) > 0 && r.x.Kind == 'f' && len(r.x.Shape) > 1 && slices.Contains(r.x.Shape[1:], int64(r.x.Width)) {
		r.encoding.isTimed = true
		if r.encoding.offset, err = strconv.ParseInt(offset[0], 10, 32); err != nil {
			return fmt.Errorf("array %s is damaged", offsetArray)
		}
	}
	if !slices.Contains(archive.Names(), identityArray) {
		return nil
	}
	if r.identities, err = archive.Open(identityArray); err != nil {
		return err
	}
	if r.identities.Kind != 'S' || r.identities.Width != 1 || r.identities.Rows != r.x.Rows {
		return fmt.Errorf("array %s doesn't have a line for each of the %d rows; %s", identityArray, r.x.Rows, staleAdvice)
	}
	return nil
}

// CountArrays returns how many arrays the cells and the labels come from.
func (r *Reader) CountArrays() int {
	if r.times != nil {
		return 3
	}
	return 2
}

// Progress returns the number of rows in the pieces so far, and in all. It is safe for concurrent use.
func (r *Reader) Progress() (done, total int64) { return r.row.Load(), r.x.Rows }

// A piece holds some rows of each array.
type piece struct {
	x, y, times, identities []byte
	values, timeValues      []float64 // of the row being decoded
}

var pieces = sync.Pool{New: func() any { return new(piece) }}

// Next implements trace.Reader.
func (r *Reader) Next() (trace.Piece, error) {
	p := pieces.Get().(*piece)
	err := r.read(p)
	if errors.Is(err, io.EOF) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	first, rows := int(r.row.Load()), len(p.x)/r.x.RowSize()
	r.row.Add(int64(rows))
	return func(b *trace.Batch) error {
		defer pieces.Put(p)
		for i := range rows {
			if err := r.add(b, p, i, first+i); err != nil {
				return fmt.Errorf("%s: row %d: %w", r.name, first+i, err)
			}
		}
		return nil
	}, nil
}

const (
	maxPieceRows = 4096
	pieceSize    = 256 << 10 // which stays in a core's cache until it is decoded
)

// read fills p with the next rows.
func (r *Reader) read(p *piece) (err error) {
	arrays := [...]*npy.Array{r.x, r.y, r.times, r.identities}
	maxRowSize := 1
	for _, array := range arrays {
		if array != nil {
			maxRowSize = max(maxRowSize, array.RowSize())
		}
	}
	rowCount := min(1+pieceSize/maxRowSize, maxPieceRows)
	for i, rows := range [...]*[]byte{&p.x, &p.y, &p.times, &p.identities} {
		if arrays[i] != nil && err == nil {
			*rows, err = arrays[i].Read(*rows, rowCount)
		}
	}
	return err
}

func rowOf(a *npy.Array, rows []byte, i int) []byte { return rows[i*a.RowSize():][:a.RowSize()] }

// add decodes row i of p, which has that number in the file.
func (r *Reader) add(b *trace.Batch, p *piece, i, number int) error {
	cells, stored, err := r.decodeCells(b, p, i)
	if err != nil {
		return err
	}
	t := trace.Trace{Cells: cells}
	if r.identities != nil {
		if t, err = restore(rowOf(r.identities, p.identities, i), cells, stored); err != nil {
			return err
		}
	}
	// Giving the rows other classes doesn't make them other traces.
	if t.Label, err = r.decodeLabel(rowOf(r.y, p.y, i)); err != nil {
		return err
	}
	t.Untimed = t.Untimed || !r.encoding.isTimed
	if err := foreign.Settle(&t, r.notes); err != nil {
		return err
	}
	if t.ID == "" {
		identity.Number(&t, uint64(number))
	}
	b.Add(t)
	return nil
}

func restore(line []byte, cells []trace.Cell, stored identity.Digest) (trace.Trace, error) {
	kept, err := identity.Parse(bytes.TrimRight(line, "\x00"))
	if err != nil {
		return trace.Trace{}, err
	}
	t, err := kept.Restore(cells, stored)
	if errors.Is(err, identity.ErrStale) {
		return t, fmt.Errorf("%w; %s", err, staleAdvice)
	}
	return t, err
}

// decodeCells decodes row i of p, and returns its digest too.
func (r *Reader) decodeCells(b *trace.Batch, p *piece, i int) (cells []trace.Cell, stored identity.Digest, err error) {
	if !r.encoding.isPaired {
		p.values = rowValues(p.values, r.x.Type, rowOf(r.x, p.x, i))
		return r.encoding.decodeSigned(b, p.values, r.notes)
	}
	p.values = r.x.Floats(p.values, rowOf(r.x, p.x, i))
	if r.times != nil {
		p.timeValues = r.times.Floats(p.timeValues, rowOf(r.times, p.times, i))
		p.values = append(p.values, p.timeValues...)
	}
	cells, err = r.encoding.decodePaired(b, p.values, r.notes)
	return cells, 0, err
}
