package npz

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/trace"
)

// Arrays names the array of a file's traces and that of their classes.
type Arrays struct {
	X, Y string
	// Times names the cells' times in seconds, where X has only their directions or sizes.
	Times string
	// IfNeeded applies the names only to a file that has several pairs.
	IfNeeded bool
}

func (a Arrays) String() string {
	if a.Times != "" {
		return a.X + "," + a.Times + "," + a.Y
	}
	return a.X + "," + a.Y
}

// ParseArrays reads "TRACES,CLASSES" or "DIRECTIONS,TIMES,CLASSES".
func ParseArrays(list string) (Arrays, error) {
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name == "" || slices.Contains(names, name) {
			names = nil
			break
		}
		names = append(names, name)
	}
	switch len(names) {
	case 2:
		return Arrays{X: names[0], Y: names[1]}, nil
	case 3:
		return Arrays{X: names[0], Times: names[1], Y: names[2]}, nil
	}
	return Arrays{}, errors.New("name the arrays of traces and classes, such as X_train,y_train, " +
		"or those of directions, times and classes, such as dir_seq,time_seq,labels")
}

// ErrWhichArrays reports a file whose arrays can be read in more than one way.
var ErrWhichArrays = errors.New("can't tell which arrays to read")

// NoteOtherArrays counts the pairs of arrays that are passed over for X and y.
const NoteOtherArrays = "pairs of npz arrays left unread beside X and y"

// maxArrays bounds the search for a pair, which tries every two.
const maxArrays = 256

var defaultArrays = Arrays{X: "X", Y: "y"}

// choose returns the arrays to read.
func (a Arrays) choose(archive *npy.Archive, notes *trace.Notes) (Arrays, error) {
	if a.X != "" && !a.IfNeeded {
		return a, nil
	}
	found, otherCount, err := findPair(archive)
	if err == nil && otherCount == 0 {
		found.Times, err = findTimes(archive, found)
	}
	if a.X != "" && errors.Is(err, ErrWhichArrays) {
		return a, nil
	}
	notes.Add(NoteOtherArrays, otherCount)
	return found, err
}

// findPair returns the traces and classes to read, and how many more pairs there are.
func findPair(archive *npy.Archive) (found Arrays, otherCount int, err error) {
	names := archive.Names()
	if len(names) > maxArrays {
		return Arrays{}, 0, fmt.Errorf("%w: there are more than the limit of %d", ErrWhichArrays, maxArrays)
	}
	pairs := PairByName(names)
	if slices.Contains(pairs, defaultArrays) {
		return defaultArrays, len(pairs) - 1, nil
	}
	if len(pairs) == 0 {
		pairs, err = pairByContent(archive)
	}
	switch {
	case len(pairs) == 1:
		return pairs[0], 0, nil
	case len(pairs) > 1:
		return Arrays{}, 0, fmt.Errorf("%w: it has the pairs %q", ErrWhichArrays, pairs[:min(len(pairs), 12)])
	case err != nil:
		return Arrays{}, 0, err
	}
	return Arrays{}, 0, fmt.Errorf("none of its arrays %q has a class for each row of another; "+
		"save the traces as X and their labels as y", names)
}

// PairByName finds the names that differ in one letter, an x in place of a y.
func PairByName(names []string) (pairs []Arrays) {
	byLowerCase := map[string][]string{}
	for _, name := range names {
		lower := strings.ToLower(name)
		byLowerCase[lower] = append(byLowerCase[lower], name)
	}
	for _, x := range names {
		lower := strings.ToLower(x)
		for i := range len(lower) {
			if lower[i] != 'x' {
				continue
			}
			for _, y := range byLowerCase[lower[:i]+"y"+lower[i+1:]] {
				pairs = append(pairs, Arrays{X: x, Y: y})
			}
		}
	}
	return pairs
}

// pairByContent pairs each matrix with each array that has a class for each of its rows. A matrix with no
// signs counts only if none has any. The error is that of an array that can't be read, which may be the one missed.
func pairByContent(archive *npy.Archive) (pairs []Arrays, readErr error) {
	var matrices, unsigned, classes []*sample
	for _, name := range archive.Names() {
		if name == identityArray || name == offsetArray {
			continue
		}
		s, err := readSample(archive, name)
		switch {
		case err != nil:
			readErr = err
			continue
		case s.hasNegatives():
			matrices = append(matrices, s)
		case !s.IsText():
			unsigned = append(unsigned, s)
		}
		if s.holdsClasses() {
			classes = append(classes, s)
		}
		s.rows = nil
	}
	for _, candidates := range [][]*sample{matrices, unsigned} {
		for _, x := range candidates {
			for _, y := range classes {
				if x != y && x.Rows == y.Rows && x.Width > 1 {
					pairs = append(pairs, Arrays{X: x.name, Y: y.name})
				}
			}
		}
		if len(pairs) > 0 {
			break
		}
	}
	return pairs, readErr
}

// findTimes names the array that has a time for each cell of pair.X, if X has none itself.
func findTimes(archive *npy.Archive, pair Arrays) (string, error) {
	if len(archive.Names()) == 2 || slices.Contains(archive.Names(), identityArray) {
		return "", nil
	}
	x, err := readSample(archive, pair.X)
	if err != nil {
		return "", err
	}
	if isTimed, err := holdsTimes(x.Type, x.rows); isTimed || err != nil {
		return "", nil //nolint:nilerr // the reader reports it
	}
	var found []Arrays
	for _, name := range archive.Names() {
		s, err := readSample(archive, name)
		if err != nil || name == pair.X || name == pair.Y || !slices.Equal(s.Shape, x.Shape) || s.Kind != 'f' {
			continue
		}
		if isTimed, _ := holdsTimes(s.Type, s.rows); isTimed {
			found = append(found, Arrays{X: pair.X, Times: name, Y: pair.Y})
		}
	}
	switch len(found) {
	case 0:
		return "", nil
	case 1:
		return found[0].Times, nil
	}
	return "", fmt.Errorf("%w: the times may be in any of %q", ErrWhichArrays, found)
}
