package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/internal/streamtest"
)

func TestInterruptEndsAWaitForTheFirstByte(t *testing.T) {
	for _, command := range []string{"convert PIPE out.jsonl", "distance PIPE PIPE", "convert - out.jsonl --only-labels PIPE"} {
		dir := t.TempDir()
		pipe := filepath.Join(dir, "PIPE")
		if err := syscall.Mkfifo(pipe, 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), "cellshift", strings.Fields(command)...)
		cmd.Dir = dir
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// This returns once the command has opened its end.
		silent, err := os.OpenFile(pipe, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		_ = cmd.Wait()
		if left, _ := os.ReadDir(dir); cmd.ProcessState.ExitCode() != 1 || len(left) != 1 {
			t.Errorf("%s ended with %v and left %v", command, cmd.ProcessState, left)
		}
		_ = silent.Close()
	}
}

func TestASignalSentTwiceKeepsAFollowersOutput(t *testing.T) {
	t.Parallel()
	q := newQueue(t, streamtest.Current)
	q.add(5)
	for range 10 {
		dir := t.TempDir()
		w := q.move(dir+"/out.jsonl", "--follow")
		streamtest.WaitUntil(t, "the traces to be written", func() bool {
			partial, _ := filepath.Glob(dir + "/.*")
			written, _ := os.ReadFile(strings.Join(partial, ""))
			return strings.Count(string(written), "\n") == 5
		})
		// As timeout(1) does, but often enough to hit every moment of the finish.
		for range 200 {
			_ = w.Process.Signal(syscall.SIGTERM)
		}
		w.end(nil)
		if got := q.read(dir + "/out.jsonl"); len(got) != 5 {
			t.Fatalf("kept %d of 5 traces", len(got))
		}
	}
}
