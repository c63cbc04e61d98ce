package pipeline

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/internal/format/maybenot"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/format/wang"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/trace"
)

var (
	wangFormat     = newLayoutFormat("wang", wang.Layout)
	maybenotFormat = newLayoutFormat("maybenot", maybenot.Layout)
)

// NoteSkipped counts the files of a Wang or Maybenot directory that hold no traces.
const NoteSkipped = "files skipped for not being named like a trace"

// newLayoutFormat makes the format of a directory that has a file for each trace.
func newLayoutFormat(name string, layout *tracedir.Layout) *format {
	return &format{
		name: name, layout: layout, sniff: layout.Sniff, normalizes: true, holdsLoads: true,
		open: func(f *file) (trace.Reader, error) { return layout.ReadOne(f, f.name, f.opt.Notes) },
		openDirectory: func(in *Input, d *Detection) (trace.Reader, error) {
			files, err := tracedir.List(d.dir, d.Files, in.opt.Capture.LabelFrom.String(), in.opt.Notes)
			if err != nil {
				return nil, err
			}
			in.opt.Notes.Add(NoteSkipped, d.skippedCount)
			in.size = int64(len(files))
			return layout.NewReader(files, in.opt.Notes, &in.read), nil
		},
	}
}

type traceDirOutput struct {
	*tracedir.Writer
	dir *output.Dir
}

func createTraceDir(name string, f *format, opt WriteOptions) (Output, error) {
	if name == Stdio {
		return nil, fmt.Errorf("%s has a file for each trace; name a directory as the output", f.name)
	}
	dir, err := opt.Job.CreateDir(name, output.Traces)
	if err != nil {
		return nil, err
	}
	w := f.layout.NewWriter(dir.Path, opt.Notes)
	w.Wrote = dir.Wrote
	return traceDirOutput{w, dir}, nil
}

func (o traceDirOutput) Close() error {
	if err := o.Writer.Close(); err != nil {
		return err
	}
	dir, err := os.Open(o.dir.Path)
	if err != nil {
		return err
	}
	// One sync of the file system costs far less than one for each file.
	if err := errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close()); err != nil {
		return err
	}
	return o.dir.Commit()
}

func (o traceDirOutput) Abort() {
	_ = o.Writer.Close()
	o.dir.Abort()
}
