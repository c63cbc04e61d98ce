package gtt23

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
	"github.com/cellshift/cellshift/trace"
)

// What a Reader counts in its notes.
const (
	NoteUnwritten = "HDF5 rows skipped for never having been written"
	NotePadding   = "cells skipped for having the direction PADDING"
	NoteBackward  = "cell times raised to keep the cells in order"
	NoteEscaped   = "ids and labels escaped for not being UTF-8"
)

// A Reader reads the dataset /circuits. It is a trace.Reader.
type Reader struct {
	name   string
	notes  *trace.Notes
	file   *hdf5.File
	data   *hdf5.Dataset
	layout *layout

	conditions []condition // that a row must meet
	selected   rowSet      // the rows that the indexes leave; nil for all
	onSkip     func(rowCount int)

	nextRow uint64
	err     error // ends the reading, once the chunks before it are handed out
}

// NewReader returns a Reader of a file of that size. The name is for errors.
// Only its methods read from r, never a piece.
func NewReader(r io.ReaderAt, size int64, name string, notes *trace.Notes) (*Reader, error) {
	reader := &Reader{name: name, notes: notes}
	if err := reader.open(r, size); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	notes.Add(NoteUnwritten, int(reader.data.Unwritten()))
	return reader, nil
}

func (r *Reader) open(source io.ReaderAt, size int64) (err error) {
	if r.file, err = hdf5.Open(source, size); err != nil {
		return err
	}
	r.data, err = r.file.OpenDataset(datasetName)
	if errors.Is(err, hdf5.ErrNotFound) {
		const maxListed = 12
		return fmt.Errorf("%w, so it is not in GTT23's layout; its datasets include %q. If they are arrays of directions, "+
			"times and labels, load them with h5py, save them with numpy.savez, and read that npz file",
			err, r.file.ListDatasets(maxListed))
	} else if err != nil {
		return err
	}
	r.layout, err = newLayout(r.data.Type)
	return err
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Next implements trace.Reader.
func (r *Reader) Next() (trace.Piece, error) {
	chunks, stored, err := r.readChunks()
	if err != nil {
		return nil, err
	}
	return func(b *trace.Batch) error {
		return r.visitRows(chunks, stored, func(d *decoder, offset int, row uint64) error {
			if i := slices.IndexFunc(r.conditions, d.fails); i >= 0 {
				return r.skipRow(r.conditions[i])
			}
			return d.addTrace(b, offset, row)
		})
	}, nil
}

// Rows of GTT23's lengths fill a batch at either bound.
const maxRows, maxStored = 125, 256 << 10

// findChunk returns the chunk of the first selected row from this one on.
func (r *Reader) findChunk(row uint64) (hdf5.Chunk, bool) {
	first := r.selected.findFrom(row)
	return r.data.FindChunk(first, r.selected.countRun(first, maxRows))
}

// readChunks returns the next few chunks that have a selected row, and their stored bytes. After the last it returns io.EOF.
func (r *Reader) readChunks() (chunks []hdf5.Chunk, stored *[]byte, err error) {
	stored = buffers.Get().(*[]byte)
	*stored = slices.Grow((*stored)[:0], 2*maxStored)
	for rows := 0; rows < maxRows && len(*stored) < maxStored && r.err == nil; {
		c, found := r.findChunk(r.nextRow)
		if !found {
			r.err = io.EOF
			break
		}
		if *stored, err = r.data.AppendChunk(*stored, c); err != nil {
			r.err = fmt.Errorf("%s: %w", r.name, err)
			break
		}
		chunks, rows, r.nextRow = append(chunks, c), rows+c.Rows, c.End()
	}
	if len(chunks) == 0 {
		return nil, nil, r.err
	}
	return chunks, stored, nil
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// visitRows calls visit for each selected row of the chunks, with the row's fields fetched. It releases stored.
func (r *Reader) visitRows(chunks []hdf5.Chunk, stored *[]byte, visit func(d *decoder, offset int, row uint64) error) error {
	defer buffers.Put(stored)
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.reset(r)
	remaining := *stored
	for _, c := range chunks {
		if err := d.view.Load(r.data, c, remaining[:c.Stored()]); err != nil {
			return fmt.Errorf("%s: row %d: %w", r.name, c.First(), err)
		}
		remaining = remaining[c.Stored():]
		for row := c.First(); row < c.End(); row++ {
			if !r.selected.has(row) {
				continue
			}
			offset := int(row-c.First()) * r.data.Type.Size
			err := d.fetchFields(offset)
			if err == nil {
				err = visit(d, offset, row)
			}
			if err != nil {
				return fmt.Errorf("%s: row %d: %w", r.name, row, err)
			}
		}
	}
	return nil
}
