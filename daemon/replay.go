package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/sink/feed"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// Replayed counts what a replay stored, and what NATS acknowledged.
type Replayed struct{ Exit, Entry, Messages int64 }

// CheckReplay refuses an input that a replay with these settings would add to.
func CheckReplay(c *config.Config, in string) error {
	from, _ := os.Stat(in)
	if from != nil && !from.IsDir() && strings.Contains(from.Name(), shard.Ext) {
		from, _ = os.Stat(filepath.Dir(in))
	}
	for _, dir := range []string{c.Shards.ExitDir, c.Shards.EntryDir} {
		if to, _ := os.Stat(dir); from != nil && to != nil && os.SameFile(from, to) {
			return fmt.Errorf("%s is among the traces that this config stores, so each would be doubled; replay with other directories", in)
		}
	}
	if a, err := stream.ParseURL(in); err == nil {
		if to, on := c.NATS.GetAddress(c.NATS.ExitStream); on && to.String() == a.String() {
			return fmt.Errorf("%s is where this config publishes, so each trace would be doubled; replay to other streams", a)
		}
	}
	return nil
}

// Replay passes the exit traces of r through the stages that follow the
// collector, at so many a second, or with a rate of 0 as fast as they go. It
// returns once NATS has them all. Unlike a daemon it drops nothing: a trace that
// can't be stored is an error, and those before it stay stored.
func Replay(ctx context.Context, cfg config.Config, r trace.Reader, rate float64, notes *trace.Notes, log *slog.Logger) (Replayed, error) {
	if err := cfg.Check(); err != nil {
		return Replayed{}, err
	}
	if cfg.Tor.Mode == config.Study {
		return Replayed{}, errors.New("this is a study's config, and a replay would mix other traces into its batches; use another config")
	}
	if err := cfg.CheckNATS(ctx); err != nil && !errors.Is(err, stream.ErrUnavailable) {
		return Replayed{}, err
	}
	s, err := openStore(&cfg, newLogger(log))
	if err != nil {
		return Replayed{}, err
	}
	s.notes = notes
	markDirs(ctx, cfg, s.log)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go s.watchFeeds(ctx, fail)

	began, sent := time.Now(), 0
	err = walk.Batches(ctx, r, func() walk.Worker {
		var p prepared
		return func(b *trace.Batch, turn *walk.Turn) error {
			for i := range b.Traces {
				if err := replayable(&b.Traces[i]); err != nil {
					return err
				}
			}
			for rest := b.Traces; len(rest) > 0; {
				n := len(rest)
				if rate > 0 {
					if err := turn.Wait(); err != nil {
						return err
					}
					select {
					case <-ctx.Done():
					case <-time.After(time.Duration(float64(sent)/rate*1e9) - time.Since(began)):
					}
					n = max(1, int(min(float64(n), time.Since(began).Seconds()*rate-float64(sent))))
				}
				s.prepare(&p, rest[:n])
				if err := turn.Wait(); err != nil {
					return err
				}
				if err := s.commit(&p); err != nil {
					return err
				}
				if p.shiftErr != nil {
					return p.shiftErr
				}
				rest, sent = rest[n:], sent+n
			}
			return nil
		}
	})
	err = errors.Join(err, s.closeWriters())
	if behind := s.closeFeeds(ctx); behind != nil {
		err = fmt.Errorf("%w; %w", cmp.Or(err, context.Cause(ctx)), behind)
	}
	if count := s.damagedCount.Load(); count > 0 {
		s.tracker.addLoss("damaged_shard", count)
	}
	s.closeDirs()
	counts := s.snapshot()
	done := Replayed{Exit: int64(counts.published), Entry: int64(counts.shifted)}
	for name, stats := range s.getFeedStats() {
		done.Messages += int64(stats.Published)
		err = cmp.Or(err, checkSkipped(name, stats))
	}
	return done, err
}

// checkSkipped reports the traces that a feed has gone past without publishing them.
func checkSkipped(name string, stats feed.Stats) error {
	switch {
	case stats.Oversized > 0:
		return fmt.Errorf("%d traces are in the shards but too large for the stream %s; raise the server's max_payload",
			stats.Oversized, name)
	case stats.Missing+stats.Partial > 0:
		return fmt.Errorf("the stream %s lacks traces of the shards named above: %d were taken away, and %d are damaged",
			name, stats.Missing, stats.Partial)
	}
	return nil
}

// replayable marks a trace of unknown position as an exit trace, and refuses any other.
func replayable(t *trace.Trace) error {
	if t.FromStudy() {
		return errors.New("a study's traces are never stored or published unsealed, so they can't be replayed")
	}
	if t.Position > trace.Exit {
		return fmt.Errorf("trace %q is at the %s, and only exit traces can be replayed", t.ID, t.Position)
	}
	t.Position = trace.Exit
	return nil
}

// watchFeeds calls fail once a stream has a configuration error, or has taken nothing for longer than a command waits.
func (s *store) watchFeeds(ctx context.Context, fail context.CancelCauseFunc) {
	for lastHealthyAt, ticks := time.Now(), time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		var failure error
		for _, stats := range s.getFeedStats() {
			if setup.Is(stats.Err) {
				fail(stats.Err)
			}
			failure = cmp.Or(failure, stats.Err)
		}
		if failure == nil {
			lastHealthyAt = time.Now()
		} else if time.Since(lastHealthyAt) > stream.OutageTimeout {
			fail(failure)
		}
	}
}
