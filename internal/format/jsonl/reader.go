package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/format/jsoncells"
	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/trace"
)

// Sniff tells JSON lines of traces from other JSON, such as a crawl's log.
func Sniff(head []byte) bool {
	line, _, _ := bytes.Cut(bytes.TrimSpace(lines.Clean(bytes.Clone(head))), []byte("\n"))
	_, value, found := bytes.Cut(line, []byte(`"cells"`))
	return found && line[0] == '{' && bytes.HasPrefix(bytes.TrimLeft(value, ": \t"), []byte("["))
}

// NewReader returns a reader of the lines in r. The name is for errors. A trace
// with no id gets its line's number.
func NewReader(r io.Reader, name string) trace.Reader { return lines.NewReader(r, name, parse) }

var layout = jsoncells.Layout{
	Form:     "[seconds,direction,cell_cmd,relay_cmd] or [seconds,direction]",
	Width:    3,
	Optional: 2,
	Kind: func(n [4]int) (trace.Cell, error) {
		if n[0] != 1 && n[0] != -1 {
			return trace.Cell{}, fmt.Errorf("the direction is %d; it must be 1 or -1", n[0])
		}
		if uint(n[1]|n[2]) > 255 {
			return trace.Cell{}, errors.New("a command is outside 0 to 255")
		}
		return trace.Cell{Dir: int8(n[0]), Cmd: uint8(n[1]), Relay: uint8(n[2])}, nil
	},
}

// Add parses one trace's JSON, which must not be empty, and adds it to b.
func Add(b *trace.Batch, object []byte) error { return parse(b, object, 1) }

func parse(b *trace.Batch, line []byte, lineNumber int) error {
	// encoding/json would replace bad bytes, and so make two labels one.
	if !utf8.Valid(line) {
		return errors.New("not UTF-8 text; save the file as UTF-8")
	}
	var f identity.Fields
	cells, err := layout.Parse(b, line, &f)
	if err != nil {
		return err
	}
	t, err := f.Trace(cells)
	if err != nil {
		return err
	}
	if t.ID == "" {
		identity.Number(&t, uint64(lineNumber))
	}
	if t.SendmeInc == legacyInc && f.Stream == nil {
		// The increment would pair the wrong SENDMEs unless the two kinds can be told apart.
		t.SendmeInc = 0
	}
	for _, i := range f.Stream {
		if uint(i) >= uint(len(cells)) {
			return fmt.Errorf("stream_sendmes has index %d, but there are %d cells", i, len(cells))
		}
		cells[i].Stream = true
	}
	if err := t.Check(); err != nil {
		return err
	}
	t.SettleTimes()
	b.Add(t)
	return nil
}
