package relaysetup

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestARegeneratedTorrcHasNoEffect(t *testing.T) {
	h := newFakeHost(t)
	h.installManually(makePatchedTor("0.4.9.11", "manual"), relayor)
	h.write(relayor.torrcPath(), operatorTorrc)
	h.must(errors.Join(h.reloadTor(relayor), h.startTor(relayor)))
	h.assertRecording(relayor, "manual")
}

func TestARestoredTorrcDoesNotStopTheStockTor(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.unpackTor(nextVersion)
	h.must(h.Review(t.Context()))
	for _, step := range []func(Instance) error{h.reloadTor, h.startTor} {
		h.write(Default.torrcPath(), "CellTraceMaxCells 9\n")
		h.must(step(Default))
		h.write(statePath, "{") // a damaged state must not matter either
	}
	h.assertStock(Default)
	h.assertEqual("the number of copies", strings.Count(h.ReadFile(Default.optionsPath()), "CellTraceMaxCells"), 1)
}

func TestEarlierSetupsUpgradeByThemselves(t *testing.T) {
	// The state files are as the release fa4b997 writes them. The release 16f2061 has none.
	const block = "\n# Added by `cellshift setup`, and taken out by its --undo.\n%[1]sCellTraceMode consent\n" +
		"%[1]sCellTraceTokenFile /etc/tor/celltrace-token\nSafeLogging 1\n# End of the lines that `cellshift setup` added.\n"
	earlierTor := makeEarlierPatchedTor("0.4.9.11")
	for name, c := range map[string]struct{ program, lines, state string }{
		"16f2061": {earlierTor, "CellTraceMode consent\n", ""},
		"fa4b997": {earlierTor, fmt.Sprintf(block, ""),
			`{"kept": true, "sum": "` + computeChecksum(earlierTor) + `", "built": {"tor": "0.4.9.11-1", "patch": "0123456789abcdef"}}`},
		"fa4b997 after a failed rebuild": {makeStockTor("0.4.9.11"), fmt.Sprintf(block, "#cellshift-paused# "),
			`{"kept": true, "failure": "found no tor 0.4.9"}`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHost(t)
			h.installManually(earlierTor, relayor)
			h.must(errors.Join(os.Remove(h.Path(relayor.optionsPath())), os.Remove(h.Path(statePath))))
			h.write(relayor.torrcPath(), operatorTorrc+"\n"+c.lines)
			if c.state != "" {
				h.write(statePath, c.state)
			}
			if c.program != earlierTor {
				h.write(torPath, c.program)
			}

			h.must(h.Review(t.Context()))
			if c.program == earlierTor {
				h.must(h.startTor(relayor))
				h.assertRecording(relayor, "earlier")
			}
			h.must(h.runRebuildUnit())
			h.assertRecording(relayor, firstVersion+"a")
			if c.state != "" {
				h.assertEqual("the torrc", h.ReadFile(relayor.torrcPath()), operatorTorrc+"\n")
			}

			h.must(h.RestoreStockTor(t.Context()))
			h.assertStock(relayor)
			h.unpackTor(nextVersion)
			h.must(h.startTor(relayor))
			h.assertStock(relayor)
		})
	}
}

// AppArmor lets tor read little outside /etc/tor, and an include that it cannot read stops it.
func TestTorNeverReadsAStudysInclude(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	const study = "CellTraceMode study\nCellTraceStudyKeyFile \"/srv/study/a \\\"$b`c`\\\\\"\n"
	h.write("/srv/study/torrc", study)
	h.write(Default.torrcPath(), operatorTorrc+"\n%include "+h.Path("/srv/study/torrc")+"\n")
	h.must(h.BeforeStart(t.Context(), Default))
	h.must(os.Remove(h.Path("/srv/study/torrc")))
	options, err := h.readConfig(torPath, Default)
	h.must(err)
	h.assertEqual("the study's mode", strings.Contains(options, "\nCellTraceMode study\n"), true)
	value, err := h.Output(t.Context(), "sh", "-c", `. "$0"; printf %s "$`+optionsVariable+`"`, h.Path(Default.envPath()))
	h.must(err)
	h.assertEqual("the variable's last lines", strings.HasSuffix(value+"\n", study), true)
}

func TestNoRecordingOptionKeepsARelayDown(t *testing.T) {
	for line, expected := range map[string]string{
		"Nonsense 1\n":       "Unknown option 'Nonsense'",
		"%include /absent\n": "/absent: no such file",
	} {
		h := newFakeHost(t)
		h.runSetup(Default)
		h.write(Default.optionsPath(), h.ReadFile(Default.optionsPath())+line)
		h.must(h.startTor(Default))
		h.assertError(h.CheckPause(Default), expected)
		h.must(h.CheckPause(relayor))
	}
}

func TestABuildThatLostALibraryIsReplaced(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.write(torPath, "#!/bin/sh\n# CellTraceMode\nexit 127")
	h.must(h.startTor(Default))
	h.assertStock(Default)
	h.must(h.runRebuildUnit())
	h.assertRecording(Default, firstVersion+"a")
}

func TestATypoInTheTorrcIsNotAttributedToTheBuild(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.write(Default.torrcPath(), "Nonsense 1\n")
	h.assertError(h.startTor(Default), "tor exited")
	h.write(Default.torrcPath(), operatorTorrc)
	h.must(h.startTor(Default))
	h.assertRecording(Default, firstVersion+"a")
}

func TestATorThatWouldNotStartAgainIsNotRestarted(t *testing.T) {
	h := newFakeHost(t)
	h.runSetup(Default)
	h.write(Default.torrcPath(), "Nonsense 1\n")
	h.unpackTor(nextVersion)
	h.must(h.Review(t.Context()))
	h.assertEqual("the unit's state", h.getUnit(Default.torUnit())["ActiveState"], "active")
}
