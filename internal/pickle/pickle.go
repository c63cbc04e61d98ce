// Package pickle loads Python pickles of protocols 0 to 5 without executing anything.
//
// gopickle builds the objects. It would hold a whole data set in memory, at up to 24 bytes
// a number, and it trusts the lengths in a file. So it is given a skeleton of the pickle, in which
// each long string is a *Blob and each run of numbers in a list is a *Numbers. Both stay in the file.
package pickle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	gopickle "github.com/nlpodyssey/gopickle/pickle"
)

// The memory limit of a pickle's objects is baseMemoryLimit plus memoryPerStoredByte for each byte on disk.
const (
	baseMemoryLimit     = 192 << 20
	memoryPerStoredByte = 4
)

// prefixes are the starts of a list, a dict, a tuple of them or a NumPy array in protocols 0 and 1, which have no header.
var prefixes = []string{"(lp", "(dp", "((lp", "cnumpy.", "(cnumpy.", "]q\x00", "]q\x01", "}q\x00", "}q\x01", "(]q"}

// Sniff reports whether a file that starts with head is a pickle.
func Sniff(head []byte) bool {
	if len(head) > 2 && head[0] == opProto {
		return head[1] >= 2 && head[1] <= gopickle.HighestProtocol
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) })
}

// A Resolver returns what stands for a Python class or function, as gopickle's FindClass does.
type Resolver func(module, name string) (any, error)

// Load returns the object in file, in gopickle's types. str and bytes are both string or *Blob.
// storedSize is the size of the input on disk, before any decompression, and sets the memory limit.
func Load(file *io.SectionReader, storedSize int64, resolve Resolver) (object any, err error) {
	s := skeleton{file: file, memoryLimit: baseMemoryLimit + memoryPerStoredByte*storedSize}
	if err := s.build(); err != nil {
		return nil, err
	}
	defer func() {
		// gopickle indexes past the end of some malformed stacks.
		if cause := recover(); cause != nil {
			object, err = nil, fmt.Errorf("the pickle is damaged: %v", cause)
		}
	}()
	unpickler := gopickle.NewUnpickler(&s.opcodes)
	unpickler.FindClass = resolve
	unpickler.PersistentLoad = func(id any) (any, error) {
		index, err := strconv.Atoi(id.(string))
		if err != nil {
			return nil, err
		}
		return s.references[index], nil
	}
	object, err = unpickler.Load()
	if err != nil {
		return nil, fmt.Errorf("can't read the pickle: %.300s", err.Error())
	}
	return object, nil
}

var errTruncated = errors.New("the pickle is truncated")
