package pipeline

import (
	"cmp"
	"math"
	"path/filepath"

	"github.com/cellshift/cellshift/internal/format/gtt23"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/trace"
)

var gtt23Format = &format{
	name: "hdf5", extensions: []string{".hdf5", ".h5"}, sniff: gtt23.Sniff, normalizes: true,
	open: func(f *file) (trace.Reader, error) {
		whole, err := f.randomAccess()
		if err != nil {
			return nil, err
		}
		r, err := gtt23.NewReader(whole, whole.Size(), f.name, f.opt.Notes)
		if err != nil {
			return nil, err
		}
		r.Select(selectRows(&f.opt))
		f.count.Add(r.SkippedBytes())
		return r, nil
	},
	createFile: func(f *output.File, opt WriteOptions) (trace.Writer, error) {
		return gtt23.NewWriter(f, filepath.Dir(f.Name()), opt.Notes), nil
	},
}

// selectRows returns the part of opt.Filter that can be applied to the rows of an HDF5 file before they are decoded.
func selectRows(opt *ReadOptions) gtt23.Selection {
	f := &opt.Filter
	s := gtt23.Selection{OnSkip: f.matches.countSkipped}
	if f.Loads != nil {
		return s // a log counts its loads that have no trace, so it must see every trace
	}
	if f.MinCells > 0 || f.MaxCells > 0 {
		s.Lengths = trace.Ranges{{uint32(min(max(f.MinCells, 0), trace.MaxCells+1)), uint32(cmp.Or(f.MaxCells, math.MaxInt32))}}
	}
	if opt.Parents != nil {
		return s // a row's own label, day and port may be replaced
	}
	s.Days, s.Ports = f.Days, f.Ports
	if f.Labels != nil && f.LabelBy == "" {
		s.HasLabel = f.matches.labels.has
	}
	return s
}
