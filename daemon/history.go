package daemon

import (
	"sync"
	"time"

	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/sink"
)

// lossLogInterval is the least time between two log lines about one kind of loss.
const lossLogInterval = time.Minute

// getWallTime is a variable so that tests can step the clock.
var getWallTime = time.Now

// A tracker turns the counts of one run into a history that outlasts it.
type tracker struct {
	dir *sink.Dir // whose state file holds the history
	log *logger

	mu             sync.Mutex
	history        *status.History
	publishedCount uint64            // of this run's traces, those in the history
	counted        map[string]uint64 // and of its losses
	unlogged       map[string]uint64
	loggedAt       map[string]time.Time
}

func newTracker(dir *sink.Dir, log *logger) *tracker {
	return &tracker{
		dir: dir, log: log, history: status.LoadHistory(dir.Header()),
		counted: map[string]uint64{}, unlogged: map[string]uint64{}, loggedAt: map[string]time.Time{},
	}
}

// update calls change, and leaves the result for the directory's next Save.
func (t *tracker) update(change func(h *status.History, now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.history, t.dir.Now())
	t.history.Store(t.dir)
}

// save is update for a change that must be on the disk before the caller goes on.
func (t *tracker) save(change func(h *status.History, now time.Time)) {
	t.update(change)
	if err := t.dir.Save(); err != nil {
		t.log.logErrorThrottled("a restart would forget the latest losses", err)
	}
}

// addLoss saves a loss that no counter of Stats holds.
func (t *tracker) addLoss(kind string, count uint64) {
	t.save(func(h *status.History, now time.Time) {
		h.AddLoss(kind, count, now)
		t.unlogged[kind] += count
	})
}

// addStats takes in what s has added.
func (t *tracker) addStats(s Stats) {
	counts := s.countLosses()
	t.update(func(h *status.History, now time.Time) {
		for _, kind := range status.LossKinds {
			if count, before := counts[kind.Name], t.counted[kind.Name]; count > before {
				h.AddLoss(kind.Name, count-before, now)
				t.counted[kind.Name] = count
				t.unlogged[kind.Name] += count - before
			}
		}
		if s.Published > t.publishedCount {
			h.AddTraces(s.Published-t.publishedCount, now)
			t.publishedCount = s.Published
		}
		h.Tor = s.torSnapshot
		h.Expire(now)
	})
}

// logLosses logs each kind that has grown, unless it was logged within interval.
func (t *tracker) logLosses(interval time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kind := range status.LossKinds {
		if count := t.unlogged[kind.Name]; count > 0 && time.Since(t.loggedAt[kind.Name]) >= interval {
			t.log.Warn(kind.Problem+"; "+kind.Fix, "loss", kind.Name, "count", count)
			t.unlogged[kind.Name], t.loggedAt[kind.Name] = 0, time.Now()
		}
	}
}
