// Package trace defines the cell trace of one Tor circuit, its binary record,
// and the Reader and Writer that every file format implements. The formats
// themselves are sub-packages.
//
// A record written by any release is read by every later one.
package trace

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits on one trace. Readers refuse anything past them.
const (
	MaxCells = 1_000_000
	// MaxText bounds each text field, in bytes.
	MaxText = 1024
	// MaxTime is the latest cell time in microseconds. Up to it, seconds held
	// in a float64 still tell one microsecond from the next.
	MaxTime = 1 << 52
)

// CellSize is the size of a cell on the wire, in bytes.
const CellSize = 514

// Directions of a cell.
const (
	ToServer int8 = 1
	ToClient int8 = -1
)

// Cell commands, as numbered by Tor's specification.
const (
	CmdRelay      = 3
	CmdDestroy    = 4
	CmdRelayEarly = 9
	CmdCreate2    = 10
	CmdCreated2   = 11
)

// Relay commands, as numbered by Tor's specification.
const (
	RelayBegin     = 1
	RelayData      = 2
	RelayEnd       = 3
	RelayConnected = 4
	RelaySendme    = 5
	RelayExtend2   = 14
	RelayExtended2 = 15
	RelayLink      = 19
	RelayLinked    = 20
	RelayLinkedAck = 21
	RelaySwitch    = 22
)

// A Cell is one Tor cell as an observer saw it. It has no payload.
type Cell struct {
	Time   int64 // microseconds since the circuit began
	Dir    int8  // ToServer or ToClient
	Cmd    uint8 // cell command; 0 where the source has none
	Relay  uint8 // relay command; 0 where the observer can't see it
	Stream bool  // a SENDME known to be stream-level
}

// A Trace is the cells of one circuit, in order of time. A field that the
// source doesn't record is zero.
type Trace struct {
	ID     string
	Label  string // the class: a site, a keyword or a keyed hash
	Host   string // the first host, where Label is its registrable domain
	Set    string // shared by the legs of one conflux set
	Parent string // the ID of the trace that this one was augmented from
	Model  string // the model that shifted it; empty if it is as observed
	Relay  string // the operator's name for the relay that recorded it
	// Origin is a digest of the trace as first read, where its ID is only a
	// file's name or a row's number, which other data sets use too.
	Origin   string
	Position Position // where the cells were, or would have been, seen
	Copy     uint32   // which augmentation of Parent this is
	Day      uint32   // the day of recording, from 1
	Port     uint16   // the first stream's destination port
	// SendmeInc is the number of DATA cells that one circuit-level SENDME
	// acknowledges: 100 under legacy flow control. Where it is recorded, so is
	// Cell.Stream.
	SendmeInc uint8
	Truncated bool // recording stopped before the circuit closed
	Study     bool // recorded in a study; see FromStudy
	Untimed   bool // the source holds directions only, so every Time is 0
	Trimmed   bool // the cells before the first BEGIN were cut off
	Cells     []Cell
	Wire      *Wire // set only while a trace is as read from a capture
}

// ErrTooLong reports a trace of more than MaxCells cells.
var ErrTooLong = fmt.Errorf("a trace has more than the limit of %d cells", MaxCells)

// Check reports the first way in which t breaks the limits or the order that
// all other code relies on. Every Reader returns only traces that pass.
func (t *Trace) Check() error {
	if err := t.checkFields(); err != nil {
		return err
	}
	var last int64
	for i, c := range t.Cells {
		switch {
		case (c.Dir+1)&^2 != 0: // neither direction, with no branch on which
			return fmt.Errorf("cell %d has direction %d; it must be 1 or -1", i+1, c.Dir)
		case c.Time < 0 || c.Time > MaxTime:
			return fmt.Errorf("cell %d has a time outside 0 to %d seconds", i+1, MaxTime/1_000_000)
		case c.Time < last:
			return fmt.Errorf("cell %d is earlier than the cell before it; cells must be in order of time", i+1)
		}
		last = c.Time
	}
	return nil
}

func (t *Trace) checkFields() error {
	if len(t.Cells) > MaxCells {
		return ErrTooLong
	}
	if t.Position > Client {
		return fmt.Errorf("unknown position %d", t.Position)
	}
	for _, s := range t.texts() {
		if len(*s) > MaxText {
			return fmt.Errorf("an id or label is longer than the limit of %d bytes", MaxText)
		}
		if !utf8.ValidString(*s) {
			return errors.New("an id or label is not UTF-8 text")
		}
	}
	return nil
}

// texts lists the text fields in the order that a record stores them.
func (t *Trace) texts() [allTexts]*string {
	return [...]*string{&t.ID, &t.Label, &t.Host, &t.Set, &t.Parent, &t.Model, &t.Relay, &t.Origin}
}

// A Position is a vantage point on a circuit.
type Position uint8

// The positions, from the exit toward the client.
const (
	Unknown Position = iota
	Exit
	Middle
	Entry
	ISP
	Client
)

var positionNames = [...]string{"unknown", "exit", "middle", "entry", "isp", "client"}

func (p Position) String() string {
	if p > Client {
		p = Unknown
	}
	return positionNames[p]
}

// MarshalText returns the position's name.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a position's name in any letter case.
func (p *Position) UnmarshalText(text []byte) error {
	for i, name := range positionNames {
		if strings.EqualFold(name, string(text)) {
			*p = Position(i)
			return nil
		}
	}
	return fmt.Errorf("unknown position %q; use exit, middle, entry, isp or client", text)
}
