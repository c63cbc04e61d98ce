package main

import (
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// startBlockedConvert starts convert in dir, and returns once its output exists under a hidden name. It ends when stdin is closed.
func startBlockedConvert(t *testing.T, dir, out string, wrapper ...string) (cmd *exec.Cmd, stdin io.WriteCloser) {
	t.Helper()
	words := append(wrapper, "cellshift", "convert", "-", out) //nolint:gocritic // wrapper is not used again
	cmd = exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir = dir
	stdin, err := cmd.StdinPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	writeMoreThanAPipeHolds(t, stdin)
	return cmd, stdin
}

func writeMoreThanAPipeHolds(t *testing.T, pipe io.Writer) {
	t.Helper()
	if _, err := io.WriteString(pipe, strings.Repeat(`{"cells":[[0,1,3,2]]}`+"\n", 60_000)); err != nil {
		t.Fatal(err)
	}
}

func TestAnIgnoredSignalStaysIgnored(t *testing.T) {
	cmd, stdin := startBlockedConvert(t, t.TempDir(), "out.jsonl", "nohup")
	if err := cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	writeMoreThanAPipeHolds(t, stdin)
	if err := errors.Join(stdin.Close(), cmd.Wait()); err != nil {
		t.Errorf("convert under nohup ended with %v", err)
	}
}

func TestOnlyDeadCommandsLosePartialOutputs(t *testing.T) {
	dir := t.TempDir()
	listHidden := func() []string {
		paths, _ := filepath.Glob(dir + "/.cellshift-*")
		return paths
	}
	liveFile, fileStdin := startBlockedConvert(t, dir, "live.jsonl")
	liveDir, dirStdin := startBlockedConvert(t, dir, "live")
	liveCount := len(listHidden())
	for _, out := range []string{"killed", "killed.jsonl", "killed"} {
		cmd, _ := startBlockedConvert(t, dir, out)
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the signal
	}
	if len(listHidden()) <= liveCount {
		t.Fatal("a killed command left nothing")
	}

	next, stdin := startBlockedConvert(t, dir, "next.jsonl")
	if err := errors.Join(stdin.Close(), next.Wait()); err != nil || len(listHidden()) != liveCount {
		t.Errorf("the next command ended with %v, and left %q; expected %d files", err, listHidden(), liveCount)
	}
	if err := errors.Join(fileStdin.Close(), dirStdin.Close(), liveFile.Wait(), liveDir.Wait()); err != nil || len(listHidden()) > 0 {
		t.Errorf("the live commands ended with %v, and left %q", err, listHidden())
	}
}
