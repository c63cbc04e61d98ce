package npy

// This file has what stands for NumPy's classes in a pickle.

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nlpodyssey/gopickle/types"

	"github.com/cellshift/cellshift/internal/pickle"
)

// A function stands for a Python callable.
type function func(args ...any) (any, error)

// Call implements types.Callable.
func (f function) Call(args ...any) (any, error) { return f(args...) }

var errMalformed = errors.New("a NumPy object in it is malformed")

// resolveGlobal is a pickle.Resolver that knows NumPy's arrays and scalars, and nothing else.
func resolveGlobal(module, name string) (any, error) {
	// NumPy 2 renamed core to _core.
	switch strings.Replace(module, "._core.", ".core.", 1) + "." + name {
	case "numpy.ndarray", "numpy.core.multiarray._reconstruct":
		return function(func(...any) (any, error) { return new(ndarray), nil }), nil
	case "numpy.core.numeric._frombuffer":
		return function(newNdarrayFromBuffer), nil
	case "numpy.core.multiarray.scalar":
		return function(newScalar), nil
	case "numpy.dtype":
		return function(newDtype), nil
	case "__builtin__.bytes":
		return function(func(...any) (any, error) { return "", nil }), nil
	case "_codecs.encode":
		return function(func(args ...any) (any, error) {
			if len(args) != 2 || args[1] != "latin1" {
				return nil, errMalformed
			}
			return pickle.EncodeLatin1(args[0])
		}), nil
	}
	return nil, fmt.Errorf("it refers to %.60s.%.60s, but only lists, dicts and NumPy arrays are read, and no code is run; "+
		"save the traces and their labels with numpy.savez", module, name)
}

// A dtype is a type as a .npy header spells it, such as "<f8".
type dtype struct{ descr string }

func newDtype(args ...any) (any, error) {
	if len(args) > 0 {
		if code, ok := args[0].(string); ok {
			return &dtype{"|" + code}, nil
		}
	}
	return nil, errMalformed
}

// PySetState implements types.PyStateSettable. The state's second item is the byte order.
func (d *dtype) PySetState(state any) error {
	if items, _ := getItems(state); len(items) > 1 {
		if order, ok := items[1].(string); ok && len(order) == 1 {
			d.descr = order + d.descr[1:]
			return nil
		}
	}
	return errMalformed
}

type ndarray struct {
	descr     string
	shape     []int64
	isFortran bool
	data      any // a string of items, or for objects a list
}

// PySetState implements types.PyStateSettable. The state is a version, a shape, a dtype, the order and the data.
func (a *ndarray) PySetState(state any) error {
	items, _ := getItems(state)
	if len(items) != 5 {
		return errMalformed
	}
	// Protocols 0 and 1 write True as an integer.
	return a.set(items[1], items[2], items[3] == true || items[3] == 1, items[4])
}

func (a *ndarray) set(shape, itemType any, isFortran bool, data any) error {
	const maxDimensions = 32
	dims, isSequence := getItems(shape)
	d, isDtype := itemType.(*dtype)
	if !isSequence || !isDtype || len(dims) > maxDimensions {
		return errMalformed
	}
	*a = ndarray{descr: d.descr, isFortran: isFortran, data: data}
	for _, dim := range dims {
		size, ok := dim.(int)
		if !ok || size < 0 {
			return errMalformed
		}
		a.shape = append(a.shape, int64(size))
	}
	return nil
}

// newNdarrayFromBuffer takes the data, a dtype, a shape and the order, as protocol 5 writes an array.
func newNdarrayFromBuffer(args ...any) (any, error) {
	if len(args) != 4 {
		return nil, errMalformed
	}
	a := new(ndarray)
	return a, a.set(args[2], args[1], args[3] == "F", args[0])
}

// newScalar takes a dtype and one item's bytes, and returns an int, a float64 or a string.
func newScalar(args ...any) (any, error) {
	if len(args) != 2 {
		return nil, errMalformed
	}
	var scalar ndarray
	if err := scalar.set(&types.Tuple{}, args[0], false, args[1]); err != nil {
		return nil, err
	}
	if strings.HasSuffix(scalar.descr, "U0") || strings.HasSuffix(scalar.descr, "S0") {
		return "", nil
	}
	array, err := scalar.open("scalar")
	if err != nil {
		return nil, err
	}
	if array.Size > 4*maxTextSize {
		return nil, errTextTooLong
	}
	item, err := array.Read(nil, 1)
	switch {
	case err != nil:
		return nil, err
	case array.IsText():
		return array.Text(item), nil
	case array.Kind == 'f':
		return array.Floats(nil, item)[0], nil
	}
	return int(array.Floats(nil, item)[0]), nil
}

func (a *ndarray) holdsObjects() bool { return isObjectDescr(a.descr) }

// open starts reading an array that doesn't hold objects.
func (a *ndarray) open(name string) (*Array, error) {
	content, ok := pickle.OpenString(a.data)
	if !ok {
		return nil, errMalformed
	}
	return newArray(name, content, a.descr, a.shape, a.isFortran)
}

// getItems returns the items of a list, a tuple, or an array of objects with one dimension.
func getItems(object any) (items []any, ok bool) {
	switch sequence := object.(type) {
	case *types.List:
		return *sequence, true
	case *types.Tuple:
		return *sequence, true
	case *ndarray:
		if list, isList := sequence.data.(*types.List); isList && len(sequence.shape) == 1 {
			return *list, true
		}
	}
	return nil, false
}

// LoadPickle reads a pickle. storedSize is the size of the input on disk.
func LoadPickle(file *io.SectionReader, storedSize int64) (*Object, error) {
	value, err := pickle.Load(file, storedSize, resolveGlobal)
	if err != nil {
		return nil, err
	}
	// numpy.save wraps any other object in an array with no dimensions.
	if wrapper, ok := value.(*ndarray); ok && wrapper.holdsObjects() && len(wrapper.shape) == 0 {
		if items, _ := getItems(wrapper.data); len(items) == 1 {
			value = items[0]
		}
	}
	return &Object{value}, nil
}
