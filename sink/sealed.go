package sink

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

const (
	// sealedBlocks bounds the blocks in one file, which leaves it under MaxSealedSize.
	sealedBlocks = 880 << 10
	// MaxSealedSize bounds a sealed shard together with the headers of its NATS message.
	MaxSealedSize = 900 << 10
	// sealingPrefix starts the name of a file that is not whole yet.
	sealingPrefix = ".sealing-"
)

// Sealed stores batches of traces in a Dir, as shards that are
// encrypted with age. No trace reaches the disk in any other form.
// One goroutine at a time may call its methods.
type Sealed struct {
	dir *Dir
	to  age.Recipient

	blocks []byte // of the shard in the making
	traces uint64
	files  []*bytes.Buffer // encrypted, and waiting for Flush
}

// sealedFiles holds the buffers of files that are stored. Fresh memory costs more than the encryption.
var sealedFiles = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, sealedBlocks+4<<10)) }}

// NewSealed returns a writer to dir. What has not been flushed when dir is closed is lost.
func NewSealed(dir *Dir, to age.Recipient) *Sealed {
	root := dir.handle.Load().root
	leftByCrash, _ := fs.Glob(root.FS(), sealingPrefix+"*") // the pattern is valid
	for _, name := range leftByCrash {
		_ = root.Remove(name) // Flush reports a directory that is unusable
	}
	return &Sealed{dir: dir, to: to}
}

// Write adds traces to the batch, in memory. Each must pass Check.
func (s *Sealed) Write(traces []trace.Trace) error {
	before := len(s.blocks)
	if s.blocks = shard.AppendBlocks(s.blocks, traces); len(s.blocks) <= sealedBlocks {
		s.traces += uint64(len(traces))
		return nil
	}
	s.blocks = s.blocks[:before]
	switch {
	case before > 0:
		if err := s.encrypt(); err != nil {
			return err
		}
		return s.Write(traces)
	case len(traces) == 1:
		return fmt.Errorf("a trace is larger than the limit of %d KiB for a sealed shard", sealedBlocks>>10)
	}
	return errors.Join(s.Write(traces[:len(traces)/2]), s.Write(traces[len(traces)/2:]))
}

// Encode returns the Write of traces, which must stay as they are until then.
func (s *Sealed) Encode(traces []trace.Trace) trace.Commit {
	return func() error { return s.Write(traces) }
}

// encrypt finishes the shard in the making, if there is one.
func (s *Sealed) encrypt() error {
	if s.traces == 0 {
		return nil
	}
	plain := shard.AppendClosing(s.blocks, s.traces)
	file := sealedFiles.Get().(*bytes.Buffer)
	file.Reset()
	w, err := age.Encrypt(file, s.to)
	if err != nil {
		return err
	}
	_, err = w.Write(plain)
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	clear(plain)
	s.files, s.blocks, s.traces = append(s.files, file), plain[:0], 0
	return nil
}

// PendingSize returns about how many bytes the next Flush writes.
func (s *Sealed) PendingSize() int64 {
	size := len(s.blocks)
	for _, file := range s.files {
		size += file.Len()
	}
	return int64(size)
}

// Flush stores the batch as one or more files, named for the present second. None
// gets its name until all are synced. After a failure the rest are kept for the next call.
func (s *Sealed) Flush() error {
	if err := s.encrypt(); err != nil || len(s.files) == 0 {
		return err
	}
	root, tempNames := s.dir.checkPath(true), make([]string, len(s.files))
	for i := range tempNames {
		tempNames[i] = fmt.Sprint(sealingPrefix, i)
	}
	if err := s.store(root, tempNames); err != nil {
		for _, name := range tempNames {
			_ = root.Remove(name) // some were never created
		}
		return describeError(s.dir.path, err)
	}
	return nil
}

func (s *Sealed) store(root *os.Root, tempNames []string) error {
	for i, name := range tempNames {
		if err := root.WriteFile(name, s.files[i].Bytes(), 0o600); err != nil {
			return err
		}
	}
	for _, name := range tempNames {
		if err := syncFile(root, name); err != nil {
			return err
		}
	}
	s.dir.namesMu.Lock()
	defer s.dir.namesMu.Unlock()
	for _, name := range tempNames {
		id := s.dir.newID(time.Second)
		if err := root.Rename(name, id+shard.SealedExt); err != nil {
			return err
		}
		s.dir.addFile(root, Shard{ID: id, Name: id + shard.SealedExt, Size: int64(s.files[0].Len()), ModTime: s.dir.Now()})
		sealedFiles.Put(s.files[0])
		s.files[0], s.files = nil, s.files[1:]
	}
	return syncFile(root, ".")
}

// Close encrypts and stores nothing, so that the caller decides what a batch is.
func (s *Sealed) Close() error { return nil }
