package npy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cellshift/cellshift/internal/tempfile"
)

// Int32 is the type of little-endian integers of four bytes.
var Int32 = Type{Kind: 'i', Size: 4}

// Header returns the start of a .npy file. The items follow it, row after row.
func Header(t Type, shape ...int64) []byte { return header(t, shape...) }

// SniffArray reports whether a file that starts with head is a .npy file.
func SniffArray(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// OpenArray starts reading a .npy file of numbers or text. Errors call it name.
func OpenArray(name string, r io.Reader) (*Array, error) {
	content := bufio.NewReader(r)
	h, err := readHeader(content)
	if err != nil {
		return nil, err
	}
	return newArray(name, content, h.descr, h.shape, h.isFortran)
}

// OpenFile is OpenArray for a file that may also be an array of Python objects, which is a pickle.
// It returns the array, or else the object. storedSize is the size of the input on disk.
func OpenFile(name string, r io.Reader, storedSize int64) (*Array, *Object, error) {
	content := bufio.NewReader(r)
	h, err := readHeader(content)
	if err != nil {
		return nil, nil, err
	}
	if !isObjectDescr(h.descr) {
		array, err := newArray(name, content, h.descr, h.shape, h.isFortran)
		return array, nil, err
	}
	pickled, err := tempfile.Spool(content)
	if err != nil {
		return nil, nil, err
	}
	object, err := LoadPickle(pickled, storedSize)
	return nil, object, err
}

var headerKeys = sync.OnceValue(func() [2]*regexp.Regexp {
	return [...]*regexp.Regexp{regexp.MustCompile(`'descr': *'([^']*)'`), regexp.MustCompile(`'shape': *\(([\dL, ]*)\)`)}
})

// readHeader returns an array with no data.
func readHeader(r *bufio.Reader) (*ndarray, error) {
	start, err := r.Peek(len(magic) + 6)
	if err != nil || !SniffArray(start) {
		return nil, errors.New("not a NumPy array")
	}
	size := 10 + int(binary.LittleEndian.Uint16(start[8:]))
	if start[6] > 1 {
		size = 12 + int(binary.LittleEndian.Uint32(start[8:]))
	}
	dict, err := r.Peek(size)
	if err != nil {
		return nil, fmt.Errorf("damaged header: %w", err)
	}
	descr, shape := headerKeys()[0].FindSubmatch(dict), headerKeys()[1].FindSubmatch(dict)
	if descr == nil || shape == nil {
		return nil, errors.New("its header is damaged, or its items are records")
	}
	h := &ndarray{descr: string(descr[1]), isFortran: bytes.Contains(dict, []byte("True"))}
	// Python 2 writes a long integer with an L.
	for _, dim := range strings.FieldsFunc(string(shape[1]), func(r rune) bool { return r < '0' || r > '9' }) {
		n, err := strconv.ParseInt(dim, 10, 64)
		if err != nil {
			return nil, errors.New("its shape is damaged")
		}
		h.shape = append(h.shape, n)
	}
	_, err = r.Discard(size)
	return h, err
}
