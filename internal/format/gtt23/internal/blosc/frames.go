package blosc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

var decoder = sync.OnceValue(func() *zstd.Decoder {
	// The library's assembly copies a run of zeros a byte at a time, and its Go
	// code does so in doubling strides, which halves the time that GTT23 takes.
	// Having a dictionary selects the Go code; no valid frame refers to this one.
	// The options are constant and valid.
	d, _ := zstd.NewReader(nil, zstd.WithDecoderDictRaw(0, []byte{0}), zstd.WithDecoderConcurrency(0),
		zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(128<<20))
	return d
})

var errFrame = errors.New("malformed zstd frame")

// decompress appends the content of zstd frames to dst, within its capacity.
func decompress(dst, frames []byte) ([]byte, error) {
	for len(frames) > 0 {
		size, plain, err := measureFrame(frames)
		if err == nil && plain {
			dst, err = expand(dst, frames[len(plainFrame):size])
		} else if err == nil {
			dst, err = decoder().DecodeAll(frames[:size], dst)
		}
		if err != nil {
			return nil, err
		}
		frames = frames[size:]
	}
	return dst, nil
}

// blockHeader parses the header at the start of b. stored is how many bytes follow it.
func blockHeader(b []byte) (kind, size, stored int, last bool) {
	h := int(b[0]) | int(b[1])<<8 | int(b[2])<<16
	kind, size = h>>1&3, h>>3
	stored = size
	if kind == kindRun {
		stored = 1
	}
	return kind, size, stored, h&1 != 0
}

const blockHeaderSize = 3

// measureFrame returns the size of the first frame, and whether it is one of
// those in which a Block stores and repeats bytes.
func measureFrame(frames []byte) (size int, plain bool, err error) {
	var h zstd.Header
	if err := h.Decode(frames); err != nil {
		return 0, false, err
	}
	size, plain = h.HeaderSize, bytes.HasPrefix(frames, []byte(plainFrame))
	for size+blockHeaderSize <= len(frames) {
		kind, _, stored, last := blockHeader(frames[size:])
		size, plain = size+blockHeaderSize+stored, plain && kind <= kindRun
		if last && h.HasCheckSum {
			size += 4
		}
		if last && size <= len(frames) {
			return size, plain, nil
		}
	}
	return 0, false, errFrame
}

// expand appends the content of blocks that need no codec.
func expand(dst, blocks []byte) ([]byte, error) {
	for len(blocks) > 0 {
		kind, size, stored, _ := blockHeader(blocks)
		if size > cap(dst)-len(dst) {
			return nil, errFrame
		}
		part, data := dst[len(dst):][:size], blocks[blockHeaderSize:][:stored]
		switch {
		case kind == kindRaw:
			copy(part, data)
		case data[0] == 0:
			clear(part)
		default:
			fill(part, data[0])
		}
		dst, blocks = dst[:len(dst)+size], blocks[blockHeaderSize+stored:]
	}
	return dst, nil
}

// fill sets every byte of part to v. It may also set the 31 bytes after it, within its capacity.
func fill(part []byte, v byte) {
	word, rest := uint64(v)*0x0101010101010101, part[:cap(part)]
	n := len(part)
	for ; n > 0 && len(rest) >= 32; n, rest = n-32, rest[32:] {
		binary.LittleEndian.PutUint64(rest, word)
		binary.LittleEndian.PutUint64(rest[8:], word)
		binary.LittleEndian.PutUint64(rest[16:], word)
		binary.LittleEndian.PutUint64(rest[24:], word)
	}
	for i := range n {
		rest[i] = v
	}
}
