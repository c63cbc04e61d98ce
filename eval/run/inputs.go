// Package run connects the packages of eval to files and streams. Each of its functions opens the
// inputs of one command, runs it, and writes its outputs. No other package of eval imports pipeline.
package run

import (
	"context"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// newTraceInput returns the input of that name, whose traces come from source.
func newTraceInput(name string, source pipeline.Source) compare.Input {
	later := source.Unnoted()
	later.Watch = nil
	read := func(ctx context.Context, isFirstPass bool, use func(trace.Reader) error) error {
		pass := later
		if isFirstPass {
			pass = source
		}
		return pass.Read(ctx, func(in *pipeline.Input) error { return use(in) })
	}
	return compare.Input{Name: provenance.Redact(name), ReadTraces: read}
}

// withRereadableInputs appends an input for each source, and calls use while all can be read repeatedly.
func withRereadableInputs(ctx context.Context, sources []pipeline.Source, inputs []compare.Input, use func([]compare.Input) error) error {
	if len(sources) == 0 {
		return use(inputs)
	}
	return sources[0].Twice(ctx, func(source pipeline.Source) error {
		return withRereadableInputs(ctx, sources[1:], append(inputs, newTraceInput(sources[0].Name, source)), use)
	})
}
