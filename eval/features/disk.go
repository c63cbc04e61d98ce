package features

import (
	"context"
	"errors"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// ExtractToDisk is Extract for tables that needn't fit in memory, or under
// MaxValues. Their values lie in nameless temporary files and can't be changed.
// The caller must close each table.
func ExtractToDisk(ctx context.Context, r trace.Reader, sets ...Set) (_ []*Table, err error) {
	var tables []*Table
	defer func() {
		if err == nil {
			return
		}
		for _, t := range tables {
			err = errors.Join(err, t.Close())
		}
	}()
	for _, set := range sets {
		disk, err := spill.NewFloats()
		if err != nil {
			return nil, err
		}
		tables = append(tables, &Table{Set: set.Name, Cols: set.Cols(), Names: set.Columns(), disk: disk})
	}

	instances, err := spillRows(ctx, r, sets, tables)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		t.Instances = slices.Clone(instances)
		t.Values, err = t.disk.Map()
		if err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// spillRows works on one row at a time, because a batch of wide rows would fill the memory.
func spillRows(ctx context.Context, r trace.Reader, sets []Set, tables []*Table) (instances []Instance, err error) {
	var sample Sample
	var row []float32
	inTurn := func(batch *trace.Batch, turn *walk.Turn) error {
		if err := turn.Wait(); err != nil {
			return err
		}
		for i := range batch.Traces {
			if err := sample.load(&batch.Traces[i], sets...); err != nil {
				return err
			}
			instances = append(instances, InstanceOf(&batch.Traces[i]))
			for s, set := range sets {
				row = set.Append(row[:0], &sample)
				if err := tables[s].disk.Append(row); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = walk.Batches(ctx, r, func() walk.Worker { return inTurn })
	return instances, err
}

// Close frees a table from ExtractToDisk, whose rows must not be used afterwards. It does nothing to another table.
func (t *Table) Close() error {
	disk := t.disk
	if disk == nil {
		return nil
	}
	t.disk, t.Values = nil, nil
	return disk.Close()
}
