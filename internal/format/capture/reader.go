package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cellshift/cellshift/trace"
)

// The counters that OpenDirectory adds to.
const (
	NoteCopies    = "copies of captures skipped (such as capture.pcap.original)"
	NoteUnlabeled = "captures read as background because their paths have no label " +
		"(name them LABEL-N.pcap or LABEL/N.pcap, or list them in " + labelsFile + " with the columns file and label)"
)

// A source is one capture file.
type source struct {
	path    string
	id      string   // path, relative to the input directory
	sortKey []string // the fields of id
	metadata
}

// addTo adds a trace for each visit.
func (s source) addTo(b *trace.Batch, visits []Visit) error {
	for i := range visits {
		v := &visits[i]
		t := trace.Trace{
			ID: s.id, Label: s.label, Day: s.day, Truncated: v.IsTruncated, Origin: v.computeDigest(),
			Cells: v.Cells, Wire: &v.Wire,
		}
		if len(visits) > 1 {
			t.ID += "#" + strconv.Itoa(i+1)
		}
		if err := t.Check(); err != nil {
			return fmt.Errorf("%s: %w", s.path, err)
		}
		b.Add(t)
	}
	return nil
}

type fileReader struct {
	source
	r     io.Reader // nil once read
	opt   Options
	notes *trace.Notes
}

// NewReader reads one capture as traces of cells. Its path gives their id and label.
func NewReader(r io.Reader, path string, opt Options, notes *trace.Notes) (trace.Reader, error) {
	sources := []source{{path: path, id: filepath.Base(path)}}
	_, err := assignLabels(sources, opt)
	return &fileReader{sources[0], r, opt, notes}, err
}

func (f *fileReader) Next() (trace.Piece, error) {
	if f.r == nil {
		return nil, io.EOF
	}
	visits, err := Read(f.r, f.opt, f.notes)
	f.r = nil
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return func(b *trace.Batch) error { return f.addTo(b, visits) }, nil
}

// An OpenFunc opens a file, and may decompress it. It must be safe for concurrent use.
type OpenFunc func(path string) (io.ReadCloser, error)

// A Directory reads the captures under a directory in parallel. A valid file
// that gives no trace is skipped and named in the notes, unless all are such.
type Directory struct {
	sources      []source
	nextIndex    int
	open         OpenFunc
	opt          Options
	notes        *trace.Notes
	done         *atomic.Int64
	skippedCount atomic.Int64
}

// OpenDirectory sorts and labels paths, which are the capture files under dir.
// Numbers in names sort numerically. It adds one to done for each file that is read.
func OpenDirectory(dir string, paths []string, open OpenFunc, opt Options, notes *trace.Notes, done *atomic.Int64) (*Directory, error) {
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no captures", dir)
	}
	d := &Directory{open: open, opt: opt, notes: notes, done: done}
	for _, path := range dropCopies(paths) {
		id, err := filepath.Rel(dir, path)
		if err != nil {
			return nil, err
		}
		sortKey := strings.FieldsFunc(id, func(r rune) bool { return strings.ContainsRune("/_-.", r) })
		d.sources = append(d.sources, source{path: path, id: id, sortKey: sortKey})
	}
	slices.SortFunc(d.sources, func(a, b source) int {
		return cmp.Or(slices.CompareFunc(a.sortKey, b.sortKey, trace.CompareLabels), strings.Compare(a.id, b.id))
	})

	if opt.Labels == "" && opt.LabelFrom == (LabelSource{}) {
		var err error
		if opt.Labels, err = findLabelsFile(dir, d.sources); err != nil {
			return nil, err
		}
	}
	unlabeledCount, err := assignLabels(d.sources, opt)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	notes.Add(NoteCopies, len(paths)-len(d.sources))
	notes.Add(NoteUnlabeled, unlabeledCount)
	return d, nil
}

// dropCopies keeps the shortest of the paths that differ only in their
// extensions. The others are the same visit, unfiltered, converted or compressed.
func dropCopies(paths []string) []string {
	paths = slices.Clone(paths)
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	seen := make(map[string]bool, len(paths))
	return slices.DeleteFunc(paths, func(path string) bool {
		key := extensionPattern().ReplaceAllString(path, "$1/$2")
		isCopy := seen[key]
		seen[key] = true
		return isCopy
	})
}

// Len returns the number of captures.
func (d *Directory) Len() int { return len(d.sources) }

// Next implements trace.Reader.
func (d *Directory) Next() (trace.Piece, error) {
	if d.nextIndex == len(d.sources) {
		return nil, io.EOF
	}
	s := d.sources[d.nextIndex]
	d.nextIndex++
	return func(b *trace.Batch) error {
		defer d.done.Add(1)
		visits, err := d.readFile(s.path, d.notes)
		if err == nil {
			return s.addTo(b, visits)
		}
		if _, isValid := errors.AsType[noTraceError](err); !isValid {
			return err
		}
		if d.skippedCount.Add(1) == int64(len(d.sources)) {
			_, err = d.readFile(d.sources[0].path, nil) // the same error on any number of cores
			return fmt.Errorf("no capture gives a trace, starting with %w", err)
		}
		if errors.Is(err, ErrEmpty) {
			d.notes.Add(fmt.Sprintf("empty capture %q left out", s.id), 1)
		} else {
			cause, _, _ := strings.Cut(errors.Unwrap(err).Error(), ";") // without the hint
			d.notes.Add(fmt.Sprintf("capture %q left out (%s)", s.id, cause), 1)
		}
		return nil
	}, nil
}

func (d *Directory) readFile(path string, notes *trace.Notes) ([]Visit, error) {
	file, err := d.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	visits, err := Read(file, d.opt, notes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return visits, nil
}
