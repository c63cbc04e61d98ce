package pipeline

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/cellshift/cellshift/trace/shard"
)

type compression struct {
	name, extension string
	sniff           func(head []byte) bool
	newReader       func(io.Reader) (io.Reader, error)
}

func newMagicSniff(magic string) func([]byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }
}

var compressions = []compression{
	{"zstd", ".zst", func(head []byte) bool { return new(zstd.Header).Decode(head) == nil }, newZstdReader},
	{"xz", ".xz", newMagicSniff("\xfd7zXZ\x00"), func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }},
	{"gzip", ".gz", newMagicSniff("\x1f\x8b\x08"), func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{"bzip2", ".bz2", newMagicSniff("BZh"), func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
}

// maxZstdWindow is the zstd command's own limit.
const maxZstdWindow = 128 << 20

type zstdReader struct{ decoder *zstd.Decoder }

func newZstdReader(r io.Reader) (io.Reader, error) {
	// With one goroutine the decoder needs no Close.
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
		zstd.WithDecoderMaxWindow(maxZstdWindow))
	return zstdReader{decoder}, err
}

func (z zstdReader) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("its zstd window is larger than the limit of %d MiB; compress it again without --long", maxZstdWindow>>20)
	}
	return n, err
}

// decompress makes f yield its decompressed content. A shard, whose reader decompresses it, is left as it is.
func (f *file) decompress() error {
	head, err := f.head()
	if err != nil || shard.Sniff(head) {
		return err
	}
	for _, c := range compressions {
		if !c.sniff(head) {
			continue
		}
		content, err := c.newReader(f.Reader)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", f.name, c.name, err)
		}
		f.Reader, f.isCompressed, f.peeked = bufio.NewReader(content), true, nil
		return nil
	}
	// An empty download would otherwise be read as no traces.
	if len(bytes.TrimSpace(head)) < minCompressedSize && trimCompression(f.name) != f.name {
		return fmt.Errorf("%s: its name says that it is compressed, but it is not, or is truncated", f.name)
	}
	return nil
}

// minCompressedSize is the size from which every compression's sniff can tell.
const minCompressedSize = zstd.HeaderMaxSize

// trimCompression returns name without an extension such as .zst.
func trimCompression(name string) string {
	for _, c := range compressions {
		if hasExtension(name, c.extension) {
			return name[:len(name)-len(c.extension)]
		}
	}
	return name
}
