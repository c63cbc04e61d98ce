package hdf5

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"os"
	"slices"
)

// AppendDatasets adds datasets to a group under the root, in place. out is the same file, open for writing. write stores
// the datasets and returns their links, which replace any of the same names. The group is created if it doesn't exist.
//
// Everything is written after the file's end, and takes effect by one write to the superblock. So the file is valid at every moment.
func (file *File) AppendDatasets(out *os.File, group string, write func(*Writer) ([]Link, error)) error {
	root, err := file.readGroup("")
	if err != nil {
		return err
	}
	child, err := file.readGroup(group)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}

	fromSuperblock := io.NewOffsetWriter(out, file.offset)
	w := newWriterAt(fromSuperblock, file.r.Size())
	links, err := write(w)
	rootAddress := root.writeWith(w, Link{Name: group, Address: child.writeWith(w, links...)})
	if err := errors.Join(err, w.out.Flush(), out.Sync()); err != nil {
		return errors.Join(err, out.Truncate(file.offset+file.r.Size()))
	}

	superblock, err := file.superblockWith(rootAddress, w.size)
	if err != nil {
		return err
	}
	if _, err := fromSuperblock.WriteAt(superblock, 0); err != nil {
		return err
	}
	return out.Sync()
}

// A groupContent is what a rewritten group keeps.
type groupContent struct {
	links      []Link
	attributes []message
}

func (file *File) readGroup(path string) (groupContent, error) {
	f := file.newParser()
	messages := f.resolve(file.root, path)
	content := groupContent{links: f.links(messages)}
	if c := f.find(messages, msgAttributeInfo); c != nil {
		c.skip(c.int(2) >> 8 & 1 * 2)
		if c.uint(8) != undefined {
			f.fail(Unsupported("a heap for the attributes of /%s", path))
		}
	}
	for _, m := range messages {
		switch {
		case m.kind == msgLayout:
			f.fail(Unsupported("a dataset in place of the group /%s", path))
		case m.kind == msgAttribute && m.shared:
			f.fail(Unsupported("a shared attribute of /%s", path))
		case m.kind == msgAttribute:
			content.attributes = append(content.attributes, m)
		}
	}
	const maxLinks = 60_000 // a header has at most 65,535 messages
	if len(content.links) > maxLinks {
		f.fail(Unsupported("more than %d links in /%s", maxLinks, path))
	}
	return content, f.err
}

// writeWith writes the group with further links, and returns its address.
func (g groupContent) writeWith(w *Writer, links ...Link) uint64 {
	kept := slices.DeleteFunc(g.links, func(old Link) bool {
		return slices.ContainsFunc(links, func(link Link) bool { return link.Name == old.Name })
	})
	return w.object(append(groupMessages(append(kept, links...)), g.attributes...)...)
}

// superblockWith returns the file's superblock with another root group and size.
func (file *File) superblockWith(root, size uint64) ([]byte, error) {
	le := binary.LittleEndian
	baseAt := [...]int{24, 28, 12, 12}[file.version]
	endAt, rootAt, blockSize := baseAt+16, baseAt+40, baseAt+72
	if file.version >= 2 {
		rootAt, blockSize = baseAt+24, baseAt+32
	}
	block := make([]byte, blockSize)
	if _, err := file.r.ReadAt(block, 0); err != nil {
		return nil, err
	}
	le.PutUint64(block[endAt:], le.Uint64(block[baseAt:])+size)
	le.PutUint64(block[rootAt:], root)
	if file.version >= 2 {
		return le.AppendUint32(block, lookup3(block)), nil
	}
	clear(block[rootAt+8:]) // the cached addresses of the old root's symbol table
	return block, nil
}

// lookup3 is Bob Jenkins's hash of that name, with the seed 0, which HDF5 uses as the checksum of its metadata. data must not be empty.
func lookup3(data []byte) uint32 {
	seed := 0xdeadbeef + uint32(len(data))
	state := [3]uint32{seed, seed, seed}
	for len(data) > 0 {
		var block [12]byte
		data = data[copy(block[:], data):]
		for i := range state {
			state[i] += binary.LittleEndian.Uint32(block[4*i:])
		}
		if len(data) == 0 {
			break
		}
		for i, rotation := range [...]int{4, 6, 8, 16, 19, 4} {
			a, b, c := &state[i%3], &state[(i+1)%3], &state[(i+2)%3]
			*a = (*a - *c) ^ bits.RotateLeft32(*c, rotation)
			*c += *b
		}
	}
	for i, rotation := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		a, b := &state[(i+2)%3], &state[(i+1)%3]
		*a = (*a ^ *b) - bits.RotateLeft32(*b, rotation)
	}
	return state[2]
}
