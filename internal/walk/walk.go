// Package walk has the loops that use many cores. Most work through a
// trace.Reader while keeping the order of its traces.
package walk

import (
	"context"

	"github.com/cellshift/cellshift/trace"
)

// A Worker handles batches, which it may change but not keep. Whatever it does
// after its turn has come happens in the order of the input, and while no other
// Worker has its turn.
type Worker func(b *trace.Batch, turn *Turn) error

// Batches decodes r on all the cores that the process may use, and hands each
// batch to one of the Workers that newWorker makes. The error is the earliest
// in the input, however the work was shared.
//
// After an error Batches doesn't wait for a read that is blocked; closing the
// source ends it.
func Batches(ctx context.Context, r trace.Reader, newWorker func() Worker) error {
	return InOrder(ctx, r.Next, func() func(trace.Piece, *Turn) error {
		work := newWorker()
		var b trace.Batch
		return func(decode trace.Piece, turn *Turn) error {
			b.Reset()
			if err := decode(&b); err != nil {
				return err
			}
			done := b.Done
			if err := work(&b, turn); err != nil || done == nil {
				return err
			}
			if err := turn.Wait(); err != nil {
				return err
			}
			done(nil)
			return nil
		}
	})
}

// Each calls visit on every trace of r in order, while other cores decode. The
// trace is valid only during the call.
func Each(ctx context.Context, r trace.Reader, visit func(*trace.Trace) error) error {
	return Batches(ctx, r, func() Worker {
		return func(b *trace.Batch, turn *Turn) error {
			err := turn.Wait()
			for i := 0; i < len(b.Traces) && err == nil; i++ {
				err = visit(&b.Traces[i])
			}
			return err
		}
	})
}

// Map calls the functions that newFunc makes, one to a goroutine, on every
// trace of r, and hands their results to collect in the order of the input.
// The trace is valid until its result is collected.
func Map[T any](ctx context.Context, r trace.Reader, newFunc func() func(*trace.Trace) (T, error), collect func(T) error) error {
	return Batches(ctx, r, func() Worker {
		f := newFunc()
		var results []T
		return func(b *trace.Batch, turn *Turn) error {
			results = results[:0]
			for i := range b.Traces {
				result, err := f(&b.Traces[i])
				if err != nil {
					return err
				}
				results = append(results, result)
			}
			err := turn.Wait()
			for i := 0; i < len(results) && err == nil; i++ {
				err = collect(results[i])
			}
			return err
		}
	})
}
