package gtt23

import (
	"fmt"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
)

// A layout says where a file's rows keep each field.
type layout struct {
	spans      [fieldCount]span
	head, tail span // the known fields before the cells, and after them
	cellSize   int
	cellAt     [len(cellFields)]int
}

func (l *layout) has(f field) bool { return l.spans[f].size > 0 }

// Rows may be longer than GTT23's, or shorter, but their size must stay
// in step with the memory that their traces take.
const minRowSize, maxRowSize = 64, 32 << 20

func newLayout(row *hdf5.Type) (*layout, error) {
	l := &layout{}
	for f, expected := range fields {
		m := row.Member(expected.name)
		if m.Type == nil && field(f) != fieldLen && field(f) != fieldCells {
			continue
		}
		if err := checkMember(m, expected.class, 0); err != nil {
			return nil, err
		}
		l.spans[f] = span{m.At, m.Type.Size}
	}
	cell, cells := row.Member(fields[fieldCells].name).Type.Base, l.spans[fieldCells]
	for i, name := range cellFields {
		m, class, size := cell.Member(name), hdf5.Integer, 1
		if i == 0 {
			class, size = hdf5.Float, 8
		}
		if err := checkMember(m, class, size); err != nil {
			return nil, err
		}
		l.cellAt[i] = m.At
	}
	l.cellSize = cell.Size
	if row.Size < minRowSize || row.Size > maxRowSize {
		return nil, fmt.Errorf("its rows have %d bytes; the limits are %d bytes and %d MiB", row.Size, minRowSize, maxRowSize>>20)
	}
	l.tail.at = cells.at + cells.size
	for f, s := range l.spans {
		switch {
		case field(f) == fieldWhole, field(f) == fieldStream: // each is fetched by itself
		case s.at >= l.tail.at:
			l.tail.size = max(l.tail.size, s.at+s.size-l.tail.at)
		case field(f) != fieldCells:
			l.head.size = max(l.head.size, s.at+s.size)
		}
	}
	return l, nil
}

// checkMember checks a member's class and, unless it is 0, its size.
func checkMember(m hdf5.Member, class hdf5.Class, size int) error {
	t := m.Type
	if t == nil {
		return fmt.Errorf("/%s is not in GTT23's layout: it has no field %q", datasetName, m.Name)
	}
	fits := t.Class == class
	if class == hdf5.Integer {
		fits = (fits || t.Class == hdf5.Enum) && t.Size <= 8
	}
	if !fits || t.Size == 0 || t.BigEndian || size != 0 && t.Size != size {
		return hdf5.Unsupported("%v for the field %q", t, m.Name)
	}
	return nil
}
