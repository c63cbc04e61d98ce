package hdf5

import (
	"fmt"
	"math"
	"slices"
	"sort"
)

// MaxChunk bounds a chunk's size in bytes, once decompressed.
const MaxChunk = 128 << 20

// A Dataset is a table of rows.
type Dataset struct {
	Type *Type
	Rows uint64

	f         *parser
	filters   []filter
	chunkRows uint64
	compact   []byte   // the rows, if the header holds them
	chunks    []extent // in order of row
}

// An extent is a stored run of rows.
type extent struct {
	row, address, size uint64
	skipped            uint32 // a bit for each filter that was not applied
}

// A Chunk is a run of rows as the file stores them.
type Chunk struct {
	extent
	Rows int
}

// First returns the index of the chunk's first row.
func (c Chunk) First() uint64 { return c.row }

// End returns the index after the chunk's last row.
func (c Chunk) End() uint64 { return c.row + uint64(c.Rows) }

// Stored returns the chunk's size in the file.
func (c Chunk) Stored() int { return int(c.size) }

// OpenDataset opens the dataset at a path such as "index/len".
func (file *File) OpenDataset(name string) (*Dataset, error) {
	f := file.newParser()
	messages := f.resolve(file.root, name)
	space, datatype, layout := f.find(messages, msgDataspace), f.find(messages, msgDatatype), f.find(messages, msgLayout)
	if space == nil || datatype == nil || layout == nil {
		f.fail(fmt.Errorf("/%s is not a dataset", name))
		return nil, f.err
	}
	if f.find(messages, msgExternal) != nil {
		f.fail(Unsupported("external storage"))
	}
	version, rank := space.int(1), space.int(1)
	if rank != 1 {
		f.fail(fmt.Errorf("/%s has %d dimensions; it must be a list of rows", name, rank))
	}
	space.skip(2)
	if version == 1 {
		space.skip(4)
	}
	d := &Dataset{f: f, Rows: space.uint(8), Type: datatype.datatype(0)}
	if d.Type.Size == 0 || d.Type.Size > MaxChunk || d.Rows >= 1<<36 {
		f.fail(Damaged("%d rows of %d bytes", d.Rows, d.Type.Size))
	}
	if c := f.find(messages, msgFilters); c != nil {
		d.filters = c.filters()
	}
	if f.err == nil {
		d.readLayout(layout)
	}
	return d, f.err
}

func (d *Dataset) readLayout(c *cursor) {
	version, class := c.int(1), c.int(1)
	switch {
	case version < 3 || version > 5:
		d.f.fail(Unsupported("a data layout of version %d", version))
	case class == 0:
		// The rows follow their size, within the message itself.
		d.filters, d.chunkRows = nil, d.Rows
		size := c.uint(2)
		d.compact = c.bytes(int(size))
		d.add(extent{size: size})
	case class == 1:
		d.filters, d.chunkRows = nil, d.Rows
		if address := c.uint(8); address != undefined {
			d.add(extent{address: address, size: d.Rows * uint64(d.Type.Size)})
		}
	case class == 2 && version == 3:
		c.skip(1)
		tree := c.uint(8)
		d.setChunkRows(c.uint(4))
		if tree != undefined {
			d.f.walkTree(tree, chunkKeySize, anyLevel, func(key *cursor, address uint64) {
				e := extent{size: key.uint(4), skipped: uint32(key.uint(4)), row: key.uint(8), address: address}
				d.add(e)
				if e.row >= d.Rows {
					d.f.fail(Damaged("it has a chunk at row %d, but only %d rows", e.row, d.Rows))
				}
			})
		}
	case class == 2:
		d.readModernIndex(c)
	default:
		d.f.fail(Unsupported("a virtual dataset"))
	}
}

const chunkKeySize = 24

func (d *Dataset) setChunkRows(rows uint64) {
	d.chunkRows = rows
	if rows == 0 {
		d.f.fail(Damaged("its chunks hold no rows"))
	} else if rows > 1<<32 || len(d.filters) > 0 && d.chunkSize() > MaxChunk {
		d.f.fail(fmt.Errorf("a chunk of %d rows passes the limit of %d MiB", rows, MaxChunk>>20))
	}
}

func (d *Dataset) chunkSize() uint64 { return d.chunkRows * uint64(d.Type.Size) }

func (d *Dataset) add(e extent) {
	switch n := len(d.chunks); {
	case d.f.err != nil || e.row >= d.Rows:
	case e.row%d.chunkRows != 0 || n > 0 && e.row <= d.chunks[n-1].row:
		d.f.fail(Damaged("the chunk at row %d is out of place", e.row))
	case !d.f.holds(e.address, e.size):
		d.f.fail(Damaged("the chunk at row %d lies outside the file", e.row))
	case len(d.filters) == 0 && e.size != d.chunkSize(), e.size > 2*d.chunkSize()+1024:
		d.f.fail(Damaged("the chunk at row %d has the wrong size", e.row))
	case e.size >= d.f.left:
		d.f.fail(Damaged("its chunks overlap"))
	default:
		d.f.left -= e.size + 1
		d.chunks = append(d.chunks, e)
	}
}

// Unwritten counts the rows that have no storage.
func (d *Dataset) Unwritten() uint64 {
	rows := d.Rows
	for _, e := range d.chunks {
		rows -= min(d.chunkRows, d.Rows-e.row)
	}
	return rows
}

// FindChunk returns the first chunk that stores this row or a later one, and false if there is none.
// Rows without filters are returned from that row on, up to maxPlainRows of them.
func (d *Dataset) FindChunk(row uint64, maxPlainRows int) (Chunk, bool) {
	i := sort.Search(len(d.chunks), func(i int) bool { return d.chunks[i].row+d.chunkRows > row })
	if i == len(d.chunks) || row >= d.Rows {
		return Chunk{}, false
	}
	e := d.chunks[i]
	end := min(e.row+d.chunkRows, d.Rows)
	if len(d.filters) == 0 {
		const maxPlainSize = 1 << 20
		rowSize, first := uint64(d.Type.Size), max(row, e.row)
		end = min(end, first+max(1, min(uint64(maxPlainRows), maxPlainSize/rowSize)))
		e = extent{row: first, address: e.address + (first-e.row)*rowSize, size: (end - first) * rowSize}
	}
	return Chunk{e, int(end - e.row)}, true
}

// AppendChunk appends the stored bytes of c to dst.
func (d *Dataset) AppendChunk(dst []byte, c Chunk) ([]byte, error) {
	if d.compact != nil {
		return append(dst, d.compact[c.address:][:c.size]...), nil
	}
	start := len(dst)
	dst = slices.Grow(dst, c.Stored())[:start+c.Stored()]
	if n, err := d.f.r.ReadAt(dst[start:], int64(c.address)); n < c.Stored() {
		return dst[:start], Damaged("can't read the chunk at row %d: %v", c.row, err)
	}
	return dst, nil
}

// VisitRows calls visit with each stored row, in order. It is valid only during the call.
func (d *Dataset) VisitRows(visit func(row []byte) error) (err error) {
	var view View
	var stored []byte
	row := make([]byte, d.Type.Size)
	for c, found := d.FindChunk(0, math.MaxInt); found; c, found = d.FindChunk(c.End(), math.MaxInt) {
		if stored, err = d.AppendChunk(stored[:0], c); err != nil {
			return err
		}
		if err := view.Load(d, c, stored); err != nil {
			return err
		}
		for i := range c.Rows {
			if err := view.Read(row, i*d.Type.Size); err != nil {
				return err
			}
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return nil
}
