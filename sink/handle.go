package sink

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrLocked reports a directory that another process is writing shards to.
var ErrLocked = errors.New("another cellshift is writing to this directory; stop it, or give each daemon directories of its own")

// A handle is an open and locked directory. Every file is reached through it, so
// nothing is written elsewhere if the directory's path comes to lead elsewhere.
type handle struct {
	root *os.Root
	// lock is the directory itself: that takes no space on a full disk, and
	// the kernel releases it when the process dies.
	lock  *os.File
	mount mountID
}

// openHandle creates the directory at path if need be.
func openHandle(path string) (*handle, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Access(path, unix.W_OK|unix.X_OK); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	lock, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	} else if err == nil {
		err = lockByte(lock, 0) // unlike flock, this lock can be tested without being taken
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close(), root.Close())
	}
	return &handle{root, lock, getMountID(path)}, nil
}

func lockByte(dir *os.File, offset int64) error {
	return unix.FcntlFlock(dir.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1})
}

func isByteLocked(dir *os.File, offset int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	return unix.FcntlFlock(dir.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// lockName locks the last element of path in its parent directory, which keeps
// a second writer out of a directory that replaces the locked one. It returns no
// file if the parent is unreadable.
func lockName(path string) (*os.File, error) {
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, nil
	}
	offset := 1 + int64(crc32.ChecksumIEEE([]byte(filepath.Base(path))))
	if lockByte(parent, offset) == nil && isByteLocked(parent, offset) {
		return nil, errors.Join(ErrLocked, parent.Close())
	}
	return parent, nil
}

// InUse reports whether a process is writing shards to the directory at path. It takes no lock.
func InUse(path string) bool {
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	return isByteLocked(dir, 0)
}

// FindExisting returns path or, if it does not exist, its deepest ancestor that does.
func FindExisting(path string) string {
	for errors.Is(unix.Access(path, unix.F_OK), fs.ErrNotExist) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

type mountID struct {
	major, minor uint32
	id           uint64 // distinguishes bind mounts; 0 before Linux 5.8
}

func getMountID(path string) mountID {
	var stat unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, FindExisting(path), 0, unix.STATX_MNT_ID, &stat) // a failure matches no mount
	return mountID{stat.Dev_major, stat.Dev_minor, stat.Mnt_id}
}

func isSameFile(file *os.File, other fs.FileInfo) bool {
	info, err := file.Stat()
	return err == nil && os.SameFile(info, other)
}

// followPath switches to a directory that has replaced the open one on the same
// mount. If the open one was deleted and recreate is set, it creates that
// replacement. In any other case it keeps the open one, and returns why the path
// does not lead there. The caller holds d.namesMu.
func (d *Dir) followPath(recreate bool) error {
	current := d.handle.Load()
	atPath, err := os.Stat(d.path)
	if err == nil && isSameFile(current.lock, atPath) {
		return nil
	}
	if getMountID(d.path) != current.mount {
		return fmt.Errorf("%s is no longer on the file system that it was opened on, where traces still go; "+
			"mount that again, or restart the daemon to use the present one", d.path)
	}
	if info, statErr := current.lock.Stat(); err != nil && (!recreate || statErr != nil || info.Sys().(*syscall.Stat_t).Nlink > 0) {
		return fmt.Errorf("%s was moved or deleted; create it again for the daemon's user", d.path)
	}
	next, err := openHandle(d.path)
	if err != nil {
		return describeError(d.path, err)
	}
	// The old root stays open for as long as a shard refers to it.
	d.handle.Store(next)
	return current.lock.Close()
}

// isAtPath reports whether the directory's path leads to the file of s.
func (d *Dir) isAtPath(s *Shard) bool {
	if !s.IsPresent() {
		return false
	}
	atPath, err := os.Lstat(filepath.Join(d.path, s.Name))
	if err != nil {
		return false
	}
	inRoot, err := s.root.Lstat(s.Name)
	return err == nil && os.SameFile(atPath, inRoot)
}

// describeError adds the fix for a failure in the directory at path.
func describeError(path string, err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full; free some space: %w", path, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS):
		return fmt.Errorf("cannot write to %s; give the directory to the daemon's user, "+
			"on a file system that it may write to, or configure another: %w", path, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}
