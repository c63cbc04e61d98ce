package features

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// What a Writer notes of its class numbers.
const (
	NoteOwnClasses = "labels numbered for this file alone, which a file with other labels numbers differently"
	NoteUnlisted   = "rows written as background (-1), since their label is not among the classes"
)

// An encoder writes one format.
type encoder interface {
	// encode is safe for concurrent use, and doesn't keep the values. What it
	// returns adds the rows to the file.
	encode(rows *Table) (add func() error)
	finish(ctx context.Context, classes Classes) error
}

// A Writer stores rows of features as they come.
type Writer struct {
	// Classes numbers the labels. By default they are numbered among themselves.
	Classes Classes
	Notes   *trace.Notes

	encoder
	file     *output.File // nil for a stream
	scratch  io.Closer    // may be nil
	numbered bool         // the format has class numbers
	labels   map[string]int
	rows     int
}

// NewCSVWriter returns a Writer of CSV with these columns.
func NewCSVWriter(to io.Writer, columns []string) *Writer {
	return &Writer{encoder: &csvEncoder{to: to, columns: columns}, labels: map[string]int{}}
}

// CheckFile reports whether Create could write to name, so that a long job can fail first.
func CheckFile(name string, job *output.Job) error {
	file, err := create(name, job)
	if err == nil {
		file.Abort()
	}
	return err
}

func create(name string, job *output.Job) (*output.File, error) {
	if !slices.Contains([]string{".svm", ".csv", ".npz"}, extension(name)) {
		return nil, fmt.Errorf("%s: the name of a file of features must end in .svm, .csv or .npz", name)
	}
	return job.Create(name)
}

// Create starts a file with these columns: libsvm text, CSV or npz, by the extension of name.
func Create(name string, job *output.Job, columns []string) (*Writer, error) {
	file, err := create(name, job)
	if err != nil {
		return nil, err
	}
	w := NewCSVWriter(file, columns)
	w.file = file
	switch extension(name) {
	case ".npz":
		w.numbered = true
		w.encoder, err = newNPZEncoder(file, columns)
	case ".svm":
		var svm *svmEncoder
		svm, err = newSVMEncoder(file, filepath.Dir(name), columns)
		if err == nil {
			w.encoder, w.scratch, w.numbered = svm, svm.draft, true
		}
	}
	if err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// Len returns the number of rows so far.
func (w *Writer) Len() int { return w.rows }

// prepare encodes rows, and returns the function that adds and counts them.
func (w *Writer) prepare(rows *Table) (add func() error) {
	addEncoded := w.encode(rows)
	instances := rows.Instances
	return func() error {
		for _, in := range instances {
			w.labels[in.Label]++
		}
		w.rows += len(instances)
		return addEncoded()
	}
}

// Write adds the rows of t.
func (w *Writer) Write(ctx context.Context, t *Table) error {
	return inChunks(ctx, t.Len(), t.Cols, func(from, to int) (func() error, error) {
		return w.prepare(&Table{Instances: t.Instances[from:to], Cols: t.Cols, Values: t.Values[from*t.Cols : to*t.Cols]}), nil
	}, func(add func() error) error { return add() })
}

// maxPendingChunks is how many encoded chunks a core keeps while it waits for its turn.
const maxPendingChunks = 32

// Extract adds a row for each trace of r, as the function Extract makes them.
func (w *Writer) Extract(ctx context.Context, r trace.Reader, set Set) error {
	return walk.Batches(ctx, r, func() walk.Worker {
		var sample Sample
		rows := &Table{Cols: set.Cols()}
		return func(batch *trace.Batch, turn *walk.Turn) error {
			var pending []func() error
			for traces := range slices.Chunk(batch.Traces, max(1, chunkValues/rows.Cols)) {
				rows.Instances, rows.Values = make([]Instance, len(traces)), rows.Values[:0]
				for i := range traces {
					if err := sample.load(&traces[i], set); err != nil {
						return err
					}
					rows.Instances[i], rows.Values = InstanceOf(&traces[i]), set.Append(rows.Values, &sample)
				}
				pending = append(pending, w.prepare(rows))
				if len(pending) == maxPendingChunks {
					if err := addInTurn(turn, pending); err != nil {
						return err
					}
					pending = nil
				}
			}
			return addInTurn(turn, pending)
		}
	})
}

func addInTurn(turn *walk.Turn, chunks []func() error) error {
	if err := turn.Wait(); err != nil {
		return err
	}
	for _, add := range chunks {
		if err := add(); err != nil {
			return err
		}
	}
	return nil
}

// Commit completes the output.
func (w *Writer) Commit(ctx context.Context) error {
	if w.rows == 0 {
		return errors.New("there are no traces to write the features of")
	}
	if err := w.finish(ctx, w.numbering()); err != nil || w.file == nil {
		return err
	}
	return w.file.Commit()
}

func (w *Writer) numbering() Classes {
	switch {
	case !w.numbered:
		return nil
	case w.Classes == nil:
		classes, universal := ownClasses(w.labels)
		if !universal {
			w.Notes.Add(NoteOwnClasses, len(classes))
		}
		return classes
	}
	classes := Classes{}
	for label, rows := range w.labels {
		classes[label] = w.Classes.of(label)
		if classes[label] == background {
			classes[label] = w.Classes.of(list.Plain(label))
		}
		if label != "" && classes[label] == background {
			w.Notes.Add(NoteUnlisted, rows)
		}
	}
	return classes
}

// Abort frees w, and removes the file unless it was committed.
func (w *Writer) Abort() {
	if w.scratch != nil {
		_ = w.scratch.Close() // nothing in it is wanted
	}
	if w.file != nil {
		w.file.Abort()
	}
}
