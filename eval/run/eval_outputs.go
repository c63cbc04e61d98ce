package run

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/plot"
)

// A reportFile is one of eval's outputs. It is either written or drawn.
type reportFile struct {
	path  string
	write func(*experiment.Report, io.Writer) error
	draw  func(*experiment.Report, string, *output.Job) error
}

func (c EvalConfig) listUnnumberedOutputs() []reportFile {
	confusion := reportFile{path: c.Confusion}
	if plot.IsName(c.Confusion) {
		confusion.draw = (*experiment.Report).PlotConfusion
	} else {
		confusion.write = func(r *experiment.Report, to io.Writer) error { return r.Confusion.WriteCSV(to) }
	}
	files := []reportFile{
		{path: c.Predictions, write: (*experiment.Report).WritePredictions},
		{path: c.Curve, write: (*experiment.Report).WriteCurve},
		{path: c.Plot, draw: (*experiment.Report).Plot},
		confusion,
	}
	return slices.DeleteFunc(files, func(f reportFile) bool { return f.path == "" })
}

// listOutputs returns the files of the i-th report, which are numbered if there are several.
func (c EvalConfig) listOutputs(i int) []reportFile {
	files := c.listUnnumberedOutputs()
	if len(c.Tests) < 2 {
		return files
	}
	for n, f := range files {
		extension := filepath.Ext(f.path)
		files[n].path = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(f.path, extension), i+1, extension)
	}
	return files
}

func (f reportFile) check(job *output.Job) error {
	if f.draw != nil {
		return plot.Check(f.path, job)
	}
	out, err := job.Create(f.path)
	if err == nil {
		out.Abort()
	}
	return err
}

func (f reportFile) save(r *experiment.Report, job *output.Job) error {
	if f.draw != nil {
		return f.draw(r, f.path, job)
	}
	out, err := job.Create(f.path)
	if err != nil {
		return err
	}
	defer out.Abort()
	if err := f.write(r, out); err != nil {
		return err
	}
	return out.Commit()
}
