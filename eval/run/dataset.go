package run

import (
	"context"
	"encoding/json"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// BuildDataset writes a data set of in's traces to the directory that out names, and
// returns its record. If pair isn't empty, it names a set with the same ids,
// whose traces go to parts of their own. The directory appears only when it is whole.
func BuildDataset(
	ctx context.Context, in pipeline.Source, pair string, out pipeline.Destination, opt dataset.Options,
) (*dataset.Record, error) {
	job := out.Options.Job
	dir, err := job.CreateDir(out.Name, output.Dataset)
	if err != nil {
		return nil, err
	}
	defer dir.Abort()

	// WFlib takes a gap in a file's class numbers for a fault.
	opt.EveryPart = opt.EveryPart || out.Options.Format == "npz"
	b := &datasetBuilder{opt: opt, out: out, dir: dir.Path, record: dataset.Record{Seed: opt.Seed}}
	if job != nil {
		b.record.Version, b.record.Command = job.Made.Version, job.Made.Command
	}
	err = b.indexInput(ctx, in, func(own indexedInput) error {
		if pair == "" {
			return b.writeParts(ctx, own, indexedInput{})
		}
		return b.indexInput(ctx, in.Beside(pair), func(paired indexedInput) error { return b.writeParts(ctx, own, paired) })
	})
	if err != nil {
		return nil, err
	}

	b.record.Notes = out.Options.Notes.Counts()
	text, _ := json.MarshalIndent(&b.record, "", "  ") // every field can be marshalled
	if err := job.WriteFile(filepath.Join(dir.Path, dataset.RecordName), append(text, '\n')); err != nil {
		return nil, err
	}
	return &b.record, dir.Commit()
}

type datasetBuilder struct {
	opt    dataset.Options
	out    pipeline.Destination
	dir    string // where the parts are written
	record dataset.Record
}

// An indexedInput is an input after its first pass.
type indexedInput struct {
	index  *dataset.TraceIndex
	source pipeline.Source // for the second
}

// indexInput makes the first pass over an input and records it. The indexedInput lasts until then returns.
func (b *datasetBuilder) indexInput(ctx context.Context, given pipeline.Source, then func(indexedInput) error) error {
	return given.Twice(ctx, func(source pipeline.Source) error {
		input := dataset.Input{Name: provenance.Redact(given.Name)}
		var index *dataset.TraceIndex
		err := source.Read(ctx, func(in *pipeline.Input) error {
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() (err error) {
				index, err = dataset.IndexTraces(ctx, in)
				return err
			})
			if !given.IsPipe() {
				group.Go(func() (err error) {
					input.SHA256, err = dataset.HashFiles(ctx, given.Name)
					return err
				})
			}
			return group.Wait()
		})
		if err != nil {
			return err
		}

		input.Traces, input.TracesSHA256 = index.Len(), index.Digest
		b.record.Inputs = append(b.record.Inputs, input)
		return then(indexedInput{index, source.Unnoted()})
	})
}

// writeParts is given a paired indexedInput with no index if there is none.
func (b *datasetBuilder) writeParts(ctx context.Context, own, paired indexedInput) error {
	if paired.index != nil {
		b.opt.Pair = paired.index
	}
	plan, err := own.index.Plan(b.opt, b.out.Options.Notes)
	if err != nil {
		return err
	}
	b.record.Labels = plan.Labels
	b.out.Options.NPZ.Classes = plan.Labels

	err = b.writeInput(ctx, plan, "", own.source, plan.Write)
	if err != nil || paired.index == nil {
		return err
	}
	return b.writeInput(ctx, plan, "-pair", paired.source, plan.WritePair)
}

// A partWriter is Plan.Write or Plan.WritePair.
type partWriter func(context.Context, trace.Reader, []trace.Writer) error

func (b *datasetBuilder) writeInput(
	ctx context.Context, plan *dataset.Plan, suffix string, source pipeline.Source, writeParts partWriter,
) error {
	var writers []trace.Writer
	for i, part := range b.opt.Parts {
		name := part.Name + suffix + pipeline.Ending(b.out.Options.Format)
		out, err := pipeline.Create(filepath.Join(b.dir, name), b.out.Options)
		if err != nil {
			return err
		}
		defer out.Abort()
		writers = append(writers, pipeline.Destination{Name: name, Options: b.out.Options, FromBegin: b.out.FromBegin}.WithTrim(out))
		b.record.Parts = append(b.record.Parts, plan.Describe(i, name))
	}

	err := source.Read(ctx, func(in *pipeline.Input) error { return writeParts(ctx, in, writers) })
	if err != nil {
		return err
	}
	for _, w := range writers {
		if err := w.Close(); err != nil {
			return err
		}
	}
	return nil
}
