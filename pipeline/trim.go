package pipeline

import (
	"sync"

	"github.com/cellshift/cellshift/trace"
)

// What trimming counts.
const (
	NoteIdle             = "cells cut from before the first BEGIN"
	NoteTrimmedUnshifted = "exit traces cut unshifted (they can no longer be shifted)"
)

// WithTrim returns out, the output that d names, with each trace written from its
// first request if d.FromBegin says so or, when that is nil, if d's format does.
func (d Destination) WithTrim(out Output) Output {
	format, _ := chooseFormat(d.Options.Format, d.Name) // Create has accepted it
	isLoadFormat := format != nil && format.holdsLoads
	trims := isLoadFormat
	if d.FromBegin != nil {
		trims = *d.FromBegin
	}
	if !trims {
		return out
	}
	return trimmingOutput{Output: out, notes: d.Options.Notes, keepsCommands: !isLoadFormat}
}

// trim is trace.Trace.Trim, and counts the cells removed.
func trim(t *trace.Trace, dst []trace.Cell, notes *trace.Notes) {
	cellCount := len(t.Cells)
	t.Trim(dst)
	notes.Add(NoteIdle, cellCount-len(t.Cells))
}

// A trimmingOutput starts each trace at its first request as it writes it.
// Unlike Filter.FromBegin, it lets a stage see the whole trace.
type trimmingOutput struct {
	Output
	notes         *trace.Notes
	keepsCommands bool // whether the traces could be shifted later if they weren't trimmed
}

var batches = sync.Pool{New: func() any { return new(trace.Batch) }}

func (o trimmingOutput) Encode(traces []trace.Trace) (trace.Commit, error) {
	b := batches.Get().(*trace.Batch)
	defer batches.Put(b)
	b.Reset()
	for _, t := range traces {
		if o.keepsCommands && t.Position <= trace.Exit && trace.FirstBegin(t.Cells) > 0 {
			o.notes.Add(NoteTrimmedUnshifted, 1)
		}
		trim(&t, b.Alloc(len(t.Cells)), o.notes)
		b.Add(t)
	}
	return o.Output.Encode(b.Traces)
}
