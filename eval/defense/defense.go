// Package defense simulates padding and splitting defenses on traces, and measures what they
// cost. A defended trace has only times and directions, so nothing in it tells
// padding from real cells.
package defense

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// A Defense decides when real cells and padding are sent. Several goroutines use it at once.
type Defense interface {
	// Check reports a setting that is out of range.
	Check() error
	// Defend puts the cells of t, at least one, and the padding on the wire, or stops once
	// that is full. It takes all random choices from rng, and leaves t as it is.
	Defend(ctx context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error
}

// maxDuration bounds the settings, so that no sum of them overflows.
const maxDuration = time.Hour

// Options say how to simulate.
type Options struct {
	Defense Defense
	Seed    uint64
	// KeepSetupCells pads a circuit's set-up and idle time too, and not just the load that
	// starts at its first request.
	KeepSetupCells bool
	// Link is the bottleneck that the packets pass, if any.
	Link Link
	// Copies is how often each trace is defended, with other random choices. 0 is once.
	Copies int
}

// MaxCopies bounds Options.Copies.
const MaxCopies = 100

// Check reports an option, or a setting of the Defense, that is out of range.
func (o Options) Check() error {
	if o.Copies < 0 || o.Copies > MaxCopies {
		return option.Misusef("{copies} must be from 1 to %d", MaxCopies)
	}
	if err := o.Link.Check(); err != nil {
		return option.Misusef("{link}: %w", err)
	}
	if o.Defense == nil {
		return nil
	}
	if err := o.Defense.Check(); err != nil {
		return option.Misusef("%w", err)
	}
	return nil
}

// Close ends what the Defense has started, if it is an io.Closer such as Exec.
// run.Defend calls it. Whoever uses Simulators does so after the last trace.
func (o Options) Close() error {
	if closer, ok := o.Defense.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// A Simulator applies Options, which must pass their Check, on one goroutine.
type Simulator struct {
	Options
	Report Report // of the traces so far

	load            trace.Trace
	trimmed, queued []trace.Cell
	wires           []Wire // one for each copy
	defended        []trace.Trace
}

// Defend returns t as it would have been seen under the defense: for each copy
// one trace, or one for each path that was used. All are of one group. They
// are valid until the next call, and depend only on t and the options.
// With no Defense it counts t, and returns it once as it is.
func (s *Simulator) Defend(ctx context.Context, t *trace.Trace) ([]trace.Trace, error) {
	if s.Defense == nil {
		plain := summarizeCells(t.Cells)
		s.Report.Add(computeCost(plain, plain, s.Link.String()))
		s.defended = append(s.defended[:0], *t)
		return s.defended, nil
	}
	if t.Untimed {
		return nil, fmt.Errorf("trace %q has directions but no times, which a defense needs", t.ID)
	}
	s.load = *t
	load := &s.load
	if !s.KeepSetupCells && load.Trim(s.trimmed) >= 0 {
		s.trimmed = load.Cells
	}
	if copies := max(s.Copies, 1); len(s.wires) != copies {
		s.wires = make([]Wire, copies)
	}

	plain := s.summarizeUndefended(load.Cells)
	digest := hashCells(load.Cells)
	s.defended = s.defended[:0]
	for k := range s.wires {
		w := &s.wires[k]
		if err := s.send(ctx, w, load, s.random(t.ID, digest, k)); err != nil {
			return nil, err
		}
		s.Report.Add(computeCost(plain, w.summarize(), s.Link.String()))
		s.defended = w.appendTraces(s.defended, s.copyOf(*load, digest, k))
	}
	for i := range s.defended {
		if err := s.finish(&s.defended[i]); err != nil {
			return nil, err
		}
	}
	return s.defended, nil
}

// finish makes a defended trace fit to be stored.
func (s *Simulator) finish(t *trace.Trace) error {
	if len(t.ID) > trace.MaxText {
		return fmt.Errorf("the id %q is longer than the limit of %d bytes", t.ID, trace.MaxText)
	}
	if s.Link != (Link{}) {
		sortByTime(t.Cells)
	}
	// A path that was used for one instant would be read back as directions without times.
	if trace.Timeless(t.Cells) {
		t.Cells[len(t.Cells)-1].Time++
	}
	// Packets that resemble a set-up by chance must not be trimmed by the next reader.
	if !s.KeepSetupCells && t.FindLoadStart() >= 0 {
		t.Trimmed = true
	}
	return nil
}

// summarizeUndefended summarizes cells on the link, which delays them without any defense too.
func (s *Simulator) summarizeUndefended(cells []trace.Cell) traceSummary {
	if s.Link == (Link{}) {
		return summarizeCells(cells)
	}
	s.queued = append(s.queued[:0], cells...)
	s.Link.delay(s.queued, trace.CellSize)
	return summarizeCells(s.queued)
}

// send puts load on the wire, through the defense and then the link.
func (s *Simulator) send(ctx context.Context, w *Wire, load *trace.Trace, rng *rand.Rand) error {
	w.reset()
	if len(load.Cells) == 0 {
		return nil
	}
	if err := s.Defense.Defend(ctx, w, load, rng); err != nil {
		return fmt.Errorf("trace %q: %w", load.ID, err)
	}
	if err := w.check(s.Defense, load); err != nil {
		return err
	}
	if s.Link != (Link{}) && s.Link.delay(w.packets, w.PacketSize) > trace.MaxTime {
		return fmt.Errorf("trace %q would pass the limit of %d seconds on this link", load.ID, trace.MaxTime/1_000_000)
	}
	return nil
}

// hashCells tells apart traces that share an id, or have none.
func hashCells(cells []trace.Cell) (digest uint64) {
	for _, c := range cells {
		digest = digest*0x9e3779b97f4a7c15 + uint64(2*c.Time*int64(c.Dir)+1)
	}
	return digest
}

// random returns the generator of one copy of a trace.
func (s *Simulator) random(id string, digest uint64, k int) *rand.Rand {
	key := binary.LittleEndian.AppendUint64(nil, s.Seed)
	key = binary.LittleEndian.AppendUint64(key, digest+uint64(k))
	return rand.New(rand.NewChaCha8(sha256.Sum256(append(key, id...))))
}

// What follows a trace's id in those of its copies and its paths, before their numbers.
const (
	copySeparator = "-copy"
	pathSeparator = "-path"
)

func (s *Simulator) copyOf(load trace.Trace, digest uint64, k int) trace.Trace {
	if s.Copies <= 1 {
		return load
	}
	name := cmp.Or(load.ID, strconv.FormatUint(digest, 16))
	load.ID = name + copySeparator + strconv.Itoa(k)
	load.Parent = cmp.Or(load.Parent, name)
	load.Copy = load.Copy*uint32(s.Copies) + uint32(k)
	return load
}
