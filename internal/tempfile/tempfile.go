// Package tempfile gives random access to a stream.
package tempfile

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// Spool copies r to an unlinked temporary file that only its owner can read.
// The file is closed, and its space freed, once the result is garbage.
func Spool(r io.Reader) (*io.SectionReader, error) {
	file, err := os.CreateTemp("", "cellshift-")
	if err != nil {
		return nil, fmt.Errorf("can't create a temporary file (TMPDIR sets the directory): %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	size, err := io.Copy(file, r)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return io.NewSectionReader(file, 0, size), nil
}
