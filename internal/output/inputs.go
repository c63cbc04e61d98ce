package output

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cellshift/cellshift/internal/provenance"
)

// A fileID is the same for every spelling of a file, and for every link to it.
type fileID struct{ device, inode uint64 }

func getFileID(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}
}

type input struct {
	name   string
	info   fs.FileInfo
	traces bool
}

// Reads keeps j's outputs from replacing the file or directory at path, what
// holds it, or what it holds. A private job's output makes j private too. A path that names nothing is ignored.
func (j *Job) Reads(path string) {
	if info, err := os.Stat(path); err == nil {
		j.add(input{name: path, info: info})
	}
}

// ReadsTraces is Reads for a set of traces. If it is a directory, CheckApart also
// keeps new traces out of it.
func (j *Job) ReadsTraces(path string) {
	if info, err := os.Stat(path); err == nil {
		j.add(input{name: path, info: info, traces: true})
	}
}

// ReadsStdin is Reads for the file that standard input is redirected from.
func (j *Job) ReadsStdin() {
	if info, err := os.Stdin.Stat(); err == nil {
		j.add(input{name: "on standard input", info: info})
	}
}

func (j *Job) add(in input) {
	if record := provenance.Find(in.name); record != nil && record.Private {
		j.KeepPrivate()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.inputs = append(j.inputs, in)
}

func (j *Job) allInputs() []input {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.inputs)
}

// CheckApart refuses an output of traces in a directory that j reads traces from,
// where it would become a part of that set.
func (j *Job) CheckApart(name string) error {
	t, err := resolve(name)
	if err != nil || j.isInPartialDir(t.path) {
		return err
	}
	around := above(t.path)
	if t.info != nil {
		around = append(around, getFileID(t.info))
	}
	for _, in := range j.allInputs() {
		if in.traces && in.info.IsDir() && slices.Contains(around, getFileID(in.info)) {
			return fmt.Errorf("won't write %s: it is the input %s, or is in it; choose another place", name, in.name)
		}
	}
	return nil
}

// CheckStdout refuses a standard output that is redirected to one of j's inputs,
// which would then grow for as long as it is read. Any other file becomes subject to KeepPrivate.
func (j *Job) CheckStdout() error {
	info, err := os.Stdout.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	for _, in := range j.allInputs() {
		if os.SameFile(in.info, info) {
			return fmt.Errorf("won't write to standard output: it is the input %s; choose another file", in.name)
		}
	}
	j.stdoutFile.Store(os.Stdout)
	j.restrictStdout()
	return nil
}

// above returns the directories that hold a real path.
func above(path string) (dirs []fileID) {
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if info, err := os.Stat(path); err == nil {
			dirs = append(dirs, getFileID(info))
		}
	}
	return dirs
}

// checkInputsUntouched refuses to replace t if that would change any input.
func (j *Job) checkInputsUntouched(t target) error {
	inputs := j.allInputs()
	for _, in := range inputs {
		if os.SameFile(in.info, t.info) {
			return fmt.Errorf("won't replace %s: it is the input %s; choose another name", t.name, in.name)
		}
	}

	held := map[fileID]bool{}
	visitAll(t.path, func(id fileID) { held[id] = true })
	holders := above(t.path)
	for _, in := range inputs {
		if held[getFileID(in.info)] {
			return fmt.Errorf("won't replace %s: it holds the input %s; choose another name", t.name, in.name)
		}
		if !in.info.IsDir() {
			continue
		}
		// A directory may reach the target through a link.
		shared := false
		visitAll(in.name, func(id fileID) { shared = shared || held[id] || slices.Contains(holders, id) })
		if shared {
			return fmt.Errorf("won't replace %s: the input %s includes it, or a part of it; choose another name", t.name, in.name)
		}
	}
	return nil
}

// visitAll calls visit for root and all under it, with each link standing for what it leads to.
func visitAll(root string, visit func(fileID)) {
	if target, err := filepath.EvalSymlinks(root); err == nil {
		root = target
	}
	// What can't be listed here can't be read as an input either.
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil {
			visit(getFileID(info))
		}
		return nil
	})
}
