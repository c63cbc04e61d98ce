package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cellshift": main})
}

// TestScripts runs testdata/script. Beside testscript's own commands there are:
//
//	exits STATUS ARG...   runs cellshift and checks its exit status
//	same A B              is cmp, but for the files' provenance
//	loads OUT N           writes N made-up exit traces
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			// The race detector otherwise waits a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			reference, err := filepath.Abs("../../pipeline/testdata/reference")
			env.Setenv("REFERENCE", reference)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"same": same, "indays": inDays, "seal": seal,
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				var exit *exec.ExitError
				if err := ts.Exec("cellshift", args[1:]...); errors.As(err, &exit) {
					status = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
			"loads": func(ts *testscript.TestScript, _ bool, args []string) {
				n, err := strconv.Atoi(args[1])
				ts.Check(err)
				ts.Check(store(ts.MkAbs(args[0]), tracetest.Loads(1, n, tracetest.PageLength)))
			},
		},
	})
}

func store(name string, traces []trace.Trace) error {
	return pipeline.WriteAll(name, traces, pipeline.WriteOptions{})
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) && !cmd.Hidden {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(rootCommand())
}

func TestInterruptLeavesNoOutput(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "cellshift", "convert", "-", dir+"/out.jsonl")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// This is more than a pipe holds, so the command is at work once it is written.
	if _, err := stdin.Write([]byte(strings.Repeat(`{"cells":[[0,1,3,2]]}`+"\n", 60_000))); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	if left, _ := os.ReadDir(dir); cmd.ProcessState.ExitCode() != 1 || len(left) > 0 {
		t.Errorf("ended with %v and left %v", cmd.ProcessState, left)
	}
}
