package sink

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cellshift/cellshift/trace/shard"
)

// maxAbsentShards is how many shards stay in the index after they have left the
// directory, so that one that returns is recognised and a purge of its messages is reported.
const maxAbsentShards = 10_000

// A State says how far a shard is on its way to the stream. The values are stored.
type State uint8

const (
	// Local is a shard that no stream is waiting for.
	Local State = iota
	// Pending is a shard of which the stream has not acknowledged everything.
	Pending
	// Acked is a shard that the stream has acknowledged, and that the server may not have synced.
	Acked
	// Stored is a shard that the server has had time to sync.
	Stored
	// Lost is a shard that left the directory while it was Pending.
	Lost
)

// Progress is the part of a Shard that a publisher changes.
type Progress struct {
	State      State
	Incomplete bool       // some of it was damaged or too large, and was skipped
	Acked      shard.Mark // the stream has acknowledged all before this
	Durable    shard.Mark // and the server has had time to sync all before this
	StreamSeq  uint64     // the lowest sequence number of its messages in the stream; 0 for none
	AckedAt    int64      // the Unix time of its first acknowledgement
}

// A Shard is an entry of a Dir's index.
type Shard struct {
	ID       string // its file name without the extension
	Name     string // its file name; empty once it has left the directory
	Sequence uint64 // orders the shards of a directory, whatever the clock did
	Size     int64
	ModTime  time.Time
	Growing  bool // its writer may add to it
	Imported bool // another program put it there, so it is never deleted
	Progress

	root *os.Root // the directory that it was last seen in
	slot int      // the index of its record in the state file
}

// IsPresent reports whether the shard's file is in the directory.
func (s *Shard) IsPresent() bool { return s.Name != "" }

// IsOpen reports whether the shard is unfinished.
func (s *Shard) IsOpen() bool { return strings.HasSuffix(s.Name, shard.OpenExt) }

// IsSealed reports whether the shard is encrypted.
func (s *Shard) IsSealed() bool { return strings.HasSuffix(s.Name, shard.SealedExt) }

// IsFinished reports whether the shard is present and complete.
func (s *Shard) IsFinished() bool { return s.IsPresent() && !s.IsOpen() }

var namePattern = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z-[\w-]{1,32})\.cells\.zst(\.open|\.age)?$`)

// Usage is the size of a directory's shards, in bytes.
type Usage struct {
	Total   int64
	Backlog int64 // the part that the stream has yet to acknowledge
}

// Add counts s, or with a sign of -1 takes it out again.
func (u *Usage) Add(s *Shard, sign int64) {
	if s.IsPresent() {
		u.Total += sign * s.Size
		if s.State == Pending {
			u.Backlog += sign * max(s.Size-s.Acked.Offset, 0)
		}
	}
}

// Usage returns the size of the shards without touching the disk.
func (d *Dir) Usage() Usage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usage
}

// Get returns a copy of the shard with this id.
func (d *Dir) Get(id string) (found Shard) {
	d.Update(id, func(s *Shard) { found = *s })
	return found
}

// List returns a copy of the index.
func (d *Dir) List() (shards []Shard) {
	d.UpdateAll(func(s *Shard) { shards = append(shards, *s) })
	return shards
}

// NextPending returns the first Pending shard whose Sequence is above after.
func (d *Dir) NextPending(after uint64) (Shard, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	start, _ := slices.BinarySearchFunc(d.shards, after+1, func(s *Shard, sequence uint64) int { return cmp.Compare(s.Sequence, sequence) })
	for _, s := range d.shards[start:] {
		if s.State == Pending {
			return *s, true
		}
	}
	return Shard{}, false
}

// Update calls change on the shard with this id, if the index has it. change must not call d.
func (d *Dir) Update(id string, change func(*Shard)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.byID[id]; s != nil {
		d.apply(s, change)
	}
}

// UpdateAll calls change on each shard, in order of Sequence. change must not call d.
func (d *Dir) UpdateAll(change func(*Shard)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.shards {
		d.apply(s, change)
	}
}

// apply keeps the totals and the sets in step with a change to s. The caller holds d.mu.
func (d *Dir) apply(s *Shard, change func(*Shard)) {
	progress, name := s.Progress, s.Name
	d.usage.Add(s, -1)
	change(s)
	d.usage.Add(s, 1)
	if s.Progress != progress {
		d.dirty[s.slot] = s
	}
	if s.Name != name {
		delete(d.unfinished, s.ID)
		if s.IsOpen() {
			d.unfinished[s.ID] = s
		}
	}
}

// insert gives a new shard the next sequence number. The caller holds d.mu.
func (d *Dir) insert(id string, imported bool) *Shard {
	d.lastSequence++
	s := &Shard{ID: id, Sequence: d.lastSequence, Imported: imported, slot: d.slotCount}
	if last := len(d.freeSlots) - 1; last >= 0 {
		s.slot, d.freeSlots = d.freeSlots[last], d.freeSlots[:last]
	} else {
		d.slotCount++
	}
	d.shards, d.byID[id], d.dirty[s.slot] = append(d.shards, s), s, s
	return s
}

// addFile records that the file of a shard, known or new, is in root.
func (d *Dir) addFile(root *os.Root, file Shard) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.byID[file.ID]
	if s == nil {
		s = d.insert(file.ID, file.Imported)
	} else if s.IsPresent() {
		return // a copy under another extension
	}
	d.apply(s, func(s *Shard) {
		s.root, s.Name, s.Size, s.ModTime, s.Growing = root, file.Name, file.Size, file.ModTime, file.Growing
		if now := d.Now(); s.ModTime.After(now) {
			s.ModTime = now // or a wrong clock would suspend its retention
		}
		if d.options.Publish && s.State == Local {
			s.State = Pending
		}
	})
	d.notify()
}

func (d *Dir) notify() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// Changed receives a value after a shard has appeared, grown or stopped growing.
func (d *Dir) Changed() <-chan struct{} { return d.changed }

// ScanInterval is the time between two passes over all shards. It grows with
// their number, so that the passes take a constant fraction of a core.
func (d *Dir) ScanInterval() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Second + time.Duration(len(d.shards))*250*time.Microsecond
}

// scan reconciles the index with a listing of the directory. Shards that are new to it are added in order of name.
func (d *Dir) scan(imported bool) error {
	d.namesMu.Lock()
	defer d.namesMu.Unlock()
	root := d.handle.Load().root
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	unknown := make(map[string]bool, len(names))
	for _, name := range names {
		unknown[name] = true
	}
	d.UpdateAll(func(s *Shard) {
		switch {
		case s.root == root && unknown[s.Name]:
			delete(unknown, s.Name)
		case s.root == root || s.State != Pending || unknown[s.Name]:
			s.Name = "" // a Pending shard of a directory that was moved away is still published from there
		}
	})

	names = slices.DeleteFunc(names, func(name string) bool { return !unknown[name] })
	slices.Sort(names)
	for _, name := range names {
		match := namePattern.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		info, err := root.Lstat(name)
		if err == nil && info.Mode().IsRegular() {
			d.addFile(root, Shard{ID: match[1], Name: name, Size: info.Size(), ModTime: info.ModTime(), Imported: imported})
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	d.evictAbsent()
	return nil
}

// evictAbsent drops the oldest absent shards beyond maxAbsentShards from the index.
func (d *Dir) evictAbsent() {
	d.mu.Lock()
	defer d.mu.Unlock()
	isEvictable := func(s *Shard) bool { return !s.IsPresent() && s.State != Pending && !s.Growing }
	excessCount := -maxAbsentShards
	for _, s := range d.shards {
		if isEvictable(s) {
			excessCount++
		}
	}
	d.shards = slices.DeleteFunc(d.shards, func(s *Shard) bool {
		if excessCount <= 0 || !isEvictable(s) {
			return false
		}
		excessCount--
		delete(d.byID, s.ID)
		d.freeSlots, d.dirty[s.slot] = append(d.freeSlots, s.slot), nil
		return true
	})
}

// OpenShard opens a shard's file for reading. It fails with fs.ErrNotExist if that has left the directory.
func (d *Dir) OpenShard(id string) (*os.File, error) {
	d.namesMu.Lock()
	defer d.namesMu.Unlock()
	s := d.Get(id)
	if !s.IsPresent() {
		return nil, fs.ErrNotExist
	}
	file, err := s.root.Open(s.Name)
	if errors.Is(err, fs.ErrNotExist) {
		d.Update(id, func(s *Shard) { s.Name = "" })
	}
	return file, err
}

// Remove deletes a shard's file, unless the directory has been moved or unmounted.
func (d *Dir) Remove(id string) error {
	d.namesMu.Lock()
	defer d.namesMu.Unlock()
	s := d.Get(id)
	if !d.isAtPath(&s) {
		return nil // the next scan accounts for it
	}
	if err := s.root.Remove(s.Name); err != nil {
		return describeError(d.path, err)
	}
	d.Update(id, func(s *Shard) { s.Name = "" })
	return nil
}
