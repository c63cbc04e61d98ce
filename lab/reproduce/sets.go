package main

// This file makes sets out of the recordings. Each method returns the name of its set.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

const shardEnding = ".cells.zst"

// derive makes a set, and makes it again for each new build. That takes a moment,
// and the steps that read the set are repeated only if its traces differ.
func (r *runner) derive(name, recipe string, inputs []string, work func(k *kept, set string) error) string {
	set := "sets/" + name
	builds, err := r.builds()
	r.ok(err)
	r.do(step{name: set, recipe: recipe + " by " + builds, inputs: inputs, output: set, derives: true, work: func(k *kept) error {
		if err := os.RemoveAll(r.path(set)); err != nil {
			return err
		}
		return work(k, set)
	}})
	return set
}

// transform runs a command that takes IN and OUT.
func (r *runner) transform(name, command, from, flags string) string {
	return r.derive(name+shardEnding, command+" "+flags, []string{from}, func(k *kept, set string) error {
		return r.cellshiftInto(k, fmt.Sprint(command, " ", from, " ", set, " ", flags))
	})
}

func (r *runner) moved(from, model string) string {
	return r.transform(nickname(from)+"-"+model, "move", from, "--model "+model)
}

func (r *runner) read(set string) []trace.Trace {
	traces, err := pipeline.ReadAll(r.path(set), pipeline.ReadOptions{})
	r.ok(err)
	return traces
}

// gather makes one set of several, in a way that no command offers. Change is given each
// trace with the index of its set, and reports whether to keep it.
func (r *runner) gather(name string, from []string, change func(source int, t *trace.Trace) bool) string {
	return r.derive(name+shardEnding, "gather", from, func(_ *kept, set string) error {
		var traces []trace.Trace
		for source, in := range from {
			for _, t := range r.read(in) {
				t.Wire = nil
				if change(source, &t) {
					traces = append(traces, t)
				}
			}
		}
		if err := r.ctx.Err(); err != nil {
			return err
		}
		return pipeline.WriteAll(r.path(set), traces, pipeline.WriteOptions{})
	})
}

// edit copies a set with each trace changed.
func (r *runner) edit(from, how string, change func(*trace.Trace)) string {
	return r.gather(nickname(from)+"-"+how, []string{from}, func(_ int, t *trace.Trace) bool {
		change(t)
		return true
	})
}

// guardsOwn is how many more cells a guard sees than an exit does while a circuit is built.
const guardsOwn = 4

// aligned makes a guard's traces start as an exit's do.
func (r *runner) aligned(from string) string {
	return r.edit(from, "aligned", func(t *trace.Trace) { t.Cells = t.Cells[min(guardsOwn, len(t.Cells)):] })
}

// opening keeps the first 100 cells of each trace, in which a page's streams are set up.
func (r *runner) opening(from string) string {
	return r.edit(from, "opening", func(t *trace.Trace) { t.Cells = t.Cells[:min(100, len(t.Cells))] })
}

// retraced joins Retracer's replays, with those of one exit trace as one family.
func (r *runner) retraced() string {
	var replays []string
	for _, competition := range competitions {
		replays = append(replays, replayed(competition))
	}
	return r.gather("retraced", replays, func(source int, t *trace.Trace) bool {
		t.Parent, t.Copy = t.ID, uint32(source)
		t.ID = fmt.Sprint(t.Parent, "-", source)
		return true
	})
}

// backgroundFolder holds the captures that have no label.
const backgroundFolder = "background"

// regroup links the background's captures into a new folder, with those of so many keywords.
// If label isn't empty, they all take that label.
func (r *runner) regroup(keywords int, label string) string {
	name := fmt.Sprint(keywords, "-", cmp.Or(label, "keywords"))
	return r.derive(name, "regroup", []string{captures}, func(_ *kept, set string) error {
		folders, err := os.ReadDir(r.path(captures))
		if err != nil {
			return err
		}
		folders = slices.DeleteFunc(folders, func(f os.DirEntry) bool { return !f.IsDir() || f.Name() == backgroundFolder })
		err = r.link(backgroundFolder, filepath.Join(set, backgroundFolder))
		for _, folder := range folders[:min(keywords, len(folders))] {
			err = errors.Join(err, r.link(folder.Name(), filepath.Join(set, cmp.Or(label, folder.Name()))))
		}
		return err
	})
}

// link adds the captures of a label to a folder.
func (r *runner) link(label, to string) error {
	from := r.path(filepath.Join(captures, label))
	files, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.path(to), 0o777); err != nil {
		return err
	}
	for _, file := range files {
		if err := os.Link(filepath.Join(from, file.Name()), filepath.Join(r.path(to), label+"-"+file.Name())); err != nil {
			return err
		}
	}
	return nil
}
