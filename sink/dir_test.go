package sink

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace/shard"
)

func openDir(t *testing.T, path string, options DirOptions) *Dir {
	t.Helper()
	if options.Warn == nil {
		options.Warn = func(err error) { t.Error("warned:", err) }
	}
	d, err := OpenDir(path, options)
	must(t, err)
	return d
}

// addShard writes a shard with one trace, and returns its id.
func addShard(t *testing.T, d *Dir) string {
	s := NewShards(d, getOptions(t))
	must(t, errors.Join(s.Write(tracetest.Loads(1, 1, func(*rand.Rand) int { return 3 })), s.Close()))
	all := d.List()
	return all[len(all)-1].ID
}

func TestOrderIgnoresTheClockAndNamesFollowIt(t *testing.T) {
	path := t.TempDir()
	var expected []string
	for _, year := range []int{2027, 2031, 2027, 1970, 2027} {
		d := openDir(t, path, DirOptions{Publish: true, Now: func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }})
		first, second := addShard(t, d), addShard(t, d)
		if !strings.HasPrefix(second, strconv.Itoa(year)) || first >= second {
			t.Errorf("in %d, the names are %s and %s", year, first, second)
		}
		expected = append(expected, first, second)
		must(t, d.Close())
	}
	d := openDir(t, path, DirOptions{Publish: true})
	defer d.Close()
	var ids []string
	for s, found := d.NextPending(0); found; s, found = d.NextPending(s.Sequence) {
		ids = append(ids, s.ID)
	}
	if !slices.Equal(ids, expected) {
		t.Errorf("got %v, expected %v", ids, expected)
	}
}

func TestRecoversTheBlocksBeforeAZeroedPage(t *testing.T) {
	loads := tracetest.Loads(1, 30, tracetest.PageLength)
	var content []byte
	var damageOffset int
	for i := range loads {
		if i == 10 {
			damageOffset = len(content)
		}
		content = shard.AppendBlocks(content, loads[i:i+1])
	}
	clear(content[damageOffset+50:][:4096])
	path, id := t.TempDir(), "20270101T000000.000Z-a"
	must(t, os.WriteFile(filepath.Join(path, id+shard.OpenExt), content, 0o600))
	var warned error
	must(t, openDir(t, path, DirOptions{Warn: func(err error) { warned = errors.Join(warned, err) }}).Close())
	expect(t, path, loads[:10])
	tail, _ := os.ReadFile(filepath.Join(path, "."+id+".damaged"))
	if !errors.Is(warned, ErrDamaged) || !slices.Equal(tail, content[damageOffset:]) {
		t.Errorf("%d bytes are set aside, and the warning is %v", len(tail), warned)
	}
}

func TestADamagedStateNeverMakesAShardStored(t *testing.T) {
	path := t.TempDir()
	d := openDir(t, path, DirOptions{Publish: true})
	stored, pending := addShard(t, d), addShard(t, d)
	d.Update(stored, func(s *Shard) { s.State = Stored })
	d.UpdateHeader(func(h *Header) { h.Stream = "S" })
	must(t, errors.Join(d.Save(), d.Close()))
	intact, err := os.ReadFile(filepath.Join(path, StateFile))
	must(t, err)
	offsets := []int{0, 10, headerSize, headerSize + 10}
	for offset := range 2 * recordSize {
		offsets = append(offsets, recordsStart+offset)
	}
	for _, offset := range offsets {
		damaged := slices.Clone(intact)
		damaged[offset] ^= byte(Pending ^ Stored)
		must(t, os.WriteFile(filepath.Join(path, StateFile), damaged, 0o600))
		header, shards, err := ReadDir(path)
		i := slices.IndexFunc(shards, func(s Shard) bool { return s.ID == pending })
		if err != nil || header.Stream != "S" || len(shards) != 2 || shards[i].State > Pending {
			t.Fatalf("damage at %d gives %+v, %+v, %v", offset, header, shards, err)
		}
	}
}

func TestALaterVersionOfTheStateIsRefused(t *testing.T) {
	path := t.TempDir()
	must(t, os.WriteFile(filepath.Join(path, StateFile), appendSlot(nil, []byte(`{"version":2,"generation":1}`), headerSize), 0o600))
	must(t, os.Truncate(filepath.Join(path, StateFile), recordsStart))
	if _, err := OpenDir(path, DirOptions{}); !strings.Contains(fmt.Sprint(err), "version 2") || InUse(path) {
		t.Errorf("got %v", err)
	}
}

func TestTheStateStopsGrowingWhileShardsComeAndGo(t *testing.T) {
	d := openDir(t, t.TempDir(), DirOptions{})
	defer d.Close()
	for round := range 3 {
		for i := range maxAbsentShards {
			d.addFile(d.handle.Load().root, Shard{ID: fmt.Sprint(round, "-", i), Name: "absent", Size: 1})
		}
		must(t, errors.Join(d.scan(true), d.Save()))
	}
	_, shards, err := ReadDir(d.Path())
	must(t, err)
	info, err := os.Stat(filepath.Join(d.Path(), StateFile))
	must(t, err)
	if len(shards) != maxAbsentShards || shards[0].ID != "2-0" || d.Usage().Total != 0 ||
		info.Size() > recordsStart+(2*maxAbsentShards+spareRecordCount)*recordSize {
		t.Errorf("%d shards from %s take %d bytes of state, with %+v", len(shards), shards[0].ID, info.Size(), d.Usage())
	}
}

func FuzzDecodeState(f *testing.F) {
	f.Add([]byte(`{"version":1,"generation":1}`), []byte("20270101T000000.000Z-a"), []byte(`{"acked":{"shard":"a"},"awaited":["../x"]}`))
	f.Fuzz(func(t *testing.T, header, record, cursorText []byte) {
		d := &Dir{byID: map[string]*Shard{}, dirty: map[int]*Shard{}}
		slot := appendSlot(nil, record, recordSize)
		if d.decodeState(slices.Concat(appendSlot(nil, header, headerSize), make([]byte, headerSize), slot, slot)) != nil {
			return
		}
		var cursor legacyCursor
		_ = json.Unmarshal(cursorText, &cursor)
		d.migrateCursor(cursor, nil, "")
		if len(d.shards) != len(d.byID) || len(d.shards)+len(d.freeSlots) != d.slotCount {
			t.Errorf("%d shards, %d ids, %d of %d slots free", len(d.shards), len(d.byID), len(d.freeSlots), d.slotCount)
		}
	})
}
