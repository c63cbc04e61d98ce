package hdf5

import "math/bits"

// A group of more than a few links keeps them in a fractal heap, and lists
// their places in it in a version 2 B-tree.

// A fractalHeap is a table of blocks, whose size doubles with each row after the second.
type fractalHeap struct {
	f                    *parser
	root, rows, width    uint64
	firstSize, direct    uint64 // of the first row's blocks, and of the largest that hold objects
	offsetSize, idLength int
}

func (f *parser) fractalHeap(address uint64) *fractalHeap {
	c := f.at(address, 142, "FRHP")
	c.skip(1)
	h := &fractalHeap{f: f, idLength: c.int(2)}
	if c.int(2) != 0 {
		f.fail(Unsupported("a compressed heap of links"))
	}
	c.skip(101)
	h.width, h.firstSize, h.direct = c.uint(2), c.uint(8), c.uint(8)
	h.offsetSize = (c.int(2) + 7) / 8
	c.skip(2)
	h.root, h.rows = c.uint(8), c.uint(2)
	if h.width == 0 || h.firstSize == 0 || h.direct > 1<<32 {
		f.fail(Damaged("a heap of links has no room"))
	}
	return h
}

// object returns the object whose id c starts with.
func (h *fractalHeap) object(c *cursor) *cursor {
	if managed := c.int(1) == 0; !managed {
		h.f.fail(Unsupported("a link with a very long name"))
	}
	offset, size := c.uint(h.offsetSize), c.uint(h.idLength-1-h.offsetSize)
	if h.rows == 0 {
		return h.f.at(h.root+offset, size, "")
	}
	blockSize := h.firstSize
	for row := uint64(0); row < h.rows && blockSize <= h.direct && h.f.err == nil; row++ {
		if offset/blockSize < h.width {
			const prefix = 13 // the signature, the version and the heap's address
			entry := h.root + prefix + uint64(h.offsetSize) + 8*(row*h.width+offset/blockSize)
			return h.f.at(h.f.at(entry, 8, "").uint(8)+offset%blockSize, size, "")
		}
		offset -= h.width * blockSize
		blockSize <<= min(row, 1)
	}
	h.f.fail(Unsupported("a root group of many thousands of links"))
	return &cursor{f: h.f}
}

// denseLinks visits the link messages of a group.
func (f *parser) denseLinks(heapAddress, tree uint64, visit func(link *cursor)) {
	const (
		nodePrefix = 6 // the signature, the version and the type
		hashSize   = 4 // of the name, before each record's heap id
	)
	heap := f.fractalHeap(heapAddress)
	c := f.at(tree, 26, "BTHD")
	c.skip(2)
	nodeSize, recordSize, depth := c.uint(4), c.uint(2), c.int(2)
	c.skip(2)
	root, count := c.uint(8), c.uint(2)
	if depth > 2 {
		f.fail(Unsupported("a root group of many thousands of links"))
	}
	if f.err != nil || recordSize == 0 || root == undefined {
		return
	}
	// A pointer to a child counts its records, and above the lowest two levels those under it too.
	sizeOf := func(n uint64) uint64 { return uint64(bits.Len64(n)+7) / 8 }
	room := nodeSize - nodePrefix - checksumSize
	inLeaf := room / recordSize
	pointer := 8 + sizeOf(inLeaf)
	inBranch := (room - pointer) / (recordSize + pointer)
	totalSizes := [...]uint64{2: sizeOf((inBranch+1)*inLeaf + inBranch)}

	var walk func(address, count uint64, depth int)
	walk = func(address, count uint64, depth int) {
		magic, pointers := "BTLF", uint64(0)
		if depth > 0 {
			magic, pointers = "BTIN", (count+1)*(pointer+totalSizes[depth])
		}
		node := f.at(address, nodePrefix+count*recordSize+pointers, magic)
		node.skip(2)
		for i := uint64(0); i < count && f.err == nil; i++ {
			record := &cursor{f, node.bytes(int(recordSize))}
			record.skip(hashSize)
			visit(heap.object(record))
		}
		for len(node.data) > 0 && depth > 0 {
			child, records := node.uint(8), node.uint(int(sizeOf(inLeaf)))
			node.skip(int(totalSizes[depth]))
			walk(child, records, depth-1)
		}
	}
	walk(root, count, depth)
}
