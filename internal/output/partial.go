package output

// This file keeps the partial outputs of killed commands from piling up. A
// command holds an flock on each of its partial files, and on a lock file
// beside each partial directory, since NFS shares only the locks of files.

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	partialSuffix = ".partial"
	lockSuffix    = ".lock"
)

var partialName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\.cellshift-[A-Z2-7]{8}\.(partial|lock)$`) })

// createLocked creates a hidden file beside t, which is locked until it is closed.
func (t target) createLocked(suffix string, mode fs.FileMode) (*os.File, error) {
	for {
		file, err := os.OpenFile(t.newTempPath(suffix), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return nil, t.cannotCreate(err)
		}
		// On a file system without locks this fails, and so does removeIfUnlocked.
		lockErr := tryLock(file)
		if _, err := os.Lstat(file.Name()); !errors.Is(lockErr, unix.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return file, nil
		}
		_ = file.Close() // another command's removeAbandoned locked it first
	}
}

func tryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// removeAbandoned removes the partial outputs beside t whose command has ended, once for each job and directory.
// What can't be removed, such as another user's, stays.
func (j *Job) removeAbandoned(t target) {
	dir := filepath.Dir(t.path)
	if j != nil {
		if _, isDone := j.cleanedDirs.LoadOrStore(dir, true); isDone || j.isInPartialDir(t.path) {
			return
		}
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !partialName().MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if entry.Type().IsRegular() {
			removeIfUnlocked(path, path)
		} else if entry.IsDir() {
			removeIfUnlocked(path, strings.TrimSuffix(path, partialSuffix)+lockSuffix)
		}
	}
}

// removeIfUnlocked removes path if the file at lockPath is unlocked or gone. A lock file outlives its directory.
func removeIfUnlocked(path, lockPath string) {
	lock, err := os.OpenFile(lockPath, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err == nil {
		defer lock.Close()
		err = tryLock(lock)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		_ = os.RemoveAll(path)
	}
}
