package pipeline

import (
	"context"
	"path/filepath"
)

// A Destination is an output that a job has yet to create.
type Destination struct {
	Name    string
	Options WriteOptions
	// FromBegin says whether each trace is written from its first request; nil leaves that to the format.
	// It applies after the stage, since a shift takes RTTs from the set-up too.
	FromBegin *bool
}

// check fails as Create would, and leaves nothing behind.
func (d Destination) check() error {
	out, err := Create(d.Name, d.Options)
	if err != nil {
		return err
	}
	out.Abort()
	return nil
}

// scratchDir returns the directory for a temporary file that is smaller than the output, or "" for the system's.
func (d Destination) scratchDir() string {
	if d.Name == Stdio || IsStream(d.Name) {
		return ""
	}
	return filepath.Dir(filepath.Clean(d.Name))
}

// Transform runs a stage from an input to an output. The output appears only if all went well.
func Transform(ctx context.Context, from Source, to Destination, newStage func() Stage) (counts Counts, err error) {
	err = from.Read(ctx, func(in *Input) error {
		out, err := Create(to.Name, to.Options)
		if err != nil {
			return err
		}
		defer out.Abort()
		counter := NewCountingOutput(out, to.Name, to.Options)
		counts, err = counter.Transfer(ctx, in, to.WithTrim(counter), newStage)
		return err
	})
	return counts, err
}
