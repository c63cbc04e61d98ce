package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/internal/provenance"
)

// A Kind says what a directory holds. A directory replaces only one of its own kind,
// so that a mistyped name can't cost a lab run or a study's keys.
type Kind string

// The kinds of directory. Manifests store these words.
const (
	Traces  Kind = "set of traces"
	Lab     Kind = "lab run"
	Dataset Kind = "data set"
	Study   Kind = "study"
	Report  Kind = "report"
	// Recording is a directory that grows in place. Nothing replaces it.
	Recording Kind = "recording"
)

// A Dir becomes its target on Commit. The caller syncs the files that it puts there.
type Dir struct {
	Path   string // where to write until Commit
	job    *Job
	target target
	kind   Kind
	mode   fs.FileMode
	lock   *os.File // nil after Commit or Abort
}

// CreateDir starts a directory. One that it may replace, as it always may one
// with no file in it, stays as it is until Commit.
func (j *Job) CreateDir(name string, kind Kind) (*Dir, error) {
	t, err := j.dirTarget(name, kind)
	if err != nil {
		return nil, err
	}
	if err := j.CheckApart(name); err != nil {
		return nil, err
	}
	if err := j.claim(t); err != nil {
		return nil, err
	}
	j.removeAbandoned(t)
	lock, err := t.createLocked(lockSuffix, 0o600)
	if err != nil {
		j.release(t)
		return nil, err
	}
	d := &Dir{Path: strings.TrimSuffix(lock.Name(), lockSuffix) + partialSuffix, job: j, target: t, kind: kind, lock: lock}
	if err := os.Mkdir(d.Path, 0o777); err != nil {
		d.Abort()
		return nil, t.cannotCreate(err)
	}
	d.mode = restrictMode(d.Path)
	j.addPartialDir(d.Path)
	return d, nil
}

// dirTarget returns the place of a directory, if j may write it there now.
func (j *Job) dirTarget(name string, kind Kind) (target, error) {
	t, err := resolve(name)
	if err != nil || t.info == nil {
		return t, err
	}
	if !t.info.IsDir() {
		return t, fmt.Errorf("%s exists and is not a directory; choose another name", name)
	}
	if wd, err := unix.Getwd(); t.path == "/" || err == nil && within(wd, t.path) {
		return t, fmt.Errorf("can't write to %s itself, as the command runs there; name a file or directory in it", name)
	}
	return t, j.mayReplace(t, kind)
}

// Commit adds the manifest, gives the directory its name, and removes the one that it replaces.
func (d *Dir) Commit() error {
	if err := d.stamp(); err != nil {
		return err
	}
	d.job.restoreMode(d.Path, d.mode)
	if err := SyncDir(d.Path); err != nil {
		return err
	}
	// The system lets a directory replace only an empty one, so of two that try for one name, one fails.
	err := unix.Rename(d.Path, d.target.path)
	if errors.Is(err, fs.ErrExist) {
		err = d.replace()
	} else if err != nil {
		err = d.target.cannotCreate(err)
	}
	if err != nil {
		return err
	}
	d.unlock()
	return SyncDir(filepath.Dir(d.target.path))
}

// Wrote spares Commit the reading of a file in the directory, all of whose content
// the caller has written. It is safe for concurrent use.
func (d *Dir) Wrote(path string, content []byte) {
	if d.job != nil {
		d.job.written.Add(path, content)
	}
}

func (d *Dir) stamp() error {
	if d.job == nil {
		return nil
	}
	manifest, err := provenance.Manifest(d.Path, string(d.kind), d.job.Provenance(), &d.job.written)
	if err != nil {
		return err
	}
	return d.job.overwrite(filepath.Join(d.Path, provenance.ManifestName), manifest)
}

func (d *Dir) replace() error {
	// Files may have arrived or changed while the job ran.
	now, err := d.job.dirTarget(d.target.name, d.kind)
	if err != nil {
		return err
	}
	if d.job == nil || !d.job.Force {
		// It holds only directories. Removing them one by one can't take a file that arrives meanwhile.
		removeEmpty(now.path)
		if err := unix.Rename(d.Path, now.path); err != nil {
			return now.cannotCreate(err)
		}
		return nil
	}

	old := now.newTempPath(".old")
	if err := os.Rename(now.path, old); err != nil {
		return err
	}
	if err := os.Rename(d.Path, now.path); err != nil {
		return errors.Join(err, os.Rename(old, now.path))
	}
	if err := SyncDir(filepath.Dir(now.path)); err != nil {
		return err
	}
	return os.RemoveAll(old)
}

// removeEmpty removes the directories under dir that hold no file.
func removeEmpty(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			removeEmpty(path)
			_ = unix.Rmdir(path)
		} else if provenance.IsDesktopMetadata(entry.Name()) {
			_ = unix.Unlink(path)
		}
	}
}

// Abort removes the directory. After Commit it does nothing, so it can be deferred.
func (d *Dir) Abort() {
	if d.lock == nil {
		return
	}
	_ = os.RemoveAll(d.Path)
	d.unlock()
	d.job.release(d.target)
}

func (d *Dir) unlock() {
	_ = os.Remove(d.lock.Name()) // or else the next command does
	_ = d.lock.Close()
	d.lock = nil
}

// MarkRecording notes in dir, which grows in place, that j is the latest to add
// to it. No later job replaces such a directory.
func (j *Job) MarkRecording(dir string) error {
	if j == nil {
		return nil
	}
	path := filepath.Join(dir, provenance.ManifestName)
	if err := checkStampPath(path); err != nil {
		return err
	}
	return j.overwrite(path, provenance.Heading(string(Recording), j.Provenance()))
}
