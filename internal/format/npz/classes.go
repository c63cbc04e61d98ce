package npz

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/trace"
)

// backgroundClass is how other programs number unmonitored traces.
const backgroundClass = "-1"

// decodeLabel returns the label that a row of y stands for.
func (r *Reader) decodeLabel(row []byte) (label string, err error) {
	class := r.y.Text(row[:r.y.Size])
	if r.y.Width > 1 {
		class, err = findOneHot(r.y.Floats(nil, row))
	}
	switch {
	case err != nil || class == backgroundClass:
		return "", err
	case class == "NaN" && !r.y.IsText():
		return "", errors.New("its class is NaN; use -1 for background")
	case r.labels == nil || r.y.IsText():
		return class, nil
	}
	number, err := strconv.Atoi(class)
	if err != nil || uint(number) >= uint(len(r.labels)) {
		return "", fmt.Errorf("class %s is not among the %d in array %s", class, len(r.labels), namesArray)
	}
	return r.labels[number], nil
}

// findOneHot returns the index of a row's only 1. A row of zeros is background.
func findOneHot(row []float64) (class string, err error) {
	hot := slices.Index(row, 1)
	for i, v := range row {
		if v != 0 && i != hot {
			return "", fmt.Errorf("label row is not one-hot: column %d is %g; expected at most one 1 and otherwise 0", i, v)
		}
	}
	return strconv.Itoa(hot), nil
}

// readNames returns the items of an array that may be absent. They must all differ.
func readNames(archive *npy.Archive, name string) (items []string, err error) {
	array, err := archive.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var item []byte
	seen := map[string]bool{}
	for {
		item, err = array.Read(item, 1)
		if errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		text := array.Text(item[:array.Size])
		if array.Width != 1 || seen[text] || len(text) > trace.MaxText || !utf8.ValidString(text) {
			return nil, fmt.Errorf("array %s must be a list of names that differ, each at most %d bytes of UTF-8", name, trace.MaxText)
		}
		seen[text] = true
		items = append(items, text)
	}
}
