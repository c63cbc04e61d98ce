package pipeline

import (
	"fmt"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/trace"
)

var npzFormat = &format{
	name: "npz", extensions: []string{".npz"}, sniff: npy.Sniff, normalizes: true, holdsLoads: true,
	open: func(f *file) (trace.Reader, error) {
		archive, err := f.openNPZ()
		if err != nil {
			return nil, err
		}
		return openArchive(archive, f.name, f.opt.Arrays, f.opt.Notes)
	},
	createFile: func(f *output.File, opt WriteOptions) (trace.Writer, error) {
		return npz.NewWriter(f, opt.NPZ, opt.Notes)
	},
}

func (f *file) openNPZ() (*npy.Archive, error) {
	content, err := f.randomAccess()
	if err != nil {
		return nil, err
	}
	archive, err := npy.OpenArchive(content, content.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	return archive, nil
}

func holdsFeatureArrays(f *file) bool {
	archive, err := f.openNPZ()
	return err == nil && npz.HoldsFeatures(archive)
}
