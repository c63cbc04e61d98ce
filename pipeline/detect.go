package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/format/lines"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/option"
)

// A Detection says what an input holds.
type Detection struct {
	// Format is one of FormatNames, or "features".
	Format string
	// Files are the ones to read: the input itself, or those in a directory.
	Files []string
	// Unread are the other files of traces in a directory. Open refuses it, unless
	// ReadOptions.Format is set and they are all in other formats.
	Unread []string

	format       *format
	dir          string // empty for a file
	unreadErr    error  // why Open refuses
	skippedCount int    // of the visible files that hold no traces
}

// DetectFormat finds the format of a file or directory, as every command does.
// It doesn't read from a pipe, whose format only its name or opt can then tell.
func DetectFormat(path string, opt ReadOptions) (*Detection, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: no such file or directory", path)
	} else if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return detectDirectory(path, opt)
	}
	var format *format
	if info.Mode().IsRegular() {
		format, err = detectFile(path, opt, (*file).detectFormat)
	} else if format, err = chooseFormat(opt.Format, path); format == nil && err == nil {
		err = newUnknownFormatError(path)
	}
	if err != nil {
		return nil, err
	}
	return &Detection{Format: format.name, Files: []string{path}, format: format}, nil
}

// HoldsFeatures reports whether s is a file of features, and not of traces or captures.
func (s Source) HoldsFeatures() bool {
	if info, err := os.Stat(s.Name); err != nil || info.IsDir() || s.Name == Stdio {
		return false
	}
	d, err := DetectFormat(s.Name, s.Options)
	return err == nil && d.format == featureFormat
}

func detectFile(path string, opt ReadOptions, detect func(*file) (*format, error)) (*format, error) {
	f, err := openFile(path, opt, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	defer f.raw.Close()
	return detect(f)
}

// sniffFormat returns the format that the content has, or nil. It leaves f decompressing.
func (f *file) sniffFormat() (*format, error) {
	if err := f.decompress(); err != nil {
		return nil, err
	}
	head, err := f.head()
	if err != nil {
		return nil, err
	}
	for _, format := range formats {
		if format.sniff(head) && (format.confirm == nil || format.confirm(f)) {
			return format, nil
		}
	}
	return nil, nil
}

// detectFormat goes by ReadOptions.Format, the content, the extension and the format of the job's
// first input, in that order. It leaves f ready for the format's reader.
func (f *file) detectFormat() (*format, error) {
	byName, err := chooseFormat(f.opt.Format, f.name)
	if err != nil || byName == shardFormat { // a shard's reader decompresses, and reports damage with its offset
		return byName, err
	}
	byContent, err := f.sniffFormat()
	if err != nil {
		return nil, err
	}
	if byName == nil {
		byName, _ = chooseFormat("", trimCompression(f.name))
	}
	head, _ := f.head() // sniffFormat has read it
	description, text := describeUnsupported(head), bytes.TrimSpace(lines.Clean(bytes.Clone(head)))
	// A CSV file of features has a column named label.
	if byName == nil && f.opt.fallback == "" || byName == featureFormat && !bytes.Contains(bytes.ToLower(text), []byte("label")) {
		byName = cmp.Or(findLayoutByName(f.name, text), byName)
	}
	switch {
	case byContent != nil && f.opt.Format == "":
		return byContent, nil
	case byContent == nil && description != "" && (byName != npzFormat || !bytes.HasPrefix(head, []byte(zipMagic))):
		return nil, fmt.Errorf("%s is %s", f.name, description)
	case byName == featureFormat && f.isCompressed:
		return nil, fmt.Errorf("%s: a file of features is not read compressed; decompress it first", f.name)
	case byName != nil:
		return byName, nil
	case f.opt.fallback != "":
		return chooseFormat(f.opt.fallback, "")
	case len(text) == 0 || text[0] == '{' || f.raw == os.Stdin && !bytes.Contains(text, []byte{0}):
		return jsonlFormat, nil
	}
	return nil, newUnknownFormatError(f.name)
}

// findLayoutByName returns the format of a file that is named like a trace but doesn't
// start with a cell, so that its reader reports the line. It returns nil for any other name.
func findLayoutByName(path string, text []byte) *format {
	stem, _ := tracedir.SplitExtension(filepath.Base(path))
	if !tracedir.IsTraceStem(stem) || bytes.HasPrefix(text, []byte("{")) {
		return nil
	}
	for line := range bytes.Lines(text) {
		for _, f := range formats {
			if f.layout != nil && f.sniff(line) {
				return f
			}
		}
	}
	return wangFormat
}

func newUnknownFormatError(name string) error {
	return option.Errorf("%s: not a known format of traces; if it is one, name it with {from} (%s)",
		name, strings.Join(FormatNames(), ", "))
}

const (
	zipMagic   = "PK\x03\x04"
	unpackHint = "; unpack it, and name the file or directory that holds the traces"
	exportHint = "; export the traces as JSON lines, or with numpy.savez"
)

// unsupportedTypes are the other files that data sets are published as.
var unsupportedTypes = []struct {
	offset             int
	magic, description string
}{
	{0, zipMagic, "a zip archive" + unpackHint + ". If torch.save wrote it, use numpy.savez"},
	{0, "PK\x05\x06", "an empty zip archive"},
	{257, "ustar", "a tar archive" + unpackHint},
	{0, "7z\xbc\xaf\x27\x1c", "a 7z archive" + unpackHint},
	{0, "Rar!\x1a\x07", "a RAR archive" + unpackHint},
	{0, "\x04\x22\x4d\x18", "compressed with LZ4; decompress it first"},
	{0, "SQLite format 3\x00", "an SQLite database" + exportHint},
	{0, "MATLAB ", "a MATLAB file" + exportHint},
	{0, "version https://git-lfs.", "a Git LFS pointer; fetch its content with git lfs pull"},
}

// describeUnsupported returns the type of a file that starts with head and the next step, or "".
func describeUnsupported(head []byte) string {
	for _, t := range unsupportedTypes {
		if len(head) > t.offset && bytes.HasPrefix(head[t.offset:], []byte(t.magic)) && (t.offset == 0 || head[t.offset-1] == 0) {
			return t.description
		}
	}
	return ""
}
