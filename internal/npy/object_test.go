package npy

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// readPickle reads every array in a pickle, and returns the number of rows.
func readPickle(content string) (rowCount int, err error) {
	size := int64(len(content))
	object, err := LoadPickle(io.NewSectionReader(strings.NewReader(content), 0, size), size)
	if err != nil {
		return 0, err
	}
	archive := object.Archive()
	if archive == nil {
		archive = NewArchive([]string{"X"}, func(int) (*Array, error) { return object.Open("X") })
	}
	for _, name := range archive.Names() {
		array, err := archive.Open(name)
		var row []byte
		for err == nil {
			if row, err = array.Read(row, 1); err == nil {
				rowCount++
			}
		}
		if !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return rowCount, nil
}

func TestPickleMemoryIsBounded(t *testing.T) {
	longRow := "](" + strings.Repeat("K\x01J\xff\xff\xff\xff", 2500) + "e"
	for name, c := range map[string]struct{ content, expectedError string }{
		"5 million numbers":  {"\x80\x02](" + strings.Repeat(longRow, 1000) + "e.", ""},
		"a false length":     {"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x0f.", "truncated"},
		"a false frame size": {"\x80\x04\x95\xff\xff\xff\xff\xff\xff\xff\x0f", "truncated"},
		"nested marks":       {strings.Repeat("(", 2_000_000) + ".", "limit of 199 MiB"},
		"an odd dict":        {"(K\x01d.", "damaged"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readPickle(c.content)
		runtime.ReadMemStats(&after)
		if (err == nil) != (c.expectedError == "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("%s: got %v, expected the error %q", name, err, c.expectedError)
		}
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 32 {
			t.Errorf("%s: allocated %d MiB", name, allocated)
		}
	}
}

func readSamplePickles(tb testing.TB) (pickles []string) {
	paths, _ := filepath.Glob("../../pipeline/testdata/python2/*.pkl")
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		pickles = append(pickles, string(content))
	}
	if len(pickles) == 0 {
		tb.Fatal("there are no sample pickles")
	}
	return pickles
}

func TestTruncatedPicklesAreRefused(t *testing.T) {
	for _, content := range readSamplePickles(t) {
		if rowCount, err := readPickle(content); rowCount != 4 || err != nil {
			t.Fatalf("read %d rows, expected 4: %v", rowCount, err)
		}
		for size := range len(content) {
			if _, err := readPickle(content[:size]); err == nil {
				t.Fatalf("read the first %d of %d bytes", size, len(content))
			}
		}
	}
}

func FuzzPickle(f *testing.F) {
	for _, content := range readSamplePickles(f) {
		f.Add(content)
	}
	f.Fuzz(func(_ *testing.T, content string) { _, _ = readPickle(content) })
}
