package tracedir

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/text"
)

// A File is one trace of a directory.
type File struct {
	Path      string
	ID, Label string
	isNamed   bool     // its name follows a convention, and so gives its label or says that it has none
	dirs      []string // between the input and the file
	stem      string
	instance  string
	set       string         // the name of the load, where each of its paths has a file
	origin    string         // set if the directory's names declare the file's group
	kept      *identity.Kept // nil if the directory's identities don't list it
}

func isNumber(s string) bool { return s != "" && text.AllDigits(s) }

// isPage reports whether s is SITE-PAGE, as in sets with several pages a site.
func isPage(s string) bool {
	site, page, _ := strings.Cut(s, "-")
	return isNumber(site) && isNumber(page)
}

// SplitExtension splits a file's name before an extension that trace files have, such as .cell or .txt.zst.
func SplitExtension(name string) (stem, extension string) {
	stem = name
	for _, extensions := range [][]string{{".zst"}, {".cell", ".log", ".txt", ".tsv", ".csv"}} {
		if last := path.Ext(stem); slices.Contains(extensions, strings.ToLower(last)) {
			stem = strings.TrimSuffix(stem, last)
		}
	}
	return stem, name[len(stem):]
}

// IsTraceStem reports whether a name without its extension follows a convention for trace files.
func IsTraceStem(stem string) bool { return parsePathStem(stem).isNamed }

func parseName(name string) File {
	stem, _ := SplitExtension(name)
	return parsePathStem(stem)
}

// parsePathStem is parseStem for a name that may end in a path's number.
func parsePathStem(stem string) File {
	f, ok := parseStem(stem)
	if load, number, found := strings.Cut(stem, pathSeparator); found && isNumber(number) {
		if loadFile, isNamed := parseStem(load); isNamed {
			f, ok = loadFile, true
			f.ID, f.set, f.instance = stem, load, f.instance+"-"+number
		}
	}
	f.stem, f.isNamed = stem, ok
	return f
}

// pathSeparator is what TrafficSliver's simulator puts between a load's name and a path's number.
const pathSeparator = "_split_"

// ParseStem returns the label in a name such as SITE-INSTANCE, which has no
// extension. The label of a bare number is empty.
func ParseStem(stem string) (label string, ok bool) {
	f, ok := parseStem(stem)
	return f.Label, ok
}

// parseStem reads a name without its extension.
func parseStem(name string) (f File, ok bool) {
	cut := strings.LastIndexByte(name, '-')
	f = File{ID: name, instance: name[cut+1:]}
	if cut == 0 || !isNumber(f.instance) {
		return parseUnderscores(name)
	}
	if f.Label = name[:max(cut, 0)]; isPage(f.Label) {
		f.Label, f.instance, _ = strings.Cut(name, "-")
	} else {
		f.Label = unescape(f.Label)
	}
	return f, true
}

// unescape undoes escape, and leaves alone a name that escape can't have written.
func unescape(name string) string {
	if label, err := url.PathUnescape(name); err == nil && label != name && escape(label) == name {
		return label
	}
	return name
}

// parseUnderscores reads k-FP's SITE_INSTANCE, both numbers, and Tik-Tok's NUMBER_SITE_INSTANCE.
func parseUnderscores(name string) (f File, ok bool) {
	first, last := strings.IndexByte(name, '_'), strings.LastIndexByte(name, '_')
	if first < 0 || last-first == 1 || !isNumber(name[:first]) || !isNumber(name[last+1:]) {
		return File{ID: name}, false
	}
	f = File{ID: name, Label: name[:first], instance: name[last+1:]}
	if last > first {
		f.Label = name[first+1 : last]
	}
	return f, true
}

// escape spells a label so that it is one harmless part of a file's name, and
// so that no two labels are spelled alike.
func escape(label string) string {
	var name strings.Builder
	for i, r := range label {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || i > 0 && (r == '.' || r == '-' && !isPage(label)) {
			name.WriteRune(r)
			continue
		}
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&name, "%%%02X", c)
		}
	}
	return name.String()
}

// shorten makes an escaped label fit in a file's name. A hash keeps it apart
// from the others, and escape never writes the tilde before it.
func shorten(name string) string {
	const most, kept = 220, 160
	if len(name) <= most {
		return name
	}
	end := kept
	for !utf8.RuneStart(name[end]) {
		end--
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x", name[:end], sum[:16])
}
