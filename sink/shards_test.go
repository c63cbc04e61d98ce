package sink

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func getOptions(t *testing.T) Options {
	return Options{MaxSize: 1 << 30, MaxAge: time.Hour, Warn: func(err error) { t.Error("warned:", err) }}
}

func open(t *testing.T, dir string, opts Options) *Shards {
	t.Helper()
	s, err := OpenShards(dir, opts)
	must(t, err)
	return s
}

func glob(dir, ext string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"+ext))
	return paths
}

// expect checks that the directory's shards are all finished and hold expected, in order.
func expect(t *testing.T, dir string, expected []trace.Trace) {
	t.Helper()
	var got []trace.Trace
	for _, path := range glob(dir, shard.Ext) {
		file, err := os.Open(path)
		must(t, err)
		traces, err := trace.ReadAll(shard.NewReader(file, path))
		must(t, errors.Join(err, file.Close()))
		got = append(got, traces...)
	}
	if left := glob(dir, shard.OpenExt); len(left) > 0 || len(got) != len(expected) || len(got) > 0 && !reflect.DeepEqual(got, expected) {
		t.Fatalf("got %d traces and the unfinished %v; expected the %d that were written", len(got), left, len(expected))
	}
}

func TestRotatesBySizeAndKeepsFilesPrivate(t *testing.T) {
	dir, opts := filepath.Join(t.TempDir(), "new", "exit"), getOptions(t)
	opts.MaxSize = 8 << 10
	s, loads := open(t, dir, opts), tracetest.Loads(1, 40, tracetest.PageLength)
	for one := range slices.Chunk(loads, 1) {
		must(t, s.Write(one))
	}
	must(t, s.Close())
	expect(t, dir, loads)
	if n := len(glob(dir, shard.Ext)); n < 4 || n > 20 {
		t.Errorf("got %d shards", n)
	}
	for _, path := range append(glob(dir, ""), dir, filepath.Dir(dir)) {
		stat, err := os.Stat(path)
		must(t, err)
		if stat.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, stat.Mode())
		}
	}
}

func TestRotatesByAgeWithNoFurtherWrite(t *testing.T) {
	dir, opts := t.TempDir(), getOptions(t)
	opts.MaxAge = time.Millisecond
	s, loads := open(t, dir, opts), tracetest.Loads(1, 2, tracetest.PageLength)
	must(t, s.Write(loads))
	for deadline := time.Now().Add(time.Minute); len(glob(dir, shard.Ext)) == 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	expect(t, dir, loads)
	must(t, s.Close())
}

func TestRecoversAShardCutAtAnyByte(t *testing.T) {
	loads := tracetest.Loads(1, 2, func(*rand.Rand) int { return 3 })
	first := shard.AppendBlocks(nil, loads[:1])
	both := shard.AppendBlocks(slices.Clone(first), loads[1:])
	whole := shard.AppendClosing(slices.Clone(both), 2)
	dir := t.TempDir()
	var expected []trace.Trace
	for size := range len(whole) + 1 {
		name := time.Unix(int64(size), 0).UTC().Format(StampLayout) + "-a" + shard.OpenExt
		must(t, os.WriteFile(filepath.Join(dir, name), whole[:size], 0o600))
		if size >= len(both) {
			expected = append(expected, loads...)
		} else if size >= len(first) {
			expected = append(expected, loads[0])
		}
	}
	must(t, open(t, dir, getOptions(t)).Close())
	expect(t, dir, expected)
}

func TestOneWriterToADirectory(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	s, loads := open(t, dir, getOptions(t)), tracetest.Loads(1, 2, tracetest.PageLength)
	must(t, s.Write(loads[:1]))
	if _, err := OpenShards(link, getOptions(t)); !errors.Is(err, ErrLocked) {
		t.Fatalf("the second writer got %v", err)
	}
	must(t, s.Write(loads[1:]))
	must(t, s.Close())
	must(t, open(t, link, getOptions(t)).Close())
	expect(t, dir, loads)
}

func TestWritesOnAfterTheDirectoryIsDeleted(t *testing.T) {
	dir, opts := filepath.Join(t.TempDir(), "exit"), getOptions(t)
	var warnings atomic.Int32
	opts.Warn = func(err error) {
		if strings.Contains(err.Error(), "while it was being written") {
			warnings.Add(1)
		}
	}
	s, loads := open(t, dir, opts), tracetest.Loads(1, 2, tracetest.PageLength)
	must(t, s.Write(loads[:1]))
	must(t, os.RemoveAll(dir))
	must(t, s.Write(loads[1:]))
	if _, err := OpenShards(dir, opts); !errors.Is(err, ErrLocked) {
		t.Errorf("the new directory is not locked: %v", err)
	}
	must(t, s.Close())
	expect(t, dir, loads[1:])
	if warnings.Load() != 1 {
		t.Errorf("got %d warnings", warnings.Load())
	}
}
