package gtt23

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/trace"
)

// A decoder turns the rows of a chunk into traces.
type decoder struct {
	*layout
	notes *trace.Notes
	view  hdf5.View
	row   []byte // current only where it was fetched
	err   error  // the first fault in the row's fields
}

// reset prepares d for the rows of r.
func (d *decoder) reset(r *Reader) {
	size := r.data.Type.Size
	d.layout, d.notes, d.row = r.layout, r.notes, slices.Grow(d.row[:0], size)[:size]
}

// fetch brings in a part of the row that starts at an offset in the chunk.
func (d *decoder) fetch(offset int, s span) error {
	if s.size == 0 {
		return nil
	}
	return d.view.Read(s.of(d.row), offset+s.at)
}

func (d *decoder) number(f field, limit int) int {
	v := hdf5.Uint(d.spans[f].of(d.row))
	if v > uint64(limit) && d.err == nil {
		d.err = fmt.Errorf("%s is %d, past the limit of %d", fields[f].name, v, limit)
	}
	return int(min(v, uint64(limit)))
}

func (d *decoder) text(f field) string {
	text, _, _ := bytes.Cut(d.spans[f].of(d.row), []byte{0})
	s := string(text)
	if !utf8.ValidString(s) {
		d.notes.Add(NoteEscaped, 1)
		s = strconv.Quote(s)
	}
	if len(s) > trace.MaxText && d.err == nil {
		d.err = fmt.Errorf("%s is longer than the limit of %d bytes", fields[f].name, trace.MaxText)
	}
	return s
}

// fetchFields brings in the row's fields, other than its arrays.
func (d *decoder) fetchFields(offset int) error {
	if err := d.fetch(offset, d.head); err != nil {
		return err
	}
	return d.fetch(offset, d.tail)
}

// addTrace adds the trace of a row whose fields are fetched.
func (d *decoder) addTrace(b *trace.Batch, offset int, index uint64) error {
	d.err = nil
	cells := d.spans[fieldCells]
	count := d.number(fieldLen, min(cells.size/d.cellSize, trace.MaxCells))
	cells.size = count * d.cellSize
	stream := d.spans[fieldStream]
	stream.size = min(stream.size, (count+7)/8)
	if err := cmp.Or(d.fetch(offset, cells), d.fetch(offset, stream)); err != nil {
		return err
	}
	t := d.fields()
	if d.err != nil {
		return d.err
	}
	if t.ID == "" && count == 0 && d.has(fieldID) && !d.has(fieldPosition) {
		d.notes.Add(NoteUnwritten, 1)
		return nil
	}
	if err := d.complete(&t, offset); err != nil {
		return err
	}
	t.Cells = b.Alloc(count)
	isStandard := d.cellSize == cellSize && d.cellAt == [...]int{0, 8, 9, 10} && !hasBits(stream.of(d.row))
	if !isStandard || !decodeCells(t.Cells, cells.of(d.row)) {
		var err error
		if t.Cells, err = d.repairCells(t.Cells[:0], cells.of(d.row), stream.of(d.row)); err != nil {
			return err
		}
	}
	t.SettleTimes()
	if t.ID == "" {
		identity.Number(&t, index)
	}
	b.Add(t)
	return nil
}

func hasBits(b []byte) bool { return bytes.Count(b, []byte{0}) < len(b) }

func (d *decoder) fields() trace.Trace {
	t := trace.Trace{
		ID: d.text(fieldID), Label: d.text(fieldLabel), Host: d.text(fieldHost),
		Set: d.text(fieldSet), Parent: d.text(fieldParent), Model: d.text(fieldModel),
		Origin: d.text(fieldOrigin), Relay: d.text(fieldRelay),
		Position: trace.Position(d.number(fieldPosition, int(trace.Client))),
		Copy:     uint32(d.number(fieldCopy, math.MaxUint32)), Day: uint32(d.number(fieldFullDay, math.MaxUint32)),
		Port: uint16(d.number(fieldPort, math.MaxUint16)), SendmeInc: uint8(d.number(fieldSendmeInc, math.MaxUint8)),
		Truncated: d.number(fieldTruncated, 1) == 1, Study: d.number(fieldStudy, 1) == 1,
		Untimed: d.number(fieldUntimed, 1) == 1, Trimmed: d.number(fieldTrimmed, 1) == 1,
	}
	if t.Day == 0 {
		t.Day = uint32(d.number(fieldDay, math.MaxUint32))
	}
	if t.Label == "" || t.Label == t.Host {
		t.Label, t.Host = t.Host, ""
	}
	if t.Parent == t.ID {
		t.Parent = ""
	}
	if d.has(fieldParent) && !d.has(fieldPosition) {
		// GTT23's augmented rows are the results of a shift.
		t.Position = trace.Entry
	}
	return t
}

// repairCells appends cells of any layout, and repairs what is harmless.
func (d *decoder) repairCells(cells []trace.Cell, src, stream []byte) ([]trace.Cell, error) {
	var last int64
	var padding, backward int
	for i := 0; len(src) > 0; i, src = i+1, src[d.cellSize:] {
		c := trace.Cell{Dir: int8(src[d.cellAt[1]]), Cmd: src[d.cellAt[2]], Relay: src[d.cellAt[3]]}
		time := micros(src[d.cellAt[0]:])
		switch {
		case c.Dir == 0:
			padding++
			continue
		case c.Dir != trace.ToServer && c.Dir != trace.ToClient:
			return nil, fmt.Errorf("cell %d has direction %d; it must be 1 or -1", i, c.Dir)
		case !(math.Abs(time) <= trace.MaxTime):
			return nil, fmt.Errorf("cell %d has a time outside 0 to %d seconds", i, trace.MaxTime/1_000_000)
		case time < float64(last):
			backward++
		default:
			last = int64(time)
		}
		c.Time, c.Stream = last, c.Relay == trace.RelaySendme && i/8 < len(stream) && stream[i/8]&(0x80>>(i%8)) != 0
		cells = append(cells, c)
	}
	d.notes.Add(NotePadding, padding)
	d.notes.Add(NoteBackward, backward)
	return cells, nil
}
