package pipeline

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/trace"
)

// NoteRepeated counts the traces that Merge drops.
const NoteRepeated = "traces dropped for repeating an earlier one"

// Merge writes the traces of the sources to one output, in order. A trace with the id and the content of an
// earlier one is dropped and counted. The same id with other content is an error.
func Merge(ctx context.Context, sources []Source, to Destination) (total Counts, err error) {
	out, err := Create(to.Name, to.Options)
	if err != nil {
		return total, err
	}
	defer out.Abort()
	counter := NewCountingOutput(out, to.Name, to.Options)

	unique := &uniqueReader{seen: map[idDigest]seenTrace{}, notes: to.Options.Notes}
	for _, source := range sources {
		// A filter may leave nothing of one input. The counter fails if it leaves nothing of all.
		source.Options.MayKeepNone = true
		err := source.Read(ctx, func(in *Input) error {
			unique.start(in, describeInput(source.Name))
			_, err := Run(ctx, unique, to.WithTrim(counter), Copy)
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return Counts{TracesIn: unique.readCount, TracesOut: counter.Traces, CellsOut: counter.Cells}, counter.Close()
}

// A uniqueReader leaves out the traces that it has seen before, in this input or an earlier one.
type uniqueReader struct {
	input trace.Reader
	names []string // of the inputs so far
	notes *trace.Notes

	// Pieces are decoded on any core, and then use seen and readCount in their order.
	previousDone chan struct{}
	seen         map[idDigest]seenTrace
	readCount    int64
}

type seenTrace struct {
	content uint64 // a hash of its record
	input   uint32 // an index into names
}

func (u *uniqueReader) start(input trace.Reader, name string) {
	u.input, u.names, u.previousDone = input, append(u.names, name), make(chan struct{})
	close(u.previousDone)
}

// Next implements trace.Reader.
func (u *uniqueReader) Next() (trace.Piece, error) {
	piece, err := u.input.Next()
	if err != nil {
		return nil, err
	}
	previousDone, done := u.previousDone, make(chan struct{})
	u.previousDone = done
	return func(b *trace.Batch) error {
		defer close(done)
		err := piece(b)
		ids, contents := digestTraces(b.Traces)
		<-previousDone
		if err != nil {
			return err
		}
		return u.dropRepeated(b, ids, contents)
	}, nil
}

func digestTraces(traces []trace.Trace) (ids []idDigest, contents []uint64) {
	var record []byte
	for i := range traces {
		t := &traces[i]
		record = trace.AppendRecord(record[:0], t)
		// An id that is only a file's name or a row's number identifies a trace together with its origin.
		ids, contents = append(ids, digestID(t.ID+"\x00"+t.Origin)), append(contents, xxhash.Sum64(record))
	}
	return ids, contents
}

func (u *uniqueReader) dropRepeated(b *trace.Batch, ids []idDigest, contents []uint64) error {
	input, kept := len(u.names)-1, b.Traces[:0]
	for i, t := range b.Traces {
		earlier, repeated := u.seen[ids[i]]
		if repeated && earlier.content != contents[i] {
			return fmt.Errorf("%s: trace %q differs from the trace with that id in %s, so the two can't be in one set",
				u.names[input], t.ID, u.names[earlier.input])
		}
		if !repeated {
			u.seen[ids[i]] = seenTrace{contents[i], uint32(input)}
			kept = append(kept, t)
		}
	}
	u.readCount += int64(len(b.Traces))
	u.notes.Add(NoteRepeated, len(b.Traces)-len(kept))
	b.Traces = kept
	return nil
}
