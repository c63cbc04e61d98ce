// Package work spreads a long computation over the cores, ends it when its
// context does, and keeps count of how much of it is done.
package work

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/walk"
)

// TotalUnits is what a task's counter has gained when all of it is done.
const TotalUnits = 1 << 40

// A Task is a part of a computation.
type Task struct {
	ctx   context.Context
	add   func(done int64)
	units float64
}

// New returns the whole of a computation, whose progress is added to done.
func New(ctx context.Context, done *atomic.Int64) Task {
	return Task{ctx, func(n int64) { done.Add(n) }, TotalUnits}
}

// Reporting returns the whole of a computation that tells progress, unless it is nil, what fraction is done.
func Reporting(ctx context.Context, progress func(fraction float64)) Task {
	var done atomic.Int64
	if progress == nil {
		return New(ctx, &done)
	}
	return Task{ctx, func(n int64) { progress(float64(done.Add(n)) / TotalUnits) }, TotalUnits}
}

// Part returns the given fraction of t.
func (t Task) Part(fraction float64) Task { return Task{t.ctx, t.add, t.units * fraction} }

// Done counts t as done.
func (t Task) Done() { t.add(int64(t.units)) }

// Delegate returns the context and the progress function for code that does t without knowing of tasks.
func (t Task) Delegate() (context.Context, func(fraction float64)) {
	var counted atomic.Int64
	return t.ctx, func(fraction float64) {
		done := int64(t.units * fraction)
		t.add(done - counted.Swap(done))
	}
}

// Err is not nil once the computation should be given up.
func (t Task) Err() error { return t.ctx.Err() }

// Each runs steps 0 to n-1 on all cores, which completes t. Each goroutine
// gets its step function from newWorker, so that it can keep scratch space.
func (t Task) Each(n int, newWorker func() (step func(i int))) error {
	one := t.Part(1 / float64(n))
	err := walk.Steps(n, func() func(int) error {
		step := newWorker()
		return func(i int) error {
			if err := t.Err(); err != nil {
				return err
			}
			step(i)
			one.Done()
			return nil
		}
	})
	return cmp.Or(err, t.Err())
}
