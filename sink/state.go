package sink

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"reflect"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// StateFile holds all that is remembered about a directory; docs/configuration.md
// gives its layout. It is only ever overwritten in place, so saving it takes no
// inode and no new block. It has two header slots, which are written in turn, and
// then a record for each shard. A slot whose checksum is wrong counts as empty.
const StateFile = ".cellshift-state"

const (
	stateVersion = 1
	headerSize   = 16 << 10
	recordSize   = 128
	recordsStart = 2 * headerSize
	// spareRecordCount is how many records are allocated ahead of need.
	spareRecordCount = 64
)

// A Receipt is the sequence number and id of a message that a stream has acknowledged.
type Receipt struct {
	Seq uint64 `json:"seq"`
	ID  string `json:"id"`
}

// A Header is the state of a directory as a whole.
type Header struct {
	Stream  string          `json:"stream"`  // that the shards' Progress refers to
	Acked   Receipt         `json:"acked"`   // the newest
	Durable Receipt         `json:"durable"` // the newest that the server has had time to sync
	Daemon  json.RawMessage `json:"daemon,omitempty"`
}

type storedHeader struct {
	Version    int    `json:"version"`
	Generation uint64 `json:"generation"` // the higher of the two is the newer
	Closed     bool   `json:"closed"`     // every shard that was written has a record
	Header
}

// A record is the stored part of a Shard.
type record struct {
	ID       [56]byte
	Sequence uint64
	Imported bool
	Progress Progress
}

// appendSlot appends a slot of size bytes that holds payload.
func appendSlot(dst, payload []byte, size int) []byte {
	dst = append(dst, make([]byte, size)...)
	slot := dst[len(dst)-size:]
	copy(slot[4:], payload)
	binary.LittleEndian.PutUint32(slot, crc32.ChecksumIEEE(slot[4:]))
	return dst
}

func decodeSlot(slot []byte) (payload []byte, ok bool) {
	return slot[4:], binary.LittleEndian.Uint32(slot) == crc32.ChecksumIEEE(slot[4:])
}

// decodeState fills an empty index from the content of a state file.
func (d *Dir) decodeState(content []byte) error {
	if len(content) < recordsStart {
		return nil
	}
	for slot := range slices.Chunk(content[:recordsStart], headerSize) {
		var header storedHeader
		payload, ok := decodeSlot(slot)
		if ok && json.Unmarshal(bytes.TrimRight(payload, "\x00"), &header) == nil && header.Generation > d.header.Generation {
			d.header = header
		}
	}
	if d.header.Version > stateVersion {
		return fmt.Errorf("%s has version %d, and this release reads version %d; upgrade cellshift",
			StateFile, d.header.Version, stateVersion)
	}
	for content = content[recordsStart:]; len(content) >= recordSize; content = content[recordSize:] {
		var r record
		if payload, ok := decodeSlot(content[:recordSize]); ok {
			_, _ = binary.Decode(payload, binary.LittleEndian, &r) // a record fits its slot
		}
		if id := string(bytes.TrimRight(r.ID[:], "\x00")); id == "" || d.byID[id] != nil {
			d.freeSlots = append(d.freeSlots, d.slotCount)
		} else {
			d.byID[id] = &Shard{ID: id, Sequence: r.Sequence, Imported: r.Imported, Progress: r.Progress, slot: d.slotCount}
			d.shards, d.lastSequence = append(d.shards, d.byID[id]), max(d.lastSequence, r.Sequence)
		}
		d.slotCount++
	}
	slices.Reverse(d.freeSlots)
	slices.SortFunc(d.shards, func(a, b *Shard) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return nil
}

// Header returns the state of the directory as a whole.
func (d *Dir) Header() (header Header) {
	d.UpdateHeader(func(h *Header) { header = *h })
	return header
}

// UpdateHeader calls change, which must not call d.
func (d *Dir) UpdateHeader(change func(*Header)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.header.Header)
}

// Save writes and syncs what has changed. The Dir does that every second by itself.
func (d *Dir) Save() error {
	d.saveMu.Lock()
	defer d.saveMu.Unlock()
	h := d.handle.Load()
	info, err := h.root.Lstat(StateFile)
	isReplaced := d.savedFile != nil && (err != nil || !os.SameFile(info, d.savedFile))
	if isReplaced {
		d.UpdateAll(func(s *Shard) { d.dirty[s.slot] = s })
	}

	d.mu.Lock()
	header, dirty := d.header, d.dirty
	slots, records := slices.Sorted(maps.Keys(dirty)), make([]record, len(dirty))
	for i, slot := range slots {
		if s := dirty[slot]; s != nil {
			records[i] = record{Sequence: s.Sequence, Imported: s.Imported, Progress: s.Progress}
			copy(records[i].ID[:], s.ID)
		}
	}
	reservedSize := int64(recordsStart + (d.slotCount+max(0, spareRecordCount-len(d.freeSlots)))*recordSize)
	d.dirty = map[int]*Shard{}
	d.mu.Unlock()

	if err = nil; isReplaced || len(slots) > 0 || !reflect.DeepEqual(header, d.savedHeader) {
		header.Generation++
		err = d.writeState(h, isReplaced, reservedSize, header, slots, records)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		maps.Copy(dirty, d.dirty)
		d.dirty, d.saveErr = dirty, fmt.Errorf("cannot save %s: %w", StateFile, describeError(d.path, err))
	} else {
		d.header.Generation, d.savedHeader, d.saveErr = header.Generation, header, nil
	}
	return d.saveErr
}

// writeState writes the header before the records, so that no record claims more
// than the receipt with which the next run verifies the stream. It does not keep
// the file open, which would prevent a read-only remount.
func (d *Dir) writeState(h *handle, truncate bool, reservedSize int64, header storedHeader, slots []int, records []record) error {
	text, _ := json.Marshal(header) // every field can be marshalled
	if len(text) > headerSize-4 {
		return fmt.Errorf("the header has %d bytes; the maximum is %d", len(text), headerSize-4)
	}
	flags := os.O_WRONLY | os.O_CREATE
	if truncate {
		flags |= os.O_TRUNC
	}
	file, err := h.root.OpenFile(StateFile, flags, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := h.lock.Stat(); err == nil && os.Geteuid() == 0 {
		_ = file.Chown(int(info.Sys().(*syscall.Stat_t).Uid), -1) // root's `replay` must not lock the daemon's user out
	}
	_ = unix.Fallocate(int(file.Fd()), 0, 0, reservedSize) // without it, the writes allocate what they need
	// A stored offset must not pass what is synced of its shard.
	if err := d.SyncOpenShards(); err != nil {
		return err
	}
	_, err = file.WriteAt(appendSlot(nil, text, headerSize), int64(header.Generation%2)*headerSize)
	if err = cmp.Or(err, file.Sync()); err != nil {
		return err
	}
	var payload, run []byte
	for i, slot := range slots {
		payload, _ = binary.Append(payload[:0], binary.LittleEndian, &records[i]) // every field has a fixed size
		if run = appendSlot(run, payload, recordSize); i+1 < len(slots) && slots[i+1] == slot+1 {
			continue
		}
		if _, err := file.WriteAt(run, int64(recordsStart+(slot+1)*recordSize-len(run))); err != nil {
			return err
		}
		run = run[:0]
	}
	if err := file.Sync(); err != nil {
		return err
	}
	d.savedFile, _ = file.Stat() // without it, a replaced file goes unnoticed until the next write
	return d.removeLegacyFiles()
}
