package pipeline

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/option"
)

// NoteOtherFormat counts what a directory holds beside the format that was named.
const NoteOtherFormat = "files of traces skipped for being in another format"

// An inventory sorts the visible files under a directory by format.
type inventory struct {
	files map[*format][]string
	// undecided files are named like traces, but are blank or start with no cell.
	undecided  []string
	otherFiles []string
	// layouts has the format of the files that are named like traces, once one with that key has been sniffed.
	layouts map[layoutKey]*format
}

type layoutKey struct{ dir, extension string }

func detectDirectory(dir string, opt ReadOptions) (*Detection, error) {
	named, err := chooseFormat(opt.Format, "")
	if err != nil {
		return nil, err
	}
	inv := inventory{files: map[*format][]string{}, layouts: map[layoutKey]*format{}}
	if err := walkVisible(dir, inv.add); err != nil {
		return nil, err
	}
	format := cmp.Or(named, inv.selectFormat())
	if format.layout != nil {
		inv.files[format] = append(inv.files[format], inv.undecided...)
	}
	d := &Detection{Format: format.name, format: format, dir: dir, skippedCount: len(inv.otherFiles)}
	inv.fill(d, named != nil)

	example := inv.findExample()
	if example == "" || format.openDirectory != nil && (len(d.Files) > 0 || d.unreadErr != nil) {
		return d, nil
	}
	sought := "shards, captures, arrays, or files named SITE-INSTANCE"
	if named != nil {
		sought = "set of " + named.name + " files that can be read as one"
	}
	return nil, fmt.Errorf("%s holds no %s; name what to read in it, such as %s", dir, sought, example)
}

func (inv *inventory) add(path string, isRegular bool) {
	dir, name := filepath.Split(path)
	stem, extension := tracedir.SplitExtension(name)
	key, isNamed := layoutKey{dir, extension}, tracedir.IsTraceStem(stem)

	// In a format that is read by the directory, a damaged file must not be skipped.
	format, _ := chooseFormat("", name)
	if format == nil || format.openDirectory == nil {
		format = nil
		if isNamed {
			format = inv.layouts[key]
		}
		if format == nil && isRegular {
			format, _ = detectFile(path, ReadOptions{}, (*file).sniffFormat) // what can't be read has no format
		}
	}
	isLayout := format != nil && format.layout != nil
	switch {
	case format == nil && isNamed:
		inv.undecided = append(inv.undecided, path)
	case format == nil || !format.isReadable() || isLayout && !endsWithDigit(stem): // any table of two numbers sniffs as Wang's
		inv.otherFiles = append(inv.otherFiles, path)
	default:
		inv.files[format] = append(inv.files[format], path)
		if isLayout && isNamed {
			inv.layouts[key] = format
		}
	}
}

func endsWithDigit(name string) bool { return strings.TrimRight(name, "0123456789") != name }

// selectFormat returns the format to read. If there is another, the directory is refused, so it matters only to the error.
func (inv *inventory) selectFormat() *format {
	var generic *format
	for _, f := range formats {
		switch {
		case len(inv.files[f]) == 0 || f.openDirectory == nil:
		case !f.isGeneric:
			return f
		default:
			generic = f
		}
	}
	switch {
	case generic != nil:
		return generic
	case len(inv.undecided) > 0 && len(inv.files) == 0:
		return wangFormat // whose reader names the file and the line
	}
	return shardFormat
}

// fill lists d's files. Naming the format chooses among formats, but excuses no file of that format.
func (inv *inventory) fill(d *Detection, isNamed bool) {
	for _, path := range inv.files[d.format] {
		var err error
		if d.format.checkMember != nil {
			relative, _ := filepath.Rel(d.dir, path) // path was joined to it
			err = d.format.checkMember(relative)
		}
		if err == nil {
			d.Files = append(d.Files, path)
			continue
		}
		d.Unread = append(d.Unread, path)
		d.unreadErr = cmp.Or(d.unreadErr, fmt.Errorf("%s has the traces in %s, which would be left unread: %w", d.dir, path, err))
	}
	for _, f := range formats {
		paths := inv.files[f]
		switch {
		case f == d.format || len(paths) == 0:
		case f.isGeneric && !d.format.isGeneric:
			d.skippedCount += len(paths)
		default:
			d.Unread = append(d.Unread, paths...)
			if !isNamed && len(d.Files) > 0 && d.unreadErr == nil {
				d.unreadErr = option.Errorf("%s holds %s files, but also the traces in %s, which would be left unread; "+
					"move those out, or choose a format with {from}", d.dir, d.Format, paths[0])
			}
		}
	}
}

// findExample returns the file that most likely holds traces, or "" if there is no file.
func (inv *inventory) findExample() string {
	for _, f := range formats {
		if paths := inv.files[f]; len(paths) > 0 {
			return paths[0]
		}
	}
	if paths := slices.Concat(inv.undecided, inv.otherFiles); len(paths) > 0 {
		return paths[0]
	}
	return ""
}

// walkVisible visits the files under dir that aren't hidden, in the order of their names
// within each directory. It follows links, and enters each directory once.
func walkVisible(dir string, visit func(path string, isRegular bool)) error {
	entered := map[string]bool{}
	for queue := []string{dir}; len(queue) > 0; queue = queue[1:] {
		target, err := filepath.EvalSymlinks(queue[0])
		if err != nil || entered[target] {
			continue
		}
		entered[target] = true
		entries, err := os.ReadDir(queue[0])
		if err != nil && filepath.Base(queue[0]) != "lost+found" {
			return err
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), ".") {
				continue
			}
			path := filepath.Join(queue[0], entry.Name())
			if mode := resolveMode(path, entry); mode.IsDir() {
				queue = append(queue, path)
			} else {
				visit(path, mode.IsRegular())
			}
		}
	}
	return nil
}

// resolveMode returns the type of an entry, or of what it links to.
func resolveMode(path string, entry fs.DirEntry) fs.FileMode {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.Type()
	}
	info, err := os.Stat(path)
	if err != nil {
		return fs.ModeSymlink
	}
	return info.Mode()
}
