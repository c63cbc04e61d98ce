package pipeline

// This file reads arrays that are pickled or in .npy files: a dict of them, or a file for each.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/npy"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/pickle"
	"github.com/cellshift/cellshift/trace"
)

var (
	npyFormat    = newArrayFormat("npy", npy.SniffArray, ".npy")
	pickleFormat = newArrayFormat("pickle", pickle.Sniff, ".pkl", ".pickle")
)

// NoteOtherArrayFiles counts the files of a directory beside the chosen arrays.
const NoteOtherArrayFiles = "files of arrays left unread"

func newArrayFormat(name string, sniff func([]byte) bool, extensions ...string) *format {
	return &format{
		name: name, extensions: extensions, sniff: sniff, normalizes: true, isGeneric: true,
		open: openArrayFile, openDirectory: openArrayDirectory, checkMember: checkTopLevel,
	}
}

func openArrayDirectory(in *Input, d *Detection) (trace.Reader, error) {
	r, err := openArchive(newFileArchive(d.Files, nil), d.dir, in.opt.Arrays, in.opt.Notes)
	if err != nil {
		return nil, err
	}
	in.opt.Notes.Add(NoteOtherArrayFiles, len(d.Files)-r.CountArrays())
	return r, nil
}

// openArrayFile reads a dict or a tuple of arrays, or else X_NAME together with the y_NAME beside it.
func openArrayFile(f *file) (trace.Reader, error) {
	_, object, err := f.loadArray()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	if object != nil && object.Archive() != nil {
		return openArchive(object.Archive(), f.name, f.opt.Arrays, f.opt.Notes)
	}
	paths := listSiblings(f.name)
	arrays := f.opt.Arrays
	if arrays.X == "" || arrays.IfNeeded {
		if arrays, err = findSiblingLabels(f.name, listStems(paths)); err != nil {
			return nil, err
		}
	}
	return openArchive(newFileArchive(paths, map[string]*npy.Object{filepath.Clean(f.name): object}), f.name, arrays, f.opt.Notes)
}

func findSiblingLabels(path string, stems []string) (npz.Arrays, error) {
	stem, extension := splitArrayName(path)
	pairs := npz.PairByName(stems)
	if i := slices.IndexFunc(pairs, func(pair npz.Arrays) bool { return pair.X == stem }); i >= 0 {
		return pairs[i], nil
	}
	if i := slices.IndexFunc(pairs, func(pair npz.Arrays) bool { return pair.Y == stem }); i >= 0 {
		return npz.Arrays{}, fmt.Errorf("%s holds only labels; name %s%s as the input", path, pairs[i].X, extension)
	}
	return npz.Arrays{}, option.Errorf("%s is a pickle or a NumPy array, and no labels go with it; name the traces X_NAME%s and put "+
		"y_NAME%[2]s beside them, give both files' names without extensions to {npz-arrays}, or save X and y with numpy.savez",
		path, cmp.Or(extension, ".pkl"))
}

// splitArrayName splits a file's name before an extension such as .pkl or .npy.gz.
func splitArrayName(path string) (stem, extension string) {
	name := filepath.Base(path)
	stem = trimCompression(name)
	stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	return stem, name[len(stem):]
}

func listStems(paths []string) []string {
	stems := make([]string, len(paths))
	for i, path := range paths {
		stems[i], _ = splitArrayName(path)
	}
	return stems
}

// listSiblings returns the files in the directory of path that have its extension, compressed or not.
func listSiblings(path string) (paths []string) {
	dir, extension := filepath.Dir(path), filepath.Ext(trimCompression(path))
	entries, _ := os.ReadDir(dir) // a directory that can't be listed has no labels
	for _, entry := range entries {
		sibling := filepath.Join(dir, entry.Name())
		if sibling == filepath.Clean(path) {
			paths = slices.Insert(paths, 0, sibling) // so that its stem stands for it
		} else if filepath.Ext(trimCompression(sibling)) == extension {
			paths = append(paths, sibling)
		}
	}
	return paths
}

// newFileArchive returns an archive whose arrays are files, named by their stems. objects holds the pickles loaded so far, by path.
func newFileArchive(paths []string, objects map[string]*npy.Object) *npy.Archive {
	if objects == nil {
		objects = map[string]*npy.Object{}
	}
	stems := listStems(paths)
	return npy.NewArchive(stems, func(i int) (*npy.Array, error) {
		if objects[paths[i]] == nil {
			// The array keeps the file open, until it is garbage.
			f, err := openDecompressedFile(paths[i])
			if err != nil {
				return nil, err
			}
			array, object, err := f.loadArray()
			if object == nil {
				return array, err
			}
			objects[paths[i]] = object
		}
		return objects[paths[i]].Open(stems[i])
	})
}

// loadArray returns the array in a .npy file of numbers or text, or else the object in a pickle.
func (f *file) loadArray() (*npy.Array, *npy.Object, error) {
	info, err := f.raw.Stat()
	if err != nil {
		return nil, nil, err
	}
	if head, _ := f.head(); npy.SniffArray(head) { // a failed read fails again below
		stem, _ := splitArrayName(f.name)
		return npy.OpenFile(stem, f, info.Size())
	}
	content, err := f.randomAccess()
	if err != nil {
		return nil, nil, err
	}
	object, err := npy.LoadPickle(content, max(info.Size(), f.count.Load()))
	return nil, object, err
}

func openArchive(archive *npy.Archive, name string, arrays npz.Arrays, notes *trace.Notes) (*npz.Reader, error) {
	r, err := npz.NewArchiveReader(archive, name, arrays, notes)
	if errors.Is(err, npz.ErrWhichArrays) {
		return nil, option.Errorf("%w; choose with {npz-arrays}", err)
	}
	return r, err
}
