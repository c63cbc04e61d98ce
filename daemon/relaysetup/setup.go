package relaysetup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/cellshift/cellshift/internal/torrc"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

// PlanSetup finds what an instance lacks for recording in consent mode, or why it
// cannot record. It changes nothing. Options that are there already, such as a study's, stay.
func (h *Host) PlanSetup(ctx context.Context, i Instance) (*Plan, error) {
	if err := h.checkInstance(ctx, i); err != nil {
		return nil, err
	}
	managed, err := h.checkDiversion(ctx)
	if err != nil {
		return nil, err
	}
	missing, err := h.ListMissingPackages(ctx, h.Packages)
	if err != nil {
		return nil, err
	}
	version, err := h.QueryPackage(ctx, "tor", "Version")
	if err != nil {
		return nil, err
	}
	build := h.lacksBuild(ctx, version)
	if build {
		if err := h.CheckSource(ctx, torbuild.Options{PackageVersion: version}); err != nil {
			return nil, err
		}
	}

	p := &Plan{host: h}
	if err := h.planProgram(ctx, p); err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		p.add(func(ctx context.Context) error { return h.addPackages(ctx, missing) }, "Install %s", strings.Join(missing, " "))
	}
	if build {
		p.add(func(ctx context.Context) error { return h.buildTor(ctx, version) },
			"Build the patched tor without root's rights, which takes a few minutes")
	}
	newOptions := h.planOptions(p, i)
	if !managed || build {
		p.add(h.divertTor, "Put the patched tor at %s and the stock one at %s, and rebuild it whenever apt updates tor", torPath, stockPath)
	}
	if !h.Exists(i.ConfigPath()) && i != Default {
		p.add(func(context.Context) error { return h.writeConfig(i) }, "Write %s", i.ConfigPath())
	}
	if h.GetProperty(ctx, i.daemonUnit(), "UnitFileState") != "enabled" {
		p.addCommand("Enable "+i.daemonUnit(), "systemctl", "enable", i.daemonUnit())
	}
	if !managed || build || newOptions || h.needsRestart(ctx, i) {
		p.add(func(ctx context.Context) error { return h.restartTor(ctx, i) }, "Restart %s, which ends its users' circuits", i.torUnit())
	}
	if len(p.steps) > 0 || h.GetProperty(ctx, i.daemonUnit(), "ActiveState") != "active" {
		p.add(func(ctx context.Context) error { return h.startDaemon(ctx, i) }, "Start %s", i.daemonUnit())
	}
	return p, nil
}

func (h *Host) checkInstance(ctx context.Context, i Instance) error {
	switch {
	case !h.HasSystemd():
		return errors.New("systemd is not running; docs/configuration.md has the steps for such a machine")
	case i == "cellshift":
		return fmt.Errorf("an instance named cellshift would share %s with the default tor; use another name", i.ConfigPath())
	case !h.Exists(defaultsPath):
		return errors.New("the tor package is missing; install it, and set tor up as an exit relay")
	case !h.Exists(i.torrcPath()):
		return fmt.Errorf("there is no %s; create the instance first, or pass --instance one of %v", i.torrcPath(), h.listInstances())
	case h.GetProperty(ctx, i.torUnit(), "LoadState") == "masked":
		return fmt.Errorf("%s is masked; unmask it, or pass --instance another of %v", i.torUnit(), h.listInstances())
	case torrc.ExtractPatchOptions(h.Path(i.torrcPath())) != "" || !h.Exists(torPath):
		return nil // the manual's steps are half done, and tor would fail for that alone
	}
	if err := h.verifyConfig(ctx, torPath, i, ""); err != nil {
		return fmt.Errorf("tor would not start with %s: %w", i.torrcPath(), err)
	}
	return nil
}

// checkDiversion reports whether tor is diverted for this package, and refuses any other diversion.
func (h *Host) checkDiversion(ctx context.Context) (bool, error) {
	path, managed, err := h.getDiversion(ctx, h.loadState())
	if err != nil || managed || path == torPath || path == stockPath && !h.Exists(torPath) {
		return managed, err
	}
	return false, fmt.Errorf("%s is diverted to %s for another build of tor; remove that diversion first, with dpkg-divert", torPath, path)
}

// lacksBuild is needsBuild with another try for a rejected target, and with a check that torPath is still the recorded build.
func (h *Host) lacksBuild(ctx context.Context, version string) bool {
	s := h.loadState()
	s.Rejected = target{}
	if s.Sum != computeChecksum(h.ReadFile(torPath)) {
		s.Sum, s.Built = "", target{}
	}
	return h.needsBuild(ctx, s, target{version, h.Recipe})
}

func (h *Host) addPackages(ctx context.Context, names []string) error {
	added, err := h.InstallPackages(ctx, names)
	return errors.Join(err, h.updateState(func(s *state) error {
		s.Packages = append(s.Packages, added...)
		return nil
	}))
}

func (h *Host) buildTor(ctx context.Context, version string) error {
	err := h.updateState(func(s *state) error {
		s.Rejected = target{}
		return nil
	})
	if err != nil || !h.lacksBuild(ctx, version) { // an upgrade of the package starts a build too
		return err
	}
	return h.startBuild(ctx, target{version, h.Recipe})
}

// divertTor leaves no moment without a /usr/bin/tor.
func (h *Host) divertTor(ctx context.Context) error {
	err := h.updateState(func(s *state) error {
		path, _, err := h.getDiversion(ctx, s)
		if err == nil && path == torPath {
			err = errors.Join(os.RemoveAll(h.Path(stockPath)), os.Link(h.Path(torPath), h.Path(stockPath)))
		}
		if err == nil {
			err = h.Run(ctx, "dpkg-divert", "--local", "--no-rename", "--add", torPath)
		}
		s.Managed = s.Managed || err == nil
		return err
	})
	if err != nil {
		return err
	}
	return h.Review(ctx)
}

// planOptions adds the steps that make the token and complete the options file, and reports whether there are any.
func (h *Host) planOptions(p *Plan, i Instance) bool {
	torrcPath, optionsPath, stepCount := h.Path(i.torrcPath()), h.Path(i.optionsPath()), len(p.steps)
	lookup := func(name string) string {
		return cmp.Or(torrc.Lookup(torrcPath, name), torrc.Lookup(optionsPath, name))
	}
	mode := lookup("CellTraceMode")
	isOff := mode == "" || strings.EqualFold(mode, "off")
	if !h.Exists(i.tokenPath()) && (isOff || lookup("CellTraceTokenFile") == h.Path(i.tokenPath())) {
		p.add(func(ctx context.Context) error { return h.writeToken(ctx, i) }, "Make the token %s, which only tor can read", i.tokenPath())
	}
	if isOff {
		lines := "CellTraceMode consent\nCellTraceTokenFile " + h.Path(i.tokenPath()) + "\n"
		p.add(func(context.Context) error { return h.writeOptions(i, lines) }, "Turn consent mode on in %s", i.optionsPath())
	}
	if torrc.Lookup(torrcPath, "ControlSocket") == "0" && torrc.Lookup(optionsPath, "ControlSocket") == "" {
		lines := "ControlSocket " + i.socketPath() + " GroupWritable RelaxDirModeCheck\nCookieAuthentication 1\n"
		p.add(func(context.Context) error { return h.writeOptions(i, lines) },
			"Open the control socket, which the torrc turns off, to tor's group in %s", i.optionsPath())
	}
	return len(p.steps) > stepCount
}

func (h *Host) writeToken(ctx context.Context, i Instance) error {
	token := make([]byte, 16)
	_, _ = rand.Read(token) // never fails
	return h.updateState(func(s *state) error {
		s.Files[i.tokenPath()] = ""
		// Without its environment file, a tor that started with no token counts as needing a restart.
		return errors.Join(os.RemoveAll(h.Path(i.envPath())), h.WriteFile(i.tokenPath(), fmt.Sprintf("%x\n", token), 0o600),
			h.Run(ctx, "chown", i.torUser(), h.Path(i.tokenPath())))
	})
}

func (h *Host) writeOptions(i Instance, lines string) error {
	return h.updateState(func(s *state) error {
		if err := h.moveTorrcOptions(i, true); err != nil {
			return err
		}
		isGenerated := !h.Exists(i.optionsPath()) || h.isGenerated(s, i.optionsPath())
		err := h.appendOptions(i, lines)
		if isGenerated {
			s.Files[i.optionsPath()] = computeChecksum(h.ReadFile(i.optionsPath()))
		}
		return err
	})
}

func (h *Host) writeConfig(i Instance) error {
	sample, err := os.ReadFile(h.Path("/usr/share/cellshift/instance.toml"))
	if err != nil {
		return err
	}
	config := strings.ReplaceAll(string(sample), "NAME", strings.ReplaceAll(string(i), `\`, `\\`))
	return h.updateState(func(s *state) error {
		s.Files[i.ConfigPath()] = computeChecksum(config)
		return h.WriteFile(i.ConfigPath(), config, 0o644)
	})
}

// needsRestart reports whether an instance is not running torPath with the present options.
func (h *Host) needsRestart(ctx context.Context, i Instance) bool {
	options, err := h.readOptions(i)
	return err != nil || h.ReadFile(i.envPath()) != formatEnvFile(options) || !h.IsSameFile(h.getExecutable(ctx, i), torPath)
}

func (h *Host) restartTor(ctx context.Context, i Instance) error {
	// A start waits for a restart that Review has queued, which may leave nothing to do.
	if h.Run(ctx, "systemctl", "start", i.torUnit()) == nil && !h.needsRestart(ctx, i) {
		return nil
	}
	if s := h.loadState(); s.Sum == "" {
		return h.CheckPause(i) // the build has just been rejected
	}
	return h.RestartUnit(ctx, i.torUnit())
}

// startDaemon first waits for tor's control socket, so that the daemon is attached by the time that it is ready.
func (h *Host) startDaemon(ctx context.Context, i Instance) error {
	for deadline := time.Now().Add(h.SocketTimeout); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", h.Path(i.socketPath())); err == nil {
			_ = conn.Close()
			break
		}
	}
	return h.RestartUnit(ctx, i.daemonUnit())
}
