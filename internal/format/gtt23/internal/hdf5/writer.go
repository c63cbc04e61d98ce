package hdf5

import (
	"bufio"
	"io"
	"slices"
)

// A Writer appends structures to a new file, in the oldest forms that can hold
// them, so that HDF5 1.8 and later read it. After an error it writes nothing,
// and Err and Close return that error.
type Writer struct {
	file io.WriterAt
	out  *bufio.Writer
	size uint64
}

const superblockSize = 96

// NewWriter returns a Writer to an empty file.
func NewWriter(file io.WriterAt) *Writer { return newWriterAt(file, superblockSize) }

func newWriterAt(file io.WriterAt, size int64) *Writer {
	return &Writer{file, bufio.NewWriterSize(io.NewOffsetWriter(file, size), 256<<10), uint64(size)}
}

// Write appends bytes to the file.
func (w *Writer) Write(p []byte) (int, error) {
	w.size += uint64(len(p))
	return w.out.Write(p)
}

// put appends a structure and returns its address.
func (w *Writer) put(parts ...[]byte) uint64 {
	address := w.size
	for _, p := range parts {
		_, _ = w.Write(p) // out keeps the error
	}
	return address
}

// Err returns the first error in writing.
func (w *Writer) Err() error {
	_, err := w.out.Write(nil)
	return err
}

func (w *Writer) object(messages ...message) uint64 {
	var body fields
	for _, m := range messages {
		body = body.int(2, m.kind).int(2, roundUp(len(m.data), 8)).zeros(4).padded(m.data)
	}
	return w.put(fields{1, 0}.int(2, len(messages)).int(4, 1).int(8, len(body)), body)
}

// Group writes a group and returns its address. It gets an attribute "note"
// unless note is empty.
func (w *Writer) Group(note string, links ...Link) uint64 {
	messages := groupMessages(links)
	if note != "" {
		const name = "note"
		heap := w.collection(heapObject(nil, 1, len(note)).padded([]byte(note)))
		text := fields{}.datatype(&Type{Class: List, Text: true, Size: ListSize, Base: &Type{Class: Integer, Size: 1}})
		scalar := fields{1}.zeros(7)
		data := fields{1, 0}.int(2, len(name)+1).int(2, len(text)).int(2, len(scalar)).name(name).padded(text).padded(scalar)
		messages = append(messages, message{kind: msgAttribute, data: data.int(4, len(note)).uint(8, heap).int(4, 1)})
	}
	return w.object(messages...)
}

func groupMessages(links []Link) []message {
	messages := []message{
		{kind: msgLinkInfo, data: fields{0, 0}.uint(8, undefined).uint(8, undefined)},
		{kind: msgGroupInfo, data: fields{0, 0}},
	}
	for _, link := range links {
		const hasKind, twoByteNameSize = 1 << 3, 1
		data := append(fields{1, hasKind | twoByteNameSize, byte(link.kind)}.int(2, len(link.Name)), link.Name...)
		if link.kind == 0 {
			data = data.uint(8, link.Address)
		}
		messages = append(messages, message{kind: msgLink, data: append(data, link.target...)})
	}
	return messages
}

// Close writes the superblock, without which the file is no HDF5 file.
func (w *Writer) Close(root uint64) error {
	if err := w.out.Flush(); err != nil {
		return err
	}
	block := append(fields(Signature), 0, 0, 0, 0, 0, 8, 8, 0).int(2, 4).int(2, 16).zeros(4).
		uint(8, 0).uint(8, undefined).uint(8, w.size).uint(8, undefined).
		uint(8, 0).uint(8, root).zeros(24)
	_, err := w.file.WriteAt(block, 0)
	return err
}

// A Table is a chunked dataset that is being written.
type Table struct {
	w         *Writer
	row       *Type
	chunkRows int
	blosc     bool
	chunks    []extent
}

// BloscTable starts a dataset whose chunks the caller compresses with blosc.
// Blosc has no checksum, so the table adds one.
func (w *Writer) BloscTable(row *Type, chunkRows int) *Table {
	return &Table{w: w, row: row, chunkRows: chunkRows, blosc: true}
}

// AddChunk stores the next chunk. Even the last must be whole.
func (t *Table) AddChunk(chunk []byte) {
	address := t.w.put(chunk)
	if t.blosc {
		t.w.put(fields{}.uint(checksumSize, uint64(fletcher32(chunk))))
	}
	t.chunks = append(t.chunks, extent{row: uint64(len(t.chunks) * t.chunkRows), address: address, size: t.w.size - address})
}

// Close writes the header of a dataset of that many rows, and returns its address.
func (t *Table) Close(rows uint64) uint64 {
	const unlimited = undefined
	messages := []message{
		{kind: msgDataspace, data: fields{1, 1, 1}.zeros(5).uint(8, rows).uint(8, unlimited)},
		{kind: msgDatatype, data: fields{}.datatype(t.row)},
		{kind: msgFillValue, data: fields{2, 3, 2, 1}.zeros(4)}, // zeros, allocated chunk by chunk
		{kind: msgLayout, data: fields{3, 2, 2}.uint(8, t.tree()).int(4, t.chunkRows).int(4, t.row.Size)},
	}
	if t.blosc {
		// These settings are for programs that add chunks. Each chunk names its own.
		const optional, level, zstd = 1, 1, 5
		data := fields{1, 2}.zeros(6).int(2, filterBlosc).int(2, 8).int(2, optional).int(2, 7).name("blosc")
		for _, v := range [...]int{2, 2, 1, t.chunkRows * t.row.Size, level, 0, zstd} {
			data = data.int(4, v)
		}
		data = data.zeros(4).int(2, filterFletcher32).zeros(6)
		messages = append(messages, message{kind: msgFilters, data: data})
	}
	return t.w.object(messages...)
}

// tree writes the B-tree of the chunks from its leaves up, and returns its root.
func (t *Table) tree() uint64 {
	const fanOut = 64
	const nodeSize = treeHeaderSize + fanOut*8 + (fanOut+1)*chunkKeySize
	if len(t.chunks) == 0 {
		return undefined
	}
	key := func(b fields, e extent) fields { return b.uint(8, e.size).uint(8, e.row).zeros(8) }
	children, end := t.chunks, extent{row: uint64(len(t.chunks) * t.chunkRows)}
	for level := 0; level == 0 || len(children) > 1; level++ {
		var nodes []extent
		for group := range slices.Chunk(children, fanOut) {
			left, right, after := uint64(undefined), uint64(undefined), end
			if len(nodes) > 0 {
				left = t.w.size - nodeSize
			}
			if next := (len(nodes) + 1) * fanOut; next < len(children) {
				right, after = t.w.size+nodeSize, children[next]
			}
			node := append(fields("TREE"), 1, byte(level)).int(2, len(group)).uint(8, left).uint(8, right)
			for _, e := range group {
				node = key(node, e).uint(8, e.address)
			}
			node = key(node, after)
			nodes = append(nodes, extent{row: group[0].row, size: group[0].size, address: t.w.put(node.zeros(nodeSize - len(node)))})
		}
		children = nodes
	}
	return children[0].address
}
