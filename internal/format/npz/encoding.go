package npz

// This file decodes the cells of a row, in each encoding that data sets use.

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/trace"
)

// What a Reader notes about a row's numbers.
const (
	NoteUnsigned     = "cells left out for having no sign, at time 0"
	NoteZeroIncoming = "cells with a time and a size of 0, read as incoming, since no size is negative"
)

// A channel selects count numbers of a row: the one at start, and every stride-th after it.
type channel struct{ start, stride, count int }

func (c channel) get(row []float64, i int) float64 { return row[c.start+i*c.stride] }

func (c channel) extract(rows [][]float64) [][]float64 {
	selected := make([][]float64, len(rows))
	for i, row := range rows {
		selected[i] = make([]float64, c.count)
		for j := range selected[i] {
			selected[i][j] = c.get(row, j)
		}
	}
	return selected
}

// An encoding says how a row's numbers stand for cells. With an array of times, a row is X's and then that array's.
type encoding struct {
	isTimed bool
	isFloat bool
	offset  int64 // microseconds that were added to each time

	// isPaired is set if each cell has two numbers: a time, and a direction or size.
	isPaired     bool
	times, sizes channel
	// isZeroIncoming is set if the sizes are size // 512 + 1, as CountMamba's script stores them.
	isZeroIncoming bool
}

// minUnsignedCount is the number of cells from which a sample that is all outgoing is taken to have no directions.
const minUnsignedCount = 20

var errUnsigned = errors.New("has no negative number, so every cell would be outgoing; the directions must be its signs")

func checkSigned(name string, rows [][]float64) error {
	if countValues(rows, isNegative) == 0 && countValues(rows, isPositive) >= minUnsignedCount {
		return fmt.Errorf("array %s %w", name, errUnsigned)
	}
	return nil
}

// detectEncoding examines another program's arrays. times may be nil.
func detectEncoding(x, times *sample) (encoding, error) {
	half := x.Width / 2
	switch {
	case x.IsText() || len(x.Shape) < 2:
	case times != nil:
		if !slices.Equal(times.Shape, x.Shape) || times.IsText() || !slices.Contains(x.Shape[1:], int64(x.Width)) {
			return encoding{}, fmt.Errorf("array %s has shape %v, and %s %v; each must hold one number for each cell",
				x.name, x.Shape, times.name, times.Shape)
		}
		if _, err := holdsTimes(times.Type, times.rows); err != nil {
			return encoding{}, fmt.Errorf("array %s: %w", times.name, err)
		}
		rows := make([][]float64, min(len(x.rows), len(times.rows)))
		for i := range rows {
			rows[i] = slices.Concat(x.rows[i], times.rows[i])
		}
		return newPairedEncoding(x.name, rows, channel{x.Width, 1, x.Width}, channel{0, 1, x.Width})
	case slices.Contains(x.Shape[1:], int64(x.Width)):
		isTimed, err := holdsTimes(x.Type, x.rows)
		if x.Kind == 'u' || x.Kind == 'b' {
			err = fmt.Errorf("array %s %w", x.name, errUnsigned)
		} else if err == nil {
			err = checkSigned(x.name, x.rows)
		}
		return encoding{isTimed: isTimed, isFloat: x.Kind == 'f'}, err
	case len(x.Shape) == 3 && x.Shape[2] == 2:
		return detectChannels(x, channel{0, 2, half}, channel{1, 2, half})
	case len(x.Shape) == 3 && x.Shape[1] == 2:
		return detectChannels(x, channel{0, 1, half}, channel{half, 1, half})
	}
	return encoding{}, fmt.Errorf("array %s has shape %v; it must hold a row of numbers for each trace, "+
		"or a time and a signed size for each cell", x.name, x.Shape)
}

// detectChannels finds which of a cell's two numbers is its time.
func detectChannels(x *sample, first, second channel) (encoding, error) {
	for _, order := range [][2]channel{{first, second}, {second, first}} {
		if isTimed, _ := holdsTimes(x.Type, order[0].extract(x.rows)); isTimed && countValues(order[1].extract(x.rows), hasFraction) == 0 {
			return newPairedEncoding(x.name, x.rows, order[0], order[1])
		}
	}
	return encoding{}, fmt.Errorf("array %s has shape %v, but its two channels are not seconds since a trace's start and integer sizes; "+
		"save it as direction × seconds", x.name, x.Shape)
}

func newPairedEncoding(name string, rows [][]float64, times, sizes channel) (encoding, error) {
	e := encoding{isTimed: true, isPaired: true, times: times, sizes: sizes}
	if countValues(rows, isNegative) > 0 {
		return e, nil
	}
	// Padding has no time, or comes after the last size.
	for _, row := range rows {
		hasZeroSize := false
		for i := range sizes.count {
			size := sizes.get(row, i)
			e.isZeroIncoming = e.isZeroIncoming || hasZeroSize && size != 0
			hasZeroSize = hasZeroSize || size == 0 && times.get(row, i) != 0
		}
	}
	if e.isZeroIncoming {
		return e, nil
	}
	return e, checkSigned(name, sizes.extract(rows))
}

func newTimeError(value float64) error { return fmt.Errorf("%g is not a time in seconds", value) }

// decodeSigned decodes a row of one number a cell, without its padding, and returns its digest too.
func (e *encoding) decodeSigned(b *trace.Batch, values []float64, notes *trace.Notes) ([]trace.Cell, identity.Digest, error) {
	scale := 0.0
	switch {
	case e.isTimed:
		scale = 1e6
	case e.isFloat && slices.ContainsFunc(values, hasFraction):
		return nil, 0, errors.New("it has numbers that aren't integers, but the first rows hold directions or sizes")
	case slices.ContainsFunc(values, isSize):
		notes.Add(foreign.NoteSizes, len(values))
	}
	cells := b.Alloc(len(values))
	n, offset := 0, e.offset
	var row rowDigest
	for _, v := range values {
		micros := math.Abs(v) * scale
		if !(micros <= 2*trace.MaxTime) {
			return nil, 0, newTimeError(v)
		}
		row = row.add(v)
		if v != 0 {
			cells[n] = trace.Cell{Time: max(int64(micros+0.5)-offset, 0), Dir: int8(int64(math.Float64bits(v))>>63) | 1}
			n++
		}
	}
	notes.Add(NoteUnsigned, len(values)-n)
	return cells[:n], row.digest(), nil
}

// decodePaired decodes a row of two numbers a cell. A cell is incoming if either is negative.
func (e *encoding) decodePaired(b *trace.Batch, row []float64, notes *trace.Notes) ([]trace.Cell, error) {
	cells := b.Alloc(e.sizes.count)[:0]
	var sizedCount, zeroCount int
	for i := range e.sizes.count {
		seconds, size := e.times.get(row, i), e.sizes.get(row, i)
		if size == 0 && (seconds == 0 || !e.isZeroIncoming) {
			continue
		}
		micros := math.Abs(seconds) * 1e6
		if !(micros <= 2*trace.MaxTime) {
			return nil, newTimeError(seconds)
		}
		cell := trace.Cell{Time: int64(micros + 0.5), Dir: trace.ToServer}
		switch {
		case math.IsNaN(size):
			return nil, errors.New("NaN is not a direction or a size")
		case size == 0:
			zeroCount++
		case isSize(size) && math.Abs(size) != 512 && math.Abs(size) != trace.CellSize:
			sizedCount++
		}
		if size <= 0 || seconds < 0 {
			cell.Dir = trace.ToClient
		}
		cells = append(cells, cell)
	}
	notes.Add(foreign.NoteSizes, sizedCount)
	notes.Add(NoteZeroIncoming, zeroCount)
	return cells, nil
}
