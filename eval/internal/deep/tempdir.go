package deep

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	tempDirPrefix = "cellshift-job-"
	// lockName is a file in each job's directory, which is locked while the job runs.
	lockName = ".lock"
)

func tryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// createTempDir creates a job's directory, which only its owner can enter. It
// first removes those of killed processes, which still hold their inputs.
func createTempDir() (dir string, remove func() error, err error) {
	removeAbandonedDirs()
	dir, err = os.MkdirTemp("", tempDirPrefix)
	if err != nil {
		return "", nil, err
	}
	lock, err := os.CreateTemp(dir, ".unlocked")
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	// Only a locked file gets lockName, so a running job never looks abandoned.
	if tryLock(lock) == nil {
		_ = os.Rename(lock.Name(), filepath.Join(dir, lockName)) // without it, the directory only outlives a kill
	}
	return dir, func() error { return errors.Join(lock.Close(), os.RemoveAll(dir)) }, nil
}

// removeAbandonedDirs ignores errors: what it can't remove is another user's.
func removeAbandonedDirs() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), tempDirPrefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), entry.Name())
		lock, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		if tryLock(lock) == nil {
			_ = os.RemoveAll(dir)
		}
		_ = lock.Close()
	}
}
