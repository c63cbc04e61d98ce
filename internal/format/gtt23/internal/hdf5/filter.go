package hdf5

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zlib"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/blosc"
)

const (
	filterGzip       = 1
	filterShuffle    = 2
	filterFletcher32 = 3
	filterLZF        = 32000
	filterBlosc      = 32001
)

type filter struct {
	id    int
	first int // of its parameters
}

func (c *cursor) filters() (filters []filter) {
	version, count := c.int(1), c.int(1)
	if version == 1 {
		c.skip(6)
	}
	for range count {
		f, nameSize := filter{id: c.int(2)}, 0
		if version == 1 || f.id >= 256 {
			nameSize = c.int(2)
		}
		c.skip(2)
		values := c.int(2)
		name, _, _ := bytes.Cut(c.bytes(nameSize), []byte{0})
		if version == 1 {
			values += values & 1
		}
		f.first = c.int(4 * min(values, 1))
		c.skip(4 * max(values-1, 0))
		if !slices.Contains([]int{filterGzip, filterShuffle, filterFletcher32, filterLZF, filterBlosc}, f.id) {
			if known := map[int]string{4: "szip", 5: "nbit", 6: "scaleoffset"}[f.id]; known != "" {
				name = []byte(known)
			}
			c.f.fail(Unsupported("the filter %.40q (number %d)", name, f.id))
		}
		filters = append(filters, f)
	}
	return filters
}

// A View gives the bytes of one chunk at a time. Where the filters allow, it
// decodes only the parts that are asked for. The zero View is ready for Load.
type View struct {
	plain   []byte
	width   int // of the elements, if plain is shuffled
	inBlosc bool
	blosc   blosc.Reader
	buffers [2][]byte
}

// Load makes v a view of a chunk of d, and keeps stored until the next Load.
func (v *View) Load(d *Dataset, c Chunk, stored []byte) (err error) {
	v.plain, v.width, v.inBlosc = stored, 1, false
	if len(d.filters) == 0 {
		return nil
	}
	size := int(d.chunkSize())
	limit := size + size/8 + 1024
	for i, f := range slices.Backward(d.filters) {
		if c.skipped>>i&1 != 0 {
			continue
		}
		if v.inBlosc || v.width > 1 {
			whole := v.spare(v.size())
			if err := v.Read(whole, 0); err != nil {
				return err
			}
			v.plain, v.width, v.inBlosc = whole, 1, false
		}
		switch f.id {
		case filterGzip:
			err = v.inflate(limit)
		case filterLZF:
			v.plain, err = appendLZF(v.spare(min(limit, lzfBestRatio*len(v.plain)))[:0], v.plain, limit)
		case filterShuffle:
			v.width = max(f.first, 1)
		case filterFletcher32:
			v.plain, err = checkFletcher32(v.plain)
		case filterBlosc:
			v.inBlosc, err = true, v.blosc.Reset(v.plain, limit)
		}
		if unread, ok := errors.AsType[blosc.FeatureError](err); ok {
			return Unsupported("%s", unread)
		} else if err != nil {
			return Damaged("%w", err)
		}
	}
	if v.size() != size {
		return Damaged("a chunk holds %d bytes, not %d", v.size(), size)
	}
	return nil
}

func (v *View) size() int {
	if v.inBlosc {
		return v.blosc.Size()
	}
	return len(v.plain)
}

// spare returns a buffer that plain doesn't use.
func (v *View) spare(size int) []byte {
	v.buffers[0], v.buffers[1] = slices.Grow(v.buffers[1][:0], size), v.buffers[0]
	return v.buffers[0][:size]
}

// Read fills dst from an offset in the chunk. It is fastest in rising order.
func (v *View) Read(dst []byte, offset int) error {
	if !v.inBlosc {
		blosc.Unshuffle(dst, v.plain, v.width, offset)
	} else if err := v.blosc.Read(dst, offset); err != nil {
		return Damaged("%w", err)
	}
	return nil
}

func (v *View) inflate(limit int) error {
	z, err := zlib.NewReader(bytes.NewReader(v.plain))
	if err != nil {
		return fmt.Errorf("gzip filter: %w", err)
	}
	const bestRatio = 1032
	out := bytes.NewBuffer(v.spare(min(limit, bestRatio*len(v.plain)) + bytes.MinRead)[:0])
	if _, err := out.ReadFrom(io.LimitReader(z, int64(limit))); err != nil {
		return fmt.Errorf("gzip filter: %w", err)
	}
	v.plain = out.Bytes()
	return nil
}

// checkFletcher32 returns data without the checksum at its end.
func checkFletcher32(data []byte) ([]byte, error) {
	n := len(data) - checksumSize
	if n < 0 || fletcher32(data[:n]) != binary.LittleEndian.Uint32(data[n:]) {
		return nil, errors.New("a chunk fails its Fletcher-32 checksum")
	}
	return data[:n], nil
}

// fletcher32 sums big-endian words of 16 bits, and sums those sums, both modulo 65535.
func fletcher32(data []byte) uint32 {
	// A sum of little-endian words is the same with its two bytes swapped, which is a product with 256.
	var low, high uint64
	// Each of the four words in 8 bytes has sums of its own in 32 bits, which 256 rounds can't overflow.
	const partSize, evenWords, lane = 256 * 8, 0x0000ffff0000ffff, 1<<32 - 1
	for part := range slices.Chunk(data, partSize) {
		var even, odd, evenSums, oddSums uint64
		high += uint64(len(part)/8*4) * low
		for ; len(part) >= 8; part = part[8:] {
			words := binary.LittleEndian.Uint64(part)
			even, odd = even+words&evenWords, odd+words>>16&evenWords
			evenSums, oddSums = evenSums+even, oddSums+odd
		}
		low += even&lane + odd&lane + even>>32 + odd>>32
		high += 4*(evenSums&lane+oddSums&lane+evenSums>>32+oddSums>>32) - odd&lane - 2*(even>>32) - 3*(odd>>32)
		for word := range slices.Chunk(part, 2) {
			low += Uint(word)
			high += low
		}
		// As in libhdf5, only data that is all zeros sums to zero.
		if low > 0 {
			low, high = (low-1)%0xffff+1, (high-1)%0xffff+1
		}
	}
	return uint32(bits.ReverseBytes16(uint16(high)))<<16 | uint32(bits.ReverseBytes16(uint16(low)))
}
