package tracetest

import (
	"embed"
	"io/fs"
	"os"
	"path"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/trace"
)

// Circuits of tor 0.4.9.11 in a private network, each recorded at the exit and at the
// guard. They are taken at even steps from four larger sets:
//
//	standard    congestion control
//	optimistic  the client sends DATA before CONNECTED
//	legacy      the old flow control
//	conflux     single legs of split loads
//	busy        browser loads on the lab's busy network; there is no whole set
//
//go:embed testdata/*/*.jsonl.zst
var fewPairs embed.FS

// Pairs returns one side of a few circuits of a set: exit, entry or, for the
// first two sets, moved, which is the output of the paper's own program. The
// second also has moved-first-30, that program's output for the first 30 cells.
func Pairs(tb testing.TB, set, side string) []trace.Trace {
	tb.Helper()
	return readSide(tb, fewPairs, path.Join("testdata", set), side)
}

// AllPairs is Pairs for the whole set. It skips the test as Shared does.
func AllPairs(tb testing.TB, set, side string) []trace.Trace {
	tb.Helper()
	return readSide(tb, os.DirFS(Shared(tb, "data/lab-pairs")), set, side)
}

// A PairsFunc is Pairs or AllPairs.
type PairsFunc func(tb testing.TB, set, side string) []trace.Trace

// FewThenAll runs a test on the few circuits of each set, and then on the whole sets.
func FewThenAll(t *testing.T, test func(*testing.T, PairsFunc)) {
	t.Run("few", func(t *testing.T) { test(t, Pairs) })
	t.Run("whole sets", func(t *testing.T) { test(t, AllPairs) })
}

func readSide(tb testing.TB, files fs.FS, dir, side string) []trace.Trace {
	tb.Helper()
	name := path.Join(dir, side+".jsonl.zst")
	f, err := files.Open(name)
	if err != nil {
		tb.Fatal(err)
	}
	defer f.Close()
	z, err := zstd.NewReader(f)
	if err != nil {
		tb.Fatal(err)
	}
	defer z.Close()
	traces, err := trace.ReadAll(jsonl.NewReader(z, name))
	if err != nil {
		tb.Fatal(err)
	}
	return traces
}
