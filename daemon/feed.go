package daemon

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/feed"
	"github.com/cellshift/cellshift/sink/stream"
)

// feedStopTimeout is how long a daemon that stops goes on publishing.
const feedStopTimeout = 5 * time.Second

// startFeed publishes dir to a stream. It deletes shards only if canDelete is set and the config says so.
func (s *store) startFeed(dir *sink.Dir, to stream.Address, canDelete bool) *feed.Feed {
	nats, log := &s.cfg.NATS, s.log
	var isConnected bool
	var outageLog *logger // each outage is logged, but not each attempt during it
	return feed.Start(dir, to, feed.Options{
		Capacity: nats.Capacity(), Body: nats.Body, ServerSync: time.Duration(nats.ServerSync),
		Delete: canDelete && nats.DeletesShards(), KeepFor: time.Duration(nats.KeepFor),
		BytesToFree: func() int64 { return s.cfg.Shards.GetBytesToFree(dir.Path(), s.getDiskBytes()) },
		OnLoss: func(kind string, shardIDs []string) {
			for _, id := range shardIDs {
				log.Error("NATS does not have all of a shard", "kind", kind, "shard", filepath.Join(dir.Path(), id), "stream", to.Stream)
			}
			s.tracker.addLoss(kind, uint64(max(len(shardIDs), 1)))
		},
		Warn: func(err error) {
			if errors.Is(err, stream.ErrOversized) {
				log.logErrorThrottled("a trace does not fit the stream "+to.Stream, err)
			} else {
				log.logErrorThrottled("the feed to the stream "+to.Stream+" needs attention", err)
			}
		},
		OnStatus: func(err error) {
			if isConnected || outageLog == nil {
				outageLog = newLogger(log.With("stream", to.String()))
			}
			switch {
			case setup.Is(err):
				outageLog.logErrorThrottled("NATS will take no traces until this is fixed; they wait in the shards", err)
			case err != nil:
				outageLog.logErrorThrottled("cannot publish to NATS, and will keep trying; traces wait in the shards", err)
			case !isConnected:
				outageLog.Info("publishing to NATS")
			}
			isConnected = err == nil
		},
	})
}

func (s *store) getFeedStats() map[string]feed.Stats {
	stats := map[string]feed.Stats{}
	for name, f := range s.feeds {
		stats[name] = f.Stats()
	}
	return stats
}

// closeFeeds publishes what is left until ctx ends, and reports the streams that are behind.
func (s *store) closeFeeds(ctx context.Context) error {
	var closing sync.WaitGroup
	for _, f := range s.feeds {
		closing.Go(func() { f.Close(ctx) })
	}
	closing.Wait()
	var backlogs []string
	for name, stats := range s.getFeedStats() {
		if stats.Backlog > 0 {
			backlogs = append(backlogs, fmt.Sprintf("%d bytes for %s", stats.Backlog, name))
		}
	}
	if backlogs != nil {
		return fmt.Errorf("%s wait in the shards, and the next start publishes them", strings.Join(backlogs, " and "))
	}
	return nil
}

// finishPublishing sends the rest of a directory from before a change of mode, until that is done or ctx ends.
func (s *store) finishPublishing(ctx context.Context, path string) {
	header, _, _ := sink.ReadDir(path) // one that cannot be read was not this user's
	to, isPublished := s.cfg.NATS.GetAddress(header.Stream)
	if !isPublished {
		return
	}
	dir, err := sink.OpenDir(path, sink.DirOptions{Publish: true, Warn: s.warn})
	if err == nil {
		if !s.startFeed(dir, to, false).Close(ctx) {
			s.log.Warn("NATS does not have every trace from before the change of mode", "folder", path)
		}
		err = dir.Close()
	}
	if err != nil && !errors.Is(err, sink.ErrLocked) { // which has a daemon of its own
		s.log.logErrorThrottled("cannot publish what is left in "+path, err)
	}
}
