package torbuild

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cellshift/cellshift/internal/option"
)

var (
	versionLine = regexp.MustCompile(`AC_INIT\(\[tor\], *\[([^\]]+)\]`)
	// releaseNumber finds 0.4.9.11 or 0.5.0 in a package's version, or in the output of tor --version.
	releaseNumber = regexp.MustCompile(`\d+(?:\.\d+){2,}`)
	// debianVersion matches a package from one of Debian's releases, or an update of it.
	debianVersion = regexp.MustCompile(`^[\d.]+-[\d.]+([+~]deb\d.*)?$`)
)

// sourceVersion returns the version of the tor that is unpacked in source.
func sourceVersion(source string) (string, error) {
	text, err := os.ReadFile(filepath.Join(source, "configure.ac"))
	if err != nil {
		return "", fmt.Errorf("%s is not an unpacked tor source: %w", source, err)
	}
	version := versionLine.FindSubmatch(text)
	if version == nil {
		return "", fmt.Errorf("%s is not tor's source: its configure.ac names no tor version", source)
	}
	return string(version[1]), nil
}

// refuseDowngrade fails if version is older than the machine's tor package, or
// than the tor on its PATH. Most of tor's releases close security holes.
func refuseDowngrade(ctx context.Context, version string, opts Options) error {
	packaged := cmp.Or(opts.PackageVersion, packagedVersion(ctx))
	onPath, _ := run(ctx, "", "tor", "--version") // there may be none
	for _, installed := range []string{binaryRebuild.ReplaceAllString(packaged, ""), releaseNumber.FindString(onPath)} {
		if isOlder(ctx, version, installed) {
			return option.Errorf("tor %s is installed, and this source is the older %s, which may lack security fixes; "+
				"add an apt source that has the newer one, and upgrade cellshift if it is not of the series %s"+opts.sourceHint(),
				installed, version, series)
		}
	}
	return ctx.Err()
}

// packagedVersion returns the version of the tor package, or "" if none is installed.
func packagedVersion(ctx context.Context) string {
	out, err := run(ctx, "", "dpkg-query", "--show", "--showformat=${db:Status-Status} ${source:Version}", "tor")
	status, version, _ := strings.Cut(out, " ")
	if err != nil || status == "not-installed" || status == "config-files" {
		return ""
	}
	return version
}

// isOlder compares tor's release numbers. A package's revision counts only
// between two of Debian's own, which may add a fix to one release; other
// packagers' revisions say nothing about Debian's.
func isOlder(ctx context.Context, version, installed string) bool {
	if debianVersion.MatchString(version) && debianVersion.MatchString(installed) {
		return system.IsOlderVersion(ctx, version, installed)
	}
	return CompareReleases(version, installed) < 0
}

// CompareReleases orders the first tor release numbers in two texts. A text without one comes first.
func CompareReleases(a, b string) int { return slices.Compare(parseRelease(a), parseRelease(b)) }

func parseRelease(text string) []int {
	var numbers []int
	for _, part := range strings.FieldsFunc(releaseNumber.FindString(text), unicode.IsPunct) {
		number, _ := strconv.Atoi(part) // only digits
		numbers = append(numbers, number)
	}
	return numbers
}

func isInSeries(version string) bool { return strings.HasPrefix(version, series+".") }

// findNewestInSeries returns the highest package version that the patch is for, or "".
func findNewestInSeries(ctx context.Context, versions []string) (newest string) {
	for _, version := range versions {
		if isInSeries(version) && system.IsOlderVersion(ctx, newest, version) {
			newest = version
		}
	}
	return newest
}
