// Package hdf5 reads and writes the part of the HDF5 format that a table needs:
// one-dimensional datasets of compound rows. Whatever else it meets on the way
// to such a dataset is named in an error.
package hdf5

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
)

// Signature starts every HDF5 file that has no user block.
const Signature = "\x89HDF\r\n\x1a\n"

// undefined is the address of what was never stored.
const undefined = math.MaxUint64

// Damaged returns the error for a file that contradicts its format.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("damaged HDF5 file: "+format, args...)
}

// Unsupported returns the error for a valid feature that isn't read.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("the file uses "+format+", which cellshift doesn't read", args...)
}

// A parser reads metadata. After its first error every read yields zeros, so
// parsers need only check err where they loop or finish.
type parser struct {
	r    *io.SectionReader // from the superblock on
	err  error
	left uint64 // how much more may be read, which ends any cycle of pointers
}

func (f *parser) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *parser) holds(address, size uint64) bool {
	end := uint64(f.r.Size())
	return address <= end && size <= end-address
}

// consume counts size bytes against the limit on reading, and reports whether they are within it.
func (f *parser) consume(size uint64) bool {
	if size >= f.left {
		f.fail(Damaged("its structures point to each other in a circle"))
		return false
	}
	f.left -= size + 1
	return true
}

// at reads a structure that starts with magic, and returns what follows magic.
func (f *parser) at(address, size uint64, magic string) *cursor {
	const maxStructure = 16 << 20
	c := &cursor{f: f}
	switch {
	case f.err != nil:
	case !f.holds(address, size) || size > maxStructure:
		f.fail(Damaged("a structure of %d bytes at byte %d doesn't fit", size, address))
	case f.consume(size):
		c.data = make([]byte, size)
		if _, err := io.ReadFull(io.NewSectionReader(f.r, int64(address), int64(size)), c.data); err != nil {
			f.fail(err)
		}
		if string(c.bytes(len(magic))) != magic {
			f.fail(Damaged("no %s structure at byte %d", magic, address))
		}
	}
	return c
}

// A cursor takes little-endian fields from the front of a structure.
type cursor struct {
	f    *parser
	data []byte
}

func (c *cursor) bytes(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.f.fail(Damaged("a structure ends early"))
	}
	if c.f.err != nil {
		c.data = nil
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) skip(n int)        { c.bytes(n) }
func (c *cursor) uint(n int) uint64 { return Uint(c.bytes(n)) }
func (c *cursor) int(n int) int     { return int(c.uint(n) & math.MaxInt) }

// name takes a string that ends in a zero and is padded to a multiple of align.
func (c *cursor) name(align int) string {
	name, _, _ := bytes.Cut(c.data, []byte{0})
	c.skip(roundUp(len(name)+1, align))
	return string(name)
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }

// Uint returns the little-endian number that b holds.
func Uint(b []byte) (v uint64) {
	for i, digit := range b {
		v |= uint64(digit) << (8 * i)
	}
	return v
}

// A File is an HDF5 file that is open for reading.
type File struct {
	r       *io.SectionReader // from the superblock on
	offset  int64             // of the superblock, after any user block
	version int               // of the superblock
	root    uint64            // the address of the root group
}

// Size returns the file's size in bytes, without any user block.
func (file *File) Size() int64 { return file.r.Size() }

// newParser returns a parser with no error, which may read the file about twice.
func (file *File) newParser() *parser {
	return &parser{r: file.r, left: 2*uint64(file.r.Size()) + 1<<16}
}

// Open reads the superblock of a file of that size.
func Open(r io.ReaderAt, size int64) (*File, error) {
	var signature [len(Signature)]byte
	var start int64
	for ; ; start = max(512, 2*start) {
		if _, err := r.ReadAt(signature[:], start); errors.Is(err, io.EOF) || start >= size {
			return nil, errors.New("not an HDF5 file")
		} else if err != nil {
			return nil, err
		}
		if string(signature[:]) == Signature {
			break
		}
	}
	file := &File{r: io.NewSectionReader(r, start, size-start), offset: start}
	f := file.newParser()
	c := f.at(0, min(100, uint64(size-start)), Signature)
	file.version = c.int(1)
	if file.version > 3 {
		return nil, Unsupported("a superblock of version %d", file.version)
	} else if file.version < 2 {
		c.skip(4)
	}
	if offsets, lengths := c.int(1), c.int(1); offsets != 8 || lengths != 8 {
		f.fail(Unsupported("addresses of %d bytes and lengths of %d", offsets, lengths))
	}
	c.skip([...]int{9, 13, 1, 1}[file.version])
	base, _, end := c.uint(8), c.uint(8), c.uint(8)
	if file.version < 2 {
		if c.uint(8) != undefined {
			f.fail(Unsupported("a driver that spreads it over several files"))
		}
		c.skip(8)
	}
	if !f.holds(0, end-base) {
		f.fail(Damaged("it is cut short, at %d bytes of %d", size, end))
	}
	file.root = c.uint(8)
	return file, f.err
}
