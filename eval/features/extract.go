package features

import (
	"context"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// initialWidth is the capacity for a row of any set but the long sequences.
const initialWidth = 256

// Extract returns a Table for each set, in one pass over r on all cores. It
// uses only what an observer of the connection sees: each cell's direction, and
// its time since the first. Where a trace has its TLS records, it uses those.
func Extract(ctx context.Context, r trace.Reader, sets ...Set) ([]*Table, error) {
	var instances []Instance
	values := make([]tableBuilder, len(sets))
	for s, set := range sets {
		values[s].cols = set.Cols()
		defer values[s].close()
	}
	err := walk.Batches(ctx, r, func() walk.Worker {
		var sample Sample
		var row []float32
		return func(batch *trace.Batch, turn *walk.Turn) error {
			blocks := make([]block, len(sets))
			for s, set := range sets {
				if len(batch.Traces)*set.Cols() > MaxValues {
					return errTooLarge
				}
				blocks[s].values = make([]float32, 0, len(batch.Traces)*min(set.Cols(), initialWidth))
			}
			for i := range batch.Traces {
				if err := sample.load(&batch.Traces[i], sets...); err != nil {
					return err
				}
				for s, set := range sets {
					row = set.Append(row[:0], &sample)
					blocks[s].add(row)
				}
			}
			err := turn.Wait()
			for i := 0; i < len(batch.Traces) && err == nil; i++ {
				instances = append(instances, InstanceOf(&batch.Traces[i]))
			}
			for s := 0; s < len(sets) && err == nil; s++ {
				err = values[s].adopt(blocks[s])
			}
			return err
		}
	})
	if err != nil {
		return nil, err
	}
	tables := make([]*Table, len(sets))
	for s, set := range sets {
		tables[s] = &Table{Set: set.Name, Instances: slices.Clone(instances), Cols: set.Cols(), Names: set.Columns()}
		if tables[s].Values, err = values[s].join(); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// load makes s the sample of t, if t has all that the sets need.
func (s *Sample) load(t *trace.Trace, sets ...Set) error {
	for _, set := range sets {
		if t.Untimed && set.needsTimes() {
			return fmt.Errorf("trace %.60q has directions but no times, which the feature set %s needs; "+
				"choose one without, such as CUMUL or directions",
				t.ID, set.Name)
		}
	}
	if t.Wire != nil {
		s.Records, s.Payloads = t.Wire.Records, t.Wire.Payloads
	} else {
		s.setCells(t.Cells)
	}
	return nil
}

func (s *Sample) setCells(cells []trace.Cell) {
	records := slices.Grow(s.Records[:0], len(cells))[:len(cells)]
	for i, c := range cells {
		records[i] = capture.Record{Time: c.Time - cells[0].Time, Size: trace.CellSize * int32(c.Dir)}
	}
	s.Records, s.Payloads = records, records
}
