package sink

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

const (
	syncInterval = 250 * time.Millisecond
	// maxFullShards is how many shards may wait to be finished before Write waits too.
	maxFullShards = 16
)

// Options says when a shard is finished.
type Options struct {
	MaxSize int64         // bytes; a shard passes it by at most one Write
	MaxAge  time.Duration // since the shard's first trace
	// Warn is the DirOptions.Warn of OpenShards.
	Warn func(error)
}

// Shards appends traces to the newest shard of a Dir. One goroutine at a time
// may call its methods.
//
// Once Write returns, its traces survive the death of the process, and they
// are synced to disk a quarter of a second later. A Write that fails leaves
// nothing of its own behind and harms nothing before it. A shard has its final
// name only when it is whole and synced; one that a crash left unfinished is
// truncated to its last whole block and finished when the Dir is next opened.
type Shards struct {
	dir     *Dir
	ownsDir bool
	options Options
	full    chan *openShard // on their way to syncAndFinish
	stopped sync.WaitGroup

	mu      sync.Mutex
	current *openShard // nil until there is something to write
}

type openShard struct {
	*shard.Writer
	file       *os.File
	id         string
	createdAt  time.Time
	syncedSize int64 // only syncAndFinish uses it
}

// Write is how the shard's Writer reaches the file: after the last whole block, whatever a failure left there.
func (o *openShard) Write(data []byte) (int, error) { return o.file.WriteAt(data, o.Mark().Offset) }

// NewShards returns a writer to dir, which the caller closes after it.
func NewShards(dir *Dir, options Options) *Shards {
	s := &Shards{dir: dir, options: options, full: make(chan *openShard, maxFullShards)}
	s.stopped.Go(s.syncAndFinish)
	return s
}

// OpenShards is OpenDir and NewShards, for a directory that is not published. Close closes both.
func OpenShards(path string, options Options) (*Shards, error) {
	dir, err := OpenDir(path, DirOptions{Warn: options.Warn})
	if err != nil {
		return nil, err
	}
	s := NewShards(dir, options)
	s.ownsDir = true
	return s, nil
}

// Write stores all of the traces or none. Each must pass Check.
func (s *Shards) Write(traces []trace.Trace) error {
	return s.Encode(traces)()
}

// Encode does the costly half of a Write, on any goroutine, and returns the other.
func (s *Shards) Encode(traces []trace.Trace) trace.Commit {
	return shard.Encode(traces, s.write)
}

// Sync returns once all that was written is on the disk.
func (s *Shards) Sync() error {
	if err := s.dir.SyncOpenShards(); err != nil {
		return describeError(s.dir.path, err)
	}
	return nil
}

func (s *Shards) write(blocks shard.Blocks) error {
	if blocks.Traces == 0 {
		return nil
	}
	if o := s.take(s.isDisplaced); o != nil {
		s.full <- o
	}
	if err := s.append(blocks); err != nil {
		return describeError(s.dir.path, err)
	}
	if o := s.take(func(o *openShard) bool { return o.Mark().Offset >= s.options.MaxSize }); o != nil {
		s.full <- o
	}
	return nil
}

// isDisplaced reports whether o has left the directory that new traces belong in.
// Writing on would succeed, into a file that nobody looks for.
func (s *Shards) isDisplaced(o *openShard) bool {
	name := o.id + shard.OpenExt
	if info, err := os.Lstat(s.dir.path + "/" + name); err == nil && isSameFile(o.file, info) {
		return false
	}
	root := s.dir.Get(o.id).root
	if _, err := root.Lstat(name); errors.Is(err, os.ErrNotExist) {
		s.dir.warn(fmt.Errorf("%s was moved or deleted while it was being written; take only finished shards", o.file.Name()))
		return true
	}
	return s.dir.checkPath(true) != root
}

func (s *Shards) append(blocks shard.Blocks) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		file, id, err := s.dir.create()
		if err != nil {
			return err
		}
		s.current = &openShard{file: file, id: id, createdAt: time.Now()}
		s.current.Writer = shard.NewWriter(s.current)
	}
	o := s.current
	if err := o.Append(blocks); err != nil {
		if o.file.Truncate(o.Mark().Offset) != nil {
			s.current = nil
			s.abandon(o)
		}
		return err
	}
	s.dir.Update(o.id, func(entry *Shard) { entry.Size = o.Mark().Offset })
	s.dir.notify()
	return nil
}

// abandon leaves a shard to the Dir's recovery, which reads back what the file really holds.
func (s *Shards) abandon(o *openShard) {
	_ = o.file.Close()
	s.dir.Update(o.id, func(entry *Shard) { entry.Growing = false })
	s.dir.notify()
}

// take returns the current shard if it is due, and then writes no more to it.
func (s *Shards) take(isDue func(*openShard) bool) *openShard {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.current
	if o == nil || !isDue(o) {
		return nil
	}
	s.current = nil
	return o
}

// finish closes a taken shard, or failing that abandons it.
func (s *Shards) finish(o *openShard) (err error) {
	if o == nil {
		return nil
	}
	end := o.Mark()
	if end.Traces > 0 {
		if err = o.Close(); err == nil {
			err = o.file.Sync()
		}
	}
	if err == nil {
		err = s.dir.finalize(o.id, end.Offset+shard.HeaderSize, end.Traces)
	}
	if err != nil {
		s.abandon(o)
		return s.dir.describeUnfinished(o.id, err)
	}
	return o.file.Close()
}

// syncAndFinish does all the waiting for the disk, so that Write needn't. It
// returns when Close has been called and every full shard is finished.
func (s *Shards) syncAndFinish() {
	for syncs := time.Tick(syncInterval); ; {
		select {
		case o, more := <-s.full:
			if !more {
				return
			}
			s.dir.warn(s.finish(o))
		case <-syncs:
			expired := s.take(func(o *openShard) bool { return time.Since(o.createdAt) >= s.options.MaxAge })
			s.dir.warn(errors.Join(s.finish(expired), s.syncCurrent()))
		}
	}
}

func (s *Shards) syncCurrent() error {
	s.mu.Lock()
	o, size := s.current, int64(0)
	if o != nil {
		size = o.Mark().Offset
	}
	s.mu.Unlock()
	if o == nil || o.syncedSize == size {
		return nil
	}
	err := o.file.Sync()
	if err == nil && o.syncedSize == 0 {
		err = syncFile(s.dir.Get(o.id).root, ".")
	}
	if err == nil {
		o.syncedSize = size
	} else if s.take(func(current *openShard) bool { return current == o }) != nil {
		s.abandon(o)
		return s.dir.describeUnfinished(o.id, err)
	}
	return nil
}

// Close finishes the current shard. After an error the shard keeps its traces,
// and the next OpenDir finishes it.
func (s *Shards) Close() error {
	close(s.full)
	s.stopped.Wait()
	err := errors.Join(s.dir.recoverShards(), s.finish(s.take(func(*openShard) bool { return true })))
	if s.ownsDir {
		err = errors.Join(err, s.dir.Close())
	}
	return err
}
