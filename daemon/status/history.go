package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/torctl"
)

const (
	day = 24 * time.Hour
	// bucketSeconds is the resolution of the counts of recent traces.
	bucketSeconds = 300
	// These bound a History, which must fit the header of the state file.
	maxGapCount, maxCauseLength = 10, 600
)

// A History is what a daemon remembers from one run to the next, in the state
// file of its exit directory. In a study its counts move only with the batches.
type History struct {
	Running bool                 `json:"running"` // true from a start to a clean stop
	Failure string               `json:"failure"` // what ended the last run
	Losses  map[string]LossCount `json:"losses"`  // by kind, until they are acknowledged
	Gaps    []Gap                `json:"gaps"`
	Traces  map[int64]uint64     `json:"traces"` // by Unix time divided by bucketSeconds
	Tor     TorSnapshot          `json:"tor"`
	// Acknowledged comes from the state of fa4b997, whose losses up to that time are void.
	Acknowledged time.Time `json:"acknowledged,omitzero"`
}

// A LossCount is all of one kind that nobody has acknowledged.
type LossCount struct {
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`
}

// A TorSnapshot is how far one tor process had counted its own drops.
type TorSnapshot struct {
	SocketCreatedAt int64        `json:"born"` // distinguishes it from the next tor; 0 for a TCP port
	Drops           torctl.Drops `json:"drops"`
}

// A Gap is a time in which the daemon ran and tor did not record for it.
type Gap struct {
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	Cause   string    `json:"cause"`
}

func (g Gap) String() string {
	return fmt.Sprintf("there was a gap in recording of %.1f s from %s: %s", g.Seconds, formatTime(g.Start), g.Cause)
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// LoadHistory returns the History in a directory's header.
func LoadHistory(header sink.Header) *History {
	h := new(History)
	_ = json.Unmarshal(header.Daemon, h) // it is empty until a daemon has run
	if h.Losses == nil {
		h.Losses = map[string]LossCount{}
	}
	if h.Traces == nil {
		h.Traces = map[int64]uint64{}
	}
	maps.DeleteFunc(h.Losses, func(_ string, l LossCount) bool { return !l.Last.After(h.Acknowledged) })
	h.Acknowledged = time.Time{}
	return h
}

// Store puts h in the header of dir, whose next Save writes it.
func (h *History) Store(dir *sink.Dir) {
	h.Failure = truncate(h.Failure)
	text, _ := json.Marshal(h) // every field can be marshalled
	dir.UpdateHeader(func(header *sink.Header) { header.Daemon = text })
}

// truncate shortens cause until it takes at most maxCauseLength bytes as JSON.
func truncate(cause string) string {
	for text, _ := json.Marshal(cause); len(text) > maxCauseLength; text, _ = json.Marshal(cause) {
		cause = strings.ToValidUTF8(cause[:len(cause)*9/10], "")
	}
	return cause
}

// AddLoss counts losses of one kind.
func (h *History) AddLoss(kind string, count uint64, now time.Time) {
	h.Losses[kind] = LossCount{h.Losses[kind].Count + count, now.UTC()}
}

// AddTraces counts traces that were stored.
func (h *History) AddTraces(count uint64, now time.Time) { h.Traces[now.Unix()/bucketSeconds] += count }

// AddGap records a gap, and forgets the shortest if there are too many.
func (h *History) AddGap(gap Gap) {
	gap.Cause = truncate(gap.Cause)
	if h.Gaps = append(h.Gaps, gap); len(h.Gaps) > maxGapCount {
		shortest := slices.Index(h.Gaps, slices.MinFunc(h.Gaps, func(a, b Gap) int { return cmp.Compare(a.Seconds, b.Seconds) }))
		h.Gaps = slices.Delete(h.Gaps, shortest, shortest+1)
	}
}

// Expire forgets the counts and gaps that are over a day old. What a wrong clock dated in the future is dated now.
func (h *History) Expire(now time.Time) {
	for kind, loss := range h.Losses {
		if loss.Last.After(now) {
			h.AddLoss(kind, 0, now)
		}
	}
	current := now.Unix() / bucketSeconds
	maps.DeleteFunc(h.Traces, func(bucket int64, _ uint64) bool {
		return bucket > current || bucket < now.Add(-day).Unix()/bucketSeconds
	})
	h.Gaps = slices.DeleteFunc(h.Gaps, func(g Gap) bool { return now.Sub(g.Start).Abs().Seconds() > day.Seconds()+g.Seconds })
}

// Acknowledge clears the losses and gaps of a report, and none that came after it.
func (h *History) Acknowledge(seen *Report) {
	for _, loss := range seen.Losses {
		if l := h.Losses[loss.Kind]; l.Count > loss.Count {
			h.Losses[loss.Kind] = LossCount{l.Count - loss.Count, l.Last}
		} else {
			delete(h.Losses, loss.Kind)
		}
	}
	h.Gaps = slices.DeleteFunc(h.Gaps, func(g Gap) bool {
		return slices.ContainsFunc(seen.Gaps, func(other Gap) bool { return other.Start.Equal(g.Start) })
	})
}
