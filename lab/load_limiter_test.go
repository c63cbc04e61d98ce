package lab

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

// countConcurrentLoads passes loads of ten seconds each through a limiter, on a CPU that is full past so many, and returns the maxCount
// that ran together. Time is simulated.
func countConcurrentLoads(t *testing.T, config Config, capacity int64) (maxCount int64) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		var waits torlab.Waits
		l := newLoadLimiter(config, func() torlab.Waits {
			waits.Wakes++
			if running.Load() > capacity {
				waits.Total += 20 * maxSchedulerDelay
			}
			return waits
		})
		ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
		defer stop()
		var clients sync.WaitGroup
		var mu sync.Mutex
		load := func() error {
			mu.Lock()
			maxCount = max(maxCount, running.Add(1))
			mu.Unlock()
			sleep(ctx, 10*time.Second)
			running.Add(-1)
			return ctx.Err()
		}
		for range 200 {
			clients.Go(func() {
				for l.pass(ctx, load) == nil {
					continue
				}
			})
		}
		l.watch(ctx)
		clients.Wait()
	})
	return maxCount
}

func TestLoadLimiterFollowsCPULoad(t *testing.T) {
	cores := int64(runtime.GOMAXPROCS(0))
	if maxCount := countConcurrentLoads(t, Config{}, 1000); maxCount != 200 {
		t.Errorf("only %d loads ran on an idle CPU", maxCount)
	}
	if maxCount := countConcurrentLoads(t, Config{}, cores+5); maxCount != cores+6 {
		t.Errorf("%d loads ran where there is room for %d", maxCount, cores+5)
	}
	if maxCount := countConcurrentLoads(t, Config{}, -1); maxCount != cores {
		t.Errorf("%d loads ran on %d cores that others fill", maxCount, cores)
	}
	if maxCount := countConcurrentLoads(t, Config{Parallel: 200}, -1); maxCount != 200 {
		t.Errorf("%d loads ran where 200 were asked for", maxCount)
	}
}
