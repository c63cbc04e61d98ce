package tracedir

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/trace"
)

// What a Reader notes.
const (
	NotePaths = "files with several paths, each read as a trace of one set"
	NoteEmpty = "files left out for having no cells"
)

var errTooLarge = fmt.Errorf("its text, or its zstd window, is larger than the limit of %d MiB for one trace", lines.MaxSize>>20)

// add parses the text of f, which it may change, and adds its traces to b.
func (l *Layout) add(b *trace.Batch, f *File, text []byte, notes *trace.Notes) error {
	if len(text) > lines.MaxSize {
		return errTooLarge
	}
	cells, gaps, err := l.parse(b, lines.Clean(text), notes)
	if err != nil {
		return err
	}
	var traces []trace.Trace
	switch {
	case f.kept != nil:
		traces, err = f.restore(cells, notes)
	case len(cells) == 0:
		notes.Add(NoteEmpty, 1)
	default:
		traces, err = f.name(cells, gaps, notes)
	}
	for _, t := range traces {
		b.Add(t)
	}
	return err
}

// parse returns the cells of a file, and the indexes of those that follow a blank line.
func (l *Layout) parse(b *trace.Batch, text []byte, notes *trace.Notes) (cells []trace.Cell, gaps []int, err error) {
	cells = b.Alloc(min(bytes.Count(text, []byte{'\n'})+1, trace.MaxCells))
	n, sizes := 0, 0
	for at, line := 0, 1; at < len(text); at, line = at+1, line+1 {
		if text[at] <= ' ' {
			at = skipBlanks(text, at)
			if at == len(text) || text[at] == '\n' {
				if n > 0 && (len(gaps) == 0 || gaps[len(gaps)-1] != n) {
					gaps = append(gaps, n)
				}
				continue
			}
		}
		time, dir, sized, next := l.Parse(text, at)
		if next < 0 && isPadding(text[at:]) {
			break
		}
		at = next
		if uint(at) >= uint(len(text)) || text[at] != '\n' {
			at = skipTrailing(text, at)
			if at < 0 || at < len(text) && text[at] != '\n' {
				return nil, nil, fmt.Errorf("line %d: not of the form %s", line, l.Form)
			}
		}
		if n == len(cells) {
			return nil, nil, trace.ErrTooLong
		}
		if sized {
			sizes++
		}
		cells[n] = trace.Cell{Time: time, Dir: dir}
		n++
	}
	notes.Add(foreign.NoteSizes, sizes)
	if len(gaps) > 0 && gaps[len(gaps)-1] == n {
		gaps = gaps[:len(gaps)-1]
	}
	return cells[:n], gaps, nil
}

// isPadding reports whether text is only rows of two or more zeros, such as 0<tab>0, which fill a file to a fixed length.
func isPadding(text []byte) bool {
	isSeparator := func(r rune) bool { return r <= ' ' || r == ',' || r == ';' }
	for line := range bytes.Lines(text) {
		fieldCount := 0
		for field := range bytes.FieldsFuncSeq(line, isSeparator) {
			if value, err := strconv.ParseFloat(string(field), 64); err != nil || value != 0 {
				return false
			}
			fieldCount++
		}
		if fieldCount == 1 {
			return false
		}
	}
	return true
}

// restore returns the trace of a file that the directory's identities list.
func (f *File) restore(cells []trace.Cell, notes *trace.Notes) ([]trace.Trace, error) {
	t, err := f.kept.Restore(cells, identity.Digest(0).AddCells(cells))
	if errors.Is(err, identity.ErrStale) {
		return nil, fmt.Errorf("%w; %s", err, staleAdvice)
	} else if err != nil {
		return nil, err
	}
	if err := foreign.Settle(&t, notes); err != nil {
		return nil, err
	}
	return []trace.Trace{t}, nil
}

// name returns the traces of a file that is known only by its name.
func (f *File) name(cells []trace.Cell, gaps []int, notes *trace.Notes) ([]trace.Trace, error) {
	paths, err := splitPaths(cells, gaps)
	if err != nil {
		return nil, err
	}
	traces := make([]trace.Trace, len(paths))
	for i, path := range paths {
		traces[i] = trace.Trace{ID: f.ID, Label: f.Label, Set: f.set, Origin: f.origin, Cells: path}
		if len(paths) > 1 {
			traces[i].ID, traces[i].Set = f.ID+"#"+strconv.Itoa(i+1), f.ID
		}
		if err := foreign.Settle(&traces[i], notes); err != nil {
			return nil, err
		}
	}
	if len(paths) > 1 {
		notes.Add(NotePaths, 1)
	}
	// Paths in several files would get an origin each, and so be several families.
	if f.set == "" && f.origin == "" {
		identity.Name(traces)
	}
	return traces, nil
}

// splitPaths cuts a file's cells at its blank lines, if the clock starts anew
// there: that is how a load that was split over several circuits is stored.
// Otherwise blank lines mean nothing.
func splitPaths(cells []trace.Cell, gaps []int) (paths [][]trace.Cell, err error) {
	restarts, stepsBack := 0, 0
	for _, i := range gaps {
		if cells[i].Time <= cells[0].Time {
			restarts++
		}
		if cells[i].Time < cells[i-1].Time {
			stepsBack = i
		}
	}
	switch doubleSpaced := len(gaps) == len(cells)-1; {
	case stepsBack == 0 || doubleSpaced:
		return [][]trace.Cell{cells}, nil
	case restarts < len(gaps):
		return nil, fmt.Errorf("time steps back after the blank line before cell %d, but doesn't start anew after every blank line, "+
			"so this may be one trace or several; remove the blank lines, or give each path a file", stepsBack+1)
	}
	start := 0
	for _, end := range append(gaps, len(cells)) {
		paths = append(paths, cells[start:end:end])
		start = end
	}
	return paths, nil
}
