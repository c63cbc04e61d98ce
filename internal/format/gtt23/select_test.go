package gtt23

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

var selectLabels = []string{"a", "b", "", "c~d", strings.Repeat("long", 20)}

func makeSelectTraces() []trace.Trace {
	traces := tracetest.Loads(6, 300, func(rng *rand.Rand) int { return rng.IntN(200) })
	for i := range traces {
		t := &traces[i]
		t.Label, t.Host, t.Day, t.Port = selectLabels[i%len(selectLabels)], "", uint32(i/20*60), uint16(80+i%3)
	}
	return traces
}

type countingReader struct {
	io.ReaderAt
	byteCount int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.byteCount += len(p)
	return c.ReaderAt.ReadAt(p, offset)
}

// A selectResult is what reading a file under a Selection gave.
type selectResult struct {
	traces       []trace.Trace
	skippedCount int
	chunkBytes   int // read after Select
	usedIndex    bool
	err          error
}

func readSelected(data []byte, s Selection) (result selectResult) {
	source := &countingReader{ReaderAt: bytes.NewReader(data)}
	r, err := NewReader(source, int64(len(data)), "stored", nil)
	if err != nil {
		return selectResult{err: err}
	}
	s.OnSkip = func(rowCount int) { result.skippedCount += rowCount }
	r.Select(s)
	source.byteCount = 0
	traces, err := trace.ReadAll(r)
	result.traces, result.err, result.chunkBytes, result.usedIndex = traces, err, source.byteCount, r.selected != nil
	return result
}

// filterTraces applies s exactly, as the caller of Select does.
func filterTraces(traces []trace.Trace, s Selection) []trace.Trace {
	excludes := func(r trace.Ranges, value uint32) bool { return r != nil && !r.Has(value) }
	return slices.DeleteFunc(slices.Clone(traces), func(t trace.Trace) bool {
		return excludes(s.Days, t.Day) || excludes(s.Ports, uint32(t.Port)) || excludes(s.Lengths, uint32(len(t.Cells))) ||
			s.HasLabel != nil && !s.HasLabel(t.Label)
	})
}

func TestSelectLosesNoRow(t *testing.T) {
	traces := makeSelectTraces()
	data := contents(t, store(t, nil, traces))
	tracetest.Property(t, func(rt *rapid.T) {
		drawRanges := func(name string, low, high uint32) trace.Ranges {
			if rapid.Bool().Draw(rt, "any "+name) {
				return nil
			}
			first := rapid.Uint32Range(low, high).Draw(rt, name)
			return trace.Ranges{{first, rapid.Uint32Range(first, high).Draw(rt, "last "+name)}}
		}
		s := Selection{Days: drawRanges("day", 0, 900), Ports: drawRanges("port", 79, 83), Lengths: drawRanges("length", 0, 200)}
		if rapid.Bool().Draw(rt, "by label") {
			selected := rapid.SampledFrom(selectLabels).Draw(rt, "label")
			s.HasLabel = func(label string) bool { return label == selected }
		}
		result := readSelected(data, s)
		if result.err != nil || len(result.traces)+result.skippedCount != len(traces) {
			rt.Fatalf("read %d and skipped %d of %d rows: %v", len(result.traces), result.skippedCount, len(traces), result.err)
		}
		tracetest.Equal(t, filterTraces(result.traces, s), filterTraces(traces, s))
	})
}

func TestSelectReadsOnlyTheChunksOfItsRows(t *testing.T) {
	data := contents(t, store(t, nil, makeSelectTraces()))
	all, oneDay := readSelected(data, Selection{}), readSelected(data, Selection{Days: trace.Ranges{{60, 60}}})
	if len(oneDay.traces) != 20 || oneDay.chunkBytes > all.chunkBytes/4 {
		t.Errorf("got %d traces from %d of %d bytes, expected 20 from 2 of 12 chunks",
			len(oneDay.traces), oneDay.chunkBytes, all.chunkBytes)
	}
}

// testH5pyIndexes takes the files of peerFiles.
func testH5pyIndexes(t *testing.T, dir string, traces []trace.Trace) {
	s := Selection{Lengths: trace.Ranges{{100, MaxCells}}}
	expected := filterTraces(traces, s)
	for name, usable := range map[string]bool{
		"index-complete": true, "index-gzip": true, "index-contiguous-rows": true, "same-blosc": false, "index-partial": false,
		"index-repeated": false, "index-past-end": false, "index-reversed": false, "index-other-type": false,
	} {
		result := readSelected(contents(t, filepath.Join(dir, name+".h5")), s)
		if result.err != nil || result.usedIndex != usable || result.skippedCount != len(traces)-len(expected) {
			t.Errorf("%s: used the index: %v; skipped %d rows; error: %v", name, result.usedIndex, result.skippedCount, result.err)
		}
		tracetest.Equal(t, result.traces, expected)
	}

	stale := filepath.Join(dir, "index-one-stale.h5")
	if err := readSelected(contents(t, stale), s).err; err == nil || !strings.Contains(err.Error(), "run cellshift index") {
		t.Errorf("an index with one wrong entry gave %v", err)
	}

	var updated []string
	for _, name := range []string{
		"index-one-stale", "index-partial", "augmented", "same-crowded-latest", "same-crowded-ordered", "same-packed-reversed",
		"same-named-type-crowded-userblock",
	} {
		path := filepath.Join(dir, name+".h5")
		before := readSelected(contents(t, path), s)
		if result, err := UpdateIndexes(t.Context(), path); err != nil || !slices.Contains(result.Written, "/index/len") {
			t.Fatalf("%s: got %+v, %v", name, result, err)
		}
		after := readSelected(contents(t, path), s)
		if after.err != nil || !after.usedIndex || len(after.traces) != len(expected) {
			t.Errorf("%s: read %d traces with %v; used the index: %v", name, len(after.traces), after.err, after.usedIndex)
		}
		if before.err == nil {
			tracetest.Equal(t, after.traces, before.traces)
		}
		checkIndexesUpToDate(t, path)
		updated = append(updated, path)
	}
	peer(t, nil, append([]string{"check"}, updated...)...)
}

func checkIndexesUpToDate(t *testing.T, path string) {
	t.Helper()
	before := contents(t, path)
	if result, err := UpdateIndexes(t.Context(), path); err != nil || result.Written != nil || !bytes.Equal(contents(t, path), before) {
		t.Errorf("%s was changed: %+v, %v", path, result, err)
	}
}

func TestWrittenFilesNeedNoIndexUpdate(t *testing.T) {
	checkIndexesUpToDate(t, store(t, nil, makeSelectTraces()))
	checkIndexesUpToDate(t, store(t, nil))
}

func FuzzSelect(f *testing.F) {
	traces := makeSelectTraces()[:9]
	for i := range traces {
		traces[i].Cells = traces[i].Cells[:min(i, len(traces[i].Cells))]
	}
	f.Add(contents(f, store(f, nil, traces)))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := Selection{Lengths: trace.Ranges{{3, 6}}, Ports: trace.Ranges{{80, 81}}}
		s.HasLabel = func(label string) bool { return label != "a" }
		result := readSelected(data, s)
		for i := range result.traces {
			if err := result.traces[i].Check(); err != nil {
				t.Fatal(err)
			}
		}
		path := filepath.Join(t.TempDir(), "in.hdf5")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := UpdateIndexes(t.Context(), path); err == nil {
			checkIndexesUpToDate(t, path)
		} else if !bytes.Equal(contents(t, path), data) {
			t.Fatalf("the file was changed by a failed update: %v", err)
		}
	})
}
