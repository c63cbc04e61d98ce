package tracedir

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// IsBackground reports whether the files under a directory of that name have no label.
func IsBackground(dirName string) bool {
	return strings.EqualFold(dirName, "background") || strings.EqualFold(dirName, "unmonitored")
}

// labelFromName is the value of labelFrom that selects the files' names.
const labelFromName = "name"

// List labels paths, which are the trace files under dir, and sorts them in numeric order of label, then
// instance, with the unmonitored last. labelFrom is "name", or the level of the directory that is
// the label, where dir's is 0. If it is empty, a layout with more than one reading is an error.
func List(dir string, paths []string, labelFrom string, notes *trace.Notes) ([]File, error) {
	files, err := parsePaths(dir, paths)
	if err != nil {
		return nil, err
	}
	if err := assignLabels(dir, files, labelFrom); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	files = sortFiles(files)
	assignGroupOrigins(files)
	return files, restoreMetadata(files, notes)
}

func parsePaths(dir string, paths []string) ([]File, error) {
	files := make([]File, len(paths))
	for i, path := range paths {
		relative, err := filepath.Rel(dir, path)
		if err != nil {
			return nil, err
		}
		parent, name := filepath.Split(relative)
		f := &files[i]
		*f = parseName(name)
		f.Path = path
		if parent == "" {
			continue
		}
		f.dirs = strings.Split(strings.TrimSuffix(parent, "/"), "/")
		f.ID, f.instance = parent+f.ID, f.ID
		if f.set != "" {
			f.set = parent + f.set
		}
	}
	return files, nil
}

// assignLabels replaces the labels that the files' names give by those that labelFrom selects.
func assignLabels(dir string, files []File, labelFrom string) (err error) {
	var foreground []*File
	for i := range files {
		if f := &files[i]; slices.ContainsFunc(f.dirs, IsBackground) {
			f.Label = ""
		} else {
			foreground = append(foreground, f)
		}
	}
	if labelFrom == "" {
		if labelFrom, err = findLabelSource(foreground); err != nil {
			return err
		}
	}
	level, _ := strconv.Atoi(labelFrom)
	root, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	for _, f := range foreground {
		switch {
		case labelFrom != labelFromName && level == 0:
			f.Label = filepath.Base(root)
		case labelFrom != labelFromName && level <= len(f.dirs):
			f.Label = unescape(f.dirs[level-1])
		case len(f.dirs) > 0 && labelFrom != labelFromName:
			return option.Errorf("{label-from} %d selects no directory of %s", level, f.ID)
		case !f.isNamed:
			return option.Errorf("%s is not named SITE-INSTANCE or by a number; "+
				"rename it, or label it by a directory with {label-from}", f.ID)
		}
	}
	return nil
}

// findLabelSource returns the one value of labelFrom that fits the files.
func findLabelSource(files []*File) (string, error) {
	var nested []*File
	var nameLabels, parents []string
	hasTopLevelLabels := false
	for _, f := range files {
		if len(f.dirs) == 0 {
			hasTopLevelLabels = hasTopLevelLabels || f.Label != ""
			continue
		}
		nested, nameLabels, parents = append(nested, f), append(nameLabels, f.Label), append(parents, f.dirs[len(f.dirs)-1])
	}
	if len(nested) == 0 {
		return labelFromName, nil
	}

	first := nested[0]
	level := len(first.dirs)
	areSiblings := !slices.ContainsFunc(nested, func(f *File) bool { return !slices.Equal(f.dirs[:len(f.dirs)-1], first.dirs[:level-1]) })
	areNumbered := !slices.ContainsFunc(parents, func(name string) bool { return !isNumber(name) })
	switch {
	case !areSiblings, hasTopLevelLabels && !areNumbered:
	case isConstant(nameLabels), IsSamePartition(nameLabels, parents):
		return strconv.Itoa(level), nil
	case isConstant(parents) && !hasTopLevelLabels:
		return labelFromName, nil
	}
	return "", option.Errorf("a file such as %s can be labelled by its name or by a directory; set {label-from} to name, "+
		"or to the directory's level (%d for %q), or name one subdirectory as the input", first.ID, level, first.dirs[level-1])
}

func isConstant(labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool { return label != labels[0] })
}

// IsSamePartition reports whether the labels a and b put the same indexes in one class.
func IsSamePartition(a, b []string) bool {
	aToB, bToA := map[string]string{}, map[string]string{}
	for i := range a {
		aToB[a[i]], bToA[b[i]] = b[i], a[i]
	}
	for i := range a {
		if aToB[a[i]] != b[i] || bToA[b[i]] != a[i] {
			return false
		}
	}
	return true
}

func sortFiles(files []File) []File {
	byLabel := map[string][]File{}
	for _, f := range files {
		byLabel[f.Label] = append(byLabel[f.Label], f)
	}
	sorted := files[:0]
	for _, label := range slices.SortedFunc(maps.Keys(byLabel), trace.CompareLabels) {
		slices.SortFunc(byLabel[label], func(a, b File) int {
			if order := compareInstances(a.instance, b.instance); order != 0 {
				return order
			}
			return strings.Compare(a.Path, b.Path)
		})
		sorted = append(sorted, byLabel[label]...)
	}
	return sorted
}

func compareInstances(a, b string) (order int) {
	for order == 0 && (a != "" || b != "") {
		var x, y string
		x, a = cutField(a)
		y, b = cutField(b)
		order = trace.CompareLabels(x, y)
	}
	return order
}

func cutField(name string) (field, rest string) {
	if i := strings.IndexAny(name, "-_"); i >= 0 {
		return name[:i], name[i+1:]
	}
	return name, ""
}

// assignGroupOrigins gives files the groups that their names declare.
func assignGroupOrigins(files []File) {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = cmp.Or(f.set, f.ID)
	}
	origins := identity.GroupOrigins(names)
	for i, name := range names {
		files[i].origin = origins[name]
	}
}
