package provenance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/internal/walk"
)

// ManifestName names the file that says how a directory was made, and lists its files.
const ManifestName = ".cellshift-provenance"

// A heading is a manifest's first line.
type heading struct {
	Format int    `json:"cellshift"`
	Kind   string `json:"kind"`
	Record
}

// An entry is each further line.
type entry struct {
	File string `json:"file"`
	sum
	// Modified stands in for the checksum of a key, which would give away some of its bits.
	Modified int64 `json:"modified,omitempty"`
}

func entryOf(dir, name string) (entry, error) {
	e := entry{File: text.Printable(name)}
	// O_NONBLOCK means nothing to a regular file, but spares four system calls in opening it.
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return e, err
	}
	defer f.Close()
	if !isKey(name) {
		e.sum, err = sumOf(whole(f))
		return e, err
	}
	info, err := f.Stat()
	if err != nil {
		return e, err
	}
	e.Bytes, e.Modified = info.Size(), info.ModTime().UnixNano()
	return e, nil
}

func isKey(name string) bool { return filepath.Ext(name) == ".key" }

func (s *Sums) entry(dir, name string) (entry, error) {
	content, known := s.get(filepath.Join(dir, name))
	if !known || isKey(name) {
		return entryOf(dir, name)
	}
	return entry{File: text.Printable(name), sum: content}, nil
}

// Heading returns a manifest that lists no file, for a directory that only grows.
func Heading(kind string, r Record) []byte {
	return append(marshal(heading{format, kind, r.Bounded()}), '\n')
}

// Manifest returns what to store as ManifestName in dir, which is otherwise
// complete. It reads only the files that known lacks.
func Manifest(dir, kind string, r Record, known *Sums) ([]byte, error) {
	names, err := list(dir)
	if err != nil {
		return nil, err
	}
	lines := make([][]byte, len(names))
	err = inParallel(len(names), func(i int) error {
		e, err := known.entry(dir, names[i])
		lines[i] = append(marshal(e), '\n')
		return err
	})
	return append(Heading(kind, r), bytes.Join(lines, nil)...), err
}

// IsDesktopMetadata reports whether name is that of a file which macOS, Windows or KDE adds to any directory that it shows or copies.
func IsDesktopMetadata(name string) bool {
	return strings.HasPrefix(name, "._") || slices.Contains([]string{".DS_Store", "Thumbs.db", "desktop.ini", ".directory"}, name)
}

// list names the files under dir, relative to dir and in order, without desktop metadata.
func list(dir string) (names []string, err error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, e := range found {
		if !e.IsDir() {
			if !IsDesktopMetadata(e.Name()) {
				names = append(names, e.Name())
			}
			continue
		}
		inner, err := list(filepath.Join(dir, e.Name()))
		if err != nil {
			return nil, err
		}
		for _, name := range inner {
			names = append(names, filepath.Join(e.Name(), name))
		}
	}
	return names, nil
}

// inParallel calls do for each number below n, and returns the error of the lowest that failed.
func inParallel(n int, do func(i int) error) error {
	return walk.Steps(n, func() func(int) error { return do })
}

// readDirRecord returns nil for a directory with no manifest.
func readDirRecord(dir string) *Record {
	var h heading
	if readFirst(filepath.Join(dir, ManifestName), &h) != nil {
		return nil
	}
	return &h.Record
}

// KindOf returns the kind that dir's manifest gives, or "" if it has none.
func KindOf(dir string) string {
	var h heading
	_ = readFirst(filepath.Join(dir, ManifestName), &h)
	return h.Kind
}

// entries holds the lines of a manifest, each under its start, which names its file.
// Most callers need few of them, so they are parsed only when asked for.
type entries map[string]string

// startOf returns what a manifest's line has before the size of its file.
func startOf(line string) (start string, found bool) {
	start, _, found = strings.Cut(line, `,"bytes":`) // within a name, the quotes would be escaped
	return start, found
}

// readEntries returns none for a directory with no manifest.
func readEntries(dir string) entries {
	path := filepath.Join(dir, ManifestName)
	if !IsStamp(path) {
		return nil
	}
	manifest, _ := os.ReadFile(path) // what can't be read vouches for nothing
	_, lines, _ := strings.Cut(string(manifest), "\n")
	listed := make(entries, strings.Count(lines, "\n"))
	for line := range strings.Lines(lines) {
		if start, found := startOf(line); found {
			listed[start] = line
		}
	}
	return listed
}

// formatEntryKey returns the key in entries of the file with this name.
func formatEntryKey(name string) string {
	start, _ := startOf(string(marshal(entry{File: text.Printable(name)})))
	return start
}

// check compares a file of dir with its line.
func (listed entries) check(dir, name string) error {
	var expected entry
	if json.Unmarshal([]byte(listed[formatEntryKey(name)]), &expected) != nil {
		return ErrUnknown
	}
	found, err := entryOf(dir, name)
	if err == nil && found != expected {
		return ErrChanged
	}
	return err
}

// CheckFile returns nil if the regular file at path is as cellshift wrote it,
// by its own stamp or its directory's manifest. It reads all of the file.
func CheckFile(path string) error {
	err := checkStamp(path)
	if errors.Is(err, ErrUnknown) {
		dir, name := filepath.Split(path)
		return readEntries(dir).check(dir, name)
	}
	return err
}

// CheckDir returns nil if every byte under dir is as cellshift wrote it
// there. Otherwise the error names the first file that isn't.
func CheckDir(dir string) error {
	names, err := list(dir)
	if err != nil {
		return err
	}
	listed := readEntries(dir)
	return inParallel(len(names), func(i int) error {
		if err := checkMember(dir, names[i], listed); err != nil {
			return fmt.Errorf("%s in it %w", names[i], err)
		}
		return nil
	})
}

func checkMember(dir, name string, listed entries) error {
	path := filepath.Join(dir, name)
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return fmt.Errorf("can't be read: %w", err)
	case !info.Mode().IsRegular():
		return ErrUnknown
	case info.Size() == 0:
		return nil
	case filepath.Base(name) == ManifestName && IsStamp(path):
		return nil
	}

	err = listed.check(dir, name)
	if errors.Is(err, ErrChanged) && checkStamp(path) == nil {
		return nil // a later command wrote this one again
	}
	return err
}

// ErrMissing reports a file that a manifest lists, but that its directory lacks.
var ErrMissing = errors.New("is missing, though cellshift wrote it")

// FindChange returns nil if the file or directory at path, which has a Record, is still as its command made it. Otherwise
// the error names a file, and is ErrMissing, ErrChanged or, if files were only added, ErrUnknown. It reads
// every file, unless the directory has one named index, against which the caller has checked the others.
func FindChange(path, index string) error {
	if KindOf(path) == "" {
		if checkStamp(path) != nil {
			return fmt.Errorf("%s %w", path, ErrChanged)
		}
		return nil
	}
	listed := readEntries(path)
	if len(listed) == 0 {
		return nil // a directory that grows lists no file
	}
	names, err := list(path)
	if err != nil {
		return err
	}
	var present []string
	var addedErr error
	missing := maps.Clone(listed)
	for _, name := range names {
		if key := formatEntryKey(name); listed[key] != "" {
			present = append(present, name)
			delete(missing, key)
		} else if addedErr == nil && name != ManifestName {
			addedErr = fmt.Errorf("%s %w", filepath.Join(path, name), ErrUnknown)
		}
	}
	if len(missing) > 0 {
		var e entry
		_ = json.Unmarshal([]byte(missing[slices.Min(slices.Collect(maps.Keys(missing)))]), &e) // a damaged line names no file
		return fmt.Errorf("%s %w", filepath.Join(path, e.File), ErrMissing)
	}
	if slices.Contains(present, index) {
		present = []string{index}
	}
	changedErr := inParallel(len(present), func(i int) error {
		if err := listed.check(path, present[i]); err != nil {
			return fmt.Errorf("%s %w", filepath.Join(path, present[i]), err)
		}
		return nil
	})
	return cmp.Or(changedErr, addedErr)
}
