// Package sink stores traces in a directory of rotating or sealed shards.
//
// A Dir lists its directory at start-up and then keeps an index of it in memory,
// ordered by sequence number and saved in one state file. Shards and Sealed
// write to a Dir, and package feed publishes one.
package sink

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/trace/shard"
)

const (
	saveInterval    = time.Second
	recoverInterval = time.Minute
	// StampLayout is the format of the time that starts a shard's name.
	StampLayout = "20060102T150405.000Z"
)

// ErrDamaged reports an unfinished shard of which only the start could be recovered.
var ErrDamaged = errors.New("the blocks before the damage are recovered")

// DirOptions adjusts a Dir.
type DirOptions struct {
	// Publish makes new shards Pending instead of Local.
	Publish bool
	// Warn receives the failures that no caller is waiting for. Any goroutine may call it.
	Warn func(error)
	// Now, if set, replaces the clock that shards are named and aged by.
	Now func() time.Time
}

// A Dir is a locked directory of shards and its index. Any goroutine may call its methods.
type Dir struct {
	path     string
	options  DirOptions
	handle   atomic.Pointer[handle]
	nameLock *os.File
	changed  chan struct{}
	stop     chan struct{}
	stopped  sync.WaitGroup

	namesMu   sync.Mutex // held while files are listed, created, renamed or removed
	lastStamp time.Time

	recoverMu sync.Mutex

	saveMu         sync.Mutex
	savedFile      fs.FileInfo // the state file as last written
	savedHeader    storedHeader
	hasLegacyFiles bool

	mu               sync.Mutex // never held while waiting for the disk
	header           storedHeader
	shards           []*Shard // in order of Sequence
	byID, unfinished map[string]*Shard
	dirty            map[int]*Shard // the slots to be saved; nil clears one
	freeSlots        []int
	slotCount        int
	lastSequence     uint64
	usage            Usage
	pathErr, saveErr error
}

func loadDir(path string, h *handle, options DirOptions) (*Dir, error) {
	d := &Dir{
		path: path, options: options, changed: make(chan struct{}, 1), stop: make(chan struct{}),
		byID: map[string]*Shard{}, unfinished: map[string]*Shard{}, dirty: map[int]*Shard{},
	}
	d.handle.Store(h)
	content, err := h.root.ReadFile(StateFile)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = d.decodeState(content)
	}
	if err == nil {
		// After a crash, a shard with no record is most likely the writer's last.
		err = d.scan(d.header.Closed)
	}
	if err == nil {
		err = d.migrate(h.root)
	}
	d.header.Version, d.header.Closed = stateVersion, false
	return d, err
}

// ReadDir returns the state of the directory at path, and its shards in order of
// Sequence. It changes nothing, and may be called while a writer runs.
func ReadDir(path string) (header Header, shards []Shard, err error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return Header{}, nil, err
	}
	defer root.Close()
	d, err := loadDir(path, &handle{root: root}, DirOptions{Now: time.Now})
	if err != nil {
		return Header{}, nil, fmt.Errorf("%s: %w", path, err)
	}
	return d.Header(), d.List(), nil
}

// OpenDir creates the directory at path if need be, locks it, and finishes the
// shards that a crash left open. It fails with ErrLocked if it has another writer.
func OpenDir(path string, options DirOptions) (*Dir, error) {
	path = filepath.Clean(path)
	if options.Now == nil {
		options.Now = time.Now
	}
	// The name is locked first, since a second writer must not keep the first from following its path.
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // openHandle reports a failure
	nameLock, err := lockName(path)
	if err != nil {
		return nil, describeError(path, err)
	}
	h, err := openHandle(path)
	if err != nil {
		_ = nameLock.Close()
		return nil, describeError(path, err)
	}
	_ = nameLock.Sync() // an unreadable parent was not created here, and needs no sync
	d, err := loadDir(path, h, options)
	d.nameLock = nameLock
	if err != nil {
		d.unlock()
		return nil, describeError(path, err)
	}
	d.warn(d.recoverShards())
	d.warn(d.Save())
	d.stopped.Go(d.maintain)
	return d, nil
}

func (d *Dir) warn(err error) {
	if err != nil {
		d.options.Warn(err)
	}
}

// Path returns the path that the Dir was opened with.
func (d *Dir) Path() string { return d.path }

// Now returns the time by the wall clock, whose steps it does not hide.
func (d *Dir) Now() time.Time { return d.options.Now().Round(0) }

// Err reports a path that no longer leads to the directory, or a state file that cannot be saved.
func (d *Dir) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(d.pathErr, d.saveErr)
}

// maintain saves the state, follows the path and notices what other programs change, until Close.
func (d *Dir) maintain() {
	saves, recoveries, scans := time.Tick(saveInterval), time.Tick(recoverInterval), time.After(d.ScanInterval())
	// A change within the clock tick of a scan leaves the directory's time as it
	// was, so scanning stops only after two scans have seen the same time.
	var scannedModTimes [2]time.Time
	for {
		select {
		case <-d.stop:
			return
		case <-saves:
			d.checkPath(false)
			d.warn(d.Save())
		case <-recoveries:
			d.warn(d.recoverShards())
		case <-scans:
			info, err := d.handle.Load().root.Stat(".")
			if err == nil && scannedModTimes != [2]time.Time{info.ModTime(), info.ModTime()} {
				scannedModTimes = [2]time.Time{scannedModTimes[1], info.ModTime()}
				d.warn(d.scan(true))
			}
			scans = time.After(d.ScanInterval())
		}
	}
}

// checkPath records the result of followPath, and returns the directory to write to.
func (d *Dir) checkPath(recreate bool) *os.Root {
	d.namesMu.Lock()
	defer d.namesMu.Unlock()
	err := d.followPath(recreate)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pathErr = err
	return d.handle.Load().root
}

// newID returns the id of a shard that starts now. The caller holds d.namesMu.
func (d *Dir) newID(precision time.Duration) string {
	// Readers go by name, so names rise within a burst. They follow a real step of the clock.
	stamp := d.Now().Truncate(precision)
	if behind := d.lastStamp.Sub(stamp); behind >= 0 && behind < time.Minute {
		stamp = d.lastStamp.Add(time.Millisecond)
	}
	d.lastStamp = stamp
	// The random part distinguishes the shards of several relays in one archive.
	return stamp.UTC().Format(StampLayout) + "-" + strings.ToLower(rand.Text()[:8])
}

// create starts an open shard.
func (d *Dir) create() (file *os.File, id string, err error) {
	root := d.checkPath(true)
	d.namesMu.Lock()
	defer d.namesMu.Unlock()
	id = d.newID(time.Millisecond)
	if file, err = root.OpenFile(id+shard.OpenExt, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		d.addFile(root, Shard{ID: id, Name: id + shard.OpenExt, ModTime: d.Now(), Growing: true})
	}
	return file, id, err
}

// finalize gives a closed and synced shard its final name, or removes one with no trace.
func (d *Dir) finalize(id string, size int64, traceCount uint64) (err error) {
	d.namesMu.Lock()
	root, name := d.Get(id).root, id+shard.Ext
	if traceCount == 0 {
		name, err = "", root.Remove(id+shard.OpenExt)
	} else if err = root.Rename(id+shard.OpenExt, name); errors.Is(err, fs.ErrNotExist) {
		name, err = "", nil // it was moved or deleted
	}
	if err == nil {
		d.Update(id, func(s *Shard) {
			s.Name, s.Size, s.ModTime, s.Growing = name, size, d.Now(), false
			if traceCount == 0 {
				s.State = Local
			}
		})
	}
	d.namesMu.Unlock()
	d.notify()
	if err != nil {
		return err
	}
	return syncFile(root, ".")
}

// syncFile syncs a file or directory, unless it no longer exists.
func syncFile(root *os.Root, name string) error {
	file, err := root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (d *Dir) listUnfinished() (shards []Shard) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.unfinished {
		shards = append(shards, *s)
	}
	return shards
}

// SyncOpenShards returns once all that was written is on the disk. A shard is synced before it is renamed.
func (d *Dir) SyncOpenShards() error {
	var err error
	for _, s := range d.listUnfinished() {
		err = errors.Join(err, syncFile(s.root, s.Name))
	}
	return errors.Join(err, syncFile(d.handle.Load().root, "."))
}

// recoverShards finishes the open shards that have no writer. One that fails is tried again later.
func (d *Dir) recoverShards() (failures error) {
	d.recoverMu.Lock()
	defer d.recoverMu.Unlock()
	for _, s := range d.listUnfinished() {
		if s.Growing {
			continue
		}
		if err := d.recoverShard(s); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, d.describeUnfinished(s.ID, err))
		}
	}
	return failures
}

// recoverShard moves all that follows any damage to a hidden file, since a power
// cut can leave a hole between the synced blocks and later ones.
func (d *Dir) recoverShard(s Shard) error {
	file, err := s.root.OpenFile(s.Name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	traceCount, err := shard.Recover(file)
	if damage, ok := errors.AsType[*shard.CorruptError](err); ok && !errors.Is(err, shard.ErrVersion) {
		tailName := "." + s.ID + ".damaged"
		tail, readErr := io.ReadAll(io.NewSectionReader(file, damage.Offset, s.Size))
		if err := cmp.Or(readErr, s.root.WriteFile(tailName, tail, 0o600), syncFile(s.root, tailName)); err != nil {
			return err
		}
		d.warn(fmt.Errorf("%w; %w, and the rest is in %s", damage, ErrDamaged, tailName))
		if err = file.Truncate(damage.Offset); err == nil {
			traceCount, err = shard.Recover(file)
		}
	}
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return d.finalize(s.ID, size, traceCount)
}

func (d *Dir) describeUnfinished(id string, err error) error {
	return fmt.Errorf("%s keeps its traces but is not finished yet: %w", id+shard.OpenExt, describeError(d.path, err))
}

// Close saves the state and unlocks the directory. Its writer and its feed must have stopped.
func (d *Dir) Close() error {
	close(d.stop)
	d.stopped.Wait()
	defer d.unlock()
	d.checkPath(false)
	d.header.Closed = true
	return d.Save()
}

func (d *Dir) unlock() {
	h := d.handle.Load()
	for _, closer := range []io.Closer{h.lock, h.root, d.nameLock} {
		_ = closer.Close() // nothing was written through these, and a nil file only returns an error
	}
}
