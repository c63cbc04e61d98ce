package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// MaxRowSize bounds a row, in bytes, so that a header can't ask for all memory.
const MaxRowSize = 16 << 20

// An Array is read row by row. All its dimensions but the first make up a row.
type Array struct {
	Type
	Shape []int64
	Rows  int64
	Width int // items in a row
	name  string
	r     io.Reader
	done  int64
	// swapped is the size of the big-endian words that Read turns around, or 0.
	swapped int
}

var numberTypes = []string{"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"}

func isObjectDescr(descr string) bool { return len(descr) > 1 && descr[1] == 'O' }

// parseDescr reads a type such as "<f8". swapped is as in Array.
func parseDescr(descr string) (t Type, swapped int, err error) {
	if len(descr) > 2 && len(descr) <= len("<U999999") && strings.Contains("<>|=", descr[:1]) {
		t.Kind = descr[1]
		t.Size, _ = strconv.Atoi(descr[2:])
	}
	if t.Size <= 0 || !t.IsText() && !slices.Contains(numberTypes, descr[1:]) {
		return Type{}, 0, fmt.Errorf("can't read items of type %.20q; save it with astype('<f8')", descr)
	}
	wordSize := t.Size
	if t.Kind == 'U' {
		wordSize, t.Size = 4, 4*t.Size
	}
	if descr[0] == '>' && t.Kind != 'S' {
		swapped = wordSize
	}
	return t, swapped, nil
}

// newArray returns the array whose items are in data.
func newArray(name string, data io.Reader, descr string, shape []int64, isFortran bool) (a *Array, err error) {
	a = &Array{name: name, r: data, Shape: shape, Rows: 1, Width: 1}
	if a.Type, a.swapped, err = parseDescr(descr); err != nil {
		return nil, err
	}
	for i, n := range shape {
		switch {
		case i == 0:
			a.Rows = n
		case n > MaxRowSize || int(n)*a.RowSize() > MaxRowSize:
			return nil, fmt.Errorf("a row is larger than the limit of %d MiB", MaxRowSize>>20)
		default:
			a.Width *= int(n)
		}
	}
	if a.Width == 0 && a.Rows > 0 {
		return nil, errors.New("its rows are empty")
	}
	if isFortran && a.Rows > 0 && a.Width > 1 {
		a.r = &transposer{array: a, columns: data}
	}
	return a, nil
}

// RowSize is the size of a row in bytes.
func (a *Array) RowSize() int { return a.Width * a.Size }

// Read overwrites dst with up to n more rows, and returns io.EOF after the
// last. Their items are little-endian. Reading the last row verifies the array's checksum.
func (a *Array) Read(dst []byte, n int) ([]byte, error) {
	if n = int(min(int64(n), a.Rows-a.done)); n == 0 {
		return dst[:0], io.EOF
	}
	dst = slices.Grow(dst[:0], n*a.RowSize())[:n*a.RowSize()]
	_, err := io.ReadFull(a.r, dst)
	a.done += int64(n)
	if a.swapped > 0 {
		for word := range slices.Chunk(dst, a.swapped) {
			slices.Reverse(word)
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	} else if err == nil && a.done == a.Rows {
		if _, err = io.ReadFull(a.r, make([]byte, 1)); errors.Is(err, io.EOF) {
			return dst, nil
		} else if err == nil {
			err = errors.New("there is more data than its shape says")
		}
	}
	if err != nil {
		return dst[:0], fmt.Errorf("array %s is damaged: %w", a.name, err)
	}
	return dst, nil
}

// IsText reports whether the items are text and not numbers.
func (t Type) IsText() bool { return t.Kind == 'U' || t.Kind == 'S' }

// Floats overwrites dst with the numbers in items.
func (t Type) Floats(dst []float64, items []byte) []float64 {
	le, n := binary.LittleEndian, len(items)/t.Size
	dst = slices.Grow(dst[:0], n)[:n]
	switch t {
	case Float64:
		for i := range dst {
			dst[i] = math.Float64frombits(le.Uint64(items[8*i:]))
		}
	case Float32:
		for i := range dst {
			dst[i] = float64(math.Float32frombits(le.Uint32(items[4*i:])))
		}
	case Type{'f', 2}:
		for i := range dst {
			dst[i] = float64(float16.Frombits(le.Uint16(items[2*i:])).Float32())
		}
	case Int64:
		for i := range dst {
			dst[i] = float64(int64(le.Uint64(items[8*i:])))
		}
	case Int8:
		for i := range dst {
			dst[i] = float64(int8(items[i]))
		}
	default:
		for i := range dst {
			var bits uint64
			for _, c := range items[i*t.Size : (i+1)*t.Size] {
				bits = bits>>8 | uint64(c)<<56
			}
			spare := 64 - 8*t.Size
			if t.Kind == 'i' {
				dst[i] = float64(int64(bits) >> spare)
			} else {
				dst[i] = float64(bits >> spare)
			}
		}
	}
	return dst
}

// Text returns one item as text, whether it is text or a number.
func (t Type) Text(item []byte) string {
	switch t.Kind {
	case 'S':
		return string(bytes.TrimRight(item, "\x00"))
	case 'U':
		var text []rune
		for code := range slices.Chunk(item, 4) {
			text = append(text, rune(binary.LittleEndian.Uint32(code)))
		}
		return strings.TrimRight(string(text), "\x00")
	}
	return strconv.FormatFloat(t.Floats(nil, item)[0], 'f', -1, 64)
}
