package relaysetup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift"
	"github.com/cellshift/cellshift/internal/debian"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

// torScript verifies a config as a tor does, and prints the options in effect. It opens no socket.
const torScript = `#!/bin/sh
# %s
[ "$1" = --version ] && { echo "Tor version %s."; exit; }
refuse() { echo "[warn] Failed to parse/validate config: $1."; exit 1; }
text=$(cat "$4" $(sed -n 's/^%%include //p' "$4"); echo; printf %%s "%s")
echo "$text" | grep -q '^Nonsense' && refuse "Unknown option 'Nonsense'"
%s
echo "$text"
`

func makeStockTor(release string) string {
	return fmt.Sprintf(torScript, "stock", release, "", `echo "$text" | grep -qi ^celltrace && refuse "Unknown option"`)
}

func makePatchedTor(release, buildName string) string {
	return fmt.Sprintf(torScript, "CellTraceMode "+buildName, release, "$"+optionsVariable, "")
}

// makeEarlierPatchedTor returns a build by an earlier release, which reads its options only from the torrc.
func makeEarlierPatchedTor(release string) string {
	return fmt.Sprintf(torScript, "CellTraceMode earlier", release, "", "")
}

const relayor Instance = "192.0.2.1_9000"

const (
	operatorTorrc = "ORPort 9001\nExitRelay 1" // no final line break
	relayorTorrc  = "SocksPort 0\nControlSocket 0\nCookieAuthentication 0\nSandbox 1\n"
	firstVersion  = "0.4.9.11-1"
)

// A fakeHost is a Host in a temporary root. dpkg's own programs work on that root.
// systemd and apt are simulated, and call the steps that the units and hooks name.
type fakeHost struct {
	*Host
	t *testing.T

	version      string
	installed    []string
	units        map[string]map[string]string // properties
	running      map[Instance]string          // the program, and its options in effect
	restartCount int
	buildCount   int
	buildQueued  bool
	pauseAtStop  error // what the daemon was told while the last tor stopped

	compile func(version string) (program string, err error)
}

func newFakeHost(t *testing.T) *fakeHost {
	if _, err := exec.LookPath("dpkg-divert"); err != nil {
		t.Skip("this is not Debian")
	}
	h := &fakeHost{t: t, installed: []string{"gcc"}, units: map[string]map[string]string{}, running: map[Instance]string{}}
	h.Host = &Host{
		System: debian.System{Root: t.TempDir(), Runner: h.run}, Recipe: "a", Packages: []string{"gcc", "libpsl-dev"}, Log: io.Discard,
		CheckSource: func(context.Context, torbuild.Options) error { return nil },
		Compile: func(_ context.Context, _ string, opts torbuild.Options) error {
			h.buildCount++
			program, err := h.compile(opts.PackageVersion)
			h.write(buildDir+"/"+builtTor, program)
			return err
		},
	}
	h.compile = func(version string) (string, error) {
		return makePatchedTor(getRelease(version), version+h.Recipe), nil
	}
	sample, err := os.ReadFile("../../etc/instance.toml")
	h.must(err)
	for path, text := range map[string]string{
		Default.torrcPath(): operatorTorrc, relayor.torrcPath(): relayorTorrc, Default.ConfigPath(): "", defaultsPath: "",
		"/usr/share/cellshift/instance.toml": string(sample), "/run/systemd/system/x": "", "/var/cache/x": "",
		"/usr/bin/cellshift": "packaged", "/lib/systemd/system/" + rebuildUnit: "",
	} {
		h.write(path, text)
	}
	h.Program = Program{Name: "cellshift", Path: h.Path("/usr/bin/cellshift"), Version: "2", Files: cellshift.PackageFiles}
	h.unpackTor(firstVersion)
	h.must(h.startTor(Default))
	h.must(h.startTor(relayor))
	h.restartCount = 0
	return h
}

func getRelease(version string) string { return strings.Split(version, "-")[0] }

func (h *fakeHost) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// write replaces a file as dpkg and install do, leaving its other links alone.
func (h *fakeHost) write(path, text string) {
	h.t.Helper()
	h.must(errors.Join(os.MkdirAll(filepath.Dir(h.Path(path)), 0o755), os.RemoveAll(h.Path(path))))
	h.must(os.WriteFile(h.Path(path), []byte(text), 0o755))
}

func (h *fakeHost) getUnit(name string) map[string]string {
	if h.units[name] == nil {
		h.units[name] = map[string]string{"ActiveState": "inactive", "UnitFileState": "disabled"}
	}
	return h.units[name]
}

// unpackTor puts a tor package's files in place, as dpkg does.
func (h *fakeHost) unpackTor(version string) {
	h.version = version
	h.write("/var/lib/dpkg/status", "Package: tor\nStatus: install ok installed\nArchitecture: all\n"+
		"Maintainer: x\nDescription: x\nVersion: "+version+"\n")
	path, _, err := h.getDiversion(h.t.Context(), new(state))
	h.must(err)
	h.write(path, makeStockTor(getRelease(version))+"# "+version+"\n")
	builtAt := time.Now().Add(-time.Hour)
	h.must(os.Chtimes(h.Path(path), builtAt, builtAt))
}

// upgradeTor does what apt does: the hook, the files, the package's own restart, and the trigger. It returns the hook's error.
func (h *fakeHost) upgradeTor(version string) error {
	err := h.BeforeUpdate(h.t.Context(), []string{"/cache/torsocks_1.deb", "/cache/tor_" + version + ".deb", ""})
	h.unpackTor(version)
	h.must(errors.Join(h.startTor(Default), h.startTor(relayor), h.Review(h.t.Context())))
	return err
}

func (h *fakeHost) run(ctx context.Context, program string, args ...string) (string, error) {
	switch program {
	case "systemctl":
		return h.runSystemctl(args)
	case "apt-get":
		return h.runApt(dropFlags(args))
	case "chown", "apt-mark":
		return "", nil
	case "dpkg-deb":
		return strings.TrimSuffix(strings.Split(args[1], "_")[1], ".deb"), nil
	case "dpkg-query":
		if strings.Contains(args[1], "Status") {
			return strings.Join(h.installed, "=installed\n") + "=installed", nil
		}
		fallthrough
	case "dpkg-divert":
		args = append([]string{"--root", h.Root}, args...)
	}
	return debian.RunProgram(ctx, program, args...)
}

func dropFlags(args []string) []string {
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") || strings.Contains(arg, "::") }
	return slices.DeleteFunc(slices.Clone(args), isFlag)
}

func (h *fakeHost) runApt(args []string) (string, error) {
	switch args[0] {
	case "install":
		if deb := args[len(args)-1]; strings.HasSuffix(deb, ".deb") {
			h.write("/var/lib/dpkg/status", strings.Split(h.ReadFile("/var/lib/dpkg/status"), "\n\n")[0]+"\n\nPackage: "+h.Program.Name+
				"\nStatus: install ok installed\nArchitecture: all\nMaintainer: x\nDescription: x\nVersion: "+h.Program.Version+"\n")
			return debian.RunProgram(h.t.Context(), "dpkg-deb", "--extract", deb, h.Root)
		}
		h.installed = append(append(h.installed, args[1:]...), "libpsl5")
	case "autoremove":
		return "Remv libpsl-dev [1]\nRemv libpsl5 [1]\nRemv gcc [1]\n", nil
	case "purge":
		h.installed = slices.DeleteFunc(h.installed, func(name string) bool { return slices.Contains(args, name) })
	}
	return "", nil
}

func (h *fakeHost) runSystemctl(args []string) (string, error) {
	words := dropFlags(args)
	verb, name := words[0], words[len(words)-1]
	unit := h.getUnit(name)
	instance, isTor := strings.CutPrefix(strings.TrimSuffix(name, ".service"), "tor@")
	isActive := unit["ActiveState"] == "active"
	switch {
	case verb == "show":
		return unit[words[1]], nil
	case verb == "enable":
		unit["UnitFileState"] = "enabled"
	case verb == "disable":
		unit["UnitFileState"], unit["ActiveState"] = "disabled", "inactive"
	case !strings.HasSuffix(verb, "start"), verb == "try-restart" && !isActive, verb == "start" && isActive:
	case isTor:
		return "", h.startTor(Instance(instance))
	case name == rebuildUnit && args[0] == "--no-block":
		h.buildQueued = true
	case name == rebuildUnit:
		return "", h.runRebuildUnit()
	default:
		unit["ActiveState"] = "active"
	}
	return "", nil
}

// readConfig runs program as the unit does, with the environment file, and returns the options in effect.
func (h *fakeHost) readConfig(program string, i Instance) (string, error) {
	const script = `set -a; [ ! -e "$1" ] || . "$1"; exec "$2" --defaults-torrc x -f "$3"`
	return debian.RunProgram(h.t.Context(), "sh", "-c", script, "sh", h.Path(i.envPath()), h.Path(program), h.Path(i.torrcPath()))
}

// startTor does what Debian's unit does with the drop-in, which includes up to five starts after failures.
func (h *fakeHost) startTor(i Instance) (err error) {
	unit := h.getUnit(i.torUnit())
	h.restartCount++
	h.pauseAtStop = h.CheckPause(i)
	unit["ActiveState"] = "failed"
	delete(h.running, i)
	for attempt := range 5 {
		unit["NRestarts"] = fmt.Sprint(attempt)
		h.must(h.BeforeStart(h.t.Context(), i))
		var options string
		options, err = h.readConfig(torPath, i)
		if err != nil || strings.Contains(h.ReadFile(torPath), "crashes") {
			err = errors.Join(err, errors.New("tor exited"))
			continue
		}
		// As in /proc, the link names the path, but leads to the program that was started.
		pid := fmt.Sprint(time.Now().UnixNano())
		h.must(os.Link(h.Path(torPath), h.Path(torPath+".process"+pid)))
		h.must(os.MkdirAll(h.Path("/proc/"+pid), 0o755))
		h.must(os.Symlink(h.Path(torPath+".process"+pid), h.Path("/proc/"+pid+"/exe")))
		unit["ActiveState"], unit["MainPID"] = "active", pid
		h.running[i] = h.ReadFile(torPath) + options
		return nil
	}
	return err
}

// reloadTor returns an error if the running tor would exit.
func (h *fakeHost) reloadTor(i Instance) error {
	h.must(h.BeforeReload(i))
	_, err := h.readConfig(h.getExecutable(h.t.Context(), i), i)
	return err
}

func (h *fakeHost) runRebuildUnit() error {
	ctx := h.t.Context()
	h.buildQueued = false
	h.must(os.MkdirAll(h.Path(buildDir), 0o755))
	proceed, err := h.BeginBuild(ctx)
	h.must(err)
	if !proceed {
		return h.FinishBuild("exec-condition")
	}
	if err = h.Build(ctx); err == nil {
		err = h.StageBuild(ctx)
	}
	if err != nil {
		return errors.Join(err, h.FinishBuild("exit-code"))
	}
	return h.FinishBuild("success")
}

// applyPlan makes a plan, applies it, and returns its text.
func (h *fakeHost) applyPlan(makePlan func(context.Context, Instance) (*Plan, error), i Instance) (string, error) {
	plan, err := makePlan(h.t.Context(), i)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	h.must(plan.WriteText(&text))
	return text.String(), plan.Apply(h.t.Context())
}

func (h *fakeHost) runSetup(i Instance) string {
	h.t.Helper()
	text, err := h.applyPlan(h.PlanSetup, i)
	h.must(err)
	return text
}

func (h *fakeHost) runUndo(i Instance) string {
	h.t.Helper()
	text, err := h.applyPlan(h.PlanUndo, i)
	h.must(err)
	return text
}

// installManually follows the manual's steps, which put the options in the torrc.
func (h *fakeHost) installManually(program string, i Instance) {
	h.installed = slices.Clone(h.Packages)
	h.must(h.Run(h.t.Context(), "dpkg-divert", "--local", "--rename", "--add", torPath))
	h.write(torPath, program)
	h.write(i.tokenPath(), "secret")
	h.write(i.torrcPath(), operatorTorrc+"\nCellTraceMode consent\nCellTraceTokenFile "+h.Path(i.tokenPath())+"\n")
	h.must(h.startTor(i))
	h.restartCount = 0
}

// assertStock requires that an instance runs the installed package's own program.
func (h *fakeHost) assertStock(i Instance) {
	h.t.Helper()
	if got := h.running[i]; !strings.Contains(got, "# stock") || !strings.Contains(got, "# "+h.version+"\n") {
		h.t.Fatalf("%s does not run the stock tor %s:\n%s", i, h.version, got)
	}
}

func (h *fakeHost) assertRecording(i Instance, buildName string) {
	h.t.Helper()
	if got := h.running[i]; !strings.Contains(got, "# CellTraceMode "+buildName+"\n") || !strings.Contains(got, "\nCellTraceMode consent") {
		h.t.Fatalf("%s does not record with the build %q:\n%s", i, buildName, got)
	}
	h.must(h.CheckPause(i))
}

func (h *fakeHost) assertError(err error, expected string) {
	h.t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		h.t.Fatalf("got %v, expected an error with %q", err, expected)
	}
}

func (h *fakeHost) assertEqual(name string, got, expected any) {
	h.t.Helper()
	if got != expected {
		h.t.Fatalf("%s is %v, expected %v", name, got, expected)
	}
}

// takeSnapshot describes all that set-up may change.
func (h *fakeHost) takeSnapshot() string {
	text := fmt.Sprintln(h.installed, h.ReadFile("/var/lib/dpkg/diversions"),
		h.getUnit(Default.daemonUnit()), h.getUnit(relayor.daemonUnit()))
	for _, top := range []string{"/etc", "/usr", stateDir, buildDir} {
		_ = filepath.WalkDir(h.Path(top), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !strings.Contains(path, ".process") {
				info, _ := entry.Info()
				content, _ := os.ReadFile(path)
				text += fmt.Sprintf("%s %v %q\n", path, info.Mode(), content)
			}
			return nil
		})
	}
	return text
}
