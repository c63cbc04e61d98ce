package torbuild

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/option"
)

// binaryRebuild is the suffix that a binary package's version can have and its source package's lacks.
var binaryRebuild = regexp.MustCompile(`\+b\d+$`)

// findOrigin returns the source version of the tor package, and a deb-src entry
// for each index of apt's that lists it. If none does, or the patch is for another
// series, the newest package that apt lists of the patch's series takes its place.
// It returns no sources if no tor is installed, or apt's indexes have no tor at all.
func findOrigin(ctx context.Context, opts Options) (string, []aptSource, error) {
	installed := binaryRebuild.ReplaceAllString(cmp.Or(opts.PackageVersion, packagedVersion(ctx)), "")
	if installed == "" {
		return "", nil, nil
	}
	table, err := run(ctx, "", "apt-cache", "madison", "tor")
	indexesByVersion := map[string][]string{}
	for line := range strings.Lines(table) {
		if columns := strings.Split(line, "|"); len(columns) == 3 && strings.HasSuffix(line, " Packages\n") {
			version := binaryRebuild.ReplaceAllString(strings.TrimSpace(columns[1]), "")
			indexesByVersion[version] = append(indexesByVersion[version], strings.TrimSpace(columns[2]))
		}
	}
	if err != nil || len(indexesByVersion) == 0 {
		return "", nil, err
	}

	version := installed
	if indexesByVersion[version] == nil || !isInSeries(version) {
		version = findNewestInSeries(ctx, slices.Collect(maps.Keys(indexesByVersion)))
	}
	if version == "" {
		return "", nil, option.Errorf("the tor package is %s, but the patch needs tor %s, which none of apt's sources has; "+
			"for an older tor add the Tor Project's repository or backports, and for a newer one upgrade cellshift"+
			opts.sourceHint(), installed, series)
	}
	if err := refuseDowngrade(ctx, version, opts); err != nil {
		return "", nil, err
	}
	sources, err := deriveSources(ctx, indexesByVersion[version])
	return version, sources, err
}

// deriveSources returns a deb-src entry for each of the indexes, which are named as apt-cache madison prints them.
func deriveSources(ctx context.Context, indexes []string) ([]aptSource, error) {
	targets, err := run(ctx, "", "apt-get", "indextargets", "--no-release-info",
		"--format", "$(DESCRIPTION)|$(SOURCESENTRY)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)")
	if err != nil {
		return nil, err
	}
	var sources []aptSource
	for line := range strings.Lines(targets) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		if len(fields) != 5 || !slices.Contains(indexes, fields[0]) {
			continue
		}
		component := strings.TrimPrefix(fields[4], "$(COMPONENT)") // a flat repository has none
		source, err := deriveSource(fields[1], fields[2], fields[3], component)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	if sources == nil {
		return nil, fmt.Errorf("no entry of apt's sources has the index %q, which lists tor", indexes[0])
	}
	return sources, nil
}

var (
	lineOptions     = regexp.MustCompile(`^\s*deb\s+(\[[^\]]*\])`)
	commentLine     = regexp.MustCompile(`(?m)^#.*\n?`)
	stanzaSeparator = regexp.MustCompile(`\n(?:\r?\n)+`)
	locationField   = regexp.MustCompile(`(?im)^(?:Types|URIs|Suites|Components)[ \t]*:.*\n(?:[ \t].*\n)*`)
)

// deriveSource turns the entry at position, which is FILE:LINE or FILE:STANZA, into
// a deb-src entry for one suite. It keeps the entry's options, so that apt trusts
// for the source package exactly the keys that it trusts for the binary one.
func deriveSource(position, uri, suite, component string) (aptSource, error) {
	separator := strings.LastIndexByte(position, ':')
	path := position[:max(separator, 0)]
	number, _ := strconv.Atoi(position[separator+1:]) // 0 fails below
	text, err := os.ReadFile(path)
	if err != nil {
		return aptSource{}, err
	}
	isDeb822 := strings.HasSuffix(path, ".sources")
	entries := strings.Split(string(text), "\n")
	if isDeb822 {
		entries = stanzaSeparator.Split(strings.TrimSpace(commentLine.ReplaceAllString(string(text), "")), -1)
	}
	if number < 1 || number > len(entries) {
		return aptSource{}, fmt.Errorf("apt names the entry %s, but the file has %d entries", position, len(entries))
	}
	entry := entries[number-1]

	if isDeb822 {
		location := fmt.Sprintf("Types: deb-src\nURIs: %s\nSuites: %s\nComponents: %s\n", uri, suite, component)
		return aptSource{".sources", location + locationField.ReplaceAllString(entry+"\n", "")}, nil
	}
	var options string
	if match := lineOptions.FindStringSubmatch(entry); match != nil {
		options = match[1]
	}
	return aptSource{".list", strings.Join([]string{"deb-src", options, uri, suite, component}, " ")}, nil
}
