package daemon

import (
	"maps"
	"slices"

	"github.com/cellshift/cellshift/collector"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/sink/feed"
	"github.com/cellshift/cellshift/torctl"
)

// Stats are the daemon's accounts since it started. Every circuit is in exactly
// one place:
//
//	Opened = Published + the sum of Dropped + Open + Queued
//
// Open and Queued are 0 once Run has returned.
type Stats struct {
	Attached bool   // events are flowing now
	Attaches uint64 // connections to tor so far

	Opened    uint64
	Published uint64            // stored as they were observed
	Dropped   map[string]uint64 // by reason; every reason is present
	Open      uint64            // not closed yet
	Queued    uint64            // closed, and on their way to the disk

	// Each published exit trace is counted in one of these four.
	Shifted     uint64 // its shifted trace is stored too
	Unshifted   uint64 // it has no RTT estimate
	Unshiftable uint64 // it has one, but the shift failed
	EntryLost   uint64 // its shifted trace could not be written

	Cells          uint64       // in the published traces
	OpenBytes      int64        // held for the open circuits
	MalformedLines uint64       // from the control port
	Tor            torctl.Drops // as tor last reported them
	NewTorDrops    torctl.Drops // its Circuits and Unheard that no earlier run had been told of
	Interrupted    uint64       // of the detached circuits, those that were open when the connection failed
	DamagedShards  uint64       // of which only the start was recovered
	UncleanStops   uint64       // 1 if the run before this one was killed

	DiskBytes int64                 // in both directories of shards
	NATS      map[string]feed.Stats // by the stream's name; empty without NATS

	torSnapshot status.TorSnapshot // as far as NewTorDrops goes
}

// Stats returns the accounts. It may be called at any time, from any goroutine.
// In a study, the counts of circuits are those of when the last batch was sealed.
func (d *Daemon) Stats() Stats {
	if d.sealer != nil {
		return d.sealer.getStatsAtLastBatch(d.getCurrentStats())
	}
	return d.getCurrentStats()
}

func (d *Daemon) getCurrentStats() Stats {
	// Later stages are read first, so none is seen ahead of the one that feeds it.
	stored := d.store.snapshot()
	d.mu.Lock()
	collected, tor := d.collector.Counts(), d.tor
	d.mu.Unlock()

	dropped := map[string]uint64{
		"forbidden": tor.forbidden, "slow_disk": tor.overflow,
		"write_failed": stored.unwritten, "disk_cap": stored.capped, "disk_reserve": stored.reserved,
	}
	for reason, n := range collected.Dropped {
		dropped[collector.Reason(reason).String()] = n
	}
	lost := tor.forbidden + tor.overflow + stored.unwritten + stored.capped + stored.reserved
	return Stats{
		Attached: tor.attached, Attaches: tor.attaches,
		Opened: collected.Opened, Published: stored.published, Dropped: dropped, Open: collected.Open,
		Queued:  collected.Finished - lost - stored.published,
		Shifted: stored.shifted, Unshifted: stored.unshifted, Unshiftable: stored.unshiftable, EntryLost: stored.entryLost,
		Cells: stored.cells, OpenBytes: collected.Bytes, MalformedLines: tor.malformed, Tor: tor.drops,
		NewTorDrops: tor.newDrops, UncleanStops: d.uncleanStops, torSnapshot: tor.snapshot,
		Interrupted: tor.interrupted, DamagedShards: d.store.damagedCount.Load(),
		DiskBytes: d.store.getDiskBytes(), NATS: d.store.getFeedStats(),
	}
}

// TotalDropped sums Dropped.
func (s Stats) TotalDropped() (sum uint64) {
	for _, n := range s.Dropped {
		sum += n
	}
	return sum
}

// countLosses returns the counts of this run by the name of their status.LossKind, among others.
func (s Stats) countLosses() map[string]uint64 {
	counts := map[string]uint64{
		"unclean_stop": s.UncleanStops, "unheard": s.NewTorDrops.Unheard, "tor_backlog": s.NewTorDrops.Circuits,
		"interrupted": s.Interrupted, "damaged_shard": s.DamagedShards, "malformed_line": s.MalformedLines,
		"entry_lost": s.EntryLost, "unshiftable": s.Unshiftable,
	}
	maps.Copy(counts, s.Dropped)
	return counts
}

// attrs lists the accounts for a log line, leaving out losses that are zero.
func (s Stats) attrs() []any {
	attrs := []any{
		"opened", s.Opened, "published", s.Published, "dropped", s.TotalDropped(), "open", s.Open + s.Queued,
		"shifted", s.Shifted, "unshifted", s.Unshifted,
	}
	losses := map[string]uint64{
		"unshiftable": s.Unshiftable, "entry_lost": s.EntryLost, "malformed_lines": s.MalformedLines,
		"tor_dropped_circuits": s.Tor.Circuits, "tor_dropped_cells": s.Tor.Cells, "tor_unheard": s.Tor.Unheard,
	}
	for _, feed := range s.NATS {
		losses["nats_backlog_bytes"] += uint64(feed.Backlog)
		losses["nats_oversized"] += feed.Oversized
		losses["nats_missing_shards"] += feed.Missing
	}
	for reason, n := range s.Dropped {
		losses["dropped_"+reason] = n
	}
	for _, name := range slices.Sorted(maps.Keys(losses)) {
		if losses[name] > 0 {
			attrs = append(attrs, name, losses[name])
		}
	}
	return attrs
}
