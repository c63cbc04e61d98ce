package torctl

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/cellshift/cellshift/trace"
)

// Version is the version of the event protocol that this package reads.
const Version = "1"

// MaxLine is the longest line of the protocol, in bytes with its line end.
const MaxLine = 4096

const (
	eventPrefix = "650 CELLTRACE " + Version + " "
	dropsPrefix = "250-celltrace/dropped="
	maxLabel    = 255
	keyDigits   = 32
)

// A Kind says what an Event reports.
type Kind uint8

// The kinds of event.
const (
	// Malformed is a line that breaks the protocol. Its Circuit is set if the
	// line got as far as naming one.
	Malformed Kind = iota
	Open
	Cells
	Close
	Pair
	// Status is tor's answer to the periodic question of what it has dropped.
	Status
)

// Drops counts what tor left unsent since it started, over all controllers.
type Drops struct {
	Circuits uint64 // never announced, because a controller had fallen behind
	Batches  uint64 // left out of announced circuits, for the same reason
	Cells    uint64 // in those batches
	Unheard  uint64 // circuits that no controller was listening for
}

// An Event is one line from tor. Only the fields of its Kind have meaning, and
// Packed is overwritten when the Event is next used.
type Event struct {
	Kind    Kind
	Circuit uint64 // Open, Cells, Close: tor's count of recorded circuits

	First  uint64 // Cells: the index in the trace of the batch's first cell
	Count  uint64 // Cells: cells in the batch. Close: cells in the trace
	Span   int64  // Cells: microseconds that the batch adds to the trace
	Packed []byte // Cells: the batch, as AppendCells reads it

	Closing // Close

	GuardKey, ExitKey string // Pair

	Drops Drops // Status
	Over  bool  // Status: tor's study has ended
}

// Closing is what tor says of a circuit when it stops recording it.
type Closing struct {
	Position  trace.Position
	Label     string
	Host      string // in a study, the hash of the first host; Label is that of its domain
	Set       string
	Key       string // in a test network, what pairs a guard's trace with an exit's
	Port      uint16
	SendmeInc uint8
	Truncated bool // recording stopped early, or tor killed the circuit
	// LoadFailed is set if a load marker opened the trace and the client never
	// committed it. Such a trace belongs in no data set.
	LoadFailed bool
	// MarkerBegin and MarkerEnd count the cells in the same direction before
	// the marker's two cells, in a test network. They are -1 if not given.
	MarkerBegin, MarkerEnd int
}

// Parse reads one line, without its line end, into e. Whatever the line holds,
// e is then either valid or Malformed.
func (e *Event) Parse(line []byte) {
	e.Circuit = 0
	if len(line) > MaxLine || !e.parse(line) {
		e.Kind = Malformed
	}
}

func (e *Event) parse(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte(eventPrefix))
	if !ok {
		e.Kind = Status
		rest, ok = bytes.CutPrefix(line, []byte(dropsPrefix))
		return ok && e.parseStatus(rest)
	}
	verb, rest := cutField(rest)
	subject, rest := cutField(rest)
	if string(verb) == "PAIR" {
		exit, _ := cutField(rest)
		e.Kind, e.GuardKey, e.ExitKey = Pair, string(subject), string(exit)
		return isKey(subject) && isKey(exit)
	}
	if e.Circuit, ok = number(subject, math.MaxUint64); !ok {
		return false
	}
	switch string(verb) {
	case "OPEN":
		e.Kind = Open
		return true
	case "CELLS":
		e.Kind = Cells
		return e.parseCells(rest)
	case "CLOSE":
		e.Kind = Close
		total, pairs := cutField(rest)
		e.Count, ok = number(total, trace.MaxCells)
		return ok && e.Closing.parse(pairs)
	}
	return false
}

func (e *Event) parseCells(rest []byte) bool {
	first, rest := cutField(rest)
	data, _ := cutField(rest)
	var ok bool
	if e.First, ok = number(first, trace.MaxCells); !ok {
		return false
	}
	var err error
	if e.Packed, err = base64.StdEncoding.AppendDecode(e.Packed[:0], data); err != nil {
		return false
	}
	// A line is too short to hold enough deltas of MaxTime to overflow span.
	var count, span uint64
	packed := e.Packed
	for at := 0; at < len(packed); count++ {
		head, size := shortHead(packed, at)
		if size == 0 {
			if head, size = anyHead(packed, at); size == 0 {
				return false
			}
		}
		span += head >> 2
		at += size + 2
	}
	e.Count, e.Span = count, int64(span)
	return count > 0
}

// anyHead returns the number that starts the cell at packed[at], and its size in
// bytes, which is 0 unless a whole and valid cell is there.
func anyHead(packed []byte, at int) (head uint64, size int) {
	head, size = binary.Uvarint(packed[at:])
	if size <= 0 || at+size+2 > len(packed) || head>>2 > trace.MaxTime {
		return 0, 0
	}
	return head, size
}

// shortHead is anyHead for the gaps under 4 ms that nearly all cells have, small
// enough to be inlined. Its size is 0 for any other.
func shortHead(packed []byte, at int) (head uint64, size int) {
	if at+3 < len(packed) {
		if packed[at] < 0x80 {
			return uint64(packed[at]), 1
		}
		if packed[at+1] < 0x80 {
			return uint64(packed[at]&0x7f) | uint64(packed[at+1])<<7, 2
		}
	}
	return 0, 0
}

// AppendCells appends the cells of one trace to dst. packed is the Packed bytes
// of its Cells events, one after another.
func AppendCells(dst []trace.Cell, packed []byte) []trace.Cell {
	var now int64
	for at := 0; ; {
		head, size := shortHead(packed, at)
		if size == 0 {
			if head, size = anyHead(packed, at); size == 0 {
				return dst
			}
		}
		at += size + 2
		now += int64(head >> 2)
		// Filled in place: a literal is built on the stack and copied, which stalls.
		dst = append(dst, trace.Cell{})
		c := &dst[len(dst)-1]
		c.Time, c.Dir, c.Stream = now, 1-2*int8(head&1), head&2 != 0
		c.Cmd, c.Relay = packed[at-2], packed[at-1]
	}
}

// HasStreamCell reports whether any of the packed cells belongs to a stream,
// rather than to the building, linking or upkeep of its circuit.
func HasStreamCell(packed []byte) bool {
	const relayResolve, relayResolved, relayXoff, relayXon = 11, 12, 43, 44
	for at := 0; ; {
		head, size := anyHead(packed, at)
		if size == 0 {
			return false
		}
		at += size + 2
		switch packed[at-1] {
		case trace.RelayBegin, trace.RelayData, trace.RelayEnd, trace.RelayConnected, relayResolve, relayResolved, relayXoff, relayXon:
			return true
		case trace.RelaySendme:
			if head&2 != 0 {
				return true
			}
		}
	}
}

func (c *Closing) parse(pairs []byte) bool {
	*c = Closing{MarkerBegin: -1, MarkerEnd: -1}
	return eachPair(pairs, c.set) && c.Position != trace.Unknown
}

func (c *Closing) set(key, value []byte) (ok bool) {
	var n uint64
	switch string(key) {
	case "position":
		ok = c.Position.UnmarshalText(value) == nil && (c.Position == trace.Exit || c.Position == trace.Entry)
	case "label":
		var buf [maxLabel]byte
		label, err := hex.AppendDecode(buf[:0], value)
		c.Label, ok = string(label), err == nil && len(label) <= maxLabel && utf8.Valid(label)
	case "host":
		c.Host = string(value)
		ok = trace.IsHashed(c.Host)
	case "set":
		c.Set, ok = string(value), isKey(value)
	case "key":
		c.Key, ok = string(value), isKey(value)
	case "port":
		n, ok = number(value, math.MaxUint16)
		c.Port = uint16(n)
	case "inc":
		n, ok = number(value, math.MaxUint8)
		c.SendmeInc = uint8(n)
	case "truncated":
		n, ok = number(value, 1)
		c.Truncated = n == 1
	case "failed":
		n, ok = number(value, 1)
		c.LoadFailed = n == 1
	case "marker_begin":
		n, ok = number(value, math.MaxInt32)
		c.MarkerBegin = int(n)
	case "marker_end":
		n, ok = number(value, math.MaxInt32)
		c.MarkerEnd = int(n)
	default:
		ok = true
	}
	return ok
}

func (e *Event) parseStatus(pairs []byte) bool {
	d := &e.Drops
	*d, e.Over = Drops{}, false
	return eachPair(pairs, func(key, value []byte) bool {
		n, ok := number(value, math.MaxUint64)
		switch string(key) {
		case "circuits":
			d.Circuits = n
		case "batches":
			d.Batches = n
		case "cells":
			d.Cells = n
		case "unheard":
			d.Unheard = n
		case "over":
			e.Over = n == 1
		default:
			return true
		}
		return ok
	})
}

// eachPair reports whether pairs is a list of key=value that set accepts.
func eachPair(pairs []byte, set func(key, value []byte) bool) bool {
	for len(pairs) > 0 {
		var pair []byte
		pair, pairs = cutField(pairs)
		if key, value, ok := bytes.Cut(pair, []byte("=")); !ok || !set(key, value) {
			return false
		}
	}
	return true
}

func cutField(b []byte) (field, rest []byte) {
	field, rest, _ = bytes.Cut(b, []byte(" "))
	return field, rest
}

func number(digits []byte, limit uint64) (uint64, bool) {
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil || n > limit {
		return 0, false
	}
	return n, true
}

func isKey(b []byte) bool {
	return len(b) == keyDigits && len(bytes.Trim(b, "0123456789abcdef")) == 0
}
