package tracedir

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/internal/format/foreign"
	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/trace"
)

// NoteShortened is what a Writer notes.
const NoteShortened = "traces whose label was shortened to fit a file's name"

// A Writer adds a file for each trace to a directory. It is a trace.Writer.
type Writer struct {
	// Wrote, if it isn't nil, is shown each trace's file, from many goroutines. It must not keep the content.
	Wrote func(path string, content []byte)

	layout *Layout
	dir    string
	notes  *trace.Notes
	namer  identity.FileNamer

	identityFile *os.File // nil until there is a trace, and once closed
	identities   *bufio.Writer

	creating *errgroup.Group
	failed   context.Context // ends with the first error in creating
}

// NewWriter returns a Writer to a directory that is empty. It doesn't sync the files.
func (l *Layout) NewWriter(dir string, notes *trace.Notes) *Writer {
	w := &Writer{layout: l, dir: dir, notes: notes}
	w.creating, w.failed = errgroup.WithContext(context.Background())
	w.creating.SetLimit(runtime.GOMAXPROCS(0))
	return w
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Encode implements trace.Writer.
func (w *Writer) Encode(traces []trace.Trace) (trace.Commit, error) {
	type entry struct {
		prefix, id, group, name string
		end                     int
		kept                    identity.Kept
	}
	foreign.NoteLosses(traces, w.notes)
	text, entries := buffers.Get().(*[]byte), make([]entry, len(traces))
	*text = (*text)[:0]
	for i := range traces {
		if traces[i].Untimed && w.layout.NeedsTimes {
			return nil, fmt.Errorf("trace %q has directions but no times, which this format needs", traces[i].ID)
		}
		prefix, isShortened := FormatPrefix(traces[i].Label)
		if isShortened {
			w.notes.Add(NoteShortened, 1)
		}
		*text = w.layout.Append(*text, traces[i].Cells)
		entries[i] = entry{prefix: prefix, id: traces[i].ID, group: traces[i].Group(), end: len(*text)}
		entries[i].kept = identity.Keep(&traces[i], identity.Digest(0).AddCells(traces[i].Cells))
	}
	return func() error {
		for i, e := range entries {
			entries[i].name = w.namer.NextName(e.prefix, e.id, e.group)
			e.kept.File = entries[i].name
			if err := w.record(&e.kept); err != nil {
				return err
			}
		}
		// Only the naming has to be in order.
		w.creating.Go(func() (err error) {
			defer buffers.Put(text)
			for i, start := 0, 0; i < len(entries) && err == nil; i, start = i+1, entries[i].end {
				err = w.create(entries[i].name, (*text)[start:entries[i].end])
			}
			return err
		})
		return context.Cause(w.failed)
	}, nil
}

// record adds a line to the directory's identities.
func (w *Writer) record(kept *identity.Kept) (err error) {
	if w.identityFile == nil {
		w.identityFile, err = os.OpenFile(filepath.Join(w.dir, IdentityName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		w.identities = bufio.NewWriterSize(w.identityFile, 1<<16)
	}
	_, err = w.identities.Write(kept.AppendLine(w.identities.AvailableBuffer()))
	return err
}

func (w *Writer) create(name string, text []byte) error {
	path := filepath.Join(w.dir, name+w.layout.Extension)
	if w.Wrote != nil {
		w.Wrote(path, text)
	}
	// A file system that ignores case must not merge two labels.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|noPolling, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}

// Close implements trace.Writer. Until it returns, files may still be appearing.
func (w *Writer) Close() error {
	err := w.creating.Wait()
	if w.identityFile != nil {
		err = errors.Join(err, w.identities.Flush(), w.identityFile.Close())
		w.identityFile = nil
	}
	return err
}
