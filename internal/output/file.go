package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cellshift/cellshift/internal/provenance"
)

// A File becomes its target on Commit.
type File struct {
	file    *os.File
	tracked *provenance.File // takes every write
	job     *Job
	target  target
	mode    fs.FileMode
	ended   bool
}

// Create starts a file. One that it may replace stays as it is until Commit.
func (j *Job) Create(name string) (*File, error) {
	t, err := j.fileTarget(name)
	if err != nil {
		return nil, err
	}
	if err := j.claim(t); err != nil {
		return nil, err
	}
	f, err := j.begin(t)
	if err != nil {
		j.release(t)
	}
	return f, err
}

// fileTarget returns the place of a file, if j may write it there now.
func (j *Job) fileTarget(name string) (target, error) {
	t, err := resolve(name)
	if err != nil || t.info == nil {
		return t, err
	}
	if !t.info.Mode().IsRegular() {
		return t, fmt.Errorf("%s exists and is not a regular file; choose another name", name)
	}
	return t, j.mayReplace(t, "")
}

func (j *Job) begin(t target) (*File, error) {
	j.removeAbandoned(t)
	f, err := t.createLocked(partialSuffix, 0o666)
	if err != nil {
		return nil, err
	}
	WriteBehind(f)
	return &File{file: f, tracked: provenance.Track(f), job: j, target: t, mode: restrictMode(f.Name())}, nil
}

// Write implements io.Writer.
func (f *File) Write(p []byte) (int, error) { return f.tracked.Write(p) }

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, at int64) (int, error) { return f.tracked.WriteAt(p, at) }

// Name returns the hidden path that the file has until Commit.
func (f *File) Name() string { return f.file.Name() }

// Commit stamps the file, closes it and gives it its name.
func (f *File) Commit() error {
	sidecar, err := f.stamp()
	if err != nil {
		return err
	}
	f.job.restoreMode(f.Name(), f.mode)
	if err := f.file.Sync(); err != nil {
		return err
	}
	// Closing the file ends its lock, so the rename comes first.
	if err := f.renameIntoTarget(); err != nil {
		return err
	}
	f.ended = true
	if err := f.file.Close(); err != nil {
		return err
	}

	if sidecar != nil {
		return f.job.overwrite(provenance.SidecarPath(f.target.path), sidecar)
	}
	return SyncDir(filepath.Dir(f.target.path))
}

// stamp stores the provenance in the file, or else returns what its sidecar is
// to hold. In a directory of the job's own, the manifest stands for the sidecar.
func (f *File) stamp() (sidecar []byte, err error) {
	if f.job == nil {
		return nil, nil
	}
	embedded, err := provenance.Embed(f.tracked, f.job.Provenance())
	switch {
	case err != nil:
		return nil, err
	case f.job.isInPartialDir(f.target.path):
		return nil, f.job.written.AddFile(f.target.path, f.tracked)
	case embedded:
		return nil, nil
	}
	if err := checkStampPath(provenance.SidecarPath(f.target.path)); err != nil {
		return nil, err
	}
	return provenance.Sidecar(f.tracked, f.job.Provenance())
}

// checkStampPath refuses to lose a user's file that has the name of a sidecar or a manifest.
func checkStampPath(path string) error {
	if _, err := os.Lstat(path); err == nil && !provenance.IsStamp(path) {
		return fmt.Errorf("won't replace %s: it %w; move it away", path, provenance.ErrUnknown)
	}
	return nil
}

func (f *File) renameIntoTarget() error {
	err := renameNew(f.Name(), f.target.path)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// It may have arrived or changed while the job ran.
	now, err := f.job.fileTarget(f.target.name)
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), now.path)
}

// MakeExecutable lets every user run the file whatever the umask, as install(1) does.
func (f *File) MakeExecutable() { f.mode = 0o755 }

// Abort removes the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() {
	if f.ended {
		return
	}
	f.ended = true
	_ = f.file.Close()
	_ = os.Remove(f.Name())
	f.job.release(f.target)
}

// WriteFile creates a file that holds data.
func (j *Job) WriteFile(name string, data []byte) error {
	f, err := j.Create(name)
	if err != nil {
		return err
	}
	defer f.Abort()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Commit()
}
