package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"

	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// Parents holds what an augmented trace inherits from the trace that it was made of, by that trace's id.
// The paper's own program writes only the id.
type Parents struct {
	// Sources are read once, when the first input that uses the Parents is opened.
	Sources []Source

	loadOnce sync.Once
	loadErr  error
	names    []string            // of the sources, for errors
	indexes  map[idDigest]uint32 // into distinct
	distinct []inheritedFields
}

// An idDigest stands for an id in a table of millions.
type idDigest [12]byte

func digestID(id string) idDigest {
	sum := sha256.Sum256([]byte(id))
	return idDigest(sum[:])
}

type inheritedFields struct {
	label, host, set, origin string
	day                      uint32
	port                     uint16
	study                    bool
}

// load reads the sources, unless p is nil or has read them.
func (p *Parents) load() error {
	if p == nil {
		return nil
	}
	p.loadOnce.Do(func() { p.loadErr = p.readSources(context.Background()) })
	return p.loadErr
}

func (p *Parents) readSources(ctx context.Context) error {
	p.indexes = map[idDigest]uint32{}
	indexOf := map[inheritedFields]uint32{}
	add := func(t *trace.Trace) error {
		fields := inheritedFields{t.Label, t.Host, t.Set, t.Origin, t.Day, t.Port, t.Study}
		index, known := indexOf[fields]
		if !known {
			index, p.distinct = uint32(len(p.distinct)), append(p.distinct, fields)
			indexOf[fields] = index
		}
		id := digestID(t.ID)
		if earlier, repeated := p.indexes[id]; repeated && earlier != index {
			return fmt.Errorf("the parents have the id %q twice, with different labels, days, ports or groups", t.ID)
		}
		p.indexes[id] = index
		return nil
	}
	for _, source := range p.Sources {
		p.names = append(p.names, describeInput(source.Name))
		if err := source.Read(ctx, func(in *Input) error { return walk.Each(ctx, in, add) }); err != nil {
			return err
		}
	}
	return nil
}

// wrap returns a piece that completes its traces. p may be nil.
func (p *Parents) wrap(piece trace.Piece) trace.Piece {
	if p == nil {
		return piece
	}
	return func(b *trace.Batch) error {
		first := len(b.Traces)
		err := piece(b)
		for i := first; i < len(b.Traces) && err == nil; i++ {
			err = p.complete(&b.Traces[i])
		}
		return err
	}
}

func (p *Parents) complete(t *trace.Trace) error {
	if t.Label != "" || t.Day != 0 || t.Port != 0 {
		return nil
	}
	// A row of ours that the paper's program has merged keeps only its id, which is its input's.
	index, found := p.indexes[digestID(cmp.Or(t.Parent, t.ID))]
	if !found && t.Parent != "" {
		return fmt.Errorf("trace %q was made from trace %q, which is not in %s", t.ID, t.Parent, strings.Join(p.names, " or "))
	}
	if found {
		parent := &p.distinct[index]
		t.Label, t.Host, t.Day, t.Port = parent.label, parent.host, parent.day, parent.port
		t.Set, t.Origin, t.Study = cmp.Or(t.Set, parent.set), cmp.Or(t.Origin, parent.origin), t.Study || parent.study
	}
	return nil
}
