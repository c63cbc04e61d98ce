package hdf5

import (
	"encoding/binary"
	"io"
)

// A ListReader reads the values of type List in a dataset. Their items are in collections of the file's global heap.
type ListReader struct {
	f       *parser
	objects map[objectID]heapSpan // of every collection that was parsed; index 0 marks the collection itself

	// The bytes of the file from windowStart on. Lists are mostly read in the order in which they are stored.
	window      []byte
	windowStart uint64
}

type objectID struct {
	collection uint64
	index      uint16
}

type heapSpan struct{ address, size uint64 }

const windowSize = 32 << 10

// NewListReader returns a ListReader of the file.
func (file *File) NewListReader() *ListReader {
	return &ListReader{f: file.newParser(), objects: map[objectID]heapSpan{}}
}

// read returns size bytes at an address, at most windowSize. After an error it returns zeros.
func (l *ListReader) read(address, size uint64) []byte {
	if !l.f.holds(address, size) {
		l.f.fail(Damaged("a list at byte %d lies outside the file", address))
	}
	if l.f.err == nil && (address < l.windowStart || address+size > l.windowStart+uint64(len(l.window))) {
		if l.window == nil {
			l.window = make([]byte, windowSize)
		}
		l.window, l.windowStart = l.window[:min(windowSize, uint64(l.f.r.Size())-address)], address
		if _, err := l.f.r.ReadAt(l.window, int64(address)); err != nil && err != io.EOF {
			l.f.fail(err)
		}
	}
	if l.f.err != nil {
		return make([]byte, size)
	}
	return l.window[address-l.windowStart:][:size]
}

func (l *ListReader) parseCollection(address uint64) {
	le := binary.LittleEndian
	header := l.read(address, heapHeaderSize)
	size := le.Uint64(header[8:])
	if string(header[:4]) != "GCOL" || !l.f.holds(address, size) || !l.f.consume(size) {
		l.f.fail(Damaged("no heap collection at byte %d", address))
	}
	l.objects[objectID{address, 0}] = heapSpan{}
	for at, end := address+heapHeaderSize, address+size; l.f.err == nil && at+heapHeaderSize <= end; {
		header := l.read(at, heapHeaderSize)
		index, object := le.Uint16(header), heapSpan{at + heapHeaderSize, le.Uint64(header[8:])}
		if index == 0 || object.size > end-object.address {
			break // the free space, which is last
		}
		l.objects[objectID{address, index}] = object
		at = object.address + (object.size+7)&^7
	}
}

// VisitItems calls visit with the items of a list, several at a time. value is the ListSize bytes of its row.
func (l *ListReader) VisitItems(value []byte, itemSize int, visit func(items []byte) error) error {
	le := binary.LittleEndian
	size := uint64(le.Uint32(value)) * uint64(itemSize)
	if size == 0 {
		return nil
	}
	id := objectID{le.Uint64(value[4:]), le.Uint16(value[12:])}
	if _, parsed := l.objects[objectID{id.collection, 0}]; !parsed {
		l.parseCollection(id.collection)
	}
	object := l.objects[id]
	if object.size < size {
		l.f.fail(Damaged("a list of %d bytes is not in the heap collection at byte %d", size, id.collection))
	}
	delete(l.objects, id) // each list has an object of its own
	for step := uint64(windowSize / itemSize * itemSize); size > 0 && l.f.err == nil; {
		items := l.read(object.address, min(size, step))
		if l.f.err == nil {
			l.f.fail(visit(items))
		}
		object.address, size = object.address+uint64(len(items)), size-uint64(len(items))
	}
	return l.f.err
}
