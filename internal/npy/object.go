package npy

// This file presents Python's nested lists as arrays, with short rows padded by zeros.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/nlpodyssey/gopickle/types"

	"github.com/cellshift/cellshift/internal/pickle"
)

// maxTextSize bounds a string in a pickle, in bytes.
const maxTextSize = 1024

var (
	errTextTooLong = fmt.Errorf("a string in it is longer than the limit of %d bytes", maxTextSize)
	errNotArray    = errors.New("it is not an array or a list of numbers, of strings, or of rows of numbers; " +
		"save the traces and their labels with numpy.savez")
)

// An Object is the content of a pickle.
type Object struct{ value any }

// Archive returns the members of a dict, or of a tuple such as (X, y), whose names are their indexes.
// It returns nil for any other object.
func (o *Object) Archive() *Archive {
	var names []string
	var values []any
	switch container := o.value.(type) {
	case *types.Dict:
		for _, entry := range *container {
			if name, err := readText(entry.Key); err == nil {
				names, values = append(names, name), append(values, entry.Value)
			}
		}
	case *types.Tuple:
		const maxMembers = 6 // traces and labels for training, validation and testing
		if values = *container; len(values) > maxMembers {
			return nil
		}
		for i := range values {
			names = append(names, strconv.Itoa(i))
		}
	default:
		return nil
	}
	return NewArchive(names, func(i int) (*Array, error) { return (&Object{values[i]}).Open(names[i]) })
}

// Open starts reading the object as an array. Errors call it name.
func (o *Object) Open(name string) (*Array, error) {
	value, shape := o.value, []int64(nil)
	if a, ok := value.(*ndarray); ok && !a.holdsObjects() {
		return a.open(name)
	} else if ok && len(a.shape) > 1 {
		value, shape = a.data, a.shape // its list is in C order, whatever the array's order
	}
	items, ok := getItems(value)
	if !ok {
		return nil, errNotArray
	}
	total, err := measurer{}.measure(value, 0)
	if err != nil {
		return nil, err
	}
	if total.textSize > 0 && len(total.shape) > 1 || shape != nil && len(total.shape) > 1 {
		return nil, errNotArray
	}
	if shape == nil {
		shape = total.shape
	}

	r := &itemReader{items: items, itemType: Int64}
	switch {
	case total.textSize > 0:
		r.itemType = Type{'S', total.textSize}
	case total.hasFloats:
		r.itemType = Float64
	}
	array, err := newArray(name, r, fmt.Sprintf("<%c%d", r.itemType.Kind, r.itemType.Size), shape, false)
	if err == nil && len(total.shape) > 1 {
		r.rowWidth = array.Width
	}
	return array, err
}

// An extent describes the smallest array that holds an object.
type extent struct {
	shape     []int64
	hasFloats bool
	textSize  int // of the longest string, and at least 1 if there is any
}

// A measurer caches the extents of sequences, since a pickle may refer to one any number of times.
type measurer map[any]extent

func (m measurer) measure(object any, depth int) (extent, error) {
	const maxDepth = 2 // rows, cells, channels
	switch value := object.(type) {
	case int, bool:
		return extent{}, nil
	case float64:
		return extent{hasFloats: true}, nil
	case *pickle.Numbers:
		return extent{hasFloats: value.HasFloats}, nil
	case string, *pickle.Blob:
		text, err := readText(value)
		return extent{textSize: max(len(text), 1)}, err
	case *ndarray:
		if itemType, _, err := parseDescr(value.descr); err == nil && !itemType.IsText() {
			return extent{shape: value.shape, hasFloats: itemType.Kind == 'f'}, nil
		}
	}
	items, ok := getItems(object)
	if !ok || depth > maxDepth {
		return extent{}, errNotArray
	}
	if cached, ok := m[object]; ok {
		return cached, nil
	}
	total, err := m.measureItems(items, depth)
	m[object] = total
	return total, err
}

// measureItems allows only the rows of the outermost sequence to differ in length.
func (m measurer) measureItems(items []any, depth int) (total extent, err error) {
	var count int64
	var itemShape []int64
	for i, item := range items {
		e, err := m.measure(item, depth+1)
		if err != nil {
			return extent{}, err
		}
		count++
		if run, ok := item.(*pickle.Numbers); ok {
			count += int64(run.Count) - 1
		}
		total.hasFloats, total.textSize = total.hasFloats || e.hasFloats, max(total.textSize, e.textSize)

		areRows := depth == 0 && len(e.shape) > 0 && len(itemShape) > 0
		switch {
		case i == 0 || areRows && itemShape[0] == 0:
			itemShape = e.shape
		case areRows && e.shape[0] == 0, slices.Equal(e.shape, itemShape):
		case !areRows || !slices.Equal(e.shape[1:], itemShape[1:]):
			return extent{}, fmt.Errorf("item %d of a list has shape %v, and an earlier one %v", i, e.shape, itemShape)
		case e.shape[0] > itemShape[0]:
			itemShape = e.shape
		}
	}
	total.shape = append([]int64{count}, itemShape...)
	return total, nil
}

// readText returns a string or an integer as text.
func readText(object any) (string, error) {
	if number, ok := object.(int); ok {
		return strconv.Itoa(number), nil
	}
	content, ok := pickle.OpenString(object)
	if !ok {
		return "", errNotArray
	}
	text, isShort := object.(string)
	if !isShort {
		long, err := io.ReadAll(io.LimitReader(content, maxTextSize+1))
		if err != nil {
			return "", err
		}
		text = string(long)
	}
	if len(text) > maxTextSize {
		return "", errTextTooLong
	}
	return text, nil
}

// An itemReader encodes the items of a measured list as the data of an array.
type itemReader struct {
	items    []any
	itemType Type
	rowWidth int // each item is padded to this many numbers

	values          []float64
	encoded, unread []byte
	rows            []byte
	rowValues       []float64
}

func (r *itemReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if len(r.items) == 0 {
			return 0, io.EOF
		}
		if err := r.encode(r.items[0]); err != nil {
			return 0, err
		}
		r.items, r.unread = r.items[1:], r.encoded
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *itemReader) encode(item any) error {
	if r.itemType.IsText() {
		return r.encodeText(item)
	}
	r.values = r.values[:0]
	if err := r.appendValues(item); err != nil {
		return err
	}
	size := 8 * max(len(r.values), r.rowWidth)
	r.encoded = slices.Grow(r.encoded[:0], size)[:size]
	clear(r.encoded[8*len(r.values):])
	isFloat := r.itemType == Float64
	for i, value := range r.values {
		bits := uint64(int64(value))
		if isFloat {
			bits = math.Float64bits(value)
		}
		binary.LittleEndian.PutUint64(r.encoded[8*i:], bits)
	}
	return nil
}

func (r *itemReader) encodeText(item any) error {
	if _, isString := pickle.OpenString(item); !isString {
		return errors.New("a list mixes strings and numbers")
	}
	text, err := readText(item)
	r.encoded = append(append(r.encoded[:0], text...), make([]byte, max(r.itemType.Size-len(text), 0))...)
	return err
}

func (r *itemReader) appendValues(object any) (err error) {
	switch value := object.(type) {
	case int:
		r.values = append(r.values, float64(value))
	case float64:
		r.values = append(r.values, value)
	case bool:
		r.values = append(r.values, 0)
		if value {
			r.values[len(r.values)-1] = 1
		}
	case *pickle.Numbers:
		r.values, err = value.AppendTo(r.values)
	default:
		items, isSequence := getItems(object)
		if a, ok := object.(*ndarray); ok && (!isSequence || !a.holdsObjects()) {
			return r.appendArray(a)
		}
		for i := 0; i < len(items) && err == nil; i++ {
			err = r.appendValues(items[i])
		}
	}
	return err
}

func (r *itemReader) appendArray(a *ndarray) error {
	array, err := a.open("item")
	if err != nil || array.Rows == 0 {
		return err
	}
	r.rows, err = array.Read(r.rows, int(array.Rows))
	r.rowValues = array.Floats(r.rowValues, r.rows)
	r.values = append(r.values, r.rowValues...)
	return err
}
