package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// A Summary describes a set of traces.
type Summary struct {
	Traces    int64 `json:"traces"`
	Cells     int64 `json:"cells"`
	ToServer  int64 `json:"cells_to_server"`
	Truncated int64 `json:"truncated"`
	// NoRTT counts the traces that could be exit traces but can't be shifted.
	NoRTT     int64                    `json:"no_rtt"`
	Positions map[trace.Position]int64 `json:"positions"`
	Labels    map[string]int64         `json:"labels"`
	Lengths   Spread                   `json:"lengths"`
	// RTTs is of each trace's smallest estimate, to the millisecond.
	RTTs Spread `json:"rtt_ms,omitzero"`
	// Relays, Models and Days count the traces that have one.
	Relays map[string]int64 `json:"relays"`
	Models map[string]int64 `json:"models"`
	Days   map[uint32]int64 `json:"days"`
	// RepeatedIDs counts the traces whose id, origin, position and model an earlier trace has. FirstRepeatedID is the first one's id.
	RepeatedIDs     int64  `json:"repeated_ids"`
	FirstRepeatedID string `json:"first_repeated_id,omitempty"`
	// Parts has the counts of each input, if there are several, or of each part of a data set.
	Parts []PartSummary `json:"parts,omitempty"`
	// Sample is one trace to draw, if there is any.
	Sample *trace.Trace `json:"-"`
}

// A PartSummary counts one of the sets that a Summary covers.
type PartSummary struct {
	File   string `json:"file"`
	Traces int64  `json:"traces"`
	Cells  int64  `json:"cells"`
	Labels int    `json:"labels"`
}

// A Spread summarises integers. Its memory grows only with how many differ.
type Spread struct {
	Min    int64   `json:"min"`
	Median int64   `json:"median"`
	Mean   float64 `json:"mean"`
	P90    int64   `json:"p90"`
	Max    int64   `json:"max"`
	// Counts says how often each value occurs.
	Counts map[int64]int64 `json:"-"`
}

func (s *Spread) add(value int64) {
	if s.Counts == nil {
		s.Counts = map[int64]int64{}
	}
	s.Counts[value]++
}

func (s *Spread) finish() {
	var total, below int64
	for _, n := range s.Counts {
		total += n
	}
	for i, value := range slices.Sorted(maps.Keys(s.Counts)) {
		if i == 0 {
			s.Min = value
		}
		if 2*below < total {
			s.Median = value
		}
		if 10*below < 9*total {
			s.P90 = value
		}
		s.Max = value
		s.Mean += float64(value) * float64(s.Counts[value])
		below += s.Counts[value]
	}
	s.Mean /= float64(max(total, 1))
}

func (s *Spread) String() string {
	return fmt.Sprintf("min %d, median %d, mean %.1f, 90%% %d, max %d", s.Min, s.Median, s.Mean, s.P90, s.Max)
}

// An Inspector describes the traces of one or more readers. It holds a hash of each trace's id.
type Inspector struct {
	summary Summary
	sample  sampler
	seenIDs map[uint64]struct{}
}

// NewInspector returns an Inspector whose sample is the trace with sampleID or, if that is empty, one that is worth drawing.
func NewInspector(sampleID string) *Inspector {
	return &Inspector{sample: sampler{id: sampleID}, seenIDs: map[uint64]struct{}{}, summary: Summary{
		Positions: map[trace.Position]int64{}, Labels: map[string]int64{},
		Relays: map[string]int64{}, Models: map[string]int64{}, Days: map[uint32]int64{},
	}}
}

// ForgetIDs lets later traces have the ids of those so far, as the paired parts of a data set do.
func (in *Inspector) ForgetIDs() { clear(in.seenIDs) }

type measuredTrace struct {
	*trace.Trace
	toServer int64
	rtt      int64 // in microseconds, or noRTT or notExit
	idHash   uint64
}

const noRTT, notExit = -1, -2

// Add reads all of r, and so checks it, and returns its own counts.
func (in *Inspector) Add(ctx context.Context, r trace.Reader) (PartSummary, error) {
	var part PartSummary
	labels := map[string]bool{}
	err := walk.Map(ctx, r, func() func(*trace.Trace) (measuredTrace, error) {
		var shifter shift.Shifter
		return func(t *trace.Trace) (measuredTrace, error) { return measureTrace(t, &shifter), nil }
	}, func(m measuredTrace) error {
		in.count(m)
		labels[m.Label] = true
		part = PartSummary{Traces: part.Traces + 1, Cells: part.Cells + int64(len(m.Cells)), Labels: len(labels)}
		return nil
	})
	return part, err
}

func measureTrace(t *trace.Trace, shifter *shift.Shifter) measuredTrace {
	m := measuredTrace{Trace: t, rtt: notExit}
	m.idHash = xxhash.Sum64String(t.ID + "\x00" + t.Origin + "\x00" + t.Model + "\x00" + t.Position.String())
	sum := len(t.Cells)
	for i := range t.Cells {
		sum += int(t.Cells[i].Dir)
	}
	m.toServer = int64(sum / 2)
	if t.Position <= trace.Exit {
		m.rtt = noRTT
		if rtts := shifter.RoundTripTimes(t); len(rtts) > 0 {
			m.rtt = shift.PropDelay(rtts)
		}
	}
	return m
}

func (in *Inspector) count(m measuredTrace) {
	s := &in.summary
	in.sample.offer(m.Trace, m.rtt >= 0)
	s.Traces++
	s.Cells += int64(len(m.Cells))
	s.ToServer += m.toServer
	s.Positions[m.Position]++
	s.Labels[m.Label]++
	s.Lengths.add(int64(len(m.Cells)))
	countNonZero(s.Relays, m.Relay)
	countNonZero(s.Models, m.Model)
	countNonZero(s.Days, m.Day)
	if m.Truncated {
		s.Truncated++
	}
	if m.rtt >= 0 {
		s.RTTs.add((m.rtt + 500) / 1000)
	} else if m.rtt == noRTT {
		s.NoRTT++
	}
	if _, isRepeated := in.seenIDs[m.idHash]; isRepeated && m.ID != "" {
		s.RepeatedIDs++
		s.FirstRepeatedID = cmp.Or(s.FirstRepeatedID, m.ID)
	}
	in.seenIDs[m.idHash] = struct{}{}
}

func countNonZero[K comparable](counts map[K]int64, key K) {
	var zero K
	if key != zero {
		counts[key]++
	}
}

// Summarize describes the traces added so far.
func (in *Inspector) Summarize() *Summary {
	s := in.summary
	s.Sample = in.sample.best
	s.Lengths.finish()
	s.RTTs.finish()
	return &s
}

// WriteText prints the summary for a person, with the commonest labels only.
func (s *Summary) WriteText(w io.Writer) error {
	var text strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-10s %s\n", name, fmt.Sprintf(format, args...))
	}
	row("traces", "%d (%d truncated)", s.Traces, s.Truncated)
	row("cells", "%d (%d to the server, %d to the client)", s.Cells, s.ToServer, s.Cells-s.ToServer)
	if s.Traces > 0 {
		row("positions", "%s", formatCommonest(s.Positions, trace.Position.String))
		row("labels", "%d: %s", len(s.Labels), formatCommonest(s.Labels, strconv.Quote))
		row("lengths", "%s", &s.Lengths)
	}
	if len(s.Relays) > 0 {
		row("relays", "%s", formatCommonest(s.Relays, strconv.Quote))
	}
	if len(s.Models) > 0 {
		row("models", "%s", formatCommonest(s.Models, strconv.Quote))
	}
	if days := slices.Sorted(maps.Keys(s.Days)); len(days) > 0 {
		row("days", "%d to %d", days[0], days[len(days)-1])
	}
	if s.RTTs.Counts != nil {
		row("RTT in ms", "%s", &s.RTTs)
	}
	if s.NoRTT > 0 {
		row("no RTT", "%d (these can't be shifted)", s.NoRTT)
	}
	if s.RepeatedIDs > 0 {
		row("repeated", "%d (these have an earlier trace's id, such as %q; merge drops the duplicates)", s.RepeatedIDs, s.FirstRepeatedID)
	}
	for _, part := range s.Parts {
		row("part", "%q: %d traces, %d cells, %d labels", part.File, part.Traces, part.Cells, part.Labels)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func formatCommonest[K cmp.Ordered](counts map[K]int64, name func(K) string) string {
	const maxKeys = 6
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, key := range keys[:min(len(keys), maxKeys)] {
		parts = append(parts, fmt.Sprintf("%s %d", name(key), counts[key]))
	}
	if len(keys) > maxKeys {
		parts = append(parts, "…")
	}
	return strings.Join(parts, ", ")
}
