package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// A runner runs one part. After a failure it runs nothing more, and its methods return empty results.
type runner struct {
	project
	ctx   context.Context
	fail  context.CancelCauseFunc
	slots chan struct{} // holds a value for each step that is running
	found outcome       // belongs to the part's own goroutine

	builds  func() (string, error) // the digest of cellshift and of this program
	digests sync.Map               // for each set that was read, a func() string
	steps   sync.Map               // the effort of each step that the part took, now or earlier
}

// runPart replaces the part's outcome only if all its steps succeed.
func (p project) runPart(ctx context.Context, part part) (err error) {
	if p.cellshift, err = filepath.Abs(p.cellshift); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := p.newRunner(ctx, fail)
	part.run(r)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	r.conclude()
	log.Printf("part %s is done: %s", part.name, r.found.Took)
	return save(p.outcomePath(part), r.found)
}

func (p project) newRunner(ctx context.Context, fail context.CancelCauseFunc) *runner {
	return &runner{
		project: p, ctx: ctx, fail: fail, slots: make(chan struct{}, p.jobs), found: newOutcome(p.scale),
		builds: sync.OnceValues(func() (string, error) { return digestFiles(p.cellshift, "/proc/self/exe") }),
	}
}

func (p project) path(name string) string { return filepath.Join(p.data, name) }

// ok ends the part if err isn't nil, and reports whether the part goes on.
func (r *runner) ok(err error) bool {
	if err != nil {
		r.fail(err)
	}
	return !r.ended()
}

// ended reports whether the part has failed or was interrupted.
func (r *runner) ended() bool { return r.ctx.Err() != nil }

// sideBySide returns what work makes of each item. The steps that it takes wait for their turn.
func sideBySide[Item, Result any](items []Item, work func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}

// deviceNews is how a network says where it is trained.
var deviceNews = regexp.MustCompile(`weights on (.+), input`)

// cellshiftInto runs a command in the work folder, and keeps what it prints. No argument may hold a space.
func (r *runner) cellshiftInto(k *kept, line string, more ...string) error {
	log.Print("cellshift ", line)
	cmd := exec.CommandContext(r.ctx, r.cellshift, append(strings.Fields(line), more...)...)
	var news bytes.Buffer
	cmd.Dir, cmd.Stderr = r.data, &news
	// One thread for each training is the fastest way to run several, and rounds alike on any number of cores.
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("cellshift %s: %w\n%s", line, err, news.Bytes())
	}
	k.Printed, k.News = string(out), news.String()
	if device := deviceNews.FindStringSubmatch(k.News); device != nil && device[1] != "cpu" {
		k.On = device[1]
	}
	return nil
}

// pythonFlag is no part of a step's recipe, since it is a path on one machine.
func (r *runner) pythonFlag(spec string) []string {
	name, _, _ := strings.Cut(spec, ":")
	if !isNetwork(name) || r.python == "" {
		return nil
	}
	python, err := filepath.Abs(r.python)
	r.ok(err)
	return []string{"--python", python}
}
