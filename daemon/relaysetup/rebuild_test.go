package relaysetup

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/torctl/torbuild"
)

const nextVersion = "0.4.9.17-1~d12.bookworm+1"

func TestAnUpdateCostsOneRestart(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.runSetup(relayor)
	h.restartCount = 0
	compile := h.compile
	h.compile = func(version string) (string, error) {
		h.write(relayor.torrcPath(), relayorTorrc) // as configuration management does
		h.must(h.reloadTor(relayor))
		h.assertRecording(relayor, firstVersion+"a")
		return compile(version)
	}
	h.must(h.upgradeTor(nextVersion))
	h.must(h.runRebuildUnit())
	h.assertRecording(Default, nextVersion+"a")
	h.assertRecording(relayor, nextVersion+"a")
	h.assertEqual("restartCount of both instances", h.restartCount, 2)
	h.assertEqual("buildCount", h.buildCount, 2)
}

func TestABuildWaitsForItsPackage(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.must(h.BeforeUpdate(t.Context(), []string{"tor_" + nextVersion + ".deb"}))
	h.must(h.startTor(Default)) // apt was interrupted
	h.assertRecording(Default, firstVersion+"a")

	h.unpackTor(nextVersion)
	h.must(h.Review(t.Context())) // policy-rc.d has forbidden the package's own restart
	h.assertRecording(Default, nextVersion+"a")
	h.assertEqual("buildQueued", h.buildQueued, false)
}

func TestAnUpdateWithoutTheHookReachesTheRelayAtOnce(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(relayor)
	h.unpackTor("0.4.9.11-2")
	h.must(h.Review(t.Context()))
	h.assertStock(Default)
	h.assertStock(relayor)
	h.assertEqual("the pause", h.CheckPause(relayor), ErrRebuilding)
	h.assertEqual("buildQueued", h.buildQueued, true)

	h.restartCount = 0
	h.must(errors.Join(h.runRebuildUnit(), h.runRebuildUnit()))
	h.assertRecording(relayor, "0.4.9.11-2a")
	h.assertEqual("the pause while tor stops", h.pauseAtStop, ErrRebuilding)
	h.assertEqual("restartCount", h.restartCount, 1)
}

func TestAFailedBuildLeavesTheStockTorAndReportsWhy(t *testing.T) {
	for expected, c := range map[string]struct {
		program   string
		err       error
		isRetried bool
	}{
		"the patch doesn't apply": {"", fmt.Errorf("%w: hunk 3", torbuild.ErrPatchMismatch), false},
		"error: no libevent":      {"", errors.New("sh failed\nchecking\nerror: no libevent"), true},
		"exit status 127":         {"#!/bin/sh\nexit 127", nil, true},
		"refuses /etc/tor/torrc":  {strings.Replace(makePatchedTor("0.4.9.17", ""), "^Nonsense", "^ORPort", 1), nil, false},
		"kept failing":            {makePatchedTor("0.4.9.17", "crashes"), nil, false},
	} {
		t.Run(expected, func(t *testing.T) {
			h := newFakeHost(t)
			h.runSetup(Default)
			compile := h.compile
			h.compile = func(string) (string, error) { return c.program, c.err }
			_ = h.upgradeTor(nextVersion) // either step fails only if the build itself does
			_ = h.runRebuildUnit()
			h.assertStock(Default)
			h.assertStock(relayor)
			h.assertError(h.CheckPause(Default), expected)

			h.compile = compile
			h.must(h.runRebuildUnit())
			if !c.isRetried {
				h.assertStock(Default)
				h.assertEqual("buildCount", h.buildCount, 2)
				h.runSetup(Default)
			}
			h.assertRecording(Default, nextVersion+"a")
		})
	}
}

func TestABuildThatAnUpdateOvertakesIsNotUsed(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	compile := h.compile
	h.Recipe, h.compile = "b", func(version string) (string, error) {
		h.unpackTor("0.4.9.11-2")
		return compile(version)
	}
	h.must(h.runRebuildUnit())
	h.assertStock(Default)
}

func TestANewPatchIsBuiltWhileTheOldOneRecords(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	compile := h.compile
	h.Recipe, h.compile = "b", func(string) (string, error) { return "", errors.New("no network") }
	h.must(h.Review(t.Context()))
	h.assertError(h.runRebuildUnit(), "no network")
	h.assertRecording(Default, firstVersion+"a")
	h.assertError(h.CheckSetup(Default), "no network")

	h.compile = compile
	h.must(h.runRebuildUnit())
	h.assertRecording(Default, firstVersion+"b")
	h.must(h.CheckSetup(Default))
}

func TestAManualBuildIsUsedOnlyWhileCurrent(t *testing.T) {
	t.Run("an older release", func(t *testing.T) {
		h := newFakeHost(t)
		h.installManually(makePatchedTor("0.4.9.9", "manual"), Default)
		h.assertStock(Default)
	})
	t.Run("older than the package's revision", func(t *testing.T) {
		h := newFakeHost(t)
		h.installManually(makePatchedTor("0.4.9.11", "manual"), Default)
		h.assertRecording(Default, "manual")
		installedAt := time.Now().Add(-48 * time.Hour)
		h.must(errors.Join(os.RemoveAll(h.Path(stateDir)), os.Chtimes(h.Path(torPath), installedAt, installedAt), h.Review(t.Context())))
		h.assertStock(Default)
	})
	t.Run("a newer release", func(t *testing.T) {
		h := newFakeHost(t)
		h.installManually(makePatchedTor("0.4.9.18", "manual"), Default)
		h.must(errors.Join(h.upgradeTor(nextVersion), h.runRebuildUnit()))
		h.assertRecording(Default, "manual")
		h.must(h.upgradeTor("0.4.9.19-1"))
		h.assertRecording(Default, "0.4.9.19-1a")
	})
}

func TestARemovedTorLeavesNoProgramBehind(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.must(errors.Join(os.Remove(h.Path(stockPath)), h.Review(t.Context())))
	if h.Exists(torPath) || h.buildQueued {
		t.Error("the patched tor is left, or being built")
	}
	h.unpackTor(nextVersion)
	h.must(h.startTor(Default))
	h.assertStock(Default)
}

func TestRootReadsNoSettingsFromTheBuildUsersHome(t *testing.T) {
	h := newFakeHost(t)
	h.write(buildDir+"/.dpkg.cfg", "no-such-option\n")
	t.Setenv("HOME", h.Path(buildDir))
	h.must(h.Run(t.Context(), "dpkg", "--compare-versions", "1", "lt", "2"))
}

func TestRootTakesOnlyARegularFileFromTheBuild(t *testing.T) {
	h := newFakeHost(t)
	h.write(buildDir+"/huge", "")
	h.must(os.Truncate(h.Path(buildDir+"/huge"), maxBuiltSize+1))
	h.must(syscall.Mkfifo(h.Path(buildDir+"/pipe"), 0o600))
	h.must(os.Symlink("../../../etc/tor/torrc", h.Path(buildDir+"/link")))
	for name, expected := range map[string]string{"huge": "at most 128 MiB", "pipe": "not a regular file", "link": "escapes"} {
		_, err := h.readBuildOutput(name)
		h.assertError(err, expected)
	}
}
