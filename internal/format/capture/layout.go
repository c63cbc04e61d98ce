package capture

// This file decides which component of the captures' paths is the label.

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/option"
)

// A LabelSource is the component of a capture's path that holds its label: the
// name, or the directory at one level. The zero value takes the only component
// that can be the label, and fails if several can. It is a command-line flag.
type LabelSource struct {
	IsName, IsLevel bool
	Level           int // 0 is the input directory, 1 its subdirectories, and so on
}

var nameSource = LabelSource{IsName: true}

func levelSource(level int) LabelSource { return LabelSource{IsLevel: true, Level: level} }

func (s *LabelSource) String() string {
	switch {
	case s.IsName:
		return "name"
	case s.IsLevel:
		return strconv.Itoa(s.Level)
	}
	return ""
}

// Type names the flag's value in help.
func (s *LabelSource) Type() string { return "name|LEVEL" }

// Set parses "name" or a directory level.
func (s *LabelSource) Set(text string) error {
	level, err := strconv.Atoi(text)
	switch {
	case strings.EqualFold(text, "name"):
		*s = nameSource
	case err == nil && level >= 0:
		*s = levelSource(level)
	default:
		return errors.New("expected name, or a directory level: 1 for the input's subdirectories, 2 for theirs, 0 for the input itself")
	}
	return nil
}

// A capturePath is the path of a capture that is in no background directory.
type capturePath struct {
	source *source
	dirs   []string // indexed by level
	name   string   // the file's stem, or its directory's name as in 0_pizza_1/capture.pcap
	// inCrawlerDir is set if name is a directory that tor-browser-crawler made. It is then not in dirs.
	inCrawlerDir bool
	nameLabel    string
}

// A layout is the paths of one input.
type layout []capturePath

func parsePaths(sources []source) layout {
	if len(sources) == 0 {
		return nil
	}
	rootName := filepath.Base(strings.TrimSuffix(absolute(sources[0].path), sources[0].id))
	var paths layout
	var names []string
	for i := range sources {
		components := strings.Split(sources[i].id, "/")
		depth := len(components) - 1
		dirs := append([]string{rootName}, components[:depth]...)
		p := capturePath{source: &sources[i], dirs: dirs, name: trimExtension(components[depth])}
		parent := p.dirs[depth]
		if IsBackground(parent) || slices.ContainsFunc(p.dirs[1:], IsBackground) {
			continue
		}
		switch {
		case !isNumber(p.name) && !crawlerPattern().MatchString(p.name) && crawlerPattern().MatchString(parent):
			p.name, p.inCrawlerDir, p.dirs = parent, true, p.dirs[:max(depth, 1)]
		case depth > 0 && !strings.ContainsAny(p.name, "0123456789"):
			p.name = parent
		}
		paths, names = append(paths, p), append(names, p.name)
	}
	for i, label := range parseNames(names) {
		paths[i].nameLabel = label
	}
	return paths
}

// listLabels returns each path's label under from. It is empty where a path has no such component.
func (l layout) listLabels(from LabelSource) []string {
	labels := make([]string, len(l))
	for i, p := range l {
		if from.IsName {
			labels[i] = p.nameLabel
		} else if from.Level < len(p.dirs) {
			labels[i] = parseDirName(p.dirs[from.Level])
		}
	}
	return labels
}

func (l layout) all(holds func(capturePath) bool) bool {
	return !slices.ContainsFunc(l, func(p capturePath) bool { return !holds(p) })
}

// measureLevels returns the deepest level, and the deepest at which all paths are in one directory.
func (l layout) measureLevels() (depth, sharedDepth int) {
	sharedDepth = len(l[0].dirs) - 1
	for _, p := range l {
		depth, sharedDepth = max(depth, len(p.dirs)-1), min(sharedDepth, len(p.dirs)-1)
		for !slices.Equal(p.dirs[:sharedDepth+1], l[0].dirs[:sharedDepth+1]) {
			sharedDepth--
		}
	}
	return depth, sharedDepth
}

// findLabelSources returns the components that can be the label: one, unless the layout is ambiguous.
func (l layout) findLabelSources() []LabelSource {
	depth, sharedDepth := l.measureLevels()
	nameLabels := l.listLabels(nameSource)
	distinctCount := len(listDistinct(nameLabels))
	hasCrawlerNames := l.all(func(p capturePath) bool { return p.nameLabel != "" && crawlerPattern().MatchString(p.name) })
	inBatchDirs := l.all(func(p capturePath) bool {
		return !slices.ContainsFunc(p.dirs[sharedDepth+1:], func(dir string) bool { return !batchPattern().MatchString(dir) })
	})
	isNameConfirmed := l.all(func(p capturePath) bool {
		return p.nameLabel != "" && (p.inCrawlerDir || slices.Contains(p.dirs, p.nameLabel))
	})

	switch {
	case isNameConfirmed, hasCrawlerNames && inBatchDirs, depth == sharedDepth && distinctCount > 1:
		return []LabelSource{nameSource}
	case depth == 0 && !l.all(func(p capturePath) bool { return isNumber(p.name) }):
		return []LabelSource{nameSource}
	case depth == sharedDepth:
		return []LabelSource{levelSource(depth)}
	}

	var candidates []LabelSource
	if sharedDepth > 0 && inBatchDirs {
		candidates = append(candidates, levelSource(sharedDepth)) // pizza/day1 and pizza/day2
	}
	for level := sharedDepth + 1; level <= depth; level++ {
		candidates = append(candidates, levelSource(level))
	}
	labeledCount := len(slices.DeleteFunc(slices.Clone(nameLabels), func(label string) bool { return label == "" }))
	sameAsDirs := len(candidates) == 1 && tracedir.IsSamePartition(nameLabels, l.listLabels(candidates[0]))
	switch {
	case sameAsDirs && hasCrawlerNames:
		return []LabelSource{nameSource}
	case !sameAsDirs && distinctCount > 1 && (distinctCount < labeledCount || hasCrawlerNames):
		candidates = append(candidates, nameSource)
	}
	return candidates
}

func (l layout) newAmbiguityError(candidates []LabelSource) error {
	const maxExamples = 3
	var choices strings.Builder
	for _, from := range candidates {
		labels := listDistinct(l.listLabels(from))
		fmt.Fprintf(&choices, "\n  %s: labels such as %q (%d in all)", &from, labels[:min(maxExamples, len(labels))], len(labels))
	}
	return option.Errorf("more than one component of a path such as %q can be the label; "+
		"list the captures in a CSV file with {capture-labels}, or set {label-from} to one of:%s", l[0].source.id, &choices)
}

// labelByPaths labels each capture by one component of its path. It returns the
// number of captures that have no label although their paths don't mark them as background.
func labelByPaths(sources []source, from LabelSource) (unlabeledCount int, err error) {
	paths := parsePaths(sources)
	if len(paths) == 0 {
		return 0, nil
	}
	if from == (LabelSource{}) {
		candidates := paths.findLabelSources()
		if len(candidates) > 1 {
			return 0, paths.newAmbiguityError(candidates)
		}
		from = candidates[0]
	} else if len(listDistinct(paths.listLabels(from))) == 0 {
		return 0, option.Errorf("{label-from} %s selects no label in a path such as %q", &from, paths[0].source.id)
	}
	for i, label := range paths.listLabels(from) {
		paths[i].source.label = label
		// As in Wang's layout, a bare number among SITE-INSTANCE names is background.
		isBackground := from.IsName && isNumber(paths[i].name)
		if label == "" && !isBackground {
			unlabeledCount++
		}
	}
	return unlabeledCount, nil
}
