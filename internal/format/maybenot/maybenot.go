// Package maybenot is the format of the Maybenot simulator's traces: a file for
// each, whose lines are nanoseconds, s or r as the client sent or received, and
// a size in bytes.
package maybenot

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/cellshift/cellshift/internal/format/seconds"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/trace"
)

// Layout reads and writes the format.
var Layout = &tracedir.Layout{Extension: ".log", Form: "NANOSECONDS,s|r,BYTES", NeedsTimes: true, Parse: parse, Append: appendCells}

// number reads the digits at text[at:]. If there are none or too many, next is -1.
func number(text []byte, at int) (n uint64, next int) {
	const maxDigits = 19
	next = at
	if at+8 <= len(text) {
		if first, ok := seconds.Digits(binary.LittleEndian.Uint64(text[at:])); ok {
			n, next = uint64(first), at+8
		}
	}
	for ; uint(next) < uint(len(text)) && text[next]-'0' <= 9; next++ {
		n = n*10 + uint64(text[next]-'0')
	}
	if next == at || next-at > maxDigits {
		return 0, -1
	}
	if next < len(text) && (text[next] == '.' || text[next]|0x20 == 'e') {
		return float(text, at)
	}
	return n, next
}

// float reads a number as a script writes the product of seconds and 1e9.
func float(text []byte, at int) (n uint64, next int) {
	next = len(text) - len(bytes.TrimLeft(text[at:], "0123456789.eE+-"))
	f, err := strconv.ParseFloat(string(text[at:next]), 64)
	if err != nil || f >= 1e19 {
		return 0, -1
	}
	return uint64(f), next
}

func parse(text []byte, at int) (time int64, dir int8, sized bool, next int) {
	nanos, at := number(text, at)
	if at < 0 {
		return 0, 0, false, -1
	}
	time = int64((nanos + 500) / 1000)
	// The usual line. The two letters differ in their lowest bit.
	if rest := text[at:]; len(rest) > 6 && rest[0] == ',' && rest[1]|1 == 's' && string(rest[2:6]) == ",512" && rest[6] == '\n' {
		dir = int8(rest[1]&1)*2 - 1
		return time, dir, false, at + 6
	}
	if at = tracedir.NextField(text, at); uint(at) >= uint(len(text)) || text[at]|0x21 != 's' {
		return 0, 0, false, -1
	}
	dir = int8(text[at]&1)*2 - 1
	// The simulator marks its output as normal or padding; an observer sees both.
	at++
	if at < len(text) && (text[at]|0x20 == 'n' || text[at]|0x20 == 'p') {
		at++
	}
	if next = tracedir.NextField(text, at); next < 0 {
		return time, dir, false, at
	}
	size, next := number(text, next)
	return time, dir, size != 512 && size != 514, next
}

func appendCells(dst []byte, cells []trace.Cell) []byte {
	for _, c := range cells {
		if c.Time < 1e6 {
			dst = strconv.AppendInt(dst, c.Time*1000, 10)
		} else {
			// Seconds are quicker to spell, and differ only in their point.
			dst = seconds.Append(dst, c.Time)
			part := [6]byte(dst[len(dst)-6:])
			dst = append(dst[:len(dst)-7], part[0], part[1], part[2], part[3], part[4], part[5], '0', '0', '0')
		}
		dst = append(dst, ',', 's'-uint8(c.Dir)>>7, ',', '5', '1', '2', '\n')
	}
	return dst
}
