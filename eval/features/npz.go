package features

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/internal/sheet"
)

// namesArray holds the columns' names, and tells features from WFlib's traces.
const namesArray = "features"

// An npzEncoder streams X, and keeps the instances for the arrays that follow it.
type npzEncoder struct {
	archive   *npy.Writer
	x         *npy.Matrix
	columns   []string
	instances []Instance
}

func newNPZEncoder(to npy.File, columns []string) (*npzEncoder, error) {
	archive, x, err := npy.NewWriter(to, "X", npy.Float32, len(columns))
	return &npzEncoder{archive: archive, x: x, columns: columns}, err
}

func (e *npzEncoder) encode(rows *Table) func() error {
	block, items := e.x.NewBlock(), make([]byte, 0, 4*rows.Cols)
	instances := rows.Instances
	for i := range instances {
		items = items[:0]
		for _, value := range withoutPadding(rows.Row(i)) {
			items = binary.LittleEndian.AppendUint32(items, math.Float32bits(value))
		}
		block.AddRow(items)
	}
	return func() error {
		e.instances = append(e.instances, instances...)
		return e.x.Append(block)
	}
}

func (e *npzEncoder) finish(_ context.Context, classes Classes) error {
	w, in := e.archive, e.instances
	texts := func(name string, n int, text func(int) string) error {
		values := make([]string, n)
		for i := range values {
			values[i] = text(i)
		}
		return w.Strings(name, values)
	}
	return errors.Join(
		w.Ints("y", len(in), func(i int) int64 { return classes.of(in[i].Label) }),
		texts("label", len(in), func(i int) string { return in[i].Label }),
		texts("id", len(in), func(i int) string { return in[i].ID }),
		texts("group", len(in), func(i int) string { return in[i].storedGroup() }),
		w.Ints("day", len(in), func(i int) int64 { return int64(in[i].Day) }),
		w.Strings(namesArray, e.columns),
		w.Close())
}

func openArchive(f *os.File) (*npy.Archive, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return npy.OpenArchive(f, info.Size())
}

// eachRow visits the rows of an array.
func eachRow(ctx context.Context, a *npy.Array, visit func(i int, row []byte) error) (err error) {
	var rows []byte
	for i := 0; ctx.Err() == nil; {
		if rows, err = a.Read(rows, 1+chunkValues/a.Width); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for row := range slices.Chunk(rows, a.RowSize()) {
			if err := visit(i, row); err != nil {
				return err
			}
			i++
		}
	}
	return context.Cause(ctx)
}

func readNPZ(ctx context.Context, f *os.File) (*Table, error) {
	archive, err := openArchive(f)
	if err != nil {
		return nil, err
	}
	t, err := readMatrix(ctx, archive)
	if err != nil {
		return nil, err
	}
	if names := archive.Names(); !slices.Contains(names, "y") && !slices.Contains(names, "label") {
		return nil, errors.New("it has no array y or label")
	}
	in := t.Instances
	var numbers []string
	var isText bool // of the array that is being read
	for _, column := range []struct {
		name string
		set  func(i int, text string) error
	}{
		{"y", func(i int, text string) error {
			in[i].Label, _ = classLabel(text)
			numbers = append(numbers, in[i].Label)
			return nil
		}},
		{"label", func(i int, text string) error {
			if !isText {
				text, _ = classLabel(text)
			}
			in[i].Label = text
			return nil
		}},
		{"id", func(i int, text string) error { in[i].ID = text; return nil }},
		{"group", func(i int, text string) error { in[i].Group = text; return nil }},
		{"day", func(i int, text string) (err error) { in[i].Day, err = sheet.Day(text); return err }},
		{namesArray, func(_ int, text string) error { t.Names = append(t.Names, text); return nil }},
	} {
		a, err := archive.Open(column.name)
		expectedRows := t.Len()
		if column.name == namesArray {
			expectedRows = t.Cols
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case a.Rows != int64(expectedRows) || a.Width != 1 || a.RowSize() == 0:
			return nil, fmt.Errorf("%s must be a list of %d items, to match X", column.name, expectedRows)
		}
		isText = a.IsText()
		if err := eachRow(ctx, a, func(i int, item []byte) error { return column.set(i, a.Text(item)) }); err != nil {
			return nil, err
		}
	}
	t.Classes = storedClasses(in, numbers)
	return t, nil
}

func readMatrix(ctx context.Context, archive *npy.Archive) (*Table, error) {
	x, err := archive.Open("X")
	switch {
	case err != nil:
		return nil, err
	case x.IsText() || x.Width < 1 || x.Width > MaxCols:
		return nil, fmt.Errorf("array X must hold 1 to %d numbers for each trace", MaxCols)
	case x.Rows > int64(MaxValues/x.Width):
		return nil, errTooLarge
	}
	t := &Table{Cols: x.Width}
	all := tableBuilder{cols: t.Cols} // X's header may promise more than there is
	defer all.close()
	var wide []float64
	values := make([]float32, t.Cols)
	err = eachRow(ctx, x, func(i int, row []byte) error {
		wide = x.Floats(wide, row)
		for j, value := range wide {
			if !(abs(value) <= math.MaxFloat32) {
				return fmt.Errorf("the value X[%d, %d] is not a finite number", i, j)
			}
			values[j] = float32(value)
		}
		t.Instances = append(t.Instances, Instance{})
		return all.add(values)
	})
	if err != nil {
		return nil, err
	}
	t.Values, err = all.join()
	return t, err
}
