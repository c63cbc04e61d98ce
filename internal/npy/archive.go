package npy

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"
)

// Sniff reports whether a file that starts with head is an .npz archive: a zip file whose first member is a .npy file.
func Sniff(head []byte) bool {
	const nameSizeOffset, nameOffset = 26, 30
	if len(head) < nameOffset || !bytes.HasPrefix(head, []byte("PK\x03\x04")) {
		return false
	}
	nameEnd := nameOffset + int(binary.LittleEndian.Uint16(head[nameSizeOffset:]))
	return bytes.HasSuffix(head[:min(nameEnd, len(head))], []byte(".npy"))
}

// An Archive is a set of named arrays, such as an .npz file. Several can be read side by side.
type Archive struct {
	names []string
	open  func(index int) (*Array, error)
}

// NewArchive returns the Archive in which open starts reading the array names[index].
func NewArchive(names []string, open func(index int) (*Array, error)) *Archive {
	return &Archive{names, open}
}

// OpenArchive reads the table of contents of an .npz file.
func OpenArchive(r io.ReaderAt, size int64) (*Archive, error) {
	z, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("not an npz file, or truncated: %w", err)
	}
	z.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser { return flate.NewReader(bufio.NewReaderSize(r, 1<<16)) })
	names := make([]string, len(z.File))
	for i, f := range z.File {
		if !hasIntactName(r, f) {
			return nil, errors.New("its table of contents is damaged")
		}
		names[i] = strings.TrimSuffix(f.Name, ".npy")
	}

	objects := make([]*Object, len(names)) // each is unpickled once
	return NewArchive(names, func(i int) (array *Array, err error) {
		if objects[i] == nil {
			member, err := z.File[i].Open()
			if err != nil {
				return nil, err
			}
			if array, objects[i], err = OpenFile(names[i], member, size); objects[i] == nil {
				return array, err
			}
		}
		return objects[i].Open(names[i])
	}), nil
}

// hasIntactName compares a member's name with the copy before its data. No
// checksum covers a name, and a damaged one would hide its array.
func hasIntactName(r io.ReaderAt, f *zip.File) bool {
	var before [4096]byte
	end, err := f.DataOffset()
	n, _ := r.ReadAt(before[:max(min(end, int64(len(before))), 0)], max(end-int64(len(before)), 0))
	// Four bytes before the name is its length.
	at := bytes.LastIndex(before[:n], []byte(f.Name))
	return err == nil && at >= 4 && int(binary.LittleEndian.Uint16(before[at-4:])) == len(f.Name)
}

// Names lists the arrays. The caller must not change the list.
func (a *Archive) Names() []string { return a.names }

// Open starts reading an array. If there is none of that name, the error is an fs.ErrNotExist.
func (a *Archive) Open(name string) (*Array, error) {
	i := slices.Index(a.names, name)
	if i < 0 {
		return nil, fmt.Errorf("array %s: %w; there are %.200q", name, fs.ErrNotExist, a.names[:min(len(a.names), 20)])
	}
	array, err := a.open(i)
	if err != nil {
		return nil, fmt.Errorf("array %s: %w", name, err)
	}
	return array, nil
}
