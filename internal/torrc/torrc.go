// Package torrc reads tor's settings, and takes the patch's options out of a
// torrc, since a tor without the patch exits if it reads one of them.
package torrc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A marker is the prefix with which cellshift has commented a line out.
type marker string

const (
	active marker = ""
	moved  marker = "#cellshift-moved-to-/etc/cellshift# "

	// Earlier releases wrote these.
	paused marker = "#cellshift-paused# " // until the patched tor was back, so the line still counts
	undone marker = "#cellshift-undone# "
)

// maxIncludes is tor's own limit on the depth of %include.
const maxIncludes = 31

// An Option is one setting.
type Option struct {
	Name  string // in lower case, after any + or /
	Clear bool   // it is written /Name, which resets the option
	Value string

	marker marker
	lines  []string // as in the file, without the marker
}

func (o Option) isInEffect() bool { return o.marker == active || o.marker == paused }

// text returns the option's lines as tor sees them after it has read a file.
func (o Option) text() string {
	text := strings.NewReplacer("\r", "", "\ufeff", "").Replace(strings.Join(o.lines, ""))
	return strings.TrimSuffix(text, "\n") + "\n"
}

// Read returns the options of a file and of all that it includes, in tor's order, also
// those that cellshift has commented out. With an error it still returns those that it could read.
func Read(path string) ([]Option, error) { return read(path, 0, true) }

// Flatten returns the text of a file's options, with each %include replaced by its options.
func Flatten(path string) (string, error) {
	options, err := read(path, 0, false)
	var text strings.Builder
	for _, option := range options {
		text.WriteString(option.text())
	}
	return strings.ToValidUTF8(text.String(), "?"), err
}

// Lookup returns an option's last value in a file and its includes, or "". It skips a file that cannot be read.
func Lookup(path, name string) (value string) {
	options, _ := read(path, 0, false)
	for _, option := range options {
		if strings.EqualFold(option.Name, name) {
			value = option.Value
		}
	}
	return value
}

func read(path string, depth int, withCommented bool) ([]Option, error) {
	if depth > maxIncludes {
		return nil, fmt.Errorf("%s: %%include goes deeper than the limit of %d", path, maxIncludes)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var options []Option
	var errs []error
	for _, option := range parse(string(text)) {
		switch {
		case option.Name == "" || !withCommented && !option.isInEffect():
		case option.Name == "%include":
			files, err := listIncluded(option.Value)
			errs = append(errs, err)
			for _, file := range files {
				more, err := read(file, depth+1, withCommented)
				options, errs = append(options, more...), append(errs, err)
			}
		default:
			options = append(options, option)
		}
		if depth > 0 && errors.Join(errs...) != nil {
			break // a file that includes itself twice would take 2^31 iterations
		}
	}
	return options, errors.Join(errs...)
}

// listIncluded returns the files that match pattern, and those in the directories that do.
func listIncluded(pattern string) ([]string, error) {
	matches, err := filepath.Glob(pattern)
	if err != nil || matches == nil && !strings.ContainsAny(pattern, "*?") {
		return nil, fmt.Errorf("%%include %s: no such file or directory", pattern)
	}
	var files []string
	for _, match := range matches {
		paths := []string{match}
		if entries, err := os.ReadDir(match); err == nil {
			paths = nil
			for _, entry := range entries {
				paths = append(paths, filepath.Join(match, entry.Name()))
			}
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			hidden := path != pattern && filepath.Base(path)[0] == '.'
			if !hidden && (err != nil || info.Mode().IsRegular()) {
				files = append(files, path)
			}
		}
	}
	return files, nil
}

// parse accounts for every line: a comment or a blank one is an Option with no name.
func parse(text string) []Option {
	var options []Option
	continued := false
	for line := range strings.Lines(text) {
		prefix, line := cutMarker(line)
		content := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		if continued && prefix == options[len(options)-1].marker {
			last := &options[len(options)-1]
			last.lines = append(last.lines, line)
			last.Value = strings.TrimSuffix(last.Value, `\`) + parseValue(content)
			continued = isContinued(line) || strings.Contains(line, "#") // to tor, such a comment hides the line's end too
			continue
		}
		option := Option{marker: prefix, lines: []string{line}}
		if content != "" && content[0] != '#' {
			name := strings.Fields(content)[0]
			option.Name = strings.ToLower(strings.TrimLeft(name, "+/"))
			option.Clear = name[0] == '/'
			option.Value = parseValue(strings.TrimSpace(content[len(name):]))
		}
		options = append(options, option)
		continued = isContinued(line) && !strings.Contains(line, "#")
	}
	return options
}

// isContinued reports whether a line ends in a backslash, with not even a space after it.
func isContinued(line string) bool {
	return strings.HasSuffix(strings.ReplaceAll(line, "\r", ""), "\\\n")
}

func cutMarker(line string) (marker, string) {
	for _, prefix := range []marker{moved, paused, undone} {
		if rest, found := strings.CutPrefix(line, string(prefix)); found {
			return prefix, rest
		}
	}
	return active, line
}

// parseValue takes the quotes and the comment off what follows an option's name.
func parseValue(text string) string {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		unquoted, _ := strconv.Unquote(quoted) // valid, as QuotedPrefix found it
		return unquoted
	}
	text, _, _ = strings.Cut(text, "#")
	return strings.TrimSpace(text)
}
