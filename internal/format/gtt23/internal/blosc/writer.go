package blosc

import (
	"encoding/binary"
	"math/bits"
)

// HeaderSize returns the size of what AppendHeader appends for that many blocks.
func HeaderSize(blockCount int) int { return headerSize + 4*blockCount }

// AppendHeader appends what precedes a chunk's blocks. Each block holds
// blockSize bytes, shuffled as elements of that width, and takes sizes[i].
func AppendHeader(dst []byte, width, blockSize int, sizes []int) []byte {
	start := HeaderSize(len(sizes))
	total := start
	for _, size := range sizes {
		total += size
	}
	dst = append(dst, version, 1, codecZstd<<codecShift|flagUnsplit|flagShuffle, byte(width))
	for _, v := range [...]int{blockSize * len(sizes), blockSize, total} {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(v))
	}
	for _, size := range sizes {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(start))
		start += size
	}
	return dst
}

// The kinds of zstd block that need no codec.
const (
	kindRaw = 0
	kindRun = 1
)

// plainFrame starts a zstd frame with a window of 128 KiB and no stated size.
const plainFrame = "\x28\xb5\x2f\xfd\x00\x38"

// A Block builds one block as a zstd frame of raw and run-length parts, which needs no compressor:
// its writer knows where the padding and the noise are. The block must hold less than 128 KiB, and shrink.
type Block struct {
	data  []byte
	start int // of the block in data
	last  int // the offset of the last part's header
}

// NewBlock starts a block at the end of dst.
func NewBlock(dst []byte) Block {
	return Block{data: append(append(dst, 0, 0, 0, 0), plainFrame...), start: len(dst)}
}

// Store adds bytes as they are.
func (b *Block) Store(p []byte) {
	if len(p) > 0 {
		h := len(p)<<3 | kindRaw<<1
		b.last, b.data = len(b.data), append(append(b.data, byte(h), byte(h>>8), byte(h>>16)), p...)
	}
}

// Repeat adds n copies of a byte.
func (b *Block) Repeat(v byte, n int) {
	if n > 0 {
		h := uint32(n<<3 | kindRun<<1)
		b.last, b.data = len(b.data), binary.LittleEndian.AppendUint32(b.data, uint32(v)<<24|h)
	}
}

// StoreRuns adds bytes, with each run of 8 or more as a Repeat. A shorter run would cost more in headers than it saves.
func (b *Block) StoreRuns(p []byte) {
	const everyByte = 0x0101010101010101
	le := binary.LittleEndian
	stored := 0
	for i := 0; i+8 <= len(p); {
		word := le.Uint64(p[i:])
		run := (word >> 56) * everyByte
		if word != run {
			i += 8 - bits.LeadingZeros64(word^run)/8 // to the start of the word's last run
			continue
		}
		end := i + 8
		for end+8 <= len(p) && le.Uint64(p[end:]) == run {
			end += 8
		}
		// This word has the run's end, or else is the last of p.
		end = min(end, len(p)-8)
		end += bits.TrailingZeros64(le.Uint64(p[end:])^run) / 8
		b.Store(p[stored:i])
		b.Repeat(byte(run), end-i)
		i, stored = end, end
	}
	b.Store(p[stored:])
}

// End returns dst with the whole block appended. The block must not be empty.
func (b *Block) End() []byte {
	b.data[b.last] |= 1 // marks the frame's last part
	binary.LittleEndian.PutUint32(b.data[b.start:], uint32(len(b.data)-b.start-4))
	return b.data
}
