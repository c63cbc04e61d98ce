package output

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cellshift/cellshift/internal/provenance"
)

// groupAndOthers are the permission bits that a private output lacks.
const groupAndOthers fs.FileMode = 0o077

// KeepPrivate restricts every output that j commits from now on to its owner, and sets Private
// in its provenance, so that any job that reads such an output is private too.
// If CheckStdout found standard output to be a file, that file is restricted as well.
func (j *Job) KeepPrivate() {
	if j != nil && !j.private.Load() && !j.private.Swap(true) {
		j.restrictStdout()
	}
}

// InheritMode calls KeepPrivate if only its owner can read the file at path. It is for a
// format that can't flag a study's data, in a file that may have lost its provenance.
func (j *Job) InheritMode(path string) {
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Mode()&groupAndOthers == 0 {
		j.KeepPrivate()
	}
}

// Provenance returns the record that is stored with an output committed now.
func (j *Job) Provenance() provenance.Record {
	record := j.Made
	record.Private = j.private.Load()
	return record
}

func (j *Job) restrictStdout() {
	stdout := j.stdoutFile.Load()
	if stdout == nil || !j.private.Load() {
		return
	}
	if info, err := stdout.Stat(); err == nil {
		_ = stdout.Chmod(info.Mode() &^ groupAndOthers) // fails as in restrictMode, or on another user's file
	}
}

// restrictMode removes the permissions of group and others from a new file or directory, and
// returns the mode that the umask gave it. A file system without modes fails the chmod, which is ignored.
func restrictMode(path string) fs.FileMode {
	info, err := os.Lstat(path)
	if err != nil {
		return 0o700
	}
	_ = os.Chmod(path, info.Mode()&^groupAndOthers)
	return info.Mode()
}

// restoreMode undoes restrictMode or, after KeepPrivate, extends it to everything under path.
func (j *Job) restoreMode(path string, mode fs.FileMode) {
	if j == nil || !j.private.Load() {
		_ = os.Chmod(path, mode)
		return
	}
	_ = filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error {
		restrictMode(path)
		return nil
	})
}
