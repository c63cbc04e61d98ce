// Package identity keeps all that a trace is besides its cells: as the keys of
// JSON lines, beside the cells of formats that have no room for it, and made up
// for the traces of files that never had any.
package identity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/cellshift/cellshift/trace"
)

// Fields is a trace without its cells, as JSON. Reading it is lenient, as other
// programs write it too.
type Fields struct {
	ID        name           `json:"id"`
	Label     name           `json:"label"`
	Host      string         `json:"host,omitempty"`
	Position  trace.Position `json:"position,omitempty"`
	Model     string         `json:"model,omitempty"`
	Set       name           `json:"set,omitempty"`
	Parent    name           `json:"parent,omitempty"`
	Copy      number         `json:"copy,omitempty"`
	Origin    string         `json:"origin,omitempty"`
	Relay     name           `json:"relay,omitempty"`
	Day       number         `json:"day,omitempty"`
	Port      number         `json:"port,omitempty"`
	SendmeInc number         `json:"sendme_inc,omitempty"`
	Truncated bool           `json:"truncated,omitempty"`
	Study     bool           `json:"study,omitempty"`
	Untimed   bool           `json:"untimed,omitempty"`
	Trimmed   bool           `json:"trimmed,omitempty"`
	// Stream lists the indexes of the stream-level SENDMEs, where cells have commands.
	Stream cellIndexes `json:"stream_sendmes,omitzero"`
}

// FieldsOf returns the fields of t, all but Stream.
func FieldsOf(t *trace.Trace) Fields {
	return Fields{
		ID: name(t.ID), Label: name(t.Label), Host: t.Host, Position: t.Position, Model: t.Model,
		Set: name(t.Set), Parent: name(t.Parent), Copy: number(t.Copy), Origin: t.Origin, Relay: name(t.Relay),
		Day: number(t.Day), Port: number(t.Port), SendmeInc: number(t.SendmeInc),
		Truncated: t.Truncated, Study: t.Study, Untimed: t.Untimed, Trimmed: t.Trimmed,
	}
}

// Trace returns the trace of these fields and cells. It leaves Stream to the caller.
func (f *Fields) Trace(cells []trace.Cell) (trace.Trace, error) {
	if f.Port > math.MaxUint16 || f.SendmeInc > math.MaxUint8 {
		return trace.Trace{}, errors.New(`"port" is at most 65535, and "sendme_inc" 255`)
	}
	return trace.Trace{
		ID: string(f.ID), Label: string(f.Label), Host: f.Host, Position: f.Position, Model: f.Model,
		Set: string(f.Set), Parent: string(f.Parent), Copy: uint32(f.Copy), Origin: f.Origin, Relay: string(f.Relay),
		Day: uint32(f.Day), Port: uint16(f.Port), SendmeInc: uint8(f.SendmeInc),
		Truncated: f.Truncated, Study: f.Study, Untimed: f.Untimed, Trimmed: f.Trimmed,
		Cells: cells,
	}, nil
}

type cellIndexes []int

// UnmarshalJSON refuses a list that is too long before it allocates one.
func (c *cellIndexes) UnmarshalJSON(value []byte) error {
	if bytes.Count(value, []byte{','}) >= trace.MaxCells {
		return fmt.Errorf("stream_sendmes has more indexes than the limit of %d cells", trace.MaxCells)
	}
	var indexes []number
	if json.Unmarshal(value, &indexes) != nil {
		return errors.New("stream_sendmes must be a list of integers from 0")
	}
	if indexes != nil { // null, unlike an empty list, says that they are unknown
		*c = make(cellIndexes, len(indexes))
	}
	for i, index := range indexes {
		(*c)[i] = int(index)
	}
	return nil
}

// A name is text that a script may have written as a number, such as a class.
type name string

func (n *name) UnmarshalJSON(value []byte) error {
	switch c := value[0]; {
	case c == '-' || c-'0' <= 9:
		*n = name(value)
		return nil
	case c == '"' && bytes.IndexByte(value, '\\') < 0 && utf8.Valid(value):
		*n = name(value[1 : len(value)-1])
		return nil
	case c == '"' || c == 'n':
		return json.Unmarshal(value, (*string)(n))
	}
	return errors.New("an id or label must be text or a number")
}

// A number is a whole one, which a data frame may have written as 443.0.
type number uint32

func (n *number) UnmarshalJSON(value []byte) error {
	f, err := strconv.ParseFloat(string(value), 64)
	*n = number(f)
	if string(value) != "null" && (err != nil || f != float64(*n)) {
		return &json.UnmarshalTypeError{Value: fmt.Sprintf("value, %.20s", value)}
	}
	return nil
}
