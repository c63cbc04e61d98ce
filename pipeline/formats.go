package pipeline

import (
	"fmt"
	"io"
	"strings"

	"github.com/cellshift/cellshift/internal/format/gwf"
	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// A format is one way of storing traces in a file. To be read, it needs a name, sniff and open.
type format struct {
	name       string   // as --from and --to spell it
	extensions []string // in lower case; they decide for an output, and for an input that no sniff accepts
	// sniff reports whether a file that starts with head, decompressed, is in this format.
	sniff func(head []byte) bool
	// confirm, if set, must also accept the file.
	confirm func(f *file) bool

	open func(f *file) (trace.Reader, error)
	// normalizes is set if the readers give each trace an id and check it. Otherwise Input does, on one core.
	normalizes bool
	// openDirectory reads several files as one set. If it is nil, each has to be named as an input.
	openDirectory func(in *Input, d *Detection) (trace.Reader, error)
	// checkMember, if set, says why openDirectory can't read the file at this path, which is relative to the directory.
	checkMember func(path string) error
	// isGeneric marks a container that other data is kept in too. It is skipped in a directory that has another format.
	isGeneric bool

	create func(w io.Writer, name string, opt WriteOptions) trace.Writer
	// createFile stands in for create where the writer must go back in its file.
	createFile func(f *output.File, opt WriteOptions) (trace.Writer, error)
	layout     *tracedir.Layout // set if each trace is a file
	// holdsLoads marks a format made for classifiers and simulators, whose traces start at their first request by default.
	holdsLoads bool
}

var jsonlFormat = &format{
	name: "jsonl", extensions: []string{".jsonl", ".jsonl.zst"}, sniff: jsonl.Sniff, normalizes: true,
	open: func(f *file) (trace.Reader, error) { return jsonl.NewReader(f, f.name), nil },
	create: func(w io.Writer, name string, _ WriteOptions) trace.Writer {
		if hasExtension(name, ".zst") {
			return jsonl.NewZstdWriter(w)
		}
		return jsonl.NewWriter(w)
	},
}

var gwfFormat = &format{
	name: "gwf", sniff: gwf.Sniff, normalizes: true,
	open: func(f *file) (trace.Reader, error) { return gwf.NewReader(f, f.name, f.opt.Notes), nil },
}

// featureFormat stands for every file of features. It has no reader, as such a file holds no traces.
var featureFormat = &format{name: "features", extensions: []string{".svm", ".csv"}, sniff: npzFormat.sniff, confirm: holdsFeatureArrays}

// formats lists the formats in the order that their sniffs are tried.
var formats = []*format{
	shardFormat, captureFormat, gtt23Format, featureFormat, npzFormat, npyFormat, pickleFormat,
	gwfFormat, jsonlFormat, wangFormat, maybenotFormat,
}

func (f *format) isReadable() bool { return f.open != nil }

func (f *format) isWritable() bool { return f.create != nil || f.createFile != nil || f.layout != nil }

func listFormatNames(matches func(*format) bool) (names []string) {
	for _, f := range formats {
		if matches(f) {
			names = append(names, f.name)
		}
	}
	return names
}

// FormatNames lists the names that ReadOptions.Format takes.
func FormatNames() []string { return listFormatNames((*format).isReadable) }

// OutputFormatNames lists the names that WriteOptions.Format takes.
func OutputFormatNames() []string { return listFormatNames((*format).isWritable) }

// Ending returns the extension of an output in the named format, or in shards if
// the name is empty. It is empty for a format that is a directory.
func Ending(named string) string {
	format, _ := chooseFormat(named, shard.Ext)
	if format == nil || len(format.extensions) == 0 {
		return ""
	}
	return format.extensions[0]
}

// chooseFormat returns the format that the user named, or else the one that
// the extension of path implies, or else nil.
func chooseFormat(named, path string) (*format, error) {
	for _, f := range formats {
		if strings.EqualFold(named, f.name) && f.isReadable() || named == "" && hasExtension(path, f.extensions...) {
			return f, nil
		}
	}
	if named != "" {
		return nil, fmt.Errorf("unknown format %q; use one of %s", named, strings.Join(FormatNames(), ", "))
	}
	return nil, nil
}

func hasExtension(path string, extensions ...string) bool {
	for _, extension := range extensions {
		if len(path) >= len(extension) && strings.EqualFold(path[len(path)-len(extension):], extension) {
			return true
		}
	}
	return false
}
