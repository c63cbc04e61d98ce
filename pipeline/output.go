package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// WriteOptions adjusts Create. The zero value is the default.
type WriteOptions struct {
	Format string      // one of FormatNames; empty to go by the extension
	Job    *output.Job // says what may be replaced; nil for nothing
	Notes  *trace.Notes
	Stream StreamOptions
	NPZ    npz.Options
}

// An Output is a trace.Writer whose file or directory appears only on Close.
type Output interface {
	trace.Writer
	// Abort removes what was written. After Close it does nothing, so it can be deferred.
	Abort()
}

// Create starts the output that name stands for. A name with no extension is a
// directory of shards.
func Create(name string, opt WriteOptions) (Output, error) {
	if name != Stdio && !IsStream(name) {
		if err := opt.Job.CheckApart(name); err != nil {
			return nil, err
		}
	}
	live, err := createLive(name, opt)
	if err != nil {
		return nil, err
	}
	if live != nil {
		return markLive(live, name, opt.Job)
	}
	format, err := chooseFormat(opt.Format, name)
	switch {
	case err != nil:
		return nil, err
	case format == featureFormat:
		return nil, fmt.Errorf("%s: this extension is for features, which the command features writes; for traces use %s",
			name, listOutputExtensions())
	case format != nil && !format.isWritable():
		return nil, fmt.Errorf("%s: %s can only be read; write one of %s", name, format.name, strings.Join(OutputFormatNames(), ", "))
	case format != nil && format.layout != nil:
		return createTraceDir(name, format, opt)
	case name == Stdio && format != nil && format.create == nil:
		return nil, fmt.Errorf("%s can't be written to standard output; name a file", format.name)
	case hasExtension(name, ".age"):
		return nil, fmt.Errorf("%s: only the daemon seals shards; write a *%s, and encrypt that with age", name, shard.Ext)
	case name == Stdio:
		if format == nil {
			format = jsonlFormat
		}
		return stdout{format.create(os.Stdout, name, opt)}, nil
	case (format == nil || format == shardFormat) && isDirectoryName(name):
		return createShardDir(name, opt)
	case format == nil || hasExtension(name, shard.OpenExt):
		return nil, option.Errorf("%s: can't tell the format from this extension; "+
			"use %s, {to}, or a / at the end for a directory of shards", name, listOutputExtensions())
	}
	f, err := opt.Job.Create(name)
	if err != nil {
		return nil, err
	}
	if format.createFile == nil {
		return fileOutput{format.create(f, name, opt), f}, nil
	}
	w, err := format.createFile(f, opt)
	if err != nil {
		f.Abort()
		return nil, err
	}
	return fileOutput{w, f}, nil
}

// markLive gives a worker's directory, which grows in place, its provenance.
func markLive(live Output, name string, job *output.Job) (Output, error) {
	if name == Stdio || IsStream(name) {
		return live, nil
	}
	if err := job.MarkRecording(name); err != nil {
		live.Abort()
		return nil, err
	}
	return live, nil
}

func isDirectoryName(name string) bool {
	info, err := os.Stat(name)
	return filepath.Ext(name) == "" || err == nil && info.IsDir()
}

func listOutputExtensions() string {
	var extensions []string
	for _, f := range formats {
		if f.isWritable() && len(f.extensions) > 0 {
			extensions = append(extensions, f.extensions[0])
		}
	}
	return strings.Join(extensions, ", ")
}

type stdout struct{ trace.Writer }

func (stdout) Abort() {}

type fileOutput struct {
	trace.Writer
	file *output.File
}

func (o fileOutput) Close() error {
	if err := o.Writer.Close(); err != nil {
		return err
	}
	return o.file.Commit()
}

func (o fileOutput) Abort() { o.file.Abort() }

// shardSize is the size at which a directory's next shard begins.
const shardSize = 256 << 20

// A shardDirOutput is a directory of shards that appears whole or not at all. One
// that must grow in place and outlast a crash is a sink.Shards.
type shardDirOutput struct {
	job     *output.Job
	dir     *output.Dir
	parts   int
	file    *output.File // nil between shards
	current *shard.Writer
}

func createShardDir(name string, opt WriteOptions) (Output, error) {
	dir, err := opt.Job.CreateDir(name, output.Traces)
	if err != nil {
		return nil, err
	}
	return &shardDirOutput{job: opt.Job, dir: dir}, nil
}

func (o *shardDirOutput) Encode(traces []trace.Trace) (trace.Commit, error) {
	return shard.Encode(traces, o.append), nil
}

func (o *shardDirOutput) append(blocks shard.Blocks) error {
	if o.file == nil {
		if err := o.begin(); err != nil {
			return err
		}
	}
	if err := o.current.Append(blocks); err != nil {
		return err
	}
	if o.current.Mark().Offset < shardSize {
		return nil
	}
	return o.finish()
}

func (o *shardDirOutput) begin() error {
	o.parts++
	file, err := o.job.Create(filepath.Join(o.dir.Path, fmt.Sprintf("part-%06d%s", o.parts, shard.Ext)))
	if err != nil {
		return err
	}
	o.file, o.current = file, shard.NewWriter(file)
	return nil
}

func (o *shardDirOutput) finish() error {
	if err := o.current.Close(); err != nil {
		return err
	}
	if err := o.file.Commit(); err != nil {
		return err
	}
	o.file, o.current = nil, nil
	return nil
}

func (o *shardDirOutput) Close() error {
	// A directory of no traces still has a shard, which says so.
	if o.parts == 0 {
		if err := o.begin(); err != nil {
			return err
		}
	}
	if o.file != nil {
		if err := o.finish(); err != nil {
			return err
		}
	}
	return o.dir.Commit()
}

func (o *shardDirOutput) Abort() {
	if o.file != nil {
		o.file.Abort()
	}
	o.dir.Abort()
}
