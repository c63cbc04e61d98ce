// Package wang is the format of Wang et al.'s data sets: a directory with a file
// for each trace, whose lines are seconds, a tab and a direction.
package wang

import (
	"github.com/cellshift/cellshift/internal/format/seconds"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/trace"
)

// Layout reads and writes the format.
var Layout = &tracedir.Layout{Form: "SECONDS<tab>DIRECTION, with a direction of 1 or -1", Parse: parse, Append: appendCells}

func parse(text []byte, at int) (time int64, dir int8, sized bool, next int) {
	if time, at = seconds.Parse(text, at); at < 0 {
		return 0, 0, false, -1
	}
	// The usual line, without a branch on its direction.
	if rest := text[at:]; len(rest) > 3 && rest[0] == '\t' {
		minus := 0
		if rest[1] == '-' {
			minus = 1
		}
		if rest[1+minus] == '1' && rest[2+minus] == '\n' {
			dir = int8(1 - 2*minus)
			return time, dir, false, at + 2 + minus
		}
	}
	next = tracedir.NextField(text, at)
	if next < 0 {
		return 0, 0, false, -1
	}
	// Some sets give a signed size, and array libraries write 1.0.
	size, next := seconds.Parse(text, next)
	if next < 0 || size == 0 || size%1e6 != 0 {
		return 0, 0, false, -1
	}
	dir = int8(size>>63) | 1
	if size*int64(dir) != 1e6 {
		return time, dir, true, next
	}
	// A third field is a size. With another separator, the first was a decimal comma.
	third := tracedir.NextField(text, next)
	if third < 0 || text[next] != text[at] {
		return time, dir, false, next
	}
	size, next = seconds.Parse(text, third)
	if next < 0 || size%1e6 != 0 || size < 0 && dir > 0 {
		return 0, 0, false, -1
	}
	size = max(size, -size) / 1e6
	return time, dir, size != 512 && size != trace.CellSize, next
}

func appendCells(dst []byte, cells []trace.Cell) []byte {
	for _, c := range cells {
		dst = append(seconds.Append(dst, c.Time), '\t', '-')
		dst = append(dst[:len(dst)-1+int(uint8(c.Dir)>>7)], '1', '\n')
	}
	return dst
}
