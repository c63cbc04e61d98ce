package compare

// This file defends a set of traces and computes all their features, in one pass.

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/trace"
)

// defendedFeatures is an input as an attacker sees it under one defense.
type defendedFeatures struct {
	name   string
	tables map[string]*features.Table // by the name of their set

	// These have an element for each trace that was read, unless SkipCosts applied.
	originals []features.Instance
	rowsOf    [][]int // as in experiment.Data
	costs     []defense.Report
}

// sumCosts is of the instances that a report tested, so that an overhead is about the same loads as the rates beside it.
func (f *defendedFeatures) sumCosts(report *experiment.Report) (sum defense.Report) {
	if f.costs != nil {
		for _, i := range report.TestedRows() {
			sum.Add(f.costs[i])
		}
	}
	return sum
}

func (f *defendedFeatures) getData(sets []features.Set) experiment.Data {
	data := experiment.Data{Table: f.tables[sets[0].Name], Originals: f.originals, RowsOf: f.rowsOf}
	if len(sets) > 1 {
		data.First = f.tables[sets[1].Name]
	}
	return data
}

func getAllData(inputs []*defendedFeatures, sets []features.Set) (all []experiment.Data) {
	for _, f := range inputs {
		all = append(all, f.getData(sets))
	}
	return all
}

// close frees the tables that are on disk. They have no names, so a failure leaves nothing behind.
func (f *defendedFeatures) close() {
	for _, table := range f.tables {
		_ = table.Close()
	}
}

// extract returns what the caller must close.
func (r *runner) extract(ctx context.Context, in Input, d Defense, isTraining, isFirstPass bool) (_ *defendedFeatures, err error) {
	sets := distinct(slices.Concat(r.sets...), func(s features.Set) string { return s.Name })
	extract := features.Extract
	if slices.ContainsFunc(r.Attacks, func(a Attack) bool { return a.Deep }) {
		extract = features.ExtractToDisk
	}
	reader := &defendedReader{ctx: ctx, options: r.simulation(d)}
	if !isTraining {
		reader.options.Copies = 1
	}
	reader.idle.New = func() any { return &defense.Simulator{Options: reader.options} }
	var tables []*features.Table
	if in.ReadFeatures != nil {
		tables, err = in.ReadFeatures(ctx, sets)
	} else {
		err = in.ReadTraces(ctx, isFirstPass, func(source trace.Reader) (err error) {
			if d.Defense != nil || !r.SkipCosts {
				reader.source, source = source, reader
			}
			tables, err = extract(ctx, source, sets...)
			return err
		})
	}
	if err != nil {
		return nil, wrapIf(d.Defense != nil, err, "%s", in.Name)
	}

	f := &defendedFeatures{name: in.Name, tables: map[string]*features.Table{}}
	for i, table := range tables {
		f.tables[sets[i].Name] = table
	}
	firstRow := 0
	for _, piece := range reader.pieces {
		for _, o := range *piece {
			rows := make([]int, o.outputCount)
			for i := range rows {
				rows[i] = firstRow + (o.testedIndex+i)%o.outputCount
			}
			firstRow += o.outputCount
			f.originals, f.rowsOf, f.costs = append(f.originals, o.Instance), append(f.rowsOf, rows), append(f.costs, o.cost)
		}
	}
	return f, nil
}

// A defendedReader returns what a defense makes of another reader's traces, and records how many it made of each.
type defendedReader struct {
	ctx     context.Context
	source  trace.Reader
	options defense.Options
	pieces  []*[]original

	idle sync.Pool // of *defense.Simulator
}

// An original is a trace that was read.
type original struct {
	features.Instance
	outputCount int // of defended traces
	testedIndex int // among those
	cost        defense.Report
}

func (d *defendedReader) Next() (trace.Piece, error) {
	piece, err := d.source.Next()
	if err != nil {
		return nil, err
	}
	originals := new([]original)
	d.pieces = append(d.pieces, originals)
	return func(b *trace.Batch) (err error) {
		*originals, err = d.defend(piece, b)
		return err
	}, nil
}

func (d *defendedReader) defend(piece trace.Piece, b *trace.Batch) (originals []original, err error) {
	var read trace.Batch
	if err := piece(&read); err != nil {
		return nil, err
	}
	simulator := d.idle.Get().(*defense.Simulator)
	defer d.idle.Put(simulator)
	for i := range read.Traces {
		t := &read.Traces[i]
		simulator.Report = defense.Report{}
		defended, err := simulator.Defend(d.ctx, t)
		if err != nil {
			return nil, err
		}
		for _, m := range defended {
			m.Cells = append(b.Alloc(len(m.Cells))[:0], m.Cells...)
			b.Add(m)
		}
		originals = append(originals, original{features.InstanceOf(t), len(defended), d.chooseTested(t, len(defended)), simulator.Report})
	}
	return originals, nil
}

// chooseTested samples the one copy and path of t that is tested. To test more would count one load
// several times, and make the intervals too narrow.
func (d *defendedReader) chooseTested(t *trace.Trace, outputCount int) int {
	return int(xxhash.Sum64(fmt.Appendln(nil, d.options.Seed, t.ID, len(t.Cells))) % uint64(outputCount))
}
