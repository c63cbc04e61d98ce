// Package plot draws traces and results as PDF, SVG or PNG, in a style fit for
// a paper. The same picture always has the same bytes.
package plot

import (
	"bytes"
	"fmt"
	"image/color"
	"path/filepath"
	"slices"
	"strings"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/cellshift/cellshift/internal/output"
)

// Endings names the formats for a help text.
const Endings = ".pdf, .svg or .png"

func ending(path string) string { return strings.ToLower(filepath.Ext(path)) }

// IsName reports whether path has the ending of a picture that Save can draw.
func IsName(path string) bool { return slices.Contains([]string{".pdf", ".svg", ".png"}, ending(path)) }

func checkName(path string) error {
	if !IsName(path) {
		return fmt.Errorf("%s: a plot's name must end in %s", path, Endings)
	}
	return nil
}

// Check reports whether Save could write to path, so that a long job can fail first.
func Check(path string, job *output.Job) error {
	if err := checkName(path); err != nil {
		return err
	}
	f, err := job.Create(path)
	if err == nil {
		f.Abort()
	}
	return err
}

// Save draws the plots one above the other, in a picture of that size, in the
// format that the ending of path names.
func Save(path string, job *output.Job, width, height vg.Length, plots ...*gonum.Plot) error {
	return Figure{Width: width, Height: height, Panels: plots}.Save(path, job)
}

// render returns the file of a white page that paint has drawn on.
func render(path string, width, height vg.Length, paint func(draw.Canvas)) ([]byte, error) {
	var canvas vg.CanvasWriterTo
	switch ending(path) {
	case ".pdf":
		canvas = newPDF(width, height)
	case ".svg":
		canvas = &svgCanvas{Canvas: vgsvg.New(width, height)}
	case ".png":
		const printDPI = 300
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(printDPI))}
	default:
		return nil, checkName(path)
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	paint(page)

	var picture bytes.Buffer
	_, err := canvas.WriteTo(&picture)
	return picture.Bytes(), err
}
