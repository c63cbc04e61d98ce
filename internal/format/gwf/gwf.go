// Package gwf reads the logs of the tor patch by the authors of GTT23:
//
//	650 GWF {"time_created":…,"domain":…,"port":…,"cells":[[seconds,side,net_op,cell_cmd,relay_cmd],…]}
package gwf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/format/jsoncells"
	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/trace"
)

const prefix = "650 GWF"

// Sniff reports whether a file that starts with head is such a log.
func Sniff(head []byte) bool {
	head = bytes.TrimSpace(lines.Clean(bytes.Clone(head)))
	if !bytes.HasPrefix(head, []byte("{")) {
		return bytes.HasPrefix(head, []byte(prefix))
	}
	_, cells, _ := bytes.Cut(head, []byte(`"cells"`))
	if first, _, ok := bytes.Cut(cells, []byte("]")); ok && bytes.Count(first, []byte("[")) == 2 {
		return bytes.Count(first, []byte(",")) == layout.Width
	}
	return bytes.Contains(head, []byte(`"time_created"`))
}

var layout = jsoncells.Layout{
	Form:  "[seconds,side,net_op,cell_cmd,relay_cmd]",
	Width: 4,
	Kind: func(n [4]int) (trace.Cell, error) {
		if uint(n[1]) > 1 {
			return trace.Cell{}, fmt.Errorf("net_op is %d; it must be 0 or 1", n[1])
		}
		if uint(n[2]|n[3]) > 255 {
			return trace.Cell{}, errors.New("a command is outside 0 to 255")
		}
		return trace.Cell{Dir: int8(1 - 2*n[1]), Cmd: uint8(n[2]), Relay: uint8(n[3])}, nil
	},
}

// NewReader returns a reader of the log in r. The name is for errors. A trace's
// id is its line's number, and of its time of creation only the day is kept.
func NewReader(r io.Reader, name string, notes *trace.Notes) trace.Reader {
	return lines.NewReader(r, name, func(b *trace.Batch, line []byte, number int) error {
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(prefix))); len(line) == 0 {
			return errors.New("the event is cut short")
		}
		// encoding/json would replace bad bytes, and so make two labels one.
		if !utf8.Valid(line) {
			return errors.New("not UTF-8 text; save the file as UTF-8")
		}
		var f struct {
			Created float64 `json:"time_created"`
			Domain  string  `json:"domain"`
			Suffix  string  `json:"shortest_private_suffix"`
			Port    uint16  `json:"port"`
			Day     uint32  `json:"day"`
		}
		cells, err := layout.Parse(b, line, &f)
		if err != nil {
			return err
		}
		if f.Created < 0 || f.Created > trace.MaxTime/1e6 {
			return fmt.Errorf("time_created is %g; it must be in seconds since 1970", f.Created)
		}
		t := trace.Trace{Label: cmp.Or(f.Suffix, f.Domain), Port: f.Port, Day: f.Day, Cells: cells}
		if t.Label != f.Domain {
			t.Host = f.Domain
		}
		if t.Day == 0 && f.Created > 0 {
			t.Day = uint32(f.Created / (24 * 60 * 60))
		}
		if err := foreign.Settle(&t, notes); err != nil {
			return err
		}
		identity.Number(&t, uint64(number))
		b.Add(t)
		return nil
	})
}
