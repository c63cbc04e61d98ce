package pipeline

import (
	"fmt"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/trace"
)

// A normalizingReader checks each trace, and numbers those with no id from 0.
// A trace's number depends on all before it, so Next decodes the pieces itself.
type normalizingReader struct {
	reader     trace.Reader
	name       string
	traceCount uint64
}

func (r *normalizingReader) Next() (trace.Piece, error) {
	piece, err := r.reader.Next()
	if err != nil {
		return nil, err
	}
	var decoded trace.Batch
	if err := piece(&decoded); err != nil {
		return nil, err
	}
	for i := range decoded.Traces {
		t := &decoded.Traces[i]
		if err := t.Check(); err != nil {
			return nil, fmt.Errorf("%s: trace %d: %w", r.name, r.traceCount, err)
		}
		t.SettleTimes()
		if t.ID == "" {
			identity.Number(t, r.traceCount)
		}
		r.traceCount++
	}
	return func(b *trace.Batch) error {
		for _, t := range decoded.Traces {
			b.Add(t)
		}
		return nil
	}, nil
}
