package trace

import (
	"errors"
	"io"
	"iter"
)

// A Reader cuts a source into pieces. Cutting is cheap and in order; decoding,
// the costly part, is left to each Piece so that it can run on any core.
type Reader interface {
	// Next returns the next piece, or io.EOF after the last.
	Next() (Piece, error)
}

// A Piece adds its traces to a batch. Call it once, on any goroutine.
type Piece func(*Batch) error

// A Writer stores traces. Encoding, the costly part, can run on many cores,
// and the order of the traces is the order in which the commits are called.
type Writer interface {
	// Encode is safe for concurrent use and keeps no reference to traces or
	// their cells. Every trace must pass Check.
	Encode(traces []Trace) (Commit, error)
	// Close completes the output. It doesn't close the underlying file.
	Close() error
}

// A Commit appends encoded traces to the output. Call it once, and never at
// the same time as another of the same Writer.
type Commit func() error

// All yields each trace of r, on one core. A trace and its cells are valid
// until the next is yielded. An error ends the sequence. The traces that the
// loop has moved past are reported to Batch.Done.
func All(r Reader) iter.Seq2[*Trace, error] {
	return func(yield func(*Trace, error) bool) {
		var b Batch
		for {
			piece, err := r.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			b.Reset()
			if err == nil {
				err = piece(&b)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			unfinished := b.Traces
			for len(unfinished) > 0 && yield(&unfinished[0], nil) {
				unfinished = unfinished[1:]
			}
			if b.Done != nil {
				b.Done(unfinished)
			}
			if len(unfinished) > 0 {
				return
			}
		}
	}
}

// ReadAll returns every trace of r, each with cells of its own. With an error,
// it returns the traces of the pieces before it.
func ReadAll(r Reader) ([]Trace, error) {
	var traces []Trace
	for t, err := range All(r) {
		if err != nil {
			return traces, err
		}
		traces = append(traces, t.Clone())
	}
	return traces, nil
}

// Clone returns a copy of t with cells of its own.
func (t *Trace) Clone() Trace {
	c := *t
	c.Cells = append([]Cell{}, t.Cells...)
	return c
}

// Write encodes and commits traces in one step.
func Write(w Writer, traces []Trace) error {
	commit, err := w.Encode(traces)
	if err != nil {
		return err
	}
	return commit()
}

// A Slice is a Reader of traces in memory. Each piece holds copies, so the
// traces are never changed.
type Slice []Trace

// Next implements Reader. It shortens s.
func (s *Slice) Next() (Piece, error) {
	n := 0
	for cells := 0; n < len(*s) && cells < BatchCells; n++ {
		cells += 1 + len((*s)[n].Cells)
	}
	if n == 0 {
		return nil, io.EOF
	}
	traces := (*s)[:n]
	*s = (*s)[n:]
	return func(b *Batch) error {
		for _, t := range traces {
			t.Cells = append(b.Alloc(len(t.Cells))[:0], t.Cells...)
			b.Add(t)
		}
		return nil
	}, nil
}
