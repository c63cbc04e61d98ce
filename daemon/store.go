package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/feed"
	"github.com/cellshift/cellshift/trace"
)

// A store is the daemon's last stages: it shifts whole traces and writes both
// forms to their shards. It doesn't know where the traces come from.
type store struct {
	cfg         *config.Config
	log         *logger
	dirs        []*sink.Dir // exit, then entry
	exit, entry shardWriter
	feeds       map[string]*feed.Feed // by the name of the stream
	tracker     *tracker
	notes       *trace.Notes // nil outside a replay
	next        prepared     // for publish

	damagedCount atomic.Uint64 // shards that were only partly recovered

	mu     sync.Mutex
	counts storeCounts
}

// A shardWriter is a *sink.Shards, or in a study a *sink.Sealed.
type shardWriter interface {
	Encode([]trace.Trace) trace.Commit
	Close() error
}

// storedCellBytes and storedTraceBytes are generous estimates of what a cell,
// and the rest of its trace, take in the two directories together.
const storedCellBytes, storedTraceBytes = 8, 512

type storeCounts struct {
	published, cells                           uint64
	shifted, unshifted, unshiftable, entryLost uint64
	unwritten, capped, reserved                uint64
}

func openStore(cfg *config.Config, log *logger) (*store, error) {
	s := &store{cfg: cfg, log: log, feeds: map[string]*feed.Feed{}}
	for _, configured := range cfg.Dirs() {
		dir, err := sink.OpenDir(configured.Path, sink.DirOptions{Publish: configured.Stream != "", Warn: s.warn, Now: getWallTime})
		if err == nil {
			s.dirs = append(s.dirs, dir)
			_, err = cfg.CheckShardKindsUnmixed(configured, dir.List())
		}
		if err != nil {
			s.closeDirs()
			return nil, fmt.Errorf("%s: %w", configured.Key(), err)
		}
	}
	s.exit, s.entry, s.tracker = s.newWriter(s.dirs[0]), s.newWriter(s.dirs[1]), newTracker(s.dirs[0], log)
	for i, configured := range cfg.Dirs() {
		if to, isPublished := cfg.NATS.GetAddress(configured.Stream); isPublished {
			s.feeds[to.Stream] = s.startFeed(s.dirs[i], to, true)
		}
	}
	return s, nil
}

func (s *store) newWriter(dir *sink.Dir) shardWriter {
	if s.cfg.Tor.Mode == config.Study {
		recipient, _ := s.cfg.Study.ParseRecipient() // Check has parsed it
		return sink.NewSealed(dir, recipient)
	}
	return sink.NewShards(dir, sink.Options{MaxSize: int64(s.cfg.Shards.RotateSize), MaxAge: time.Duration(s.cfg.Shards.RotateAge)})
}

func (s *store) warn(err error) {
	if errors.Is(err, sink.ErrDamaged) {
		s.damagedCount.Add(1)
		s.log.Error("a shard is damaged", "cause", err)
	} else {
		s.log.logErrorThrottled("the shards need attention", err)
	}
}

func (s *store) getDiskBytes() int64 { return s.dirs[0].Usage().Total + s.dirs[1].Usage().Total }

// admit returns an error unless there is space for so many traces and cells, and then counts the traces as dropped.
func (s *store) admit(traces, cells uint64) error {
	dropped, err := &s.counts.reserved, s.cfg.Shards.CheckReserve(int64(traces*storedTraceBytes+cells*storedCellBytes))
	if err == nil {
		dropped, err = &s.counts.capped, s.cfg.Shards.CheckCap(s.getDiskBytes())
	}
	if err == nil {
		return nil
	}
	s.log.logErrorThrottled("dropping new traces until there is space", err)
	s.mu.Lock()
	defer s.mu.Unlock()
	*dropped += traces
	return err
}

// prepared is traces that are shifted and encoded, and not yet written.
type prepared struct {
	shifter shift.Shifter
	exits   []trace.Trace
	entries trace.Batch

	exit, entry           trace.Commit
	guards                uint64 // of the entries, those that were observed there
	exitCells, guardCells uint64
	unshiftable           uint64 // of the exits, those whose shift failed though they have an RTT
	shiftErr              error  // the first of those failures
}

// publish stores traces. What can't be written is counted and logged; the next
// call tries afresh.
func (s *store) publish(traces []trace.Trace) {
	s.prepare(&s.next, traces)
	_ = s.commit(&s.next)
}

// prepare does all that takes CPU, on any goroutine. A guard's trace goes to
// the entry shards as it was observed.
func (s *store) prepare(p *prepared, traces []trace.Trace) {
	p.shifter.Model, p.exits, p.exitCells = s.cfg.Shift.Model, p.exits[:0], 0
	p.unshiftable, p.shiftErr = 0, nil
	p.entries.Reset()
	for _, t := range traces {
		t.Relay = cmp.Or(t.Relay, s.cfg.Relay.Name)
		if t.Position == trace.Entry {
			p.entries.Add(t)
		} else {
			p.exits = append(p.exits, t)
			p.exitCells += uint64(len(t.Cells))
		}
	}
	p.guards, p.guardCells = uint64(len(p.entries.Traces)), uint64(p.entries.Cells())
	for i := range p.exits {
		t := &p.exits[i]
		moved, err := p.shifter.Move(p.entries.Alloc(p.shifter.Room(t)), t, s.cfg.Shift.Position)
		p.shifter.CountDeparture(s.notes)
		switch {
		case err == nil:
			p.entries.Add(moved)
		case !errors.Is(err, shift.ErrNoRTT):
			p.unshiftable++
			p.shiftErr = cmp.Or(p.shiftErr, err)
		}
	}
	p.exit, p.entry = s.exit.Encode(p.exits), s.entry.Encode(p.entries.Traces)
}

// commit writes the exit traces and then their shifted forms, so that no entry
// trace lacks its original. One goroutine at a time may call it.
func (s *store) commit(p *prepared) error {
	exits, shifted := uint64(len(p.exits)), uint64(len(p.entries.Traces))-p.guards
	if s.cfg.Tor.Mode != config.Study { // whose sealer asks for a whole batch
		if err := s.admit(exits+p.guards, p.exitCells+p.guardCells); err != nil {
			return err
		}
	}
	counts := s.snapshot()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.counts = counts
	}()
	if err := p.exit(); err != nil {
		s.log.logErrorThrottled("dropping traces until the exit shards can be written", err)
		counts.unwritten += exits + p.guards
		return err
	}
	counts.published += exits
	counts.cells += p.exitCells
	counts.unshifted += exits - shifted - p.unshiftable
	counts.unshiftable += p.unshiftable
	if err := p.entry(); err != nil {
		s.log.logErrorThrottled("the entry shards cannot be written; `cellshift move` can make them from the exit shards", err)
		counts.unwritten += p.guards
		counts.entryLost += shifted
		return err
	}
	counts.published += p.guards
	counts.cells += p.guardCells
	counts.shifted += shifted
	return nil
}

func (s *store) snapshot() storeCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// closeWriters finishes the shards. The feeds are closed after it, and then the directories.
func (s *store) closeWriters() error { return errors.Join(s.exit.Close(), s.entry.Close()) }

func (s *store) closeDirs() {
	for _, dir := range s.dirs {
		if err := dir.Close(); err != nil {
			s.log.Error("the next start may send some traces again, and forget the latest losses", "cause", err)
		}
	}
}
