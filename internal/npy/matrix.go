package npy

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/cellshift/cellshift/internal/crc"
)

// A Matrix is a two-dimensional array that grows by blocks of rows.
//
// Times and features hardly compress, but padding does. So a row's values are
// stored as they are, and its padding, like any long run of zeros, as deflate blocks that are made once.
type Matrix struct {
	t     Type
	width int
	entry *zip.FileHeader
	w     io.Writer
	rows  int64
	crc   uint32 // of the rows
}

func (m *Matrix) rowSize() int { return m.width * m.t.Size }

func (m *Matrix) write(deflated []byte) error {
	m.entry.CompressedSize64 += uint64(len(deflated))
	_, err := m.w.Write(deflated)
	return err
}

// A Block is a run of encoded rows. Blocks can be filled on many cores at once.
type Block struct {
	rowSize  int
	rows     int64
	crc      uint32
	deflated []byte
}

var blocks = sync.Pool{New: func() any { return new(Block) }}

// NewBlock returns an empty Block. It is safe for concurrent use.
func (m *Matrix) NewBlock() *Block {
	b := blocks.Get().(*Block)
	*b = Block{rowSize: m.rowSize(), deflated: b.deflated[:0]}
	return b
}

// Append adds the rows of b, which must not be used again.
func (m *Matrix) Append(b *Block) error {
	defer blocks.Put(b)
	m.rows += b.rows
	m.crc = crc.IEEE.Join(m.crc, b.crc, b.rows*int64(b.rowSize))
	return m.write(b.deflated)
}

// Padding is deflated in up to maxUnits units at a time.
const unit, maxUnits = 256, 256

var zeros [unit * maxUnits]byte

// AddRow adds a row that starts with these little-endian items, and pads it with zeros.
func (b *Block) AddRow(items []byte) {
	padding := b.rowSize - len(items)
	b.rows++
	for len(items) > 0 {
		values, empty := nextZeros(items)
		b.addValues(items[:values])
		b.addZeros(empty)
		items = items[values+empty:]
	}
	b.addZeros(padding)
}

// nextZeros returns how many bytes of data come before its first long run of zeros, and that run's size.
func nextZeros(data []byte) (values, empty int) {
	// A shorter run would take longer to inflate than to read.
	const long = 4 * unit
	for values < len(data) && !bytes.HasPrefix(data[values:], zeros[:long]) {
		values = min(values+unit, len(data))
	}
	for bytes.HasPrefix(data[values+empty:], zeros[:unit]) {
		empty += unit
	}
	return values, empty
}

func (b *Block) addValues(data []byte) {
	b.deflated, b.crc = appendStored(b.deflated, data), crc32.Update(b.crc, crc32.IEEETable, data)
}

func (b *Block) addZeros(size int) {
	b.addValues(zeros[:size%unit])
	for units := size / unit; units > 0; units -= maxUnits {
		run := zeroRun(min(units, maxUnits))
		b.deflated, b.crc = append(b.deflated, run.deflated...), crc.IEEE.Multiply(run.shift, b.crc)^run.crc
	}
}

func appendStored(dst, data []byte) []byte {
	for part := range slices.Chunk(data, math.MaxUint16) {
		dst = binary.LittleEndian.AppendUint16(append(dst, 0), uint16(len(part)))
		dst = append(binary.LittleEndian.AppendUint16(dst, ^uint16(len(part))), part...)
	}
	return dst
}

type run struct {
	once       sync.Once
	deflated   []byte
	crc, shift uint32
}

var (
	runs      [maxUnits + 1]run
	deflaters = sync.Pool{New: func() any {
		z, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
		return z
	}}
)

func zeroRun(units int) *run {
	r := &runs[units]
	r.once.Do(func() {
		var deflated bytes.Buffer
		z := deflaters.Get().(*flate.Writer)
		defer deflaters.Put(z)
		z.Reset(&deflated)
		// A buffer takes every write.
		_, _ = z.Write(zeros[:units*unit])
		_ = z.Flush()
		r.deflated = deflated.Bytes()
		r.crc = crc32.ChecksumIEEE(zeros[:units*unit])
		r.shift = crc.IEEE.Shift(int64(units * unit))
	})
	return r
}
