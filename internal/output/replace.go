package output

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/trace/shard"
)

// mayReplace decides whether what is at t may give way to a new file, or to a
// new directory of that kind.
func (j *Job) mayReplace(t target, kind Kind) error {
	if err := j.checkInputsUntouched(t); err != nil {
		return err
	}
	state, err := stateOf(t.path)
	if err != nil {
		return fmt.Errorf("won't replace %s: %w", t.name, err)
	}
	if t.info.IsDir() && state.files == 0 {
		return nil
	}
	if j == nil || !j.Force {
		return option.Errorf("%s already exists; use {force} to replace it", t.name)
	}

	// A command asks before its work and again after, and the check reads every byte.
	j.mu.Lock()
	defer j.mu.Unlock()
	if state.bytes == 0 && state.regular || j.cleared[t.path] == state.digest {
		return nil
	}
	if err := checkUnmodified(t, kind); err != nil {
		return fmt.Errorf("won't replace %s: %w; remove it yourself, or choose another name", t.name, err)
	}
	j.clear(t, state)
	return nil
}

// clear needs j.mu to be held.
func (j *Job) clear(t target, s state) {
	if j.cleared == nil {
		j.cleared = map[string]string{}
	}
	j.cleared[t.path] = s.digest
}

// Recognize counts the file called name, as it is now, as an earlier output.
// It is for a file without a stamp that the caller knows by its content.
func (j *Job) Recognize(name string) {
	t, err := resolve(name)
	if err != nil {
		return
	}
	if s, err := stateOf(t.path); err == nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.clear(t, s)
	}
}

// A state sums up a file or directory without reading it.
type state struct {
	files, bytes int64
	regular      bool   // every file is
	digest       string // changes when any file is written, added or removed
}

func stateOf(root string) (state, error) {
	s := state{regular: true}
	digest := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != root && provenance.IsDesktopMetadata(entry.Name()) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		s.files++
		s.bytes += info.Size()
		s.regular = s.regular && info.Mode().IsRegular()
		fmt.Fprintln(digest, path, getFileID(info), info.Size(), info.Sys().(*syscall.Stat_t).Ctim)
		return nil
	})
	s.digest = string(digest.Sum(nil))
	return s, err
}

// checkUnmodified returns nil if all at t is as cellshift wrote it.
func checkUnmodified(t target, kind Kind) error {
	if !t.info.IsDir() {
		err := provenance.CheckFile(t.path)
		if errors.Is(err, provenance.ErrUnknown) || errors.Is(err, provenance.ErrChanged) {
			return fmt.Errorf("it %w", err)
		}
		return err
	}
	switch found := Kind(provenance.KindOf(t.path)); {
	case found == "" && isUnstamped(t.path, kind):
		return nil
	case found != "" && found != kind:
		return fmt.Errorf("it holds a %s, and this command writes a %s", found, kind)
	}
	return provenance.CheckDir(t.path)
}

// unstampedNames matches the files of the directories that were written before
// outputs had manifests. A daemon's shards are named otherwise.
var unstampedNames = map[Kind]*regexp.Regexp{
	Traces: regexp.MustCompile(`^part-\d{6}\.cells\.zst$`),
	Lab:    regexp.MustCompile(`^(exit|entry|truth)/part-\d{6}\.cells\.zst$`),
}

// isUnstamped reports whether dir is such a directory: by its names, and by each
// file being one whole shard with nothing added.
func isUnstamped(dir string, kind Kind) bool {
	names := unstampedNames[kind]
	if names == nil {
		return false
	}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || provenance.IsDesktopMetadata(entry.Name()) {
			return err
		}
		if !entry.Type().IsRegular() || !names.MatchString(name) {
			return provenance.ErrUnknown
		}
		return checkOneShard(filepath.Join(dir, name))
	})
	return err == nil
}

func checkOneShard(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return shard.CheckSingle(f, path)
}
