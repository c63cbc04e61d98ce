// Package shard reads and writes the native file format: blocks of trace
// records, each one checksummed zstd frame, then a closing record that counts
// the traces, so that a cut is always noticed. Headers are skippable frames,
// which makes a shard a valid zstd file. docs/shards.md gives the bytes.
//
// A shard written by any release is read by every later one.
package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	// Ext ends the name of a finished shard.
	Ext = ".cells.zst"
	// OpenExt ends the name of a shard that is still being written, or whose
	// writer died.
	OpenExt = Ext + ".open"
	// SealedExt ends the name of a shard that is encrypted with age.
	SealedExt = Ext + ".age"
	// Version is the version of the headers.
	Version = 1
	// HeaderSize is the size of a block's header and of the closing record.
	HeaderSize = 28

	// maxBlockSize bounds a block, packed or unpacked. The longest trace fits.
	maxBlockSize = 16 << 20
)

// magic is a skippable frame's magic number and size, then our own mark.
var magic = []byte("\x5c\x2a\x4d\x18\x14\x00\x00\x00CSH")

// Sniff reports whether a file that starts with head is a shard.
func Sniff(head []byte) bool { return bytes.HasPrefix(head, magic) }

// IsSealed reports whether a file or message that starts with head is encrypted with age.
func IsSealed(head []byte) bool { return bytes.HasPrefix(head, []byte("age-encryption.org/")) }

// A header introduces a frame of size bytes that holds count traces. With no
// frame it is the closing record, and counts the traces of the whole shard.
type header struct {
	size  uint32
	count uint64
}

func (h header) append(dst []byte) []byte {
	start := len(dst)
	dst = append(append(dst, magic...), Version)
	dst = binary.LittleEndian.AppendUint32(dst, h.size)
	dst = binary.LittleEndian.AppendUint64(dst, h.count)
	return binary.LittleEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[start:]))
}

// ErrVersion reports a shard from a later release.
var ErrVersion = errors.New("unknown shard version")

func parseHeader(b *[HeaderSize]byte) (header, error) {
	h := header{binary.LittleEndian.Uint32(b[12:]), binary.LittleEndian.Uint64(b[16:])}
	switch {
	case !Sniff(b[:]):
		return h, errors.New("no block header here: the file is damaged or is not a shard")
	case crc32.ChecksumIEEE(b[:24]) != binary.LittleEndian.Uint32(b[24:]):
		return h, errors.New("damaged block header")
	case b[len(magic)] != Version:
		return h, fmt.Errorf("%w %d; upgrade cellshift", ErrVersion, b[len(magic)])
	case h.size > maxBlockSize:
		return h, fmt.Errorf("block larger than the limit of %d MiB", maxBlockSize>>20)
	}
	return h, nil
}

// ErrCut reports a shard that ends before its closing record.
var ErrCut = errors.New("the shard is cut short")

// A CorruptError says where a shard stops being readable. All blocks before
// Offset are whole.
type CorruptError struct {
	File   string
	Offset int64
	Err    error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s: offset %d: %v", e.File, e.Offset, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }
