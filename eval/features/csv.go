package features

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/sheet"
)

// A csvEncoder writes the columns id, label, group and day, then the features.
type csvEncoder struct {
	to      io.Writer
	columns []string
	begun   bool
}

func (e *csvEncoder) encode(rows *Table) func() error {
	text := make([]byte, 0, 4*len(rows.Values))
	for i, in := range rows.Instances {
		for _, field := range [...]string{in.ID, in.Label, in.storedGroup()} {
			text = append(sheet.AppendText(text, field), ',')
		}
		text = strconv.AppendUint(text, uint64(in.Day), 10)
		for _, x := range rows.Row(i) {
			text = appendValue(append(text, ','), x)
		}
		text = append(text, '\n')
	}
	return func() error {
		if err := e.begin(); err != nil {
			return err
		}
		_, err := e.to.Write(text)
		return err
	}
}

// begin writes the header with the first row, so that a job that fails at once prints nothing.
func (e *csvEncoder) begin() error {
	if e.begun {
		return nil
	}
	e.begun = true
	header := []byte(strings.Join(metadataColumns, ","))
	for _, name := range e.columns {
		header = sheet.AppendText(append(header, ','), name)
	}
	_, err := e.to.Write(append(header, '\n'))
	return err
}

func (*csvEncoder) finish(context.Context, Classes) error { return nil }

// A csvLayout holds the indexes of a file's columns; -1 for one that it lacks.
type csvLayout struct {
	id, label, group, day int
	features              []int
}

// readCSV needs the column label. Every named column but id, group, day and a row index is a feature.
func readCSV(ctx context.Context, r io.Reader) (*Table, error) {
	rows, err := sheet.NewReader(r)
	if err != nil {
		return nil, err
	}
	l := csvLayout{id: rows.Column("id"), label: rows.Column("label"), group: rows.Column("group"), day: rows.Column("day")}
	for i, name := range rows.Header {
		if l.label >= 0 && !slices.Contains([]int{l.id, l.label, l.group, l.day}, i) && !indexName.MatchString(name) {
			l.features = append(l.features, i)
		}
	}
	t := &Table{Cols: len(l.features)}
	if t.Cols == 0 || t.Cols > MaxCols {
		return nil, fmt.Errorf(`the first line must name a column "label" and 1 to %d features`, MaxCols)
	}
	for _, column := range l.features {
		t.Names = append(t.Names, rows.Header[column])
	}
	all := tableBuilder{cols: t.Cols}
	defer all.close()
	var lastRow []string
	values := make([]float32, t.Cols)
	for ctx.Err() == nil {
		row, line, err := rows.Read()
		if errors.Is(err, io.EOF) {
			if t.Values, err = all.join(); err != nil {
				return nil, err
			}
			t.restoreNumbers()
			return t, t.checkLastRow(lastRow)
		} else if err != nil {
			return nil, err
		}
		in, err := l.instance(row)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		lastRow = append(lastRow[:0], row...)
		for j, column := range l.features {
			if values[j], err = parseValue(strings.TrimSpace(row[column])); err != nil {
				return nil, fmt.Errorf("line %d, column %.40q: %w", line, t.Names[j], err)
			}
		}
		if err := all.add(values); err != nil {
			return nil, err
		}
		t.Instances = append(t.Instances, in)
	}
	return nil, context.Cause(ctx)
}

// instance reads all but the features of a row.
func (l csvLayout) instance(row []string) (in Instance, err error) {
	text := func(column int) string {
		if column < 0 {
			return ""
		}
		return strings.Clone(sheet.Untext(row[column])) // which frees the row
	}
	in = Instance{ID: text(l.id), Label: text(l.label), Group: text(l.group)}
	// As in the other formats, the class -1 is background. A label of that text is written with an apostrophe.
	if label, _ := classLabel(strings.TrimSpace(row[l.label])); label == "" {
		in.Label = ""
	}
	if !utf8.ValidString(in.ID + in.Label) {
		return in, errors.New("it is not UTF-8 text; save the file as UTF-8")
	}
	in.Day, err = sheet.Day(text(l.day))
	return in, err
}
