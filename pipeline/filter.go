package pipeline

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/trace"
)

// What a Filter counts.
const (
	NoteFiltered  = "traces filtered out"
	NoteTruncated = "truncated traces read (a relay records CellTraceMaxCells of each circuit, 5000 by default)"
)

// The fields that Filter.LabelBy can name.
const (
	ByPort = "port"
	ByHost = "host"
)

// NoModel stands in Filter.Models for the empty model of a trace that is as it was observed.
const NoModel = "none"

// A Filter chooses among traces. The zero Filter keeps them all as they are.
type Filter struct {
	LabelBy  string // the field that replaces the label, before Labels applies
	MinCells int
	MaxCells int             // 0 for any
	Labels   map[string]bool // nil for any; spacing and the encoding of accents don't count
	Relays   map[string]bool // likewise
	Models   map[string]bool // likewise; traces that no model has shifted have the name NoModel
	Loads    []loadlog.Log   // if there are any, only the traces of their loads that succeeded are kept
	Days     trace.Ranges
	Ports    trace.Ranges
	// FromBegin starts each trace at its first request, after it is chosen by its
	// whole length. A shift needs the cells before that: see Destination.FromBegin.
	FromBegin bool

	matches *matches // set by Open
}

func (f *Filter) keeps(t *trace.Trace) bool {
	// All are asked, so that each knows which of its names occur.
	label, relay, model := f.matches.labels.has(t.Label), f.matches.relays.has(t.Relay), f.matches.models.has(cmp.Or(t.Model, NoModel))
	return label && relay && model && len(t.Cells) >= f.MinCells && (f.MaxCells == 0 || len(t.Cells) <= f.MaxCells) &&
		(f.Days == nil || f.Days.Has(t.Day)) && (f.Ports == nil || f.Ports.Has(uint32(t.Port)))
}

func (f *Filter) relabel(t *trace.Trace) error {
	switch {
	case f.LabelBy == ByPort && t.Port == 0 && t.Label != "":
		return fmt.Errorf("trace %q has no port to label it by", t.ID)
	case f.LabelBy == ByPort && t.Port != 0:
		t.Label = strconv.Itoa(int(t.Port))
	case f.LabelBy == ByHost && t.Host != "":
		t.Label = t.Host
	}
	return nil
}

// wrap returns a piece that adds only the traces that f keeps.
func (f *Filter) wrap(piece trace.Piece, notes *trace.Notes) trace.Piece {
	f.matches.startPiece()
	return func(b *trace.Batch) error {
		first := len(b.Traces)
		if err := piece(b); err != nil {
			return err
		}
		kept := b.Traces[:first]
		for i := first; i < len(b.Traces); i++ {
			t := &b.Traces[i]
			if f.matches.loads != nil && !f.matches.loads.Keep(t) {
				continue
			}
			if err := f.relabel(t); err != nil {
				return err
			}
			if !f.keeps(t) {
				continue
			}
			if t.Truncated {
				notes.Add(NoteTruncated, 1)
			}
			if f.FromBegin {
				trim(t, t.Cells, notes)
			}
			if len(kept) != i {
				b.Traces[len(kept)] = *t
			}
			kept = kept[:len(kept)+1]
		}
		notes.Add(NoteFiltered, len(b.Traces)-len(kept))
		read := len(b.Traces) - first
		b.Traces = kept
		return f.matches.endPiece(read, len(kept)-first)
	}
}
