package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A target is the place of an output.
type target struct {
	name string      // as the user gave it
	path string      // absolute and free of links, so that a file is replaced and not the link to it
	info fs.FileInfo // nil if nothing is there
}

func resolve(name string) (target, error) {
	t := target{name: name}
	path := name
	if !filepath.IsAbs(path) {
		// Neither $PWD nor filepath.Join knows where ".." leads after a link.
		wd, err := unix.Getwd()
		if err != nil {
			return t, err
		}
		path = wd + "/" + path
	}

	info, err := os.Stat(path)
	if err == nil {
		t.info, t.path = info, path
		if info.IsDir() || info.Mode().IsRegular() {
			t.path, err = filepath.EvalSymlinks(path)
		}
		return t, err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return t, t.cannotCreate(err)
	}

	dir, base := filepath.Split(strings.TrimRight(path, "/"))
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return t, t.cannotCreate(err)
	}
	t.path = filepath.Join(dir, base)
	if info, err := os.Lstat(t.path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return t, fmt.Errorf("%s is a link to nothing; remove it, or choose another name", name)
	}
	return t, nil
}

// newTempPath returns an unused hidden name in t's directory.
func (t target) newTempPath(suffix string) string {
	return filepath.Join(filepath.Dir(t.path), ".cellshift-"+rand.Text()[:8]+suffix)
}

// cannotCreate reports err under the name that the user gave.
func (t target) cannotCreate(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("can't create %s: there is no directory %s", t.name, filepath.Dir(filepath.Clean(t.name)))
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("can't create %s: %w", t.name, err)
}

// renameNew gives a file a name that nothing has, or fails with fs.ErrExist. Of
// two that try for one name, one fails.
func renameNew(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// NFS has no such rename, but has links, which FAT has not.
	if err := os.Link(from, to); err != nil {
		return err
	}
	return os.Remove(from)
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
