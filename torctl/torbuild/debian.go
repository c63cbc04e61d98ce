package torbuild

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/debian"
	"github.com/cellshift/cellshift/internal/option"
)

// debianKeyring checks the source for a machine that has no tor package, whichever mirror it comes from.
const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

var system debian.System

var (
	neededPackages = []string{"gcc", "make", "patch", "libc6-dev", "libevent-dev", "libssl-dev", "zlib1g-dev", "libpsl-dev"}
	// Without these tor runs, but not under Debian's units (Type=notify), or
	// without its sandbox and its better compressors.
	relayPackages = []string{"pkgconf", "libsystemd-dev", "libseccomp-dev", "libcap-dev", "liblzma-dev", "libzstd-dev"}
)

// sourceHint ends a format for option.Errorf with how to do without a source package.
// The lab takes only a tor that was built from a source, and a relay's set-up takes neither.
func (opts Options) sourceHint() string {
	switch {
	case opts.PackageVersion != "":
		return ""
	case opts.forLab:
		return "; or unpack a release, build it with build-tor's {source}, and pass that tor with {tor}"
	}
	return "; or unpack a release and pass it with {source}"
}

func checkPackages(ctx context.Context, opts Options) error {
	if _, err := exec.LookPath("dpkg-query"); err != nil {
		if opts.Source == "" {
			return option.Errorf("fetching the source of tor %s needs Debian"+opts.sourceHint(), series)
		}
		return nil // configure says what is missing
	}
	needed := neededPackages
	if opts.Source == "" {
		needed = slices.Concat(needed, []string{"dpkg-dev"})
	}
	missing, err := system.ListMissingPackages(ctx, needed)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return fmt.Errorf("building tor needs more packages; run: sudo apt-get install %s", strings.Join(missing, " "))
	}
	missing, err = system.ListMissingPackages(ctx, relayPackages)
	if len(missing) > 0 {
		_, _ = fmt.Fprintf(opts.Log, "this tor will do for the lab; to replace Debian's on a relay, "+
			"build it again after: sudo apt-get install %s\n", strings.Join(missing, " "))
	}
	return err
}

// listDebianSources returns the suites of this machine's Debian release, or of the one with that code name.
func listDebianSources(ctx context.Context, release string) ([]aptSource, error) {
	targets, err := run(ctx, "", "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)")
	if err != nil {
		return nil, err
	}
	osRelease, err := os.ReadFile("/etc/os-release")
	var sources []aptSource
	for _, line := range debianSources(targets, string(osRelease), release) {
		sources = append(sources, aptSource{".list", line})
	}
	return sources, err
}

var codenameLine = regexp.MustCompile(`(?m)^VERSION_CODENAME="?([a-z]+)`)

// debianSources turns apt's "URI SUITE COMPONENT" lines into deb-src lines for
// the suites that can be Debian's: the release with its updates, security and
// backports. Other vendors' servers are left alone. If other is not empty, the
// lines name that release's suites on the same servers.
func debianSources(targets, osRelease, other string) []string {
	releases := []string{"oldoldstable", "oldstable", "stable", "testing", "unstable", "sid"}
	if codename := codenameLine.FindStringSubmatch(osRelease); codename != nil {
		releases = append(releases, codename[1])
	}
	var lines []string
	for target := range strings.Lines(targets) {
		f := strings.Fields(target)
		if len(f) != 3 || f[2] != "main" {
			continue
		}
		release, _, _ := strings.Cut(f[1], "-")
		suite := cmp.Or(other, release) + strings.TrimPrefix(f[1], release)
		line := fmt.Sprintf("deb-src [signed-by=%s] %s %s main", debianKeyring, f[0], suite)
		if slices.Contains(releases, release) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
