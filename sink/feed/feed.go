// Package feed publishes a directory of shards to a NATS stream, and deletes
// the shards that the stream has stored.
//
// Each shard goes from sink.Pending to sink.Acked to sink.Stored. Whenever the
// stream turns out to lack a shard's messages, the shard is Pending again. A
// Pending shard that is not in the directory is a loss.
package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
)

// The kinds of loss that a Feed reports.
const (
	MissingShard = "missing_shard" // a shard left the directory, and the stream does not have all of it
	PartialShard = "partial_shard" // a shard is damaged, or holds a trace that is too large
	UnsafeStream = "unsafe_stream" // the stream's settings became unsafe after it had taken traces
)

// Options adjusts a Feed. Its functions are called from any goroutine.
type Options struct {
	Capacity stream.Capacity
	Body     stream.Body
	// ServerSync is how long the server may take to sync what it has acknowledged.
	ServerSync time.Duration
	// Delete removes each Stored shard once it is KeepFor old, or sooner while
	// BytesToFree, if set, is positive.
	Delete      bool
	KeepFor     time.Duration
	BytesToFree func() int64
	// OnStatus receives nil when the stream is reached, and each failure on the way.
	OnStatus func(error)
	// OnLoss receives a kind of loss and the ids of its shards, before the Dir records it.
	OnLoss func(kind string, shardIDs []string)
	// Warn receives other failures.
	Warn func(error)
}

// Stats says how a Feed is doing.
type Stats struct {
	Connected      bool   // the stream is taking traces
	Err            error  // if it is not, why
	Published      uint64 // messages acknowledged since the start
	Oversized      uint64 // traces too large to publish; their shards are kept
	Partial        uint64 // shards that were not published whole, for such a trace or for damage
	Missing        uint64 // shards that became Lost
	Backlog        int64  // bytes of shards not yet acknowledged
	MaxMessageSize int    // the stream's limit; 0 until it has been reached
}

// A Feed publishes the Pending shards of a Dir in order, and follows the newest
// as it grows. It retries after every failure, and never blocks the writer.
// After a crash it sends the last second's traces again, under the same ids.
type Feed struct {
	dir     *sink.Dir
	to      stream.Address
	options Options
	wake    chan struct{}
	closing chan struct{} // closed when no more will be written
	ended   chan struct{} // closed when run has returned
	stop    context.CancelFunc
	stopped sync.WaitGroup

	// Only run uses these.
	unsynced        []ack  // oldest first
	checkedFirstSeq uint64 // the stream's FirstSeq when purged shards were last looked for

	lossMu sync.Mutex // keeps a missing shard from being reported twice

	mu      sync.Mutex
	stats   Stats
	opened  map[string]bool // the Pending shards that the sender has opened, which need no name
	restart func()          // makes run start again from the first Pending shard
}

// Start starts publishing dir, which must have been opened with Publish set.
func Start(dir *sink.Dir, to stream.Address, options Options) *Feed {
	f := &Feed{
		dir: dir, to: to, options: options, opened: map[string]bool{}, restart: func() {},
		wake: make(chan struct{}, 1), closing: make(chan struct{}), ended: make(chan struct{}),
	}
	f.resume()
	var ctx context.Context
	ctx, f.stop = context.WithCancel(context.Background())
	go f.run(ctx)
	f.stopped.Go(f.maintain)
	return f
}

// Stats may be called at any time, from any goroutine.
func (f *Feed) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	stats := f.stats
	stats.Backlog = f.dir.Usage().Backlog
	return stats
}

// Close publishes what is left until ctx ends. It reports whether the stream has everything.
func (f *Feed) Close(ctx context.Context) (complete bool) {
	close(f.closing)
	f.wakeSender()
	select {
	case <-f.ended:
	case <-ctx.Done():
	}
	f.stop()
	f.stopped.Wait()
	return f.Stats().Backlog == 0
}

func (f *Feed) wakeSender() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// maintain passes on the Dir's changes, and looks over all shards at intervals and at the end.
func (f *Feed) maintain() {
	for passes := time.After(0); ; {
		select {
		case <-f.dir.Changed():
			f.wakeSender()
		case <-passes:
			f.findMissing()
			f.deleteExpired()
			passes = time.After(f.dir.ScanInterval())
		case <-f.ended:
			f.findMissing()
			f.deleteExpired()
			return
		}
	}
}

func (f *Feed) setStatus(err error) {
	if err != nil {
		// A server that restarts may not have synced what it had, so the wait starts again.
		for i := range f.unsynced {
			f.unsynced[i].verifiedAt = time.Time{}
		}
	}
	f.mu.Lock()
	f.stats.Connected, f.stats.Err = err == nil, err
	f.mu.Unlock()
	f.options.OnStatus(err)
}

func (f *Feed) run(ctx context.Context) {
	defer close(f.ended)
	var backoff stream.Backoff
	for ctx.Err() == nil {
		attempt, cancel := context.WithCancel(ctx)
		f.mu.Lock()
		f.restart = cancel
		f.mu.Unlock()
		err := f.send(attempt, cancel)
		isCancelled := attempt.Err() != nil
		cancel()
		f.mu.Lock()
		clear(f.opened)
		f.mu.Unlock()
		switch {
		case isCancelled:
		case err == nil:
			return
		case errors.Is(err, stream.ErrAckedMessagesLost):
			f.setStatus(err)
			f.options.Warn(fmt.Errorf("%w; publishing them again from the shards", err))
			header := f.dir.Header()
			f.rewind(header.Acked == header.Durable)
		default:
			if stream.IsUnsafeConfig(err) && !stream.IsUnsafeConfig(f.Stats().Err) {
				if f.dir.Header().Acked.Seq > 0 {
					f.options.OnLoss(UnsafeStream, nil)
				}
				f.rewind(false)
			}
			f.setStatus(err)
			_ = backoff.Wait(ctx, err, 0) // it fails only when ctx ends
		}
	}
}
