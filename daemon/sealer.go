package daemon

import (
	"cmp"
	"context"
	secure "crypto/rand"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/collector"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/trace"
)

// flushRetryInterval is how often a sealed batch that the disk refused is offered again.
const flushRetryInterval = 10 * time.Second

// A sealer stands between the queue and the store in a study. It holds finished
// circuits in memory, and lets them through only as a shuffled batch, to sinks
// that encrypt. The accounts that the daemon shows move with those batches.
type sealer struct {
	d                *Daemon
	exit, entry      *sink.Sealed
	statsAtLastBatch atomic.Pointer[Stats]
	flushErr         atomic.Pointer[error] // why a sealed batch is waiting for the disk

	mu              sync.Mutex
	held            circuitBatch
	shuffler        *rand.Rand
	unflushed       bool   // a sealed batch is waiting for the disk
	smallBatchCount uint64 // traces dropped for being too few
	overflowCount   uint64 // traces dropped with memory full and the disk failing
}

// isAllowed reports whether circuit is what the patch sends in this mode. If it ever
// sent more, that goes no further.
func isAllowed(c *config.Config, circuit *collector.Circuit) bool {
	switch c.Tor.Mode {
	case config.Testnet:
		return true
	case config.Study:
		if !trace.IsHashed(circuit.Label) || !trace.IsHashed(circuit.Host) || circuit.Cells > config.StudyMaxCells {
			return false
		}
	}
	return circuit.Position == trace.Exit
}

// newSealer needs a store that was opened for a study.
func newSealer(d *Daemon) *sealer {
	var seed [32]byte
	_, _ = secure.Read(seed[:]) // never fails
	s := &sealer{
		d: d, exit: d.store.exit.(*sink.Sealed), entry: d.store.entry.(*sink.Sealed),
		held: newCircuitBatch(int(d.cfg.Study.MaxMemory)), shuffler: rand.New(rand.NewChaCha8(seed)),
	}
	// A shuffled batch is read all over, which is slow in small pages. This is only advice.
	_ = unix.Madvise(s.held.packed[:cap(s.held.packed)], unix.MADV_HUGEPAGE)
	s.setStats(s.getCurrentStats())
	if d.uncleanStops > 0 {
		d.log.Warn("the last run did not stop cleanly, so the batch that it had not yet sealed is lost")
	}
	return s
}

// hold copies circuits into the batch, which is sealed early if memory fills.
func (s *sealer) hold(circuits []collector.Circuit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range circuits {
		c := &circuits[i]
		if !s.held.fits(c) && !s.unflushed {
			s.seal()
			// If memory is full of too few draws, no later one could join them.
			if s.discard() {
				s.setStats(s.getCurrentStats())
			}
		}
		if s.held.fits(c) {
			s.held.add(c)
		} else {
			s.overflowCount++
		}
	}
}

// run seals by the clock until ctx ends. A batch that is too small waits for
// the next interval, since sealing it on its last trace would time that circuit.
func (s *sealer) run(ctx context.Context) {
	interval := time.Duration(s.d.cfg.Study.SealEvery)
	seals, retries := time.NewTicker(interval), time.NewTicker(min(interval, flushRetryInterval))
	defer seals.Stop()
	defer retries.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-seals.C:
			s.mu.Lock()
			s.seal()
			if now.After(s.d.cfg.Study.End.Time()) && !s.unflushed && s.discard() {
				s.setStats(s.getCurrentStats()) // no more will come to join them
			}
			s.mu.Unlock()
		case <-retries.C:
			s.mu.Lock()
			s.flush()
			s.mu.Unlock()
		}
	}
}

// seal shuffles, shifts and stores the batch, if it is large enough and the
// one before it is on the disk. The caller holds s.mu, as for all that follows.
func (s *sealer) seal() {
	batch := s.held.circuits
	if s.unflushed || countDraws(batch) < config.StudyMinBatch {
		return
	}
	s.shuffler.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
	// One day for all: the few on one side of midnight would otherwise stand out.
	s.d.publish(batch, s.d.cfg.Study.Day(getWallTime()))
	s.wipe()
	s.unflushed = true
	s.flush()
}

// countDraws counts the draws in a batch. The legs of a conflux set are one user's,
// and show it by their Set.
func countDraws(batch []collector.Circuit) int {
	single, sets := 0, map[string]bool{}
	for i := range batch {
		if set := batch[i].Set; set != "" {
			sets[set] = true
		} else {
			single++
		}
	}
	return single + len(sets)
}

func (s *sealer) flush() {
	if !s.unflushed {
		return
	}
	// Space is found for the whole batch, so that no part of one is stored as a smaller one.
	limits := s.d.cfg.Shards
	err := cmp.Or(limits.CheckReserve(s.exit.PendingSize()+s.entry.PendingSize()), limits.CheckCap(s.d.store.getDiskBytes()))
	if err == nil {
		err = s.exit.Flush()
	}
	if err == nil {
		err = s.entry.Flush()
	}
	if err != nil {
		s.flushErr.Store(&err)
		s.d.log.logErrorThrottled("a sealed batch cannot be written, and waits in memory", err)
		return
	}
	s.unflushed = false
	s.flushErr.Store(nil)
	before, after := s.statsAtLastBatch.Load(), s.getCurrentStats()
	s.setStats(after)
	s.d.log.Info("sealed a batch", "traces", after.Published-before.Published)
}

func (s *sealer) wipe() {
	clear(s.held.packed)
	s.held.reset()
}

// discard drops a batch that is too small to seal, and reports whether there was one.
func (s *sealer) discard() bool {
	n := len(s.held.circuits)
	s.smallBatchCount += uint64(n)
	s.wipe()
	return n > 0
}

// close seals what it can, and shows the final accounts. Nothing else may be running.
func (s *sealer) close() error {
	s.flush()
	s.seal()
	if !s.unflushed {
		s.discard()
		s.setStats(s.getCurrentStats())
		return nil
	}
	s.overflowCount += uint64(len(s.held.circuits))
	before, after := s.statsAtLastBatch.Load(), s.getCurrentStats()
	if s.exit.PendingSize() > 0 {
		after.Dropped["write_failed"] += after.Published - before.Published
		after.Published, after.Cells, after.Unshifted = before.Published, before.Cells, before.Unshifted
	} else {
		after.EntryLost += after.Shifted - before.Shifted
	}
	after.Shifted = before.Shifted
	s.setStats(after)
	return errors.New("the last sealed batch could not be written, and is lost")
}

// getCurrentStats returns the daemon's accounts as they are now, with the sealer's own losses.
func (s *sealer) getCurrentStats() Stats {
	stats := s.d.getCurrentStats()
	stats.Dropped["small_batch"] = s.smallBatchCount
	stats.Dropped["write_failed"] += s.overflowCount
	stats.Queued -= s.smallBatchCount + s.overflowCount
	return stats
}

func (s *sealer) setStats(stats Stats) { s.statsAtLastBatch.Store(&stats) }

// getStatsAtLastBatch returns the accounts as of the last batch. Of those in now it keeps
// only what no circuit moves.
func (s *sealer) getStatsAtLastBatch(now Stats) Stats {
	stats := *s.statsAtLastBatch.Load()
	stats.Dropped = maps.Clone(stats.Dropped)
	stats.Attached, stats.Attaches = now.Attached, now.Attaches
	stats.DiskBytes, stats.NATS, stats.DamagedShards = now.DiskBytes, now.NATS, now.DamagedShards // these follow the sealed files
	return stats
}
