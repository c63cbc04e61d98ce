package distance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// A partner is a trace of the second set.
type partner struct {
	id, origin string
	Directions
}

// A copyKey names a trace by what it was made from: its parent, or else itself, and its copy number.
type copyKey struct {
	parent string
	copy   uint32
}

func copyKeyOf(t *trace.Trace) copyKey { return copyKey{cmp.Or(t.Parent, t.ID), t.Copy} }

// partners holds the second set.
type partners struct {
	byID   map[string]*partner
	byCopy map[copyKey]*partner // nil for a key that several have
}

// A pair is a trace of the first set, measured against its partner.
type pair struct {
	with      *partner // nil if it has none
	distances Six[float64]
	byCopy    bool // with was found by copyKey
	byName    bool
	err       error // why the pair can't be used
}

func (ps *partners) measure(t *trace.Trace) (pair, error) {
	p := pair{with: ps.byID[t.ID]}
	if p.with == nil {
		key := copyKeyOf(t)
		if p.with, p.byCopy = ps.byCopy[key]; p.with == nil {
			if p.byCopy {
				p.err = fmt.Errorf("copy %d of %q occurs twice in the second set, so the traces can't be paired", key.copy, key.parent)
			}
			return p, nil
		}
	}
	p.err = t.CheckPair(&trace.Trace{Origin: p.with.origin})
	p.distances, p.byName = Between(DirectionsOf(t.Cells), p.with.Directions), t.Origin != p.with.origin
	return p, nil
}

// A pairing collects the pairs that one kind of key gives.
type pairing struct {
	distances map[string]Six[float64] // by the partner's id
	byName    int
	err       error // the first
}

func (ps *pairing) add(p pair) {
	if ps.err = cmp.Or(ps.err, p.err); ps.err != nil || p.with == nil {
		return
	}
	if _, repeated := ps.distances[p.with.id]; repeated {
		ps.err = ambiguous(p.with.id, "first")
	}
	ps.distances[p.with.id] = p.distances
	if p.byName {
		ps.byName++
	}
}

// Compare pairs the traces of two sets by id, and summarises their distances. Sets with no id in common are paired by
// parent and copy number, since the paper's own program gives each output a random id.
// It holds a bit for each cell of b, and streams a. The report doesn't depend on the order of either.
func Compare(ctx context.Context, a, b trace.Reader) (*Report, error) {
	partners, err := index(ctx, b)
	if err != nil {
		return nil, err
	}
	byID, byCopy := &pairing{distances: map[string]Six[float64]{}}, &pairing{distances: map[string]Six[float64]{}}
	traceCount := 0
	err = walk.Map(ctx, a, func() func(*trace.Trace) (pair, error) { return partners.measure }, func(p pair) error {
		traceCount++
		if p.byCopy {
			byCopy.add(p)
		} else {
			byID.add(p)
		}
		return byID.err
	})
	if err != nil {
		return nil, err
	}
	pairs := byID
	if len(pairs.distances) == 0 {
		pairs = byCopy
	}
	if pairs.err != nil {
		return nil, pairs.err
	}
	if len(pairs.distances) == 0 {
		return nil, errors.New("the two sets have no id in common, so there is nothing to pair")
	}

	report := &Report{OnlyA: traceCount - len(pairs.distances), ByName: pairs.byName}
	// Rounding depends on the order of a sum.
	for _, id := range slices.Sorted(maps.Keys(pairs.distances)) {
		report.Add(pairs.distances[id])
	}
	report.OnlyB = len(partners.byID) - report.Pairs
	return report, nil
}

func index(ctx context.Context, r trace.Reader) (*partners, error) {
	type keyed struct {
		*partner
		key copyKey
	}
	ps := &partners{map[string]*partner{}, map[copyKey]*partner{}}
	return ps, walk.Map(ctx, r, func() func(*trace.Trace) (keyed, error) {
		return func(t *trace.Trace) (keyed, error) {
			return keyed{&partner{t.ID, t.Origin, DirectionsOf(t.Cells)}, copyKeyOf(t)}, nil
		}
	}, func(p keyed) error {
		if ps.byID[p.id] != nil {
			return ambiguous(p.id, "second")
		}
		ps.byID[p.id] = p.partner
		if _, repeated := ps.byCopy[p.key]; repeated {
			p.partner = nil
		}
		ps.byCopy[p.key] = p.partner
		return nil
	})
}

func ambiguous(id, set string) error {
	return fmt.Errorf("id %q occurs twice in the %s set, so the traces can't be paired", id, set)
}
