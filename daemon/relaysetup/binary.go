package relaysetup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cellshift/cellshift/torctl/torbuild"
)

const (
	torPath    = "/usr/bin/tor"
	stockPath  = "/usr/bin/tor.distrib"
	stagedPath = stateDir + "/tor"
)

// isPatched does not run the program, which may have lost a library.
func isPatched(program string) bool { return strings.Contains(program, "CellTraceMode") }

// getDiversion returns where dpkg puts the package's tor, and whether this package is in charge of torPath.
func (h *Host) getDiversion(ctx context.Context, s *state) (path string, managed bool, err error) {
	path, err = h.Output(ctx, "dpkg-divert", "--truename", torPath)
	managed = path == stockPath && (s.Managed || h.IsSameFile(torPath, stockPath) || isPatched(h.ReadFile(torPath)))
	return path, managed, err
}

// selectTorBinary puts at torPath a patched tor with the installed package's fixes, or else the stock one.
func (h *Host) selectTorBinary(ctx context.Context, s *state) error {
	_, managed, err := h.getDiversion(ctx, s)
	if err != nil {
		return err
	}
	s.Managed = managed
	if !managed {
		return nil
	}
	if !h.Exists(stockPath) {
		return h.useStockTor(s) // the tor package has been removed
	}
	version, err := h.QueryPackage(ctx, "tor", "Version")
	if err != nil {
		return err
	}
	var installErr error
	if s.Staged.Tor == version {
		installErr = h.installStagedTor(s)
	}
	if h.isCurrent(ctx, s, version) || ctx.Err() != nil {
		return errors.Join(installErr, ctx.Err())
	}
	return errors.Join(installErr, h.useStockTor(s))
}

func (h *Host) installStagedTor(s *state) error {
	staged := s.Staged
	s.Staged = target{}
	program, err := os.ReadFile(h.Path(stagedPath))
	// An identical build keeps its inode, so that no tor is restarted for it.
	if err == nil && string(program) != h.ReadFile(torPath) {
		err = h.WriteFile(torPath, string(program), 0o755)
	}
	if err != nil {
		s.Failure = summarizeError(err.Error())
		return err
	}
	h.logf("%s is the patched build of tor %s", torPath, staged.Tor)
	s.Sum, s.Built, s.Failure = computeChecksum(string(program)), staged, ""
	clear(s.Crashes)
	return os.Remove(h.Path(stagedPath))
}

// isCurrent reports whether torPath is patched, runs, and has the fixes of that
// package version. It records in s a build that the operator has installed.
func (h *Host) isCurrent(ctx context.Context, s *state, version string) bool {
	program := h.ReadFile(torPath)
	if !isPatched(program) {
		return false
	}
	order, err := h.compareWithPackage(ctx, version)
	if err != nil {
		return false
	}
	if sum := computeChecksum(program); sum != s.Sum {
		s.Sum, s.Built = sum, target{}
		// A package that was built later may have fixes that its release number does not show.
		manual, manualErr := os.Stat(h.Path(torPath))
		stock, stockErr := os.Stat(h.Path(stockPath))
		if order >= 0 && manualErr == nil && stockErr == nil && !manual.ModTime().Before(stock.ModTime()) {
			s.Built.Tor = version
		}
	}
	return s.Built.Tor == version || s.Built.Recipe == "" && order > 0
}

// compareWithPackage orders the release of torPath and that of a package version.
func (h *Host) compareWithPackage(ctx context.Context, version string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	banner, err := h.Output(ctx, h.Path(torPath), "--version")
	return torbuild.CompareReleases(banner, version), err
}

// useStockTor makes a hard link, which needs no space and has the path that tor's AppArmor profile names.
func (h *Host) useStockTor(s *state) error {
	for _, i := range h.listInstances() {
		if err := h.moveTorrcOptions(i, true); err != nil {
			return fmt.Errorf("the stock tor would not start with the CellTrace lines in %s: %w", i.torrcPath(), err)
		}
	}
	var err error
	switch temporary := h.Path("/usr/bin/.tor.cellshift"); {
	case !h.Exists(stockPath):
		err = os.RemoveAll(h.Path(torPath))
	case !h.IsSameFile(torPath, stockPath):
		h.logf("%s is the stock tor, which records nothing", torPath)
		err = errors.Join(os.RemoveAll(temporary), os.Link(h.Path(stockPath), temporary), os.Rename(temporary, h.Path(torPath)))
	}
	if err == nil {
		s.Sum, s.Built = "", target{}
	}
	return err
}

// restartOutdated queues a restart of each running tor whose program has been replaced.
// It spares a current stock tor that is not to record, and one whose torrc would not let it start.
func (h *Host) restartOutdated(ctx context.Context) (err error) {
	for _, i := range h.listInstances() {
		running := h.getExecutable(ctx, i)
		name, _ := os.Readlink(h.Path(running)) // empty if it has just exited
		if h.GetProperty(ctx, i.torUnit(), "ActiveState") != "active" || !strings.HasPrefix(name, h.Path(torPath)) ||
			h.IsSameFile(running, torPath) || h.IsSameFile(running, stockPath) && !h.Exists(i.optionsPath()) {
			continue
		}
		if refusal := h.verifyConfig(ctx, torPath, i, ""); refusal != nil && h.verifyConfig(ctx, stockPath, i, "") != nil {
			h.logf("%s needs a restart, but would not start again: %v", i.torUnit(), refusal)
			continue
		}
		h.logf("restarting %s", i.torUnit())
		err = errors.Join(err, h.Run(ctx, "systemctl", "--no-block", "try-restart", i.torUnit()))
	}
	return err
}

func (h *Host) getExecutable(ctx context.Context, i Instance) string {
	return "/proc/" + h.GetProperty(ctx, i.torUnit(), "MainPID") + "/exe"
}
