package pipeline

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/trace"
)

// A syncer is an Output that stores as it goes. Any other is stored by Close.
type syncer interface {
	// Sync returns once all that was committed would survive a crash. It may
	// be called during a commit.
	Sync() error
}

// Transfer is Run from an Input to w, which is out or writes to it. It closes
// out, and acknowledges a durable stream's messages once their results are stored, and no sooner.
func Transfer(ctx context.Context, in *Input, out Output, w trace.Writer, newStage func() Stage) (Counts, error) {
	return transfer(ctx, in, out, w, newStage, out.Close)
}

// transfer takes out as Create returned it, since a wrapper would hide its Sync.
func transfer(ctx context.Context, in *Input, out Output, w trace.Writer, newStage func() Stage, closeOut func() error) (Counts, error) {
	live, isLive := out.(syncer)
	isLive = isLive && in.stream != nil && (in.opt.Stream.Follow || in.opt.Stream.Durable != "")
	if isLive {
		in.stream.AcknowledgeContinuously(live.Sync)
	}
	counts, err := Run(ctx, in, w, newStage)
	if err == nil {
		return counts, in.Finish(ctx, closeOut)
	}
	if isLive {
		// Stored results remain, so their messages should not be redelivered.
		_ = in.Finish(ctx, live.Sync)
	}
	return counts, err
}

// Finish calls store, which may be nil. If the input is a stream with Durable, it then
// acknowledges the traces that have been processed. See stream.Reader.Finish.
func (in *Input) Finish(ctx context.Context, store func() error) error {
	if in.stream != nil {
		return in.stream.Finish(ctx, store)
	}
	if store == nil {
		return nil
	}
	return store()
}

// createLive starts the outputs that show traces before Close: a stream, and
// for a durable worker a directory or standard output. It returns nil for any other.
func createLive(name string, opt WriteOptions) (Output, error) {
	if IsStream(name) {
		return createStream(name, opt)
	}
	switch format, err := chooseFormat(opt.Format, name); {
	case err != nil || opt.Stream.Durable == "":
	case name == Stdio && (format == nil || format == jsonlFormat):
		return syncedStdout{jsonl.NewWriter(os.Stdout)}, nil
	case (format == nil || format == shardFormat) && isDirectoryName(name):
		o := new(growingDirectory)
		o.shards, err = sink.OpenShards(name, sink.Options{MaxSize: shardSize, MaxAge: time.Hour, Warn: o.recordError})
		if err != nil {
			return nil, err
		}
		return o, nil
	}
	return nil, nil
}

type syncedStdout struct{ trace.Writer }

func (syncedStdout) Abort() {}

func (o syncedStdout) Close() error { return o.Sync() }

func (syncedStdout) Sync() error {
	// A pipe or a terminal has nothing to sync.
	if err := os.Stdout.Sync(); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// A growingDirectory adds shards to a directory as the daemon does, so that a worker
// that is killed leaves its results readable, and its next run adds to them.
type growingDirectory struct {
	shards *sink.Shards
	closed bool

	mu      sync.Mutex
	syncErr error // a failed sync invalidates all later ones
}

func (o *growingDirectory) recordError(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.syncErr = errors.Join(o.syncErr, err)
}

func (o *growingDirectory) Encode(traces []trace.Trace) (trace.Commit, error) {
	return o.shards.Encode(traces), nil
}

func (o *growingDirectory) Sync() error { return o.joinSyncError(o.shards.Sync()) }

func (o *growingDirectory) joinSyncError(err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return errors.Join(err, o.syncErr)
}

func (o *growingDirectory) Close() error {
	if o.closed {
		return nil
	}
	o.closed = true
	return o.joinSyncError(o.shards.Close())
}

func (o *growingDirectory) Abort() { _ = o.Close() }
