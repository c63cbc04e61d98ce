package shard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/cellshift/cellshift/trace"
)

// Recover finishes a shard whose writer died: it cuts f after its last whole
// block, adds the closing record and syncs. It returns the number of traces
// kept. A finished shard is left as it is, so a crash during Recover is harmless.
//
// A crash tears only the end of a file. If a whole block follows the damage,
// Recover changes nothing and returns the *CorruptError.
func Recover(f *os.File) (traces uint64, err error) {
	whole, err := scan(f, 0)
	if err == nil {
		return whole.Traces, f.Sync()
	}
	var damage *CorruptError
	if !errors.As(err, &damage) || errors.Is(err, ErrVersion) {
		return 0, err
	}
	tail, err := io.ReadAll(io.NewSectionReader(f, whole.Offset, math.MaxInt64))
	if err != nil {
		return 0, err
	}
	for at := 1; at < len(tail); at++ {
		if bytes.HasPrefix(tail[at:], magic) {
			if later, _ := scan(f, whole.Offset+int64(at)); later.Traces > 0 {
				return 0, fmt.Errorf("%w, and whole blocks follow it", damage)
			}
		}
	}
	if err := f.Truncate(whole.Offset); err != nil {
		return 0, err
	}
	if _, err := f.Seek(whole.Offset, io.SeekStart); err != nil {
		return 0, err
	}
	if _, err := f.Write(AppendClosing(nil, whole.Traces)); err != nil {
		return 0, err
	}
	return whole.Traces, f.Sync()
}

// scan decodes f from offset on, and returns the end of the last whole block.
func scan(f *os.File, offset int64) (Mark, error) {
	whole := Mark{Offset: offset}
	r := Resume(io.NewSectionReader(f, offset, math.MaxInt64), f.Name(), whole)
	var b trace.Batch
	for {
		piece, err := r.Next()
		if errors.Is(err, io.EOF) {
			return whole, nil
		}
		b.Reset()
		if err == nil {
			err = piece(&b)
		}
		if err != nil {
			return whole, err
		}
		whole = r.Mark()
	}
}
