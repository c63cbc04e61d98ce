package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// This file writes small files atomically. The functions differ only in how they open the temporary file.

// writeAndRename fills tempFile with data, renames it to path once it is synced, and closes it, which ends its lock.
func writeAndRename(tempFile *os.File, data []byte, path string, rename func(from, to string) error) error {
	_, err := tempFile.Write(data)
	err = errors.Join(err, tempFile.Sync())
	if err == nil {
		err = rename(tempFile.Name(), path)
	}
	if err != nil {
		_ = os.Remove(tempFile.Name())
	}
	return errors.Join(err, tempFile.Close())
}

// Overwrite gives path this content, whatever it held. It is for a file whose
// name the program chose and owns, never for a user's OUT.
func Overwrite(path string, data []byte) error { return new(Job).overwrite(path, data) }

// WriteNew is Overwrite for a name that must be free. Otherwise it fails with fs.ErrExist.
func WriteNew(path string, data []byte) error { return new(Job).writeUnstamped(path, data, renameNew) }

func (j *Job) overwrite(path string, data []byte) error {
	return j.writeUnstamped(path, data, os.Rename)
}

// writeUnstamped writes a file with no stamp, as private as the job's other outputs.
func (j *Job) writeUnstamped(path string, data []byte, rename func(from, to string) error) error {
	tempFile, err := target{name: path, path: path}.createLocked(partialSuffix, 0o666)
	if err != nil {
		return err
	}
	j.restoreMode(tempFile.Name(), restrictMode(tempFile.Name()))
	if err := writeAndRename(tempFile, data, path, rename); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// OverwriteLocked is Overwrite for a private file in a directory that the caller has
// locked. The temporary name can then be a fixed one, so crashes leave no litter. It
// doesn't wait for the directory to reach the disk: a power cut may bring the old content back.
func OverwriteLocked(path string, data []byte) error {
	tempFile, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return writeAndRename(tempFile, data, path, os.Rename)
}

// Install is Overwrite for a file of the system's, which has its mode and owner
// from the moment that it appears, whatever the umask. An id of -1 is the caller's.
func Install(path string, data []byte, mode fs.FileMode, uid, gid int) error {
	dir := filepath.Dir(path)
	file, err := target{name: path, path: path}.createLocked(partialSuffix, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Chown(uid, gid), file.Chmod(mode)); err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	if err := writeAndRename(file, data, path, os.Rename); err != nil {
		return err
	}
	return SyncDir(dir)
}
