package gtt23

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
)

// indexes gathers the rows that have each value of some fields. Every so many
// rows it spills them as sorted runs, which write merges.
type indexes struct {
	layout  *layout
	all     []*index
	runRows uint32
	dir     string
	spill   *os.File // nil until needed
	spilled int64
	buffer  []byte
}

// An index maps the values of one field to rows. Its keys are the values, with
// numbers turned big-endian so that they sort as bytes.
type index struct {
	field     field
	valueType *hdf5.Type
	keys      []byte // of the rows since the last spill, one after another
	entries   []entry
	runs      []io.Reader // each a series of key, count, and that many rows
}

// An entry is a row that waits to be sorted.
type entry struct {
	prefix uint64 // the key's first 8 bytes, which decide most comparisons
	keyAt  uint32 // the key's offset in keys
	row    uint32
}

// newIndexes returns empty indexes of rows in a layout. Many rows are sorted in a nameless file in dir.
func newIndexes(l *layout, dir string) *indexes {
	x := &indexes{layout: l, dir: dir, runRows: 1 << 15}
	for _, f := range indexedFields {
		if l.has(f) {
			x.all = append(x.all, &index{field: f, valueType: &hdf5.Type{Class: fields[f].class, Size: l.spans[f].size}})
		}
	}
	return x
}

// swapBytes converts a value to its key, or back.
func (x *index) swapBytes(b []byte) []byte {
	if fields[x.field].class == hdf5.Integer {
		slices.Reverse(b)
	}
	return b
}

// add lists a row under its values. content is the row's bytes, of which only the indexed fields are read.
func (x *indexes) add(content []byte, row uint32) error {
	for _, index := range x.all {
		x.buffer = append(x.buffer[:0], x.layout.indexValue(index.field, content)...)
		index.add(index.swapBytes(x.buffer), row)
	}
	if (row+1)%x.runRows != 0 {
		return nil
	}
	if err := x.spillRuns(); err != nil {
		return fmt.Errorf("sorting the indexes: %w", err)
	}
	return nil
}

func (x *index) add(key []byte, row uint32) {
	var prefix [8]byte
	copy(prefix[:], key)
	x.entries = append(x.entries, entry{binary.BigEndian.Uint64(prefix[:]), uint32(len(x.keys)), row})
	x.keys = append(x.keys, key...)
}

func (x *index) key(e entry) []byte { return x.keys[e.keyAt:][:x.valueType.Size] }

func (x *index) compareKeys(a, b entry) int {
	if a.prefix != b.prefix || x.valueType.Size <= 8 {
		return cmp.Compare(a.prefix, b.prefix)
	}
	return bytes.Compare(x.key(a), x.key(b))
}

// appendRun appends what x has gathered as a run, and forgets it.
func (x *index) appendRun(dst []byte) []byte {
	// Equal keys sort fastest if they compare as equal, so each key's rows are put in order afterwards.
	slices.SortFunc(x.entries, x.compareKeys)
	var rows []uint32
	for i, e := range x.entries {
		rows = append(rows, e.row)
		if i+1 < len(x.entries) && x.compareKeys(e, x.entries[i+1]) == 0 {
			continue
		}
		slices.Sort(rows)
		dst = binary.LittleEndian.AppendUint32(append(dst, x.key(e)...), uint32(rowNumberSize*len(rows)))
		for _, row := range rows {
			dst = binary.LittleEndian.AppendUint32(dst, row)
		}
		rows = rows[:0]
	}
	x.keys, x.entries = x.keys[:0], x.entries[:0]
	return dst
}

func (x *indexes) spillRuns() (err error) {
	if x.spill == nil {
		if x.spill, err = os.CreateTemp(x.dir, ".cellshift-*.index"); err != nil {
			return err
		}
		if err := os.Remove(x.spill.Name()); err != nil {
			return err
		}
	}
	for _, index := range x.all {
		x.buffer = index.appendRun(x.buffer[:0])
		if _, err := x.spill.Write(x.buffer); err != nil {
			return err
		}
		index.runs = append(index.runs, io.NewSectionReader(x.spill, x.spilled, int64(len(x.buffer))))
		x.spilled += int64(len(x.buffer))
	}
	return nil
}

func (x *indexes) close() error {
	if x.spill == nil {
		return nil
	}
	return x.spill.Close()
}

func (x *indexes) write(file *hdf5.Writer) (links []hdf5.Link, err error) {
	for _, index := range x.all {
		var m merge
		for i, r := range append(index.runs, bytes.NewReader(index.appendRun(nil))) {
			if err := m.resume(&run{Reader: bufio.NewReader(r), order: i, head: make([]byte, index.valueType.Size+4)}); err != nil {
				return nil, err
			}
		}
		address, err := index.write(file, &m)
		if err != nil {
			return nil, err
		}
		links = append(links, hdf5.Link{Name: indexName(index.field), Address: address})
	}
	return links, nil
}

// entryType is a value with its row if it is an id, and else with a list of its rows.
func (x *index) entryType() *hdf5.Type {
	value := hdf5.Member{Name: "value", Type: x.valueType}
	rows := hdf5.Member{Name: "index", At: (value.Type.Size + 7) &^ 7, Type: &hdf5.Type{Class: hdf5.Integer, Size: rowNumberSize}}
	if x.field != fieldID {
		rows.Name, rows.Type = "indexarr", &hdf5.Type{Class: hdf5.List, Size: hdf5.ListSize, Base: rows.Type}
	}
	return &hdf5.Type{Class: hdf5.Compound, Size: rows.At + rows.Type.Size, Members: []hdf5.Member{value, rows}}
}

func (x *index) write(file *hdf5.Writer, m *merge) (address uint64, err error) {
	entryType := x.entryType()
	table, entry, at := file.Rows(entryType), make([]byte, entryType.Size), entryType.Members[1].At
	var rows groupReader
	for len(*m) > 0 {
		runs, size := m.next(rows.all[:0])
		x.swapBytes(entry[:copy(entry, runs[0].key())])
		rows = (groupReader{runs, runs})
		if x.field != fieldID {
			err = table.AddList(entry[:at], size, &rows)
		}
		for ; x.field == fieldID && size > 0 && err == nil; size -= rowNumberSize {
			_, err = io.ReadFull(&rows, entry[at:])
			table.Add(entry)
		}
		for i := 0; i < len(runs) && err == nil; i++ {
			err = m.resume(runs[i])
		}
		if err != nil {
			return 0, err
		}
	}
	return table.Close(), nil
}

// A run is being read, and stands at the rows of one key.
type run struct {
	*bufio.Reader
	order int
	head  []byte // the key, and the size of its rows
	left  int    // bytes of rows
}

func (r *run) key() []byte { return r.head[:len(r.head)-4] }

// A groupReader yields the rows of one key from the runs that have it.
type groupReader struct{ all, left []*run }

func (g *groupReader) Read(p []byte) (int, error) {
	for ; len(g.left) > 0; g.left = g.left[1:] {
		if r := g.left[0]; r.left > 0 {
			n, err := r.Read(p[:min(len(p), r.left)])
			r.left -= n
			return n, err
		}
	}
	return 0, io.EOF
}

// A merge is a heap of runs by their next key.
type merge []*run

func (m merge) Len() int      { return len(m) }
func (m merge) Swap(i, j int) { m[i], m[j] = m[j], m[i] }
func (m *merge) Push(r any)   { *m = append(*m, r.(*run)) }

func (m merge) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(m[i].key(), m[j].key()), m[i].order-m[j].order) < 0
}

func (m *merge) Pop() any {
	r := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return r
}

// resume moves a run to its next key, if it has one, and adds it to the heap.
func (m *merge) resume(r *run) error {
	if _, err := io.ReadFull(r, r.head); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	r.left = int(binary.LittleEndian.Uint32(r.head[len(r.key()):]))
	heap.Push(m, r)
	return nil
}

// next takes the runs that stand at the smallest key, and sums their rows' size.
func (m *merge) next(runs []*run) (_ []*run, size int) {
	for len(*m) > 0 && (len(runs) == 0 || bytes.Equal((*m)[0].key(), runs[0].key())) {
		runs, size = append(runs, (*m)[0]), size+(*m)[0].left
		heap.Pop(m)
	}
	return runs, size
}
