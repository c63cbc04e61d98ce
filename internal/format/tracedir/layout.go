// Package tracedir reads and writes the formats that keep each trace in a text
// file of its own, a cell to a line, with the label in the file's name.
package tracedir

import (
	"bytes"

	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/trace"
)

// A Layout is one such format.
type Layout struct {
	Extension string // of the files written
	Form      string // a line, as errors show it
	// NeedsTimes is set for a format that is of no use without them.
	NeedsTimes bool
	// Parse reads the cell at text[at:] and returns the index after it, or -1.
	// It reports whether the line gave a size other than one cell's.
	Parse func(text []byte, at int) (time int64, dir int8, sized bool, next int)
	// Append appends the cells' lines to dst.
	Append func(dst []byte, cells []trace.Cell) []byte
}

// skipBlanks returns the index of the first byte from at on that is no space,
// tab or carriage return.
func skipBlanks(text []byte, at int) int {
	for uint(at) < uint(len(text)) && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r') {
		at++
	}
	return at
}

// skipTrailing is skipBlanks that also skips the empty fields which a spreadsheet leaves at the end of a line.
func skipTrailing(text []byte, at int) int {
	at = skipBlanks(text, at)
	for uint(at) < uint(len(text)) && (text[at] == ',' || text[at] == ';') {
		at = skipBlanks(text, at+1)
	}
	return at
}

// NextField returns the index past the separator at text[at:], which is blanks,
// a comma or a semicolon. It is -1 if the line has no more fields.
func NextField(text []byte, at int) int {
	next := skipBlanks(text, at)
	if next < len(text) && (text[next] == ',' || text[next] == ';') {
		next = skipBlanks(text, next+1)
	}
	if next == at || next == len(text) || text[next] == '\n' {
		return -1
	}
	return next
}

// Sniff reports whether a file that starts with head is in this layout.
func (l *Layout) Sniff(head []byte) bool {
	line, _, _ := bytes.Cut(bytes.TrimSpace(lines.Clean(bytes.Clone(head))), []byte{'\n'})
	_, _, _, next := l.Parse(line, 0)
	return next > 0 && skipTrailing(line, next) == len(line)
}
