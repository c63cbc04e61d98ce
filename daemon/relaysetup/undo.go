package relaysetup

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/torrc"
)

// PlanUndo finds what is left of an instance's set-up, by PlanSetup or by hand. It
// changes nothing. The stock tor comes back with the last instance that records.
// Traces stay, and so does what the operator wrote.
func (h *Host) PlanUndo(ctx context.Context, i Instance) (*Plan, error) {
	if !h.HasSystemd() {
		return nil, errors.New("systemd is not running, so there is no set-up to undo")
	}
	managed, err := h.checkDiversion(ctx)
	if err != nil {
		return nil, err
	}
	s, p, daemon := h.loadState(), &Plan{host: h}, i.daemonUnit()
	if h.GetProperty(ctx, daemon, "UnitFileState") == "enabled" || h.GetProperty(ctx, daemon, "ActiveState") != "inactive" {
		p.add(func(ctx context.Context) error {
			err := h.Run(ctx, "systemctl", "disable", "--now", daemon)
			_ = h.Run(ctx, "systemctl", "reset-failed", daemon) // fails if the unit is no longer loaded
			return err
		}, "Stop and disable %s; its traces stay", daemon)
	}
	if h.hasOptions(i) && !h.isGenerated(s, i.optionsPath()) {
		p.add(func(context.Context) error {
			return errors.Join(h.moveTorrcOptions(i, true), os.Rename(h.Path(i.optionsPath()), h.Path(i.optionsPath()+".old")))
		}, "Move the recording options to %s.old", i.optionsPath())
	}
	for _, path := range []string{i.optionsPath(), i.tokenPath(), i.ConfigPath()} {
		if h.isGenerated(s, path) {
			p.add(func(context.Context) error {
				return h.updateState(func(s *state) error {
					delete(s.Files, path)
					return os.Remove(h.Path(path))
				})
			}, "Delete %s", path)
		}
	}

	if slices.ContainsFunc(h.listInstances(), func(other Instance) bool { return other != i && h.hasOptions(other) }) {
		if h.hasOptions(i) {
			p.addCommand("Restart "+i.torUnit()+"; the patched tor stays for the other instances", "systemctl", "try-restart", i.torUnit())
		}
		return p, nil
	}
	if managed {
		p.add(h.RestoreStockTor, "Put the stock tor back, and restart every tor that runs the patched one")
	}
	if len(s.Packages) > 0 {
		p.add(func(ctx context.Context) error { return h.RemovePackages(ctx, s.Packages) },
			"Remove the packages that set-up installed, unless others need them: %s", strings.Join(s.Packages, " "))
	}
	if managed || h.Exists(stateDir) {
		p.addCommand("Delete "+stateDir+" and "+buildDir, "rm", "-rf", h.Path(stateDir), h.Path(buildDir))
	}
	return p, nil
}

func (h *Host) hasOptions(i Instance) bool {
	return h.Exists(i.optionsPath()) || torrc.ExtractPatchOptions(h.Path(i.torrcPath())) != ""
}

// isGenerated reports whether set-up wrote a file. One that has been edited since is the operator's.
func (h *Host) isGenerated(s *state, path string) bool {
	sum, recorded := s.Files[path]
	return recorded && h.Exists(path) && (sum == "" || sum == computeChecksum(h.ReadFile(path)))
}

// RestoreStockTor removes the diversion. The package calls it before its removal, after which nothing would update the patched tor.
func (h *Host) RestoreStockTor(ctx context.Context) error {
	if _, managed, err := h.getDiversion(ctx, h.loadState()); err != nil || !managed {
		return err
	}
	// These fail if the units are not loaded, and then nothing is running.
	_ = h.Run(ctx, "systemctl", "stop", rebuildTimer, rebuildUnit)
	_ = h.Run(ctx, "systemctl", "reset-failed", rebuildUnit)
	err := h.updateState(func(s *state) error {
		if err := h.useStockTor(s); err != nil {
			return err
		}
		if err := h.Run(ctx, "dpkg-divert", "--local", "--no-rename", "--remove", torPath); err != nil {
			return err
		}
		*s = state{Files: s.Files, Packages: s.Packages}
		return os.RemoveAll(h.Path(stockPath))
	})
	if err != nil {
		return err
	}
	return h.restartOutdated(ctx)
}
