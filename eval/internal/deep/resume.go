package deep

// This file lets a job that was stopped go on.
//
// Each job has a directory, named by a digest of its program, settings and data.
// While the job is under way that holds the program's state, and afterwards
// only its result: no trained model is kept.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func (p *Program) runResumably(ctx context.Context, dir string, job *Job, data uint64, handleRow func([]float64)) error {
	settings := p.settings(job)
	name, err := json.Marshal([]any{p.fingerprint, settings, data})
	if err != nil {
		return err
	}
	digest := sha256.Sum256(name)
	resumeDir, err := filepath.Abs(filepath.Join(job.Resume, fmt.Sprintf("training-%x", digest[:12])))
	if err != nil {
		return err
	}
	lock, err := lockDir(resumeDir)
	if err != nil {
		return err
	}
	defer lock.Close()

	settings.State = filepath.Join(resumeDir, "state")
	if _, err := os.Stat(filepath.Join(resumeDir, probabilitiesFile)); err == nil {
		job.log("done in an earlier run")
	} else if err := p.executeAndStore(ctx, dir, resumeDir, job, settings); err != nil {
		return err
	}
	if err := os.RemoveAll(settings.State); err != nil {
		return err
	}
	return p.readResult(resumeDir, job, handleRow)
}

// lockDir makes a private directory if there is none, and holds it until the file is closed.
func lockDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Some network file systems can't lock a directory, which is no reason to refuse the work.
	if err := tryLock(dir); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another run is doing the same training in %s", path), dir.Close())
	}
	return dir, nil
}

// executeAndStore runs the program, and copies its result to resumeDir if it is a good one.
func (p *Program) executeAndStore(ctx context.Context, dir, resumeDir string, job *Job, settings settings) error {
	if err := os.MkdirAll(settings.State, 0o700); err != nil {
		return err
	}
	if err := p.execute(ctx, dir, job, settings); err != nil {
		return err
	}
	if err := p.readResult(dir, job, func([]float64) {}); err != nil {
		return err
	}

	// The copy is made among the state, which goes with it if we are stopped.
	partial := filepath.Join(settings.State, "cellshift-answer.partial")
	if err := copyFile(filepath.Join(dir, probabilitiesFile), partial); err != nil {
		return err
	}
	return os.Rename(partial, filepath.Join(resumeDir, probabilitiesFile))
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()

	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}
