package pipeline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/cellshift/cellshift/internal/netaugment"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// The methods of augmentation.
const (
	TraceMorph = "tracemorph"
	NetAugment = netaugment.Model
	Repeat     = "repeat"
)

// MaxFactor is the most traces that one trace can be made into.
const MaxFactor = 10_000

// A Morph makes N traces of each one. Its first pass, Learn, reads the set
// whose paths or bursts are drawn from; its second is a Stage.
type Morph struct {
	Method string
	N      int
	Seed   uint64
	Target // for TraceMorph

	paths       shift.Pool
	burstCounts map[int]int // of the outgoing bursts, by size
	outgoing    *netaugment.Sizes
}

// Run makes both passes, from in to out. It draws from the set that pool names or, if that is empty, from in.
func (m *Morph) Run(ctx context.Context, in Source, pool string, out Destination) (counts Counts, err error) {
	newStage, err := m.Stage(out.Options.Notes)
	if err != nil {
		return counts, err
	}
	if m.Method == NetAugment && (out.FromBegin == nil || *out.FromBegin) {
		// Its copies have no commands, so their first request could not be found later.
		in.Options.Filter.FromBegin = true
	}
	if !m.NeedsPool() {
		return Transform(ctx, in, out, newStage)
	}
	// A bad output is refused before the first pass, not after it.
	if err := out.check(); err != nil {
		return counts, err
	}

	if pool == "" && !isShards(in) {
		// Any other format takes longer to decode again than the selected traces take to spool.
		err = in.spool(ctx, out.scratchDir(), m.newLearnStage(true), func(spooled Source) (err error) {
			m.sealPool()
			counts, err = Transform(ctx, spooled, out, newStage)
			return err
		})
		return counts, err
	}
	poolSource := in.Unnoted()
	if pool != "" {
		poolSource = in.Beside(pool)
	}
	if err := poolSource.Read(ctx, func(r *Input) error { return m.Learn(ctx, r) }); err != nil {
		return counts, err
	}
	return Transform(ctx, in, out, newStage)
}

// isShards reports whether in is shards on disk, which are as fast to read again as a spool would be.
func isShards(in Source) bool {
	if in.IsPipe() {
		return false
	}
	detected, err := DetectFormat(in.Name, in.Options)
	return err == nil && detected.format == shardFormat
}

// NeedsPool reports whether Learn must be called.
func (m *Morph) NeedsPool() bool { return m.N > 1 && m.Method != Repeat }

// Learn reads the pool.
func (m *Morph) Learn(ctx context.Context, pool trace.Reader) error {
	_, err := Run(ctx, pool, nil, m.newLearnStage(false))
	m.sealPool()
	return err
}

func (m *Morph) sealPool() {
	m.paths.Seal()
	m.outgoing = netaugment.NewSizes(m.burstCounts)
}

// newLearnStage returns a maker of the first pass, which adds each trace to the pool, and emits it if passOn is set.
func (m *Morph) newLearnStage(passOn bool) func() Stage {
	var mu sync.Mutex // guards the pool, whose content doesn't depend on the order
	m.burstCounts = map[int]int{}
	return func() Stage {
		s := m.shifter()
		var bursts []netaugment.Burst
		addPath := func(t *trace.Trace) error {
			sample, err := s.Sample(t)
			if err != nil {
				return skipNoRTT(err, nil)
			}
			mu.Lock()
			defer mu.Unlock()
			m.paths.Add(sample)
			return nil
		}
		addBursts := func(t *trace.Trace) {
			bursts = netaugment.Bursts(bursts[:0], t.Cells)
			mu.Lock()
			defer mu.Unlock()
			for _, burst := range bursts {
				if burst.Dir == trace.ToServer {
					m.burstCounts[burst.Size]++
				}
			}
		}
		return func(t *trace.Trace, out *Emitter) error {
			if m.Method == NetAugment {
				addBursts(t)
			} else if err := addPath(t); err != nil {
				return err
			}
			if !passOn {
				return nil
			}
			return out.Emit(*t)
		}
	}
}

// Stage returns a maker of the second pass.
func (m *Morph) Stage(notes *trace.Notes) (func() Stage, error) {
	switch m.Method {
	case TraceMorph:
		settings := &shift.Morph{Pool: &m.paths, To: m.Position, N: m.N, Seed: m.Seed}
		return func() Stage {
			s := m.shifter()
			return func(t *trace.Trace, out *Emitter) error {
				err := s.Morph(out, t, settings)
				s.CountDeparture(notes)
				return skipNoRTT(err, notes)
			}
		}, nil
	case NetAugment:
		return func() Stage { return m.netAugment(notes) }, nil
	case Repeat:
		return func() Stage { return m.repeat }, nil
	}
	return nil, fmt.Errorf("unknown method %q", m.Method)
}

func (m *Morph) repeat(t *trace.Trace, out *Emitter) (err error) {
	for k := 0; k < m.N && err == nil; k++ {
		child, _ := shift.Derive(t, Repeat, m.Seed, k)
		err = out.Emit(child)
	}
	return err
}

// netAugment keeps the trace itself as the first of the N, as TraceMorph keeps TraceMove's.
func (m *Morph) netAugment(notes *trace.Notes) Stage {
	var bursts, edited []netaugment.Burst
	source := rand.NewPCG(0, 0)
	rng := rand.New(source)
	return func(t *trace.Trace, out *Emitter) (err error) {
		bursts = netaugment.Bursts(bursts[:0], t.Cells)
		for k := 0; k < m.N && err == nil; k++ {
			child, draw := shift.Derive(t, NetAugment, m.Seed, k)
			if k > 0 {
				source.Seed(draw, 0)
				edited = netaugment.Augment(edited[:0], bursts, m.outgoing, rng)
				cells := netaugment.Length(edited)
				if cells > trace.MaxCells {
					cells, child.Truncated = trace.MaxCells, true
					notes.Add("traces cut to the limit of a million cells", 1)
				}
				child.Model, child.SendmeInc, child.Cells = netaugment.Model, 0, out.Alloc(cells)
				child.Wire = nil
				netaugment.Fill(child.Cells, edited)
			}
			err = out.Emit(child)
		}
		return err
	}
}
