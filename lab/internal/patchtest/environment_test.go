package patchtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/netns"
	"github.com/cellshift/cellshift/lab/torlab"
)

// --dump-config reads the torrc and exits, without opening a socket. Its short form is what SAVECONF writes.
func TestOptionsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	tor := patchedTor(t)
	ns, err := netns.New()
	check(t, err)
	defer ns.Close()
	torrc, logPath := filepath.Join(ns.Dir, "torrc"), filepath.Join(ns.Dir, "log")
	check(t, os.WriteFile(torrc, []byte("DisableNetwork 1\nDataDirectory "+torlab.Quote(ns.Dir)+"\n"+
		"DirAuthority a 10.0.0.1:9030 0123456789ABCDEF0123456789ABCDEF01234567\nControlSocket 0\nSafeLogging 0\n"), 0o600))
	dumpConfig := func(options, form string) (string, error) {
		log, err := os.Create(logPath)
		check(t, err)
		args := []string{"/usr/bin/env", "CELLTRACE_OPTIONS=" + options, tor,
			"--defaults-torrc", os.DevNull, "-f", torrc, "--dump-config", form}
		process, err := ns.Start(args, nil, log, log, log)
		check(t, err)
		exitErr := process.Wait()
		check(t, log.Close())
		output, err := os.ReadFile(logPath)
		check(t, err)
		return string(output), exitErr
	}

	const options = "CellTraceMode consent\nCellTraceTokenFile /absent\nSafeLogging 1\nControlSocket /run/control\n"
	full, err := dumpConfig(options, "full")
	check(t, err)
	short, err := dumpConfig(options, "short")
	check(t, err)
	for line := range strings.Lines(options) {
		if !strings.Contains(full, "\n"+line) || strings.Contains(short, line) {
			t.Errorf("expected %q to be in effect but not saved; the saved options are:\n%s", line, short)
		}
	}
	if output, err := dumpConfig("CellTraceMode consent\nCellTraceTokenFile /absent\n", "full"); err == nil {
		t.Errorf("consent mode was accepted with SafeLogging 0:\n%s", output)
	}
}
