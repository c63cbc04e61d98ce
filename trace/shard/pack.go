package shard

import (
	"encoding/binary"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"

	"github.com/cellshift/cellshift/trace"
)

var encoder = sync.OnceValue(func() *zstd.Encoder {
	// The options are constant and valid. Most of the gain is in the literals.
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(true),
		zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<17))
	return e
})

// pack appends the records of traces to dst as one zstd frame.
//
// The gaps between cells at a relay are noise, in which a search for repeats
// takes three quarters of the time to save an eighth of the space. Copies of a
// trace, and traces without commands, such as padded ones, do repeat.
func pack(dst, records []byte, traces []trace.Trace) []byte {
	const leastRecords = 1 << 10
	if t := &traces[0]; len(records) >= leastRecords && t.Parent == "" && len(t.Cells) > 0 && t.Cells[0].Cmd != 0 {
		if frame, ok := appendLiterals(dst, records); ok {
			return frame
		}
	}
	return encoder().EncodeAll(records, dst)
}

var coders = sync.Pool{New: func() any { return &huff0.Scratch{Reuse: huff0.ReusePolicyNone, WantLogLess: 4} }}

// appendLiterals appends a frame whose blocks are Huffman-coded literals and
// no sequences (RFC 8878, section 3.1.1.3), unless one of them wouldn't shrink.
func appendLiterals(dst, data []byte) (frame []byte, ok bool) {
	const (
		start           = "\x28\xb5\x2f\xfd\xa4" // one segment, a size of four bytes, and a checksum
		largestBlock    = 128 << 10
		compressedBlock = 2 << 1
		fourStreams     = 2 | 3<<2 // with sizes of 18 bits
		literalsHeader  = 5
	)
	coder, le := coders.Get().(*huff0.Scratch), binary.LittleEndian
	defer coders.Put(coder)
	dst = le.AppendUint32(append(dst, start...), uint32(len(data)))
	// The blocks are even, so that none is too small to code.
	blocks := (len(data) + largestBlock - 1) / largestBlock
	for i := range blocks {
		part := data[i*len(data)/blocks : (i+1)*len(data)/blocks]
		coded, _, err := huff0.Compress4X(part, coder)
		if err != nil {
			return nil, false
		}
		block := uint64((literalsHeader+len(coded)+1)<<3 | compressedBlock | (i+1)/blocks)
		literals := fourStreams | uint64(len(part))<<4 | uint64(len(coded))<<22
		dst = append(append(le.AppendUint64(dst, block|literals<<24), coded...), 0)
	}
	return le.AppendUint32(dst, uint32(xxhash.Sum64(data))), true
}
