package npz

import (
	"bytes"
	"math"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/npy"
)

var zeros [256]byte

// rowValues overwrites dst with the numbers of a row, without its padding.
func rowValues(dst []float64, x npy.Type, row []byte) []float64 {
	for _, padding := range [...][]byte{zeros[:], zeros[:x.Size]} {
		for bytes.HasSuffix(row, padding) {
			row = row[:len(row)-len(padding)]
		}
	}
	dst = x.Floats(dst, row)
	// Padding can be negative zero too.
	for len(dst) > 0 && dst[len(dst)-1] == 0 {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// A rowDigest is a checksum of a row's values and their indexes, which a change to
// float32 leaves as it is. Like Fletcher's it only adds, and so costs next to nothing.
type rowDigest struct{ sum, sums uint64 }

func (d rowDigest) add(v float64) rowDigest {
	sum := d.sum + uint64(math.Float32bits(float32(v)))
	return rowDigest{sum, d.sums + sum}
}

func (d rowDigest) digest() identity.Digest { return identity.Digest(0).Add(d.sum).Add(d.sums) }
