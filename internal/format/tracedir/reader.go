package tracedir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/trace"
)

// A Reader reads the files of a directory. It is a trace.Reader.
type Reader struct {
	layout *Layout
	files  []File
	notes  *trace.Notes
	done   *atomic.Int64
}

// NewReader returns a Reader of the files, which counts those it has read in done.
func (l *Layout) NewReader(files []File, notes *trace.Notes, done *atomic.Int64) *Reader {
	return &Reader{l, files, notes, done}
}

// noPolling means nothing to a regular file, but spares four system calls in opening it.
const noPolling = syscall.O_NONBLOCK

// A loader holds the buffers for reading one file after another.
type loader struct {
	raw  bytes.Buffer
	text []byte
}

var (
	loaders = sync.Pool{New: func() any { return new(loader) }}
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(lines.MaxSize))
	})
)

// read returns the text in r, valid until the next call.
func (l *loader) read(r io.Reader) ([]byte, error) {
	l.raw.Reset()
	if _, err := l.raw.ReadFrom(io.LimitReader(r, lines.MaxSize+1)); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(l.raw.Bytes(), []byte("\x28\xb5\x2f\xfd")) {
		return l.raw.Bytes(), nil
	}
	z, err := decoder()
	if err == nil {
		l.text, err = z.DecodeAll(l.raw.Bytes(), l.text[:0])
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errTooLarge
	}
	return l.text, err
}

func (l *loader) load(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|noPolling, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := l.read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Next implements trace.Reader.
func (r *Reader) Next() (trace.Piece, error) {
	const filesInPiece = 24
	files := r.files[:min(len(r.files), filesInPiece)]
	r.files = r.files[len(files):]
	if len(files) == 0 {
		return nil, io.EOF
	}
	return func(b *trace.Batch) error {
		l := loaders.Get().(*loader)
		defer loaders.Put(l)
		for _, f := range files {
			text, err := l.load(f.Path)
			if err != nil {
				return err
			}
			if err := r.layout.add(b, &f, text, r.notes); err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
		}
		r.done.Add(int64(len(files)))
		return nil
	}, nil
}

// ReadOne returns a reader of the trace in r, which is the file at that path.
func (l *Layout) ReadOne(r io.Reader, name string, notes *trace.Notes) (trace.Reader, error) {
	f := parseName(filepath.Base(name))
	f.Path = name
	files := []File{f}
	if f.isNamed {
		if err := restoreMetadata(files, notes); err != nil {
			return nil, err
		}
	}
	var b trace.Batch
	text, err := new(loader).read(r)
	if err == nil {
		err = l.add(&b, &files[0], text, notes)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return (*trace.Slice)(&b.Traces), nil
}
