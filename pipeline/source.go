package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cellshift/cellshift/trace/shard"
)

// A Source is an input that a job opens for each pass over it.
type Source struct {
	Name    string
	Options ReadOptions
	// Watch is told of each pass, and returns what to call when it ends. It may be nil.
	Watch func(*Input) (stop func())
}

// Read makes one pass, in which use works through the traces.
func (s Source) Read(ctx context.Context, use func(*Input) error) error {
	in, err := s.Open(ctx)
	if err != nil {
		return err
	}
	defer in.Close()
	if s.Watch != nil {
		stop := s.Watch(in)
		defer stop()
	}
	return use(in)
}

// Open gives up when ctx ends. To open a pipe is to wait for its first bytes,
// which nothing can interrupt, so that wait is left behind.
func (s Source) Open(ctx context.Context) (*Input, error) {
	var in *Input
	opened := make(chan error, 1)
	go func() {
		var err error
		in, err = Open(s.Name, s.Options)
		opened <- err
	}()
	select {
	case err := <-opened:
		return in, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Unnoted returns s for a further pass, so that what it leaves out is counted only once.
func (s Source) Unnoted() Source {
	s.Options.Notes = nil
	return s
}

// Beside returns a further input of the same job, which only Filter.FromBegin applies to.
func (s Source) Beside(name string) Source {
	s.Name = name
	s.Options = s.Options.Second()
	s.Options.Filter = Filter{FromBegin: s.Options.Filter.FromBegin}
	return s
}

// IsPipe reports whether s can be read only once, or may differ the second time.
func (s Source) IsPipe() bool {
	if s.Name == Stdio || IsStream(s.Name) {
		return true
	}
	info, err := os.Stat(s.Name)
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice|fs.ModeSocket) != 0
}

// Twice gives use a Source of s's traces that can be read again and again: s
// itself or, for a pipe, a private copy that lasts until use returns.
func (s Source) Twice(ctx context.Context, use func(Source) error) error {
	if !s.IsPipe() {
		return use(s)
	}
	return s.spool(ctx, "", Copy, use)
}

// spool passes the traces of s through a stage into a temporary shard in dir, and gives use that shard as a Source.
// The file has no name, so that only this process can read it, and it can't be left behind.
func (s Source) spool(ctx context.Context, dir string, newStage func() Stage, use func(Source) error) error {
	file, err := os.CreateTemp(dir, ".cellshift-spool-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}

	err = s.Read(ctx, func(in *Input) error {
		w := shard.NewWriter(file)
		_, err := Run(ctx, in, w, newStage)
		return errors.Join(err, w.Close())
	})
	if err != nil {
		return err
	}
	// The pass that wrote the file has counted what there is to count.
	spooled := s.Beside(fmt.Sprintf("/proc/self/fd/%d", file.Fd())).Unnoted()
	spooled.Options.Format, spooled.Options.Parents = shardFormat.name, nil
	return use(spooled)
}
