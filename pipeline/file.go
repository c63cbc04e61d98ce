package pipeline

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/tempfile"
	"github.com/cellshift/cellshift/trace/shard"
)

// headSize is how much of a file's start tells its format.
const headSize = 4096

// A file is one input file. Reading it yields its content, decompressed.
type file struct {
	*bufio.Reader
	raw  *os.File
	name string
	opt  ReadOptions

	count        *atomic.Int64 // of the bytes read
	isCompressed bool
	peeked       []byte            // the content's start, once head has read it
	spooled      *io.SectionReader // see randomAccess
	spoolErr     error
}

type countingReader struct {
	r     io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count.Add(int64(n))
	return n, err
}

func openFile(path string, opt ReadOptions, count *atomic.Int64) (f *file, err error) {
	f = &file{raw: os.Stdin, name: "standard input", opt: opt, count: count}
	if path != Stdio {
		f.name = path
		f.raw, err = os.Open(path)
		if errors.Is(err, fs.ErrNotExist) && hasExtension(path, shard.OpenExt) {
			// The daemon finished the shard since the directory was listed.
			return openFile(strings.TrimSuffix(path, ".open"), opt, count)
		} else if err != nil {
			return nil, err
		}
	}
	f.Reader = bufio.NewReader(countingReader{f.raw, count})
	return f, nil
}

// openDecompressedFile opens a file whose bytes count toward no progress.
func openDecompressedFile(path string) (*file, error) {
	f, err := openFile(path, ReadOptions{}, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	if err := f.decompress(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close implements io.Closer.
func (f *file) Close() error { return f.raw.Close() }

func (f *file) head() ([]byte, error) {
	if f.peeked == nil {
		head, err := f.Peek(headSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		f.peeked = append([]byte{}, head...)
	}
	return f.peeked, nil
}

type countingReaderAt struct {
	r     io.ReaderAt
	count *atomic.Int64
}

func (c countingReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.r.ReadAt(p, offset)
	c.count.Add(int64(n))
	return n, err
}

// randomAccess returns the content for a format that can't be read from start to end.
// That of a pipe or a compressed file is first copied to a temporary file.
func (f *file) randomAccess() (*io.SectionReader, error) {
	info, err := f.raw.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() && !f.isCompressed {
		return io.NewSectionReader(countingReaderAt{f.raw, f.count}, 0, info.Size()), nil
	}
	if f.spooled == nil && f.spoolErr == nil {
		f.spooled, f.spoolErr = tempfile.Spool(f.Reader)
	}
	if f.spoolErr != nil {
		return nil, fmt.Errorf("%s: %w", f.name, f.spoolErr)
	}
	return f.spooled, nil
}
