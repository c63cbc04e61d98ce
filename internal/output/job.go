// Package output makes every file and directory that a command writes. Each is
// written under a hidden name beside its own, stamped with its provenance,
// synced, then renamed, so it appears whole or not at all. It never takes the
// place of an input, or of anything but an earlier output that is still as it
// was written.
package output

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/provenance"
)

// A Job is one run of a command, through which all its outputs are made. It is
// safe for concurrent use. A nil *Job replaces nothing and stamps nothing.
type Job struct {
	// Force lets an output replace an earlier one.
	Force bool
	// Made is stored with each output.
	Made provenance.Record

	private    atomic.Bool
	stdoutFile atomic.Pointer[os.File] // standard output, if it is redirected to a regular file
	written    provenance.Sums         // of the files in its directories

	cleanedDirs sync.Map // where removeAbandoned has run

	mu          sync.Mutex
	inputs      []input
	targets     map[string]string // the name given for each output that is begun or done, by its real path
	partialDirs []string          // where unfinished directories are being written
	cleared     map[string]string // the state in which a target was last found fit to replace
}

type jobKey struct{}

// WithJob returns a context for the run that j stands for.
func WithJob(ctx context.Context, j *Job) context.Context { return context.WithValue(ctx, jobKey{}, j) }

// JobOf returns the job that WithJob put in ctx, or nil.
func JobOf(ctx context.Context) *Job {
	j, _ := ctx.Value(jobKey{}).(*Job)
	return j
}

// claim refuses a second output of j in the place of the first.
func (j *Job) claim(t target) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for path, name := range j.targets {
		if within(path, t.path) || within(t.path, path) {
			return fmt.Errorf("the outputs %s and %s would be in one place; give each a name of its own", name, t.name)
		}
	}
	if j.targets == nil {
		j.targets = map[string]string{}
	}
	j.targets[t.path] = t.name
	return nil
}

// release undoes claim, for an output that was given up.
func (j *Job) release(t target) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.targets, t.path)
}

func (j *Job) addPartialDir(path string) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.partialDirs = append(j.partialDirs, path)
}

// isInPartialDir reports whether path is part of a directory that j is writing.
func (j *Job) isInPartialDir(path string) bool {
	if j == nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, dir := range j.partialDirs {
		if within(path, dir) {
			return true
		}
	}
	return false
}

// within reports whether path is dir or lies under it. Both are real paths.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, dir+string(filepath.Separator))
}
