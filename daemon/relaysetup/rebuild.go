package relaysetup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/cellshift/cellshift/torctl/torbuild"
)

const (
	rebuildUnit  = "cellshift-tor.service"
	rebuildTimer = "cellshift-tor.timer"

	// The build user owns buildDir. Each build empties its subdirectory workDir.
	buildDir  = "/var/cache/cellshift-tor"
	workDir   = "work"
	builtTor  = workDir + "/bin/tor"
	errorFile = workDir + "/error"

	maxBuiltSize    = 128 << 20 // many times the size of a tor
	maxReasonLength = 400       // fits a status line

	// UpdateTimeout is the longest that apt waits for a build. With dpkg's work and
	// tor's shutdown, an update then still reaches the relay within 15 minutes.
	UpdateTimeout = 12 * time.Minute
)

// BeforeUpdate builds the patched tor for a tor package among the debs that apt
// is about to install. That package's own restart of tor then starts the new build.
func (h *Host) BeforeUpdate(ctx context.Context, debs []string) error {
	for _, deb := range debs {
		s := h.loadState()
		if !s.Managed || !h.HasSystemd() || !strings.HasPrefix(filepath.Base(deb), "tor_") {
			continue
		}
		version, err := h.Output(ctx, "dpkg-deb", "--field", deb, "Version")
		if next := (target{version, h.Recipe}); err == nil && h.needsBuild(ctx, s, next) {
			h.logf("cellshift: building the patched tor %s first, so that the relay restarts once; this takes a few minutes", version)
			err = h.startBuild(ctx, next)
		}
		if err != nil {
			return fmt.Errorf("the relay will run the stock tor until the patched one is built; see `journalctl -u cellshift-tor`: %w", err)
		}
	}
	return nil
}

// Review follows a change of the tor or cellshift package. It takes an outdated
// tor out of use and requests a build, and waits for neither.
func (h *Host) Review(ctx context.Context) error {
	due, err := h.applyUpdate(ctx)
	if !h.loadState().Managed || !h.HasSystemd() {
		return err
	}
	if due != (target{}) {
		h.logf("rebuilding the patched tor in the background; see `journalctl -u cellshift-tor`")
		err = errors.Join(err, h.startBuild(ctx, due, "--no-block"))
	}
	return errors.Join(err, h.Run(ctx, "systemctl", "--no-block", "start", rebuildTimer))
}

// applyUpdate moves every tor to the best program at hand, and returns the target of a better one, if any.
func (h *Host) applyUpdate(ctx context.Context) (due target, err error) {
	err = h.updateState(func(s *state) error { return h.refreshTor(ctx, s) })
	s := h.loadState()
	if !s.Managed || !h.Exists(stockPath) || !h.HasSystemd() {
		return target{}, err
	}
	version, queryErr := h.QueryPackage(ctx, "tor", "Version")
	if installed := (target{version, h.Recipe}); queryErr == nil && h.needsBuild(ctx, s, installed) {
		due = installed
	}
	return due, errors.Join(err, queryErr, h.restartOutdated(ctx))
}

func (h *Host) needsBuild(ctx context.Context, s *state, t target) bool {
	if s.Sum != "" && s.Built.Recipe == "" {
		if order, err := h.compareWithPackage(ctx, t.Tor); err == nil && order > 0 {
			return false // it would replace the operator's build of a later release
		}
	}
	return t != s.Built && t != s.Staged && t != s.Rejected
}

// startBuild runs the rebuild unit for t, after it has stopped a build of any other target.
func (h *Host) startBuild(ctx context.Context, t target, systemctlFlags ...string) error {
	if h.loadState().Building != t {
		_ = h.Run(ctx, "systemctl", "stop", rebuildUnit) // fails if the unit is not loaded
	}
	err := h.updateState(func(s *state) error {
		s.Building = t
		return nil
	})
	if err != nil {
		return err
	}
	err = h.Run(ctx, "systemctl", append(systemctlFlags, "start", rebuildUnit)...)
	if failure := h.loadState().Failure; err != nil && failure != "" {
		return errors.New("the build failed: " + failure)
	}
	return cmp.Or(ctx.Err(), err)
}

// BeginBuild is root's step before a build, and reports whether one is requested or due.
func (h *Host) BeginBuild(ctx context.Context) (proceed bool, err error) {
	due, err := h.applyUpdate(ctx)
	updateErr := h.updateState(func(s *state) error {
		if s.Building == (target{}) {
			s.Building = due
		}
		proceed = s.Building != target{}
		if proceed || s.Sum != "" {
			s.Failure = ""
		}
		return nil
	})
	return proceed && updateErr == nil, errors.Join(err, updateErr)
}

// Build compiles the requested tor. It needs no root.
func (h *Host) Build(ctx context.Context) error {
	dir := h.Path(buildDir + "/" + workDir)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	missing, err := h.ListMissingPackages(ctx, h.Packages)
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("the build needs the packages %s", strings.Join(missing, " "))
	}
	if err == nil {
		opts := torbuild.Options{PackageVersion: h.loadState().Building.Tor, AptDir: h.Path(buildDir + "/apt"), Log: h.Log}
		err = h.Compile(ctx, dir, opts)
	}
	if err == nil {
		err = h.Run(ctx, h.Path(buildDir+"/"+builtTor), "--version")
	}
	if err != nil {
		err = errors.Join(err, os.WriteFile(h.Path(buildDir+"/"+errorFile), []byte(err.Error()), 0o644))
	}
	return err
}

// readBuildOutput follows no link out of the build user's directory, and reads only
// a regular file, since every tor's start waits for the lock that the caller holds.
func (h *Host) readBuildOutput(name string) (string, error) {
	root, err := os.OpenRoot(h.Path(buildDir))
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxBuiltSize {
		return "", errors.Join(err, fmt.Errorf("the build's %s is not a regular file of at most %d MiB", name, maxBuiltSize>>20))
	}
	content, err := io.ReadAll(io.LimitReader(file, info.Size()))
	return string(content), err
}

// StageBuild is root's step after a build. If the build is for the installed package, the relays restart on it.
func (h *Host) StageBuild(ctx context.Context) error {
	err := h.updateState(func(s *state) error {
		program, err := h.readBuildOutput(builtTor)
		if err == nil {
			err = h.WriteFile(stagedPath, program, 0o644)
		}
		if err == nil {
			s.Staged = s.Building
		}
		return err
	})
	if err == nil {
		_, err = h.applyUpdate(ctx)
	}
	return err
}

// FinishBuild is root's last step, however the unit has ended. serviceResult is systemd's $SERVICE_RESULT.
func (h *Host) FinishBuild(serviceResult string) error {
	err := h.updateState(func(s *state) error {
		if serviceResult == "exec-condition" {
			return nil // nothing was built, and a request may have come since
		}
		message, err := h.readBuildOutput(errorFile)
		switch {
		case err == nil:
			s.Failure = summarizeError(message)
		case serviceResult != "success" && s.Failure == "":
			s.Failure = rebuildUnit + " ended with the result " + serviceResult
		}
		if strings.HasPrefix(message, torbuild.ErrPatchMismatch.Error()) {
			s.Rejected = s.Building
		}
		s.Building = target{}
		return nil
	})
	return errors.Join(err, os.RemoveAll(h.Path(buildDir+"/"+workDir)))
}

// summarizeError keeps the first line of a message, and the first later one that has a compiler's error.
func summarizeError(message string) string {
	summary, rest, _ := strings.Cut(message, "\n")
	for line := range strings.Lines(rest) {
		if strings.Contains(line, "error: ") {
			summary += ": " + line
			break
		}
	}
	summary = strings.Join(strings.FieldsFunc(summary, unicode.IsControl), " ")
	return strings.ToValidUTF8(summary[:min(len(summary), maxReasonLength)], "")
}
