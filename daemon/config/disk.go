package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/sink"
)

const (
	// minFreeBytes is the free space under which a disk counts as full.
	minFreeBytes = 256 << 10
	// maxAutoReserve is space for tor's files, the journal, an upgrade and a build of tor.
	maxAutoReserve = 2 << 30
)

// FreeSpaceHint is the fix for a disk that is full.
const FreeSpaceHint = "free some space: `doctor --movable` lists the shards that are safe to move away"

// A Reserve is the free space that the daemon leaves on a disk: a Size, or "auto".
type Reserve Size

// AutoReserve is a tenth of the disk, and at most 2 GiB.
const AutoReserve Reserve = -1

// UnmarshalText reads "auto" or a size.
func (r *Reserve) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "auto") {
		*r = AutoReserve
		return nil
	}
	return (*Size)(r).UnmarshalText(text)
}

// MarshalText writes a reserve as UnmarshalText reads it.
func (r Reserve) MarshalText() ([]byte, error) {
	if r == AutoReserve {
		return []byte("auto"), nil
	}
	return strconv.AppendInt(nil, int64(r), 10), nil
}

// A Disk is the file system under a directory, in bytes.
type Disk struct {
	Free, Size, Reserve int64
	IsOutOfInodes       bool
}

// Available is what the shards may still take. It is negative inside the reserve.
func (d Disk) Available() int64 { return d.Free - d.Reserve }

// MeasureDisk describes the disk that holds path, or would once it is created.
func (c ShardsConfig) MeasureDisk(path string) (Disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(sink.FindExisting(path), &stat); err != nil {
		return Disk{}, err
	}
	d := Disk{int64(stat.Bavail) * stat.Bsize, int64(stat.Blocks) * stat.Bsize, int64(c.Reserve), stat.Files > 0 && stat.Ffree == 0}
	if c.Reserve == AutoReserve {
		d.Reserve = min(d.Size/10, maxAutoReserve)
	}
	return d, nil
}

// CheckReserve refuses to add size bytes if that would use the reserve. A disk
// that can't be measured is left to the write, which says what is wrong.
func (c ShardsConfig) CheckReserve(size int64) error {
	for _, dir := range []string{c.ExitDir, c.EntryDir} {
		if d, err := c.MeasureDisk(dir); err == nil && d.Reserve > 0 && d.Available() < size {
			return setup.New(fmt.Sprintf("the disk that holds %s is down to shards.reserve, %s that are kept for tor and the system",
				dir, FormatSize(d.Reserve)), FreeSpaceHint)
		}
	}
	return nil
}

// CheckCap refuses to add to shards of usedBytes once they have reached shards.max_disk.
func (c ShardsConfig) CheckCap(usedBytes int64) error {
	if c.MaxDisk > 0 && usedBytes >= int64(c.MaxDisk) {
		return setup.New(fmt.Sprintf("the shards have reached shards.max_disk, %d bytes", c.MaxDisk), "raise it, or "+FreeSpaceHint)
	}
	return nil
}

// CheckSpace refuses a disk that is full or nearly down to its reserve, and shards that are at their cap.
func (c ShardsConfig) CheckSpace(usedBytes int64) error {
	for _, dir := range []string{c.ExitDir, c.EntryDir} {
		if d, err := c.MeasureDisk(dir); err == nil && d.IsOutOfInodes {
			return setup.New("the disk that holds "+dir+" is full: it has no inodes left", FreeSpaceHint)
		} else if err == nil && d.Free < minFreeBytes {
			return setup.New("the disk that holds "+dir+" is full", FreeSpaceHint)
		}
	}
	return cmp.Or(c.CheckReserve(minFreeBytes), c.CheckCap(usedBytes))
}

// GetBytesToFree returns how much to delete from dir to stay well clear of the
// limits: half the reserve again, and a tenth of the cap.
func (c ShardsConfig) GetBytesToFree(dir string, usedBytes int64) (size int64) {
	if d, err := c.MeasureDisk(dir); err == nil && d.IsOutOfInodes {
		size = 1
	} else if err == nil {
		size = max(d.Reserve/2, 2*minFreeBytes) - d.Available()
	}
	if c.MaxDisk > 0 {
		size = max(size, usedBytes-int64(c.MaxDisk)*9/10)
	}
	return size
}

// FormatSize writes a number of bytes for people.
func FormatSize(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

// MeasureFullerDisk returns the disk with less available, and its directory. That is empty if neither can be measured.
func (c *Config) MeasureFullerDisk() (fuller Disk, path string) {
	for _, dir := range c.Dirs() {
		if disk, err := c.Shards.MeasureDisk(dir.Path); err == nil && (path == "" || disk.Available() < fuller.Available()) {
			fuller, path = disk, dir.Path
		}
	}
	return fuller, path
}
