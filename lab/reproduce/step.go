package main

// This file keeps each finished step, so that an interrupted part goes on where it stopped.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/internal/output"
)

// A step is done once for its recipe and the content of its inputs.
type step struct {
	name   string // a relative path, which no other step has
	recipe string
	inputs []string
	output string // a file or folder that must still be there, if any
	work   func(*kept) error
	// derives is set if the step makes a set. That takes a moment, and is done on each machine that needs the set.
	derives bool
}

// record names the file that vouches for the step. A set's stays beside it when kept is copied.
func (s step) record() string {
	if s.derives {
		return s.name + ".json"
	}
	return filepath.Join("kept", s.name+".json")
}

// kept is a finished step.
type kept struct {
	Recipe string
	Inputs []string // their digests
	effort
	Printed, News string   // the command's standard output and error
	Predictions   []string // of each result of a comparison
}

// An effort is when a step ran, and on what.
type effort struct {
	Began, Ended time.Time
	On           string
}

// do returns what was kept of a step, and first runs it if need be.
func (r *runner) do(s step) kept {
	wanted := kept{Recipe: s.recipe}
	for _, input := range s.inputs {
		wanted.Inputs = append(wanted.Inputs, r.digest(input))
	}
	if r.ended() {
		return kept{}
	}
	k, err := r.findOrRun(s, wanted)
	if !r.ok(err) {
		return kept{}
	}
	if !s.derives {
		r.steps.Store(s.name, k.effort)
	}
	return k
}

func (r *runner) findOrRun(s step, k kept) (kept, error) {
	// Another goroutine, or a part in another process, may want the same step.
	lock, err := lockFile(r.path(filepath.Join("locks", s.name)))
	if err != nil {
		return k, err
	}
	defer lock.Close()

	path := r.path(s.record())
	var earlier kept
	err = load(path, &earlier)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return k, err
	}
	_, missing := os.Stat(r.path(s.output))
	if missing == nil && earlier.Recipe == k.Recipe && slices.Equal(earlier.Inputs, k.Inputs) {
		return earlier, nil
	}

	r.slots <- struct{}{}
	defer func() { <-r.slots }()
	if err := r.ctx.Err(); err != nil {
		return k, err
	}
	// The record goes first, so that it never vouches for an output that the work has changed.
	if err := errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(r.path(s.name)), 0o777)); err != nil {
		return k, err
	}
	k.Began, k.On = time.Now(), fmt.Sprint(runtime.GOMAXPROCS(0), " cores")
	if err := s.work(&k); err != nil {
		return k, err
	}
	k.Ended = time.Now()
	return k, save(path, k)
}

// lockFile waits for a lock, which ends when the file is closed.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), f.Close())
	}
	return f, nil
}

// save writes a file whole or not at all.
func save(path string, value any) error {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return output.Overwrite(path, text)
}

func load(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s is damaged; remove it to do that work again: %w", path, err)
	}
	return nil
}
