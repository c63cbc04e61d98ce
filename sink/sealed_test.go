package sink

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"filippo.io/age"

	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

func TestEachSealedFileFitsAMessageAndOpensAlone(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := age.GenerateX25519Identity()
	check(err)
	dir := t.TempDir()
	check(os.WriteFile(filepath.Join(dir, sealingPrefix+"9"), nil, 0o600))
	d, err := OpenDir(dir, DirOptions{Warn: check})
	check(err)
	defer d.Close()
	s := NewSealed(d, key.Recipient())

	// Times that don't compress, so that one Write is too much for one file.
	rng, traces := rand.New(rand.NewPCG(1, 1)), make([]trace.Trace, 100)
	for i := range traces {
		var now int64
		for range 5000 {
			now += rng.Int64N(1 << 32)
			traces[i].Cells = append(traces[i].Cells, trace.Cell{Time: now, Dir: trace.ToClient})
		}
	}
	check(s.Write(traces[:3]))
	check(s.Write(traces[3:]))
	if early, _ := filepath.Glob(filepath.Join(dir, "*")); len(early) != 1 {
		t.Errorf("before Flush, the directory holds more than its state: %q", early)
	}
	check(s.Flush())

	files := d.List()
	var got []trace.Trace
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name))
		check(err)
		if len(data) > MaxSealedSize-4<<10 {
			t.Errorf("%s has %d bytes", file.Name, len(data))
		}
		var plain io.Reader
		plain, err = age.Decrypt(bytes.NewReader(data), key)
		check(err)
		some, err := trace.ReadAll(shard.NewReader(plain, file.Name))
		check(err)
		got = append(got, some...)
	}
	if len(files) < 3 || !reflect.DeepEqual(got, traces) {
		t.Errorf("%d files hold %d traces, or other ones", len(files), len(got))
	}
}
