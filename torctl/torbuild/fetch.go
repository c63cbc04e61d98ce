package torbuild

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/option"
)

// CheckSource reports why Build could not fetch tor's source with opts. It
// downloads only apt's indexes, and needs none of the packages of a build.
func CheckSource(ctx context.Context, opts Options) error {
	dir, err := os.MkdirTemp("", "cellshift-apt-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Under root, apt downloads as the user _apt if that user can enter the directory.
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	_, _, err = locateSource(ctx, privateApt(dir), opts)
	return err
}

// fetch unpacks tor's source package as tree, and returns its version.
func fetch(ctx context.Context, tree string, opts Options) (string, error) {
	_, _ = fmt.Fprintln(opts.Log, "fetching tor's source")
	apt := privateApt(tree + "-apt")
	if opts.AptDir != "" {
		apt = privateApt(opts.AptDir)
	}
	version, sources, err := locateSource(ctx, apt, opts)
	if err != nil {
		return "", err
	}

	// A version can be in several suites, and apt would try only one.
	var downloadErr error
	workDir := filepath.Dir(tree)
	for _, source := range sources {
		_, err := apt.run(ctx, workDir, []aptSource{source}, "apt-get", "source", "--only-source", "--download-only", "tor="+version)
		if err != nil {
			downloadErr = errors.Join(downloadErr, err)
			continue
		}
		_, _ = fmt.Fprintln(opts.Log, "unpacking tor", version)
		_, err = run(ctx, workDir, "dpkg-source", "--extract", "tor_"+version+".dsc", tree)
		return version, err
	}
	return "", option.Errorf("cannot download the source of tor %s: %s"+opts.sourceHint(), version, summarizeAptError(downloadErr))
}

// locateSource returns the version to build, and the sources that may have it.
// They are the origin of the machine's tor package or, without one, Debian's suites.
func locateSource(ctx context.Context, apt privateApt, opts Options) (version string, sources []aptSource, err error) {
	if !opts.forLab {
		version, sources, err = findOrigin(ctx, opts)
	}
	if err == nil && sources == nil {
		sources, err = listDebianSources(ctx, opts.release)
	}
	if err != nil {
		return "", nil, err
	}

	// One broken source fails the update, though another may have tor.
	_, updateErr := apt.run(ctx, "", sources, "apt-get", "update", "--error-on=any")
	records, _ := apt.run(ctx, "", sources, "apt-cache", "showsrc", "--only-source", "tor")
	var available []string
	for line := range strings.Lines(records) {
		if found, ok := strings.CutPrefix(strings.TrimSpace(line), "Version: "); ok {
			available = append(available, found)
		}
	}
	if version == "" {
		version = findNewestInSeries(ctx, available)
	}
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case slices.Contains(available, version) && !opts.forLab:
		err = refuseDowngrade(ctx, version, opts)
	case slices.Contains(available, version):
	case updateErr != nil:
		err = option.Errorf("cannot fetch the index of tor's source packages: %s"+opts.sourceHint(), summarizeAptError(updateErr))
	case version != "":
		err = option.Errorf("the origin of tor %s has no source package of that version; run apt-get update and upgrade tor"+
			opts.sourceHint(), version)
	default:
		err = option.Errorf("found no tor %s in this machine's Debian sources; add the security or backports suite"+
			opts.sourceHint(), series)
	}
	return version, sources, err
}

var aptDiagnostic = regexp.MustCompile(`(?m)^[EW]: (.*)`)

// summarizeAptError returns apt's errors and warnings on one line. A missing key is only a warning.
func summarizeAptError(err error) string {
	var messages []string
	for _, match := range aptDiagnostic.FindAllStringSubmatch(err.Error(), -1) {
		messages = append(messages, strings.TrimSuffix(match[1], "."))
	}
	if messages == nil {
		return err.Error()
	}
	return strings.Join(messages, "; ")
}

// An aptSource is the content of a file in sources.list.d, whose extension tells apt its format.
type aptSource struct{ extension, text string }

// A privateApt is a directory for apt's indexes, so that the machine's own are untouched and root isn't needed.
type privateApt string

func (apt privateApt) run(ctx context.Context, workDir string, sources []aptSource, program string, args ...string) (string, error) {
	dir := string(apt)
	err := os.RemoveAll(dir + "/sources")
	for _, subdirectory := range []string{"lists/partial", "cache", "sources"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, subdirectory), 0o755))
	}
	for index, source := range sources {
		err = errors.Join(err, os.WriteFile(dir+"/sources/"+strconv.Itoa(index)+source.extension, []byte(source.text+"\n"), 0o600))
	}
	// The hooks of the machine's own updates would change the machine.
	err = errors.Join(err, os.WriteFile(dir+"/apt.conf", []byte("#clear APT::Update;\n"), 0o600))
	if err != nil {
		return "", err
	}
	return run(ctx, workDir, program, append([]string{
		"-c", dir + "/apt.conf", "-o", "Dir::Etc::sourcelist=/dev/null", "-o", "Dir::Etc::sourceparts=" + dir + "/sources",
		"-o", "Dir::State::lists=" + dir + "/lists", "-o", "Dir::Cache=" + dir + "/cache", "-o", "APT::Default-Release=",
	}, args...)...)
}
