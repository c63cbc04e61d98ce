package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace/shard"
)

const (
	// outageDetectionTime is how long it can take to notice that a server has gone: three pings and a request.
	outageDetectionTime = 4 * stream.RequestTimeout
	// maxClockSkew is allowed between the server's clock and ours when a message reaches max_age.
	maxClockSkew = time.Hour
)

// An ack is a point in a shard up to which the stream has acknowledged.
type ack struct {
	shardID    string
	mark       shard.Mark
	isLast     bool
	receipt    sink.Receipt
	verifiedAt time.Time // when the stream was first seen to keep it, since the last outage
}

// resume takes up the progress of the last run, unless that was for another stream.
func (f *Feed) resume() {
	header := f.dir.Header()
	if header.Stream != f.to.Stream {
		f.dir.UpdateAll(func(s *sink.Shard) {
			if s.Progress = (sink.Progress{}); s.IsPresent() {
				s.State = sink.Pending
			}
		})
		f.commitRewind(sink.Receipt{})
		return
	}
	f.dir.UpdateAll(func(s *sink.Shard) {
		if s.State == sink.Acked || s.Acked != s.Durable {
			f.unsynced = append(f.unsynced, ack{shardID: s.ID, mark: s.Acked, isLast: s.State == sink.Acked, receipt: header.Acked})
		}
	})
}

// recordAck notes a, for which lowestSeq is the lowest sequence number of the messages since the last.
func (f *Feed) recordAck(a ack, lowestSeq uint64, incomplete bool) {
	f.dir.UpdateHeader(func(h *sink.Header) { h.Acked = a.receipt })
	f.dir.Update(a.shardID, func(s *sink.Shard) {
		s.Acked, s.Incomplete = a.mark, incomplete
		if a.isLast && s.State == sink.Pending {
			s.State = sink.Acked
		}
		if lowestSeq > 0 && (s.StreamSeq == 0 || lowestSeq < s.StreamSeq) {
			s.StreamSeq, s.AckedAt = lowestSeq, f.dir.Now().Unix()
		}
	})
	if lowestSeq > 0 && lowestSeq < f.checkedFirstSeq {
		f.checkedFirstSeq = 0
	}
	if last := len(f.unsynced) - 1; last >= 0 && f.unsynced[last].shardID == a.shardID && f.unsynced[last].verifiedAt.IsZero() {
		f.unsynced = f.unsynced[:last]
	}
	f.unsynced = append(f.unsynced, a)
}

// recordVerified is called when the stream has just been seen to end with what it
// acknowledged. It reports whether purged shards have become Pending.
func (f *Feed) recordVerified(state stream.State) (requeued bool) {
	f.mu.Lock()
	f.stats.MaxMessageSize = state.MaxMessageSize
	f.mu.Unlock()
	if state.FirstSeq != f.checkedFirstSeq {
		f.checkedFirstSeq = state.FirstSeq
		if f.requeuePurged(state) {
			return true
		}
	}

	for i := len(f.unsynced) - 1; i >= 0 && f.unsynced[i].verifiedAt.IsZero(); i-- {
		f.unsynced[i].verifiedAt = time.Now()
	}
	wait := f.options.ServerSync
	if wait > 0 {
		wait += outageDetectionTime // only a server that stayed up has had the time to sync
	}
	for ; len(f.unsynced) > 0 && time.Since(f.unsynced[0].verifiedAt) >= wait; f.unsynced = f.unsynced[1:] {
		a := f.unsynced[0]
		f.dir.UpdateHeader(func(h *sink.Header) { h.Durable = a.receipt })
		f.dir.Update(a.shardID, func(s *sink.Shard) {
			if s.Durable = a.mark; a.isLast && s.State == sink.Acked {
				s.State = sink.Stored
			}
		})
	}
	return false
}

// classifyRemoval reports whether the stream has removed messages of s, and if
// so whether that was a purge, and not the stream's own retention policy.
func classifyRemoval(s *sink.Shard, state stream.State, now time.Time) (isRemoved, isPurged bool) {
	if s.StreamSeq == 0 || s.StreamSeq >= state.FirstSeq {
		return false, false
	}
	isExpired := state.MaxAge > 0 && now.Sub(time.Unix(s.AckedAt, 0)) > state.MaxAge-maxClockSkew
	return true, !isExpired && !state.WorkQueue
}

func (f *Feed) requeuePurged(state stream.State) bool {
	purged, now := map[string]bool{}, f.dir.Now()
	f.dir.UpdateAll(func(s *sink.Shard) {
		if isRemoved, isPurged := classifyRemoval(s, state, now); isPurged {
			purged[s.ID] = true
			requeue(s, shard.Mark{})
		} else if isRemoved {
			s.StreamSeq = 0 // or a later change of max_age would make this a purge
		}
	})
	if len(purged) > 0 {
		f.options.Warn(errors.New("the stream was purged; publishing its traces again from the shards"))
		f.unsynced = slices.DeleteFunc(f.unsynced, func(a ack) bool { return purged[a.shardID] })
	}
	return len(purged) > 0
}

// requeue has s published again from a mark.
func requeue(s *sink.Shard, from shard.Mark) {
	if from.Offset == 0 {
		s.Progress = sink.Progress{State: s.State}
	}
	s.Acked, s.Durable = from, from
	if s.State == sink.Acked || s.State == sink.Stored {
		s.State = sink.Pending
	}
}

// rewind goes back to what the server had synced or, with toStart, to the first shard.
func (f *Feed) rewind(toStart bool) {
	receipt := f.dir.Header().Durable
	if toStart {
		receipt = sink.Receipt{}
	}
	f.dir.UpdateAll(func(s *sink.Shard) {
		if toStart {
			requeue(s, shard.Mark{})
		} else if s.State != sink.Stored {
			requeue(s, s.Durable)
		}
	})
	f.commitRewind(receipt)
}

// commitRewind saves the shards' progress before it replaces the receipts, so
// that a crash in between only repeats the rewind.
func (f *Feed) commitRewind(receipt sink.Receipt) {
	f.unsynced = nil
	if err := f.dir.Save(); err != nil {
		f.options.Warn(err)
	}
	f.dir.UpdateHeader(func(h *sink.Header) { h.Stream, h.Acked, h.Durable = f.to.Stream, receipt, receipt })
}

// findMissing reports the Pending shards that have left the directory, and requeues Lost ones that are back.
func (f *Feed) findMissing() {
	var missing []string
	f.mu.Lock()
	f.dir.UpdateAll(func(s *sink.Shard) {
		if s.State == sink.Lost && s.IsPresent() {
			s.State = sink.Pending
			f.restart()
		} else if s.State == sink.Pending && !s.IsPresent() && !f.opened[s.ID] {
			missing = append(missing, s.ID)
		}
	})
	f.mu.Unlock()
	f.reportMissing(missing)
}

// reportMissing makes those of the shards that are still Pending Lost.
func (f *Feed) reportMissing(ids []string) {
	f.lossMu.Lock()
	defer f.lossMu.Unlock()
	ids = slices.DeleteFunc(ids, func(id string) bool { return f.dir.Get(id).State != sink.Pending })
	if len(ids) == 0 {
		return
	}
	f.options.OnLoss(MissingShard, ids)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats.Missing += uint64(len(ids))
	for _, id := range ids {
		delete(f.opened, id)
		f.dir.Update(id, func(s *sink.Shard) { s.State = sink.Lost })
	}
}

func isStoredWhole(s *sink.Shard) bool {
	return s.State == sink.Stored && s.IsFinished() && !s.Incomplete
}

// deleteExpired deletes the Stored shards that are old enough, or whose space is needed, in order of Sequence.
func (f *Feed) deleteExpired() {
	// While the stream is out of reach, it may have lost what it had.
	if !f.options.Delete || !f.Stats().Connected {
		return
	}
	var bytesToFree int64
	if f.options.BytesToFree != nil {
		bytesToFree = f.options.BytesToFree()
	}
	var expired []string
	cutoff := f.dir.Now().Add(-f.options.KeepFor)
	f.dir.UpdateAll(func(s *sink.Shard) {
		if isStoredWhole(s) && !s.Imported && (f.options.KeepFor == 0 || bytesToFree > 0 || s.ModTime.Before(cutoff)) {
			expired, bytesToFree = append(expired, s.ID), bytesToFree-s.Size
		}
	})
	if len(expired) == 0 {
		return
	}
	// After a crash, a deleted shard whose state was not saved would count as
	// missing. Deleting goes ahead if that fails: on a full disk, nothing else helps.
	err := f.dir.Save()
	for _, id := range expired {
		if f.dir.Get(id).State == sink.Stored {
			err = errors.Join(f.dir.Remove(id), err)
		}
	}
	if err != nil {
		f.options.Warn(err)
	}
}

// FilterStored returns those of a directory's shards that the stream has stored.
// It asks the stream, and returns none if that has lost what it acknowledged.
func FilterStored(ctx context.Context, to stream.Address, header sink.Header, shards []sink.Shard) ([]sink.Shard, error) {
	if header.Stream != to.Stream || !slices.ContainsFunc(shards, func(s sink.Shard) bool { return isStoredWhole(&s) }) {
		return nil, nil
	}
	state, err := stream.Inspect(ctx, to, stream.Receipt(header.Durable))
	if errors.Is(err, stream.ErrAckedMessagesLost) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(shards), func(s sink.Shard) bool {
		_, isPurged := classifyRemoval(&s, state, time.Now())
		return isPurged || !isStoredWhole(&s)
	}), nil
}
