package relaysetup

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/torctl/torbuild"
)

const emptyPlan = "Nothing needs to change.\n"

func TestSetupIsIdempotentAndUndoRestoresTheHost(t *testing.T) {
	h := newFakeHost(t)
	before := h.takeSnapshot()
	_, err := h.PlanSetup(t.Context(), Default)
	h.must(err)
	h.assertEqual("the host after a dry run", h.takeSnapshot(), before)

	h.runSetup(Default)
	h.assertRecording(Default, firstVersion+"a")
	h.assertStock(relayor)
	token, err := os.Stat(h.Path(Default.tokenPath()))
	h.must(err)
	h.assertEqual("the token's mode", token.Mode().Perm(), os.FileMode(0o600))
	h.assertEqual("the token's validity", regexp.MustCompile(`^[0-9a-f]{32}\n$`).MatchString(h.ReadFile(Default.tokenPath())), true)
	h.assertEqual("the second plan", h.runSetup(Default), emptyPlan)
	h.assertEqual("restartCount", h.restartCount, 1)

	h.runSetup(relayor)
	h.assertRecording(relayor, firstVersion+"a")
	h.assertEqual("buildCount", h.buildCount, 1)
	h.assertEqual("restartCount", h.restartCount, 2)
	h.assertEqual("the torrcs", h.ReadFile(Default.torrcPath())+h.ReadFile(relayor.torrcPath()), operatorTorrc+relayorTorrc)
	const socket = "/run/tor-instances/192.0.2.1_9000/control"
	if !strings.Contains(h.ReadFile(relayor.ConfigPath()), socket) || !strings.Contains(h.running[relayor], "\nControlSocket "+socket) {
		t.Errorf("the config or tor's options lack %s:\n%s", socket, h.running[relayor])
	}

	h.runUndo(Default)
	h.assertRecording(relayor, firstVersion+"a")
	h.assertEqual("the default tor's recording", strings.Contains(h.running[Default], "consent"), false)
	h.runUndo(relayor)
	h.assertStock(Default)
	h.assertStock(relayor)
	h.assertEqual("the host after the undo", h.takeSnapshot(), before)
	h.assertEqual("the second undo", h.runUndo(Default), emptyPlan)
}

func TestSetupReplacesALostTokenOrOptionsFile(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.must(os.Remove(h.Path(Default.tokenPath())))
	h.runSetup(Default)
	h.assertEqual("restartCount", h.restartCount, 2)

	h.must(os.Remove(h.Path(Default.optionsPath())))
	h.assertError(h.CheckSetup(Default), "recording stops at tor's next restart")
	h.runSetup(Default)
	h.must(h.CheckSetup(Default))
	h.assertRecording(Default, firstVersion+"a")
}

func TestUndoKeepsWhatTheOperatorWrote(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(relayor)
	options := h.ReadFile(relayor.optionsPath()) + "CellTraceMaxCells 9\n"
	h.write(relayor.optionsPath(), options)
	h.write(relayor.ConfigPath(), "# edited")
	h.runUndo(relayor)
	h.assertStock(relayor)
	h.assertEqual("the saved options", h.ReadFile(relayor.optionsPath()+".old"), options)
	h.assertEqual("the config", h.ReadFile(relayor.ConfigPath()), "# edited")
}

func TestSetupFindsWhatCannotWorkBeforeAnyChange(t *testing.T) {
	h := newFakeHost(t)
	assertRefused := func(i Instance, expected string) {
		t.Helper()
		before := h.takeSnapshot()
		_, err := h.applyPlan(h.PlanSetup, i)
		h.assertError(err, expected)
		h.assertEqual("the host", h.takeSnapshot(), before)
	}
	assertRefused("third", "[default 192.0.2.1_9000]")
	assertRefused("cellshift", "would share")
	h.CheckSource = func(_ context.Context, opts torbuild.Options) error {
		return errors.New("no source of " + opts.PackageVersion)
	}
	assertRefused(Default, "no source of "+firstVersion)
	h.write(Default.torrcPath(), "Nonsense 1\n")
	assertRefused(Default, "Unknown option 'Nonsense'")
	h.getUnit(Default.torUnit())["LoadState"] = "masked"
	assertRefused(Default, "is masked")
}

func TestAFailedFirstBuildLeavesTorAlone(t *testing.T) {
	h := newFakeHost(t)
	h.compile = func(string) (string, error) { return "", errors.New("no compiler") }
	_, err := h.applyPlan(h.PlanSetup, Default)
	h.assertError(err, "the build failed: no compiler")
	if h.Exists(stockPath) || h.Exists(Default.optionsPath()) || h.restartCount != 0 {
		t.Errorf("tor was diverted, configured or restarted:\n%s", h.takeSnapshot())
	}
}

func TestHostsThatAreNotSetUpAreLeftAlone(t *testing.T) {
	h := newFakeHost(t)
	h.write(Default.torrcPath(), "CellTraceMode consent\n")
	for _, name := range []string{"no diversion", "another diversion"} {
		before := h.takeSnapshot()
		ctx := t.Context()
		h.must(errors.Join(h.BeforeUpdate(ctx, []string{"tor_9.deb"}), h.Review(ctx), h.BeforeStart(ctx, Default),
			h.BeforeReload(Default), h.RestoreStockTor(ctx)))
		if h.takeSnapshot() != before || h.restartCount+h.buildCount != 0 || h.buildQueued {
			t.Errorf("with %s, the host was changed", name)
		}
		h.must(h.Run(ctx, "dpkg-divert", "--local", "--rename", "--add", torPath))
		h.write(torPath, makeStockTor("0.5.0"))
	}
	_, err := h.PlanSetup(t.Context(), Default)
	h.assertError(err, "another build of tor")
}

func TestParseInstance(t *testing.T) {
	for name, valid := range map[string]bool{
		"192.0.2.1_9000": true, "exit-1": true, "2001:db8::1_443": true, `a\x2db`: true,
		"": false, "..": false, "../x": false, "a b": false, "a\n": false, `a"`: false,
	} {
		if _, err := ParseInstance(name); (err == nil) != valid {
			t.Errorf("%q: got %v, expected valid = %v", name, err, valid)
		}
	}
}

func TestAProgramFromGoInstallInstallsItselfOnce(t *testing.T) {
	for _, name := range []string{"cellshift", "cellshift-relay"} {
		h := newFakeHost(t)
		h.must(errors.Join(os.Remove(h.Path("/usr/bin/cellshift")), os.RemoveAll(h.Path("/lib"))))
		h.Program.Name, h.Program.Path = name, h.Path("/home/go/bin/program")
		for _, build := range []string{"first build", "second build"} {
			h.write("/home/go/bin/program", build)
			plan := h.runSetup(Default)
			if !strings.Contains(plan, "1. Install this program") || !strings.Contains(plan, "Start cellshift") {
				t.Errorf("the plan is:\n%s", plan)
			}
			h.assertEqual("the program that the units run", h.ReadFile("/usr/bin/cellshift-relay"), build)
			h.assertRecording(Default, firstVersion+"a")
			h.assertEqual("the second plan", h.runSetup(Default), emptyPlan)
		}

		h.write("/home/go/bin/program", "older build")
		h.Program.Version = "1"
		_, err := h.PlanSetup(t.Context(), Default)
		h.assertError(err, "a later version")
	}
}
