package defense

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// What Measure counts.
const (
	NoteNoOriginal  = "defended traces left out for having no original"
	NoteNotDefended = "originals left out for having no defended trace"
)

// MeasureOptions adjusts Measure. The zero value is the default.
type MeasureOptions struct {
	// FromBegin says whether the originals were defended from their first request. If it
	// is nil they were, unless a defended trace has its original's metadata and is not trimmed.
	FromBegin *bool
	// FileNames maps the originals' ids to the names that they were exported under.
	// If it is nil, they have the names that an export of all of them would give.
	FileNames map[string]string
	Notes     *trace.Notes
}

// A measuredTrace is a trace without its cells.
type measuredTrace struct {
	trace.Trace
	circuit, load traceSummary
}

// A visit is one defended copy of an original, on all its paths.
type visit struct {
	original *measuredTrace
	paths    []*measuredTrace
}

// The suffixes of a path's id, as the Simulator, TrafficSliver's authors and WFZoo store it, and of a copy's.
var (
	pathSuffix = regexp.MustCompile(`(` + pathSeparator + `|_split_|#)\d+$`)
	copySuffix = regexp.MustCompile(copySeparator + `\d+$`)
)

// Measure returns the overheads of traces that were defended elsewhere, each paired with the original of its
// id or its file name. Nothing marks their padding, so the latency runs to the last packet, and is an upper bound.
func Measure(ctx context.Context, originals, defended trace.Reader, opt MeasureOptions) (*Report, error) {
	before, err := readSummaries(ctx, originals, "originals")
	if err != nil {
		return nil, err
	}
	after, err := readSummaries(ctx, defended, "defended traces")
	if err != nil {
		return nil, err
	}
	visits, err := pairTraces(before, after, opt)
	if err != nil {
		return nil, err
	}

	report := &Report{}
	for _, id := range slices.Sorted(maps.Keys(visits)) {
		cost, err := visits[id].measure(opt.FromBegin)
		if err != nil {
			return nil, fmt.Errorf("defended trace %q: %w", id, err)
		}
		report.Add(cost)
	}
	return report, nil
}

func readSummaries(ctx context.Context, r trace.Reader, setName string) (traces []measuredTrace, err error) {
	ids := map[string]bool{}
	err = walk.Each(ctx, r, func(t *trace.Trace) error {
		if t.Untimed {
			return fmt.Errorf("trace %q of the %s has directions but no times, which overheads need", t.ID, setName)
		}
		if ids[t.ID] {
			return fmt.Errorf("id %q occurs twice in the %s, so the traces can't be paired", t.ID, setName)
		}
		ids[t.ID] = true

		m := measuredTrace{Trace: *t, circuit: summarizeCells(t.Cells)}
		t.Trim(t.Cells)
		m.load, m.Cells, m.Wire = summarizeCells(t.Cells), nil, nil
		traces = append(traces, m)
		return nil
	})
	return traces, err
}

// pairTraces pairs by id or by exported file name, whichever pairs more of the originals.
func pairTraces(originals, defended []measuredTrace, opt MeasureOptions) (map[string]*visit, error) {
	byID, byName := map[string]*measuredTrace{}, map[string]*measuredTrace{}
	var namer identity.FileNamer
	for i := range originals {
		t := &originals[i]
		name, found := opt.FileNames[t.ID]
		if !found {
			prefix, _ := tracedir.FormatPrefix(t.Label)
			name = namer.NextName(prefix, t.ID, t.Group())
		}
		byID[t.ID], byName[name] = t, t
	}
	visits, pairedCount, unpairedCount := groupVisits(byID, defended)
	if named, paired, unpaired := groupVisits(byName, defended); paired > pairedCount {
		// An export numbers the traces as they come, so the names of a different selection would pair wrongly.
		if opt.FileNames == nil && (paired < len(originals) || unpaired > 0) {
			return nil, fmt.Errorf("%d of %d originals pair with a defended file by name, and %d files with none; "+
				"give the exported directory that the simulator read as the originals", paired, len(originals), unpaired)
		}
		visits, pairedCount, unpairedCount = named, paired, unpaired
	} else {
		for _, v := range visits {
			if err := v.paths[0].CheckPair(&v.original.Trace); err != nil {
				return nil, err
			}
		}
	}

	if pairedCount == 0 {
		return nil, errors.New("the two sets have no id in common, and no file name, so there is nothing to pair")
	}
	if 2*pairedCount < len(originals) {
		return nil, fmt.Errorf("only %d of %d originals pair with a defended trace; at least half must, "+
			"so give or select only the originals that were defended", pairedCount, len(originals))
	}
	opt.Notes.Add(NoteNoOriginal, unpairedCount)
	opt.Notes.Add(NoteNotDefended, len(originals)-pairedCount)
	return visits, nil
}

// groupVisits returns the visits by id, the number of originals that have one, and of defended traces that are in none.
func groupVisits(originals map[string]*measuredTrace, defended []measuredTrace) (visits map[string]*visit, paired, unpaired int) {
	visits, used := map[string]*visit{}, map[*measuredTrace]bool{}
	for i := range defended {
		id := defended[i].ID
		if originals[id] == nil {
			id = pathSuffix.ReplaceAllString(id, "")
		}
		original := originals[id]
		if original == nil {
			original = originals[copySuffix.ReplaceAllString(id, "")]
		}
		if original == nil {
			unpaired++
			continue
		}
		if visits[id] == nil {
			visits[id], used[original] = &visit{original: original}, true
		}
		visits[id].paths = append(visits[id].paths, &defended[i])
	}
	return visits, len(used), unpaired
}

func (v *visit) measure(fromBegin *bool) (Report, error) {
	first := v.paths[0]
	// A file that another program wrote has an origin of its own or, if it is one path, a set of its own.
	hasMetadata := first.Origin == v.original.Origin && (first.Set == v.original.Set || first.Parent != "")
	isLoad := first.Trimmed || !hasMetadata
	if fromBegin != nil {
		isLoad = *fromBegin
	}
	plain := v.original.circuit
	if isLoad {
		plain = v.original.load
	}

	defended, startCount := traceSummary{size: trace.CellSize, start: first.circuit.start}, 0
	for _, path := range v.paths {
		if path.Truncated && !v.original.Truncated {
			return Report{}, option.Errorf("it was truncated to %d cells when it was stored, so its overhead can't be measured; "+
				"store it as shards or JSON lines, or with a larger {npz-length}", path.circuit.packets[0]+path.circuit.packets[1])
		}
		defended.packets[0] += path.circuit.packets[0]
		defended.packets[1] += path.circuit.packets[1]
		defended.start, defended.end = min(defended.start, path.circuit.start), max(defended.end, path.circuit.end)
		if path.circuit.start == 0 {
			startCount++
		}
	}
	if defended.packets[0] < plain.packets[0] || defended.packets[1] < plain.packets[1] {
		return Report{}, option.Errorf("it has %d cells out and %d in, too few to carry its original's %d and %d; was it truncated, "+
			"turned around, or made with {from-begin}?", defended.packets[0], defended.packets[1], plain.packets[0], plain.packets[1])
	}

	// The two clocks may start anywhere, so it is durations that are compared.
	defended.end += plain.start - defended.start
	cost := computeCost(plain, defended, UnknownLink)
	if !hasMetadata && startCount > 1 {
		cost.delay = math.NaN() // the simulator started each path's clock at 0
	}
	return cost, nil
}
