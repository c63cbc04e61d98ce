package tracetest

import (
	"strings"

	"github.com/cellshift/cellshift/trace"
)

// Bare returns t as a format with no cell commands keeps it: only the start of
// its first stream is still marked.
func Bare(t trace.Trace) trace.Trace {
	cells := make([]trace.Cell, len(t.Cells))
	for i, c := range t.Cells {
		cells[i] = trace.Cell{Time: c.Time, Dir: c.Dir}
	}
	if i := trace.FirstBegin(t.Cells); i >= 0 {
		cells[i].Relay = t.Cells[i].Relay
	} else if i := t.FindLoadStart(); i >= 0 && t.Cells[0].Cmd != 0 {
		cells[i].Relay = trace.RelayBegin
	}
	t.Cells = cells
	return t
}

// WithoutOrigins fails t unless every trace has an origin of that kind, and then clears them.
func WithoutOrigins(t Failer, traces []trace.Trace, kind string) []trace.Trace {
	t.Helper()
	for i := range traces {
		if !strings.HasPrefix(traces[i].Origin, kind) {
			t.Fatalf("trace %d has the origin %q, want one that starts with %q", i, traces[i].Origin, kind)
		}
		traces[i].Origin = ""
	}
	return traces
}
