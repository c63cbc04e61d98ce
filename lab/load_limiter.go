package lab

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

// Without Config.Parallel, each core gets so many clients. The limiter decides how many of them load at a time.
const (
	steadyClients  = 8
	busyClients    = 16 // their loads wait longer
	firefoxClients = 3  // each takes seconds of CPU to start
)

// clients returns the most loads that can run at a time.
func (c Config) clients() int {
	if c.Parallel > 0 {
		return min(c.Parallel, c.Total())
	}
	perCore := steadyClients
	switch {
	case c.Firefox:
		perCore = firefoxClients
	case c.Network == Busy:
		perCore = busyClients
	}
	return min(perCore*runtime.GOMAXPROCS(0), MaxParallel, c.Total())
}

const (
	// turnInterval spaces the starts, so that a load's cost begins to show before the next is let in.
	turnInterval = 40 * time.Millisecond
	// recentTurns is how many intervals the limiter looks back over.
	recentTurns = 12
	// maxSchedulerDelay is the most that a relay may wait for a core, on average, each time it is woken.
	// A round trip wakes about twelve relays and links.
	maxSchedulerDelay = 500 * time.Microsecond
)

// A loadLimiter keeps a full CPU from adding to the RTTs. It lets loads start only while the relays get a core promptly.
type loadLimiter struct {
	always int                 // so many loads may run however full it is, since other programs may be the cause
	waits  func() torlab.Waits // so far, of the relays that every load passes
	turns  chan struct{}       // a load starts by taking one

	running atomic.Int64
}

func newLoadLimiter(config Config, waits func() torlab.Waits) *loadLimiter {
	return &loadLimiter{always: cmp.Or(config.Parallel, runtime.GOMAXPROCS(0)), waits: waits, turns: make(chan struct{})}
}

// watch gives out turns until the context ends.
func (l *loadLimiter) watch(ctx context.Context) {
	history := slices.Repeat([]torlab.Waits{l.waits()}, recentTurns)
	for ctx.Err() == nil {
		now := l.waits()
		l.offerTurn(now.MeanSince(history[0]))
		history = append(history[1:], now)
		sleep(ctx, turnInterval)
	}
}

// offerTurn lets one waiting load start, if there is room.
func (l *loadLimiter) offerTurn(schedulerDelay time.Duration) {
	if schedulerDelay > maxSchedulerDelay && l.running.Load() >= int64(l.always) {
		return
	}
	select {
	case l.turns <- struct{}{}:
		l.running.Add(1)
	default:
	}
}

// pass runs a load when its turn comes.
func (l *loadLimiter) pass(ctx context.Context, load func() error) error {
	select {
	case <-l.turns:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer l.running.Add(-1)
	return load()
}
