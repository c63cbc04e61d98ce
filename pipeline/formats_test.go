package pipeline

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

func TestANewFormatNeedsOnlyItsRow(t *testing.T) {
	// After the magic, each byte is a trace of one cell with that direction.
	const magic = "DIRECTIONS"
	original := formats
	t.Cleanup(func() { formats = original })
	formats = append(slices.Clone(original), &format{
		name: "directions", sniff: newMagicSniff(magic),
		open: func(f *file) (trace.Reader, error) {
			content, err := io.ReadAll(f)
			var traces trace.Slice
			for _, direction := range bytes.TrimPrefix(content, []byte(magic)) {
				traces = append(traces, trace.Trace{Cells: []trace.Cell{{Dir: int8(direction)}}})
			}
			return &traces, err
		},
	})
	dir := t.TempDir()
	for name, content := range map[string]string{"0-0": "0\t1\n", "valid": magic + "\x01\xff", "invalid": magic + "\x01\xb4"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	traces, err := ReadAll(dir+"/valid", ReadOptions{})
	if err != nil || len(traces) != 2 || traces[1].ID != "1" || !traces[1].Numbered() {
		t.Errorf("got %+v, %v; expected two numbered traces", traces, err)
	}
	for path, expected := range map[string]string{dir + "/invalid": "trace 1: cell 1 has direction -76", dir: "would be left unread"} {
		if _, err := ReadAll(path, ReadOptions{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
	d, err := DetectFormat(dir, ReadOptions{})
	if err != nil || d.Format != "wang" || len(d.Files) != 1 || !slices.Equal(d.Unread, []string{dir + "/invalid", dir + "/valid"}) {
		t.Errorf("got %+v, %v", d, err)
	}
}
