package capture

// This file parses the names of capture files and their directories.

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/tracedir"
)

// Extensions are the common extensions of capture files. A file with any other name is read too.
var Extensions = []string{".pcap", ".pcapng", ".cap", ".pcap.gz", ".pcapng.gz"}

// instanceWords number the visits of one label, as in apple_train1 and day2.
const instanceWords = `(?i:batch|cap|capture|crawl|day|instance|load|rep|round|run|sample|test|trace|train|trial|try|val|valid|visit)`

// lazyRegexp defers compilation, so that commands that read no capture don't pay for it.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// extensionPattern captures the stem, and the number that tcpdump -C appends. It
	// also matches the suffixes of compressed files and backups, such as .pcap.original.
	extensionPattern = lazyRegexp(`(?is)^(.*)\.(?:pcapng|pcap|cap|dmp|dump)(\.?\d+)?(?:\.\pL+|~)*$`)
	// crawlerPattern is tor-browser-crawler's BATCH_LABEL_INSTANCE.
	crawlerPattern = lazyRegexp(`^\d{1,3}_.+_\d+$`)
	// timestampPattern is a trailing date with an optional time, which is one instance number.
	timestampPattern    = lazyRegexp(`(^|[-_ ])(20\d\d[-_]?[01]\d[-_]?[0-3]\d|\d\d[-_]\d\d[-_]20\d\d)([-_ T:.]\d+)*$`)
	numberedPattern     = lazyRegexp(`^(.*?\pL.*?)[-_ ]?\d+$`)
	instanceWordPattern = lazyRegexp(`(^|[-_ ])` + instanceWords + `$`)
	batchPattern        = lazyRegexp(`^` + instanceWords + `[-_ ]?\d[-_\d]*$`)
)

// IsBackground reports whether the captures under a directory of that name have no label.
func IsBackground(dirName string) bool { return tracedir.IsBackground(dirName) }

// trimExtension returns a capture's path without its extensions.
func trimExtension(path string) string { return extensionPattern().ReplaceAllString(path, "$1") }

func isNumber(s string) bool { return strings.Trim(s, "0123456789") == "" }

// parseDirName returns the label that a directory's name encodes.
func parseDirName(name string) string {
	if unescaped, err := url.PathUnescape(name); err == nil && utf8.ValidString(unescaped) {
		return unescaped
	}
	return name
}

// parseNames returns the label in each name, which is the part before its
// instance number. It is empty where a name has none.
func parseNames(names []string) []string {
	labels := make([]string, len(names))
	hasSeparator := false
	for i, name := range names {
		name = timestampPattern().ReplaceAllString(name, "-0")
		if label, ok := tracedir.ParseStem(name); ok {
			labels[i], hasSeparator = label, hasSeparator || label != ""
		} else if match := numberedPattern().FindStringSubmatch(name); match != nil {
			labels[i], hasSeparator = match[1], hasSeparator || strings.ContainsAny(name, "-_ ")
		}
	}
	distinct := listDistinct(labels)
	if len(distinct) == 1 && !hasSeparator {
		clear(labels) // eth0 and eth1 are not visits of "eth"
	}

	// An instance word is trimmed only if all labels have one: bullet_train is a keyword.
	if !slices.ContainsFunc(distinct, func(label string) bool { return !instanceWordPattern().MatchString(label) }) {
		for i, label := range labels {
			labels[i] = instanceWordPattern().ReplaceAllString(label, "")
		}
	}
	return labels
}

// listDistinct returns the distinct non-empty labels, sorted.
func listDistinct(labels []string) []string {
	distinct := slices.Compact(slices.Sorted(slices.Values(labels)))
	return slices.DeleteFunc(distinct, func(label string) bool { return label == "" })
}
