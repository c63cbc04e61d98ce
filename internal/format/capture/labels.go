package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/sheet"
)

// labelsFile labels the captures under the directory that it is in.
const labelsFile = "labels.csv"

// metadata is what is known of a capture beyond its content.
type metadata struct {
	label string
	day   uint32
}

// findLabelsFile returns the path of the labelsFile in dir, or "" if there is
// none. One in a subdirectory is an error, since ignoring it would mislabel captures.
func findLabelsFile(dir string, sources []source) (string, error) {
	subdirs := map[string]bool{".": true}
	for _, s := range sources {
		for subdir := filepath.Dir(s.id); !subdirs[subdir]; subdir = filepath.Dir(subdir) {
			subdirs[subdir] = true
		}
	}
	delete(subdirs, ".")
	for _, subdir := range append([]string{"."}, slices.Sorted(maps.Keys(subdirs))...) {
		entries, err := os.ReadDir(filepath.Join(dir, subdir))
		if err != nil {
			return "", err
		}
		index := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return strings.EqualFold(entry.Name(), labelsFile) })
		if index < 0 {
			continue
		}
		path := filepath.Join(dir, subdir, entries[index].Name())
		if subdir != "." {
			return "", fmt.Errorf("%s labels only its own directory; "+
				"read that directory, or list every capture in one such file at the top of %s", path, dir)
		}
		return path, nil
	}
	return "", nil
}

// assignLabels labels the captures from the CSV file opt.Labels or, with none, as labelByPaths does.
func assignLabels(sources []source, opt Options) (unlabeledCount int, err error) {
	switch {
	case opt.Labels == "":
		return labelByPaths(sources, opt.LabelFrom)
	case opt.LabelFrom != LabelSource{}:
		return 0, option.Errorf("{capture-labels} and {label-from} both give the labels; use one")
	}
	return 0, labelByFile(sources, opt.Labels, opt.Claims)
}

func labelByFile(sources []source, csvPath string, claims map[string]string) error {
	byPath, err := readLabels(csvPath)
	if err != nil {
		return fmt.Errorf("%s: %w", csvPath, err)
	}
	absoluteCSVPath := absolute(csvPath)
	if claims == nil {
		claims = map[string]string{}
	}
	for i := range sources {
		s := &sources[i]
		// The longest suffix of the path that is listed decides.
		full := absolute(s.path)
		name, found := full, false
		for more := true; more && !found; _, name, more = strings.Cut(name, "/") {
			if s.metadata, found = byPath[name]; !found {
				continue
			}
			row := absoluteCSVPath + ":" + name
			if claims[row] = cmp.Or(claims[row], s.path); claims[row] != s.path && absolute(claims[row]) != full {
				return fmt.Errorf("in %s, %s could be %s or %s; list more of each one's path", csvPath, name, claims[row], s.path)
			}
		}
		if !found {
			return fmt.Errorf("%s doesn't list %s; add it, with an empty label if it is background", csvPath, s.id)
		}
	}
	return nil
}

func absolute(path string) string {
	full, _ := filepath.Abs(path)
	return cmp.Or(full, path)
}

func readLabels(path string) (map[string]metadata, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	rows, err := sheet.NewReader(f)
	if err != nil {
		return nil, err
	}
	file, label, day := rows.Column("file", "path", "filename", "capture"), rows.Column("label", "keyword"), rows.Column("day")
	if file < 0 || label < 0 {
		return nil, errors.New(`the first line must name the columns "file" and "label"`)
	}
	byPath := map[string]metadata{}
	for {
		row, line, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return byPath, nil
		} else if err != nil {
			return nil, err
		}
		name := filepath.Clean(strings.ReplaceAll(sheet.Untext(row[file]), `\`, "/"))
		t := metadata{label: sheet.Untext(row[label])}
		if !utf8.ValidString(name + t.label) {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", line)
		}
		if day >= 0 {
			if t.day, err = sheet.Day(row[day]); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
		}
		if earlier, twice := byPath[name]; twice && earlier != t {
			return nil, fmt.Errorf("line %d lists %s again, differently", line, name)
		}
		byPath[name] = t
	}
}
