package dataset

import (
	"context"
	"errors"
	"sync"

	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

var errChanged = errors.New("the input changed while it was being read; copy it with convert first")

// Write reads the index's traces from r again, and gives each to its part's
// writer, in the order of the input. It doesn't close the writers.
func (p *Plan) Write(ctx context.Context, r trace.Reader, writers []trace.Writer) error {
	return p.write(ctx, r, writers, p.index, func(i int) (uint32, bool) { return uint32(i), true })
}

// WritePair is Write for the traces of Options.Pair, each of which gets the
// part and the label of the trace with its id.
func (p *Plan) WritePair(ctx context.Context, r trace.Reader, writers []trace.Writer) error {
	byID, err := p.index.byID()
	if err != nil {
		return err
	}
	return p.write(ctx, r, writers, p.opt.Pair, func(i int) (uint32, bool) {
		entry, ok := byID[p.opt.Pair.entries[i].id]
		return entry, ok
	})
}

func (p *Plan) write(ctx context.Context, r trace.Reader, writers []trace.Writer, of *TraceIndex, entryOf func(int) (uint32, bool)) error {
	numbered, read := &numberedReader{r: r, next: make(chan int, 1)}, 0
	numbered.next <- 0
	err := walk.Batches(ctx, numbered, func() walk.Worker {
		parts, commits := make([][]trace.Trace, len(writers)), make([]trace.Commit, len(writers))
		return func(b *trace.Batch, turn *walk.Turn) (err error) {
			first, _ := numbered.firsts.Load(b)
			for n, t := range b.Traces {
				i := first.(int) + n
				if i >= of.Len() || of.entries[i].id != idKey(t.ID) {
					return errChanged
				}
				if e, ok := entryOf(i); ok && p.part[e] != none {
					label := p.index.entries[e].label
					t.Label = p.index.labels[label]
					if p.background[label] {
						t.MakeBackground()
					}
					parts[p.part[e]] = append(parts[p.part[e]], t)
				}
			}
			commits = commits[:0]
			for i, traces := range parts {
				parts[i] = traces[:0]
				if len(traces) > 0 {
					commit, err := writers[i].Encode(traces)
					if err != nil {
						return err
					}
					commits = append(commits, commit)
				}
			}
			if err = turn.Wait(); err == nil {
				read += len(b.Traces)
			}
			for i := 0; i < len(commits) && err == nil; i++ {
				err = commits[i]()
			}
			return err
		}
	})
	if err == nil && read != of.Len() {
		return errChanged
	}
	return err
}

// A numberedReader finds where each batch starts in the input as soon as the
// pieces before it are decoded, which is well before its turn to be written.
type numberedReader struct {
	r      trace.Reader
	next   chan int // gets the number of the next piece's first trace
	firsts sync.Map // from each batch to the number of its first trace
}

func (n *numberedReader) Next() (trace.Piece, error) {
	piece, err := n.r.Next()
	if err != nil {
		return nil, err
	}
	own, next := n.next, make(chan int, 1)
	n.next = next
	return func(b *trace.Batch) error {
		err := piece(b)
		first := <-own
		next <- first + len(b.Traces)
		n.firsts.Store(b, first)
		return err
	}, nil
}
