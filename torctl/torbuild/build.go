// Package torbuild builds tor with the patch that reports cells to a
// controller. The patch is embedded: the C files under patch/ become tor's
// src/feature/celltrace, and patch/tor.diff adds the calls to them.
package torbuild

import (
	"context"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/cellshift/cellshift/internal/output"
)

//go:embed patch
var patchFiles embed.FS

// series is the line of tor releases that the patch fits.
const series = "0.4.9"

// Debian's paths and features, so that the result can stand in for its tor.
// configure finds systemd, seccomp and the compressors by itself.
var configureFlags = []string{
	"--prefix=/usr", "--sysconfdir=/etc", "--localstatedir=/var", "--enable-gpl",
	"--disable-asciidoc", "--disable-manpage", "--disable-html-manual", "--disable-unittests",
	"--disable-dependency-tracking", "CFLAGS=-O2", "LIBS=-lpsl",
}

// programs are the make targets that end up in bin.
var programs = []string{"src/tools/tor-gencert", "src/app/tor"}

// Options are the choices of one build.
type Options struct {
	// Source is an unpacked tor release, which is copied and never changed.
	// If it is empty, the source package of the machine's tor is fetched from that
	// package's origin, or Debian's newest if the machine has no tor package.
	Source string
	// PackageVersion is the version of the tor package that the build is to
	// replace, which apt may be about to install. It defaults to the installed one.
	PackageVersion string
	// AptDir is an absolute path that keeps apt's indexes between builds. It may be empty.
	AptDir string
	// Log gets a line for each step. It may be nil.
	Log io.Writer
	// Unpatched builds stock tor in the same way, as a baseline.
	Unpatched bool

	// release is the code name of the Debian release whose source is fetched,
	// if that is not the machine's own.
	release string
	// forLab marks a tor that is only for private networks, and so may be older
	// than the installed one.
	forLab bool
}

// Build makes dir/bin/tor and dir/bin/tor-gencert, each replaced atomically.
// It needs no root, and takes a minute or two. It refuses to build a patched
// tor that is older than the one installed on the machine.
func Build(ctx context.Context, dir string, opts Options) error {
	if opts.Log == nil {
		opts.Log = io.Discard
	}
	if err := checkPackages(ctx, opts); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "cellshift-tor-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()

	tree, err := filepath.Abs(filepath.Join(work, "tor"))
	if err != nil {
		return err
	}
	if err := prepare(ctx, tree, opts); err != nil {
		return err
	}
	bin := filepath.Join(dir, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	if err := compile(ctx, tree, opts.Log); err != nil {
		return err
	}
	for _, program := range programs {
		if err := install(filepath.Join(tree, program), bin); err != nil {
			return err
		}
	}
	return nil
}

// prepare leaves the source in tree, ready to configure.
func prepare(ctx context.Context, tree string, opts Options) error {
	var version string
	var err error
	if opts.Source == "" {
		version, err = fetch(ctx, tree, opts)
	} else {
		version, err = copySource(ctx, opts.Source, tree)
	}
	if err != nil || opts.Unpatched {
		return err
	}
	if err := apply(ctx, tree); err != nil {
		return err
	}
	if opts.Source == "" {
		return nil // fetch has checked the version before the download
	}
	return refuseDowngrade(ctx, version, opts)
}

// copySource copies a release to tree, and returns its version.
func copySource(ctx context.Context, source, tree string) (string, error) {
	version, err := sourceVersion(source)
	if err != nil {
		return "", err
	}
	if !isInSeries(version) {
		return "", fmt.Errorf("%s is tor %s; the patch needs tor %s", source, version, series)
	}
	if _, err := os.Stat(filepath.Join(source, "configure")); err != nil {
		return "", fmt.Errorf("%s has no configure script; run ./autogen.sh there, or use a release", source)
	}
	// Links are followed, so that nothing is written back through one.
	if _, err := run(ctx, "", "cp", "-RL", "--preserve=timestamps", "--", source, tree); err != nil {
		return "", err
	}
	if _, err := run(ctx, "", "chmod", "-R", "u+w", tree); err != nil {
		return "", err
	}
	// Objects from an earlier build have the unpatched layout of tor's structs.
	_, err = run(ctx, tree, "find", ".", "-type", "f", "-name", "*.[oa]", "-delete")
	return version, err
}

func compile(ctx context.Context, tree string, log io.Writer) error {
	_, _ = fmt.Fprintln(log, "configuring tor")
	if _, err := run(ctx, tree, "sh", append([]string{"./configure"}, configureFlags...)...); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(log, "compiling tor, which takes a minute or two")
	// Whatever the files' times say, the release's makefiles are up to date.
	args := []string{"-j" + strconv.Itoa(runtime.GOMAXPROCS(0)), "ACLOCAL=:", "AUTOCONF=:", "AUTOHEADER=:", "AUTOMAKE=:"}
	_, err := run(ctx, tree, "make", append(args, programs...)...)
	return err
}

// install renames the program into place, which also works while the old one
// is running.
func install(program, bin string) error {
	code, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	return output.Install(filepath.Join(bin, filepath.Base(program)), code, 0o755, -1, -1)
}

// run returns what a program printed. Its error ends with the last lines.
func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	// An enclosing make's flags and variables are not meant for tor's.
	cmd.Env = append(os.Environ(), "LC_ALL=C", "MAKEFLAGS=")
	// Cancelling ends make's compilers too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		err = fmt.Errorf("%s: %w\n%s", program, err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
	return string(out), err
}
