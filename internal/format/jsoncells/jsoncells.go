// Package jsoncells parses a JSON object whose "cells" member is a long list
// of short lists of numbers. That member is nearly all of the text, so it is
// parsed here; encoding/json handles the rest.
package jsoncells

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cellshift/cellshift/internal/format/seconds"
	"github.com/cellshift/cellshift/trace"
)

// A Layout describes the list that stands for one cell: its time in seconds,
// then whole numbers.
type Layout struct {
	Form  string // as errors show it
	Width int    // how many numbers follow the time, at most 4
	// Optional is how many of the last numbers may be left out, all together, and are then 0.
	Optional int
	// Kind turns those numbers into a cell with no time.
	Kind func(numbers [4]int) (trace.Cell, error)
}

// Parse unmarshals the other members of the object into fields, and returns
// its cells, which it allocates from b.
func (l *Layout) Parse(b *trace.Batch, object []byte, fields any) ([]trace.Cell, error) {
	if object[0] != '{' {
		return nil, errors.New("expected a JSON object, one to a line")
	}
	start := findCells(object, 0)
	if start < 0 {
		if err := json.Unmarshal(object, fields); err != nil {
			return nil, explain(err)
		}
		return nil, errors.New(`no "cells" list`)
	}
	cells, end, err := l.parseList(b, object, start)
	if err != nil {
		return nil, err
	}
	if findCells(object[end:], 1) >= 0 {
		return nil, errors.New(`more than one "cells" list`)
	}
	others := make([]byte, 0, start+2+len(object)-end)
	others = append(append(append(others, object[:start]...), "[]"...), object[end:]...)
	return cells, explain(json.Unmarshal(others, fields))
}

// explain words a JSON error without the names of Go's types.
func explain(err error) error {
	var mismatch *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &mismatch):
		return fmt.Errorf("key %q can't hold this %s", mismatch.Field, mismatch.Value)
	case errors.As(err, &syntax):
		return fmt.Errorf("not one whole JSON object: %w", err)
	}
	return err
}

// findCells returns the index of the list that is the outermost object's
// "cells" member, or -1. depth is the nesting at the start of text.
func findCells(text []byte, depth int) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return -1
			}
		case '"':
			start := i + 1
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if depth == 1 && i < len(text) && bytes.EqualFold(text[start:i], []byte("cells")) {
				if at := after(text, i+1, ':'); at > 0 && after(text, at, '[') > 0 {
					return at
				}
			}
		}
	}
	return -1
}

// after returns the index past c and the spaces around it, or -1 if c isn't next.
func after(text []byte, at int, c byte) int {
	if at = skipSpace(text, at); uint(at) >= uint(len(text)) || text[at] != c {
		return -1
	}
	return skipSpace(text, at+1)
}

func skipSpace(text []byte, at int) int {
	for uint(at) < uint(len(text)) && text[at] <= ' ' && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r') {
		at++
	}
	return at
}

func (l *Layout) parseList(b *trace.Batch, text []byte, at int) (cells []trace.Cell, end int, err error) {
	at = after(text, at, '[')
	if end = after(text, at, ']'); end > 0 {
		return b.Alloc(0), end, nil
	}
	cells = b.Alloc(min(bytes.Count(text[at:], []byte{'['}), trace.MaxCells))
	var seen tails
	at = after(text, at, '[')
	for n := 0; ; n++ {
		if n == trace.MaxCells {
			return nil, 0, trace.ErrTooLong
		}
		var time int64
		start := skipSpace(text, at)
		if at > 0 {
			time, at = seconds.Parse(text, start)
		}
		if at < 0 {
			return nil, 0, l.malformed(n)
		}
		if t := seen.find(text[at:]); t != nil {
			cells[n] = t.kind
			cells[n].Time = time
			more, size := seen.follow(cells[n+1:], text[at+t.size:], text[start:at], time, t)
			n, at = n+more, at+t.size+size
			continue
		}
		numbers, next := l.parseNumbers(text, at)
		if next < 0 {
			return nil, 0, l.malformed(n)
		}
		kind, err := l.Kind(numbers)
		if err != nil {
			return nil, 0, fmt.Errorf("cell %d: %w", n+1, err)
		}
		cells[n] = kind
		cells[n].Time = time
		if end = after(text, next, ']'); end > 0 {
			return cells[:n+1], end, nil
		}
		if next = after(text, after(text, next, ','), '['); next > 0 {
			seen.add(text[at:], next-at, kind)
		}
		at = next
	}
}

// parseNumbers reads the rest of a cell's list. On failure next is -1.
func (l *Layout) parseNumbers(text []byte, at int) (numbers [4]int, next int) {
	for i := range l.Width {
		if i == l.Width-l.Optional && after(text, at, ']') > 0 {
			break
		}
		if at = after(text, at, ','); at < 0 {
			return numbers, -1
		}
		sign := 1
		if at+1 < len(text) && text[at] == '-' && text[at+1] != '-' {
			sign, at = -1, at+1
		}
		// An array library writes whole numbers as 1.0.
		var millionths int64
		if millionths, at = seconds.Parse(text, at); at < 0 || millionths%1e6 != 0 {
			return numbers, -1
		}
		numbers[i] = sign * int(millionths/1e6)
	}
	return numbers, after(text, at, ']')
}

func (l *Layout) malformed(n int) error {
	return fmt.Errorf("cell %d is cut short or is not of the form %s", n+1, l.Form)
}
