package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

// Stdio is the name of standard input as an input, and of standard output as an output.
const Stdio = "-"

// ReadOptions adjusts Open. The zero value is the default.
type ReadOptions struct {
	Format string // one of FormatNames; empty to go by content and extension
	Notes  *trace.Notes
	Stream StreamOptions
	Filter Filter
	// Parents, if not nil, completes the traces that have only their parent's id, before Filter applies.
	Parents *Parents
	// Job keeps its outputs private once it has read a trace of a study. It may be nil.
	Job *output.Job
	// Capture applies to pcap and pcapng files, and its LabelFrom also to Wang and Maybenot directories.
	Capture capture.Options
	// Arrays chooses among the arrays of an npz file, a pickle or a directory of arrays.
	Arrays npz.Arrays
	// IdentityFiles hold the age secret keys that open sealed shards.
	IdentityFiles []string
	// MayKeepNone accepts a Filter that leaves no trace, which is otherwise an error.
	MayKeepNone bool
	fallback    string // the format of a file whose content and extension don't tell
	keys        identities
}

// Second returns the options for a further input of the same job. It is read once
// to its present end, and o.Format applies only if its content and extension don't tell.
func (o ReadOptions) Second() ReadOptions {
	o.Format, o.fallback = "", cmp.Or(o.Format, o.fallback)
	o.Stream.Follow, o.Stream.DeliverNew, o.Stream.Durable = false, false, ""
	o.Arrays.IfNeeded = true
	return o
}

// An Input reads a file, a directory or standard input. It is a trace.Reader.
type Input struct {
	opt    ReadOptions
	paths  []string // the files yet to be opened
	reader trace.Reader
	stream *stream.Reader // the reader, if it is one
	// progress is the reader, if it reports its own. Otherwise read counts up to size.
	progress progressReporter
	size     int64
	read     atomic.Int64

	mu     sync.Mutex // lets Close interrupt Next
	source io.Closer
	closed bool
}

// A progressReporter is a reader that knows how far it is. Progress must be safe for concurrent use.
type progressReporter interface{ Progress() (done, total int64) }

// Open opens the traces that name stands for.
func Open(name string, opt ReadOptions) (*Input, error) {
	if err := opt.loadKeys(); err != nil {
		return nil, err
	}
	if err := opt.Parents.load(); err != nil {
		return nil, err
	}
	opt.Filter.matches = newMatches(name, &opt)
	if IsStream(name) {
		return openStream(name, opt)
	}
	in := &Input{opt: opt}
	if err := in.open(name); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.progress, _ = in.reader.(progressReporter)
	return in, nil
}

func (in *Input) open(name string) error {
	if name != Stdio {
		info, err := os.Stat(name)
		if err != nil || info.IsDir() {
			return in.openDirectory(name)
		}
		in.size = info.Size()
	}
	in.paths = []string{name}
	return in.advance()
}

func (in *Input) openDirectory(dir string) error {
	d, err := DetectFormat(dir, in.opt)
	if err != nil {
		return err
	}
	if d.unreadErr != nil || len(d.Files) == 0 {
		return d.unreadErr
	}
	in.opt.Notes.Add(NoteOtherFormat, len(d.Unread))
	reader, err := d.format.openDirectory(in, d)
	if err != nil {
		return err
	}
	if len(in.paths) > 0 {
		return in.advance()
	}
	in.setReader(reader, d.format, dir)
	return nil
}

func (in *Input) setReader(reader trace.Reader, format *format, name string) {
	in.reader = reader
	if !format.normalizes {
		in.reader = &normalizingReader{reader: reader, name: name}
	}
}

// advance opens the next file, or returns io.EOF.
func (in *Input) advance() error {
	if len(in.paths) == 0 {
		return io.EOF
	}
	f, err := openFile(in.paths[0], in.opt, &in.read)
	if err != nil {
		return err
	}
	in.paths = in.paths[1:]
	if err := in.hold(f.raw); err != nil {
		return err
	}
	format, err := f.detectFormat()
	if err != nil {
		return err
	}
	if !format.isReadable() {
		return fmt.Errorf("%s holds %s, not traces", f.name, format.name)
	}
	reader, err := format.open(f)
	if err != nil {
		return err
	}
	in.setReader(reader, format, f.name)
	return nil
}

// hold makes source the one that Close closes, and closes the one before it.
func (in *Input) hold(source io.Closer) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return errors.Join(os.ErrClosed, source.Close())
	}
	previous := in.source
	in.source = source
	if previous == nil {
		return nil
	}
	return previous.Close()
}

// Next implements trace.Reader.
func (in *Input) Next() (trace.Piece, error) {
	for {
		if in.reader != nil {
			if piece, err := in.reader.Next(); err == nil {
				return in.opt.Filter.wrap(guarded(in.opt.Parents.wrap(piece), in.opt.Job), in.opt.Notes), nil
			} else if !errors.Is(err, io.EOF) {
				return nil, err
			}
		}
		err := in.advance()
		if errors.Is(err, io.EOF) {
			return nil, cmp.Or(in.opt.Filter.matches.endInput(), err)
		} else if err != nil {
			return nil, err
		}
	}
}

// Progress returns the bytes, files or rows read so far and in all. The total is 0 if unknown.
// It may be called from any goroutine.
func (in *Input) Progress() (done, total int64) {
	if in.stream != nil {
		return in.stream.Progress()
	}
	if in.progress != nil {
		return in.progress.Progress()
	}
	return in.read.Load(), in.size
}

// Close releases the input. It may be called while Next is blocked.
func (in *Input) Close() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	source := in.source
	in.source, in.closed = nil, true
	if source == nil {
		return nil
	}
	return source.Close()
}
