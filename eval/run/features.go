package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// ReadFeatures reads a source that holds features. If they are a study's, the outputs of its job stay private.
func ReadFeatures(ctx context.Context, from pipeline.Source) (*features.Table, error) {
	filter := from.Options.Filter
	filter.FromBegin = false // it is on by default, and selects no rows
	if !reflect.ValueOf(filter).IsZero() {
		return nil, option.Misusef("%s holds features, and filters apply only to traces and captures", from.Name)
	}
	from.Options.Job.InheritMode(from.Name)
	table, err := features.ReadFile(ctx, from.Name)
	if err != nil {
		return nil, err
	}
	isHashed := func(in features.Instance) bool { return trace.IsHashed(in.Label) || trace.IsHashed(in.Site) }
	if slices.ContainsFunc(table.Instances, isHashed) {
		from.Options.Job.KeepPrivate()
	}
	return table, nil
}

// A FeaturesConfig names one input, and says whether to write, rank or plot its features.
type FeaturesConfig struct {
	From pipeline.Source
	Sets []string // the first is the one written; they don't apply if From holds features
	Out  string   // a file, pipeline.Stdio for CSV on standard output, or empty
	// Classes numbers the labels as a file of features, a data set or a list of labels does.
	Classes string
	Rank    bool
	Plot    string // a file for each set's first two principal components, or empty
}

// A FeaturesResult is what ComputeFeatures produced.
type FeaturesResult struct {
	Rows, Cols int // of the first set
	Ranking    *features.Ranking
}

// ComputeFeatures writes, ranks or plots features. An output that can't be written is refused before the input is read.
func ComputeFeatures(ctx context.Context, c FeaturesConfig) (result FeaturesResult, err error) {
	if err := c.checkOutputs(); err != nil {
		return result, err
	}
	tables := make([]*features.Table, 1)
	if c.From.HoldsFeatures() {
		tables[0], err = ReadFeatures(ctx, c.From)
	} else {
		var sets []features.Set
		if sets, err = parseSets(c.Sets); err != nil {
			return result, err
		}
		if !c.Rank && c.Plot == "" {
			return c.streamFeatures(ctx, sets[0])
		}
		err = c.From.Read(ctx, func(in *pipeline.Input) (err error) {
			tables, err = features.Extract(ctx, in, sets...)
			return err
		})
	}
	if err != nil {
		return result, err
	}

	first := tables[0]
	result = FeaturesResult{Rows: first.Len(), Cols: first.Cols}
	result.Ranking, err = c.rankAndPlot(ctx, tables)
	if err == nil && c.Out != "" {
		_, err = c.writeRows(ctx, first.Columns(), first.Classes, func(w *features.Writer) error { return w.Write(ctx, first) })
	}
	return result, err
}

func parseSets(names []string) (sets []features.Set, err error) {
	if len(names) == 0 {
		return nil, option.Misusef("no {set} of features is named")
	}
	sets = make([]features.Set, len(names))
	for i, name := range names {
		if sets[i], err = features.ParseSet(name); err != nil {
			return nil, option.Misusef("%w", err)
		}
	}
	return sets, nil
}

func (c FeaturesConfig) checkOutputs() error {
	if c.Plot != "" {
		if err := plot.Check(c.Plot, c.From.Options.Job); err != nil {
			return err
		}
	}
	if c.Out != "" && c.Out != pipeline.Stdio {
		return features.CheckFile(c.Out, c.From.Options.Job)
	}
	return nil
}

// streamFeatures writes each trace's features as it is read.
func (c FeaturesConfig) streamFeatures(ctx context.Context, set features.Set) (FeaturesResult, error) {
	rows, err := c.writeRows(ctx, set.Columns(), nil, func(w *features.Writer) error {
		return c.From.Read(ctx, func(in *pipeline.Input) error { return w.Extract(ctx, in, set) })
	})
	return FeaturesResult{Rows: rows, Cols: set.Cols()}, err
}

func (c FeaturesConfig) rankAndPlot(ctx context.Context, tables []*features.Table) (*features.Ranking, error) {
	if !c.Rank && c.Plot == "" {
		return nil, nil
	}
	ranking := &features.Ranking{}
	var projections []*features.Projection
	for _, table := range tables {
		p, err := features.Project(ctx, table)
		if err == nil && c.Rank {
			err = ranking.Add(p)
		}
		if err != nil {
			return nil, err
		}
		projections = append(projections, p)
	}
	if c.Plot == "" {
		return ranking, nil
	}
	return ranking, features.Plot(c.Plot, c.From.Options.Job, projections, ranking)
}

// writeRows creates the output of the rows that fill adds. c.Classes overrides classes.
func (c FeaturesConfig) writeRows(ctx context.Context, columns []string, classes features.Classes,
	fill func(*features.Writer) error) (rows int, err error) {
	if c.Classes != "" {
		if classes, err = readClasses(ctx, c.Classes); err != nil {
			return 0, err
		}
	}
	w := features.NewCSVWriter(os.Stdout, columns)
	if c.Out != pipeline.Stdio {
		if w, err = features.Create(c.Out, c.From.Options.Job, columns); err != nil {
			return 0, err
		}
	}
	defer w.Abort()
	w.Classes, w.Notes = classes, c.From.Options.Notes
	if err := fill(w); err != nil {
		return 0, err
	}
	return w.Len(), w.Commit(ctx)
}

// readClasses reads the numbering of a file of features, a data set, or a list of labels.
func readClasses(ctx context.Context, source string) (features.Classes, error) {
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return nil, err
	case pipeline.Source{Name: source}.HoldsFeatures():
		table, err := features.ReadFile(ctx, source)
		if err != nil {
			return nil, err
		}
		return table.Numbering(), nil
	case info.IsDir() || filepath.Base(source) == dataset.RecordName:
		record, err := dataset.ReadRecord(source)
		if err != nil {
			return nil, err
		}
		return features.ListedClasses(record.Labels), nil
	}
	return readListedClasses(source)
}

// readListedClasses refuses a header, which would move every class up by one.
func readListedClasses(path string) (features.Classes, error) {
	lines, err := list.Read(path)
	if err != nil {
		return nil, err
	}
	if first := lines[0]; slices.Contains([]string{"label", "labels", "class", "classes"}, strings.ToLower(first)) {
		return nil, fmt.Errorf(`%s starts with %q, which looks like a header; delete that line, or write \%[2]s if it is a label`,
			path, first)
	}
	labels, err := list.Items(path)
	return features.ListedClasses(labels), err
}
