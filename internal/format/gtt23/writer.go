package gtt23

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/blosc"
	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
	"github.com/cellshift/cellshift/trace"
)

const chunkRows = 25

// A Writer writes /circuits and its indexes. It is a trace.Writer.
type Writer struct {
	file    *hdf5.Writer
	table   *hdf5.Table
	indexes *indexes
	notes   *trace.Notes
	rows    uint32

	// The chunk that is filling. Each row is a block of its own, so the bytes
	// don't depend on how the traces were batched.
	chunk []byte // space for its header, and then its blocks
	sizes []int
}

// NewWriter returns a Writer to an empty file. The indexes of many rows are
// sorted in a nameless temporary file in scratchDir.
func NewWriter(file io.WriterAt, scratchDir string, notes *trace.Notes) *Writer {
	w, row := hdf5.NewWriter(file), rowType()
	layout, _ := newLayout(row) // the written layout is valid
	return &Writer{file: w, table: w.BloscTable(row, chunkRows), indexes: newIndexes(layout, scratchDir), notes: notes}
}

// encoded holds rows between Encode and their commit.
type encoded struct {
	heads  []head
	sizes  []int
	blocks []byte
}

var (
	encoders = sync.Pool{New: func() any { return new(encoder) }}
	encodeds = sync.Pool{New: func() any { return new(encoded) }}
)

// Encode implements trace.Writer.
func (w *Writer) Encode(traces []trace.Trace) (trace.Commit, error) {
	e, rows := encoders.Get().(*encoder), encodeds.Get().(*encoded)
	defer encoders.Put(e)
	const typicalCellSize = 6
	size := 0
	for i := range traces {
		size += 2*headSize + typicalCellSize*min(len(traces[i].Cells), MaxCells)
	}
	*rows = encoded{rows.heads[:0], rows.sizes[:0], slices.Grow(rows.blocks[:0], size)}
	var whole []byte
	for i := range traces {
		t, start := &traces[i], len(rows.blocks)
		rows.heads = append(rows.heads, head{})
		whole = w.describe(whole[:0], &rows.heads[i], t)
		rows.blocks = e.appendRow(rows.blocks, &rows.heads[i], t.Cells[:min(len(t.Cells), MaxCells)], whole)
		rows.sizes = append(rows.sizes, len(rows.blocks)-start)
	}
	return func() error {
		defer encodeds.Put(rows)
		return w.commit(rows)
	}, nil
}

// describe sets h to the fields of t. If they don't all fit, it appends them to whole.
func (w *Writer) describe(whole []byte, h *head, t *trace.Trace) []byte {
	if len(t.Cells) > MaxCells {
		w.notes.Add(NoteCut, 1)
	}
	if t.Day > math.MaxUint8 {
		w.notes.Add(NoteDay, 1)
	}
	if h.set(t) {
		return whole
	}
	w.notes.Add(NoteShortened, 1)
	fields := *t
	fields.Cells = nil
	whole = trace.AppendRecord(whole, &fields)
	h.number(fieldWholeLen, len(whole))
	return whole
}

func (w *Writer) commit(rows *encoded) error {
	blocks := rows.blocks
	for i, size := range rows.sizes {
		if w.rows == math.MaxUint32 {
			return fmt.Errorf("an HDF5 file's indexes hold at most %d rows", w.rows)
		}
		if err := w.indexes.add(rows.heads[i][:], w.rows); err != nil {
			return err
		}
		w.addBlock(blocks[:size])
		blocks, w.rows = blocks[size:], w.rows+1
	}
	return w.file.Err()
}

func (w *Writer) addBlock(block []byte) {
	if len(w.sizes) == 0 {
		w.chunk = append(w.chunk[:0], make([]byte, blosc.HeaderSize(chunkRows))...)
	}
	w.chunk, w.sizes = append(w.chunk, block...), append(w.sizes, len(block))
	if len(w.sizes) == chunkRows {
		blosc.AppendHeader(w.chunk[:0], cellSize, rowSize, w.sizes)
		w.table.AddChunk(w.chunk)
		w.sizes = w.sizes[:0]
	}
}

// Close writes the indexes and completes the file.
func (w *Writer) Close() error {
	empty := blosc.NewBlock(nil)
	empty.Repeat(0, rowSize)
	for block := empty.End(); len(w.sizes) > 0; {
		w.addBlock(block)
	}
	circuits := hdf5.Link{Name: datasetName, Address: w.table.Close(uint64(w.rows))}
	links, err := w.indexes.write(w.file)
	if err := errors.Join(err, w.indexes.close()); err != nil {
		return err
	}
	index := hdf5.Link{Name: indexGroup, Address: w.file.Group("", links...)}
	return w.file.Close(w.file.Group("Tor cell traces in the layout of GTT23, written by cellshift", circuits, index))
}
