package defense

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/trace"
)

// simulatorOf runs a shell script, in a folder of its own whose name a shell would misread.
func simulatorOf(t *testing.T, script string) (s *Simulator, dir string) {
	dir = filepath.Join(t.TempDir(), "a b;$c")
	program := filepath.Join(dir, "simulator")
	err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(program, []byte("#!/bin/sh\ncd \"${0%/*}\"\n"+script+"\n"), 0o700))
	if err != nil {
		t.Fatal(err)
	}
	s = &Simulator{Options: Options{Defense: &Exec{Program: program, Timeout: time.Minute}}}
	t.Cleanup(func() { _ = s.Close() })
	return s, dir
}

func answering(line string) string { return "while read -r _; do echo '" + line + "'; done" }

var twoCells = trace.Trace{ID: "secret-id", Label: "secret-label", Cells: cellsAt(100, -200)}

func TestExecServesManyTracesAndSeesOnlyCells(t *testing.T) {
	s, dir := simulatorOf(t, `echo started >>log
while read -r line; do echo "$line" >>log; printf '\r\n{"cells": [[0.1, 1], [0.15, -1, 1], [3e-1, -1.0, 0]]}\r\n'; done`)
	for range 3 {
		got, err := s.Defend(t.Context(), &twoCells)
		if err != nil || !slices.Equal(got[0].Cells, cellsAt(100, -150, -300)) || got[0].Label != twoCells.Label {
			t.Fatalf("got %v and %v", got, err)
		}
	}
	if r := s.Report; r.BandwidthOut != 0 || r.BandwidthIn != 1 || r.Latency != 1 {
		t.Errorf("the report is %+v", r)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	seed := s.random(twoCells.ID, hashCells(twoCells.Cells), 0).Uint32()
	expected := "started\n" + strings.Repeat(fmt.Sprintf(`{"seed":%d,"cells":[[0.100000,1],[0.200000,-1]]}`+"\n", seed), 3)
	if log, err := os.ReadFile(filepath.Join(dir, "log")); string(log) != expected {
		t.Errorf("the simulator read %s (%v)", log, err)
	}
}

func TestExecAnswersWhileItReads(t *testing.T) {
	s, _ := simulatorOf(t, "exec cat")
	long := trace.Trace{Cells: slices.Repeat(cellsAt(1), 30_000)} // more than two pipes hold
	if got, err := s.Defend(t.Context(), &long); err != nil || !slices.Equal(got[0].Cells, long.Cells) {
		t.Error(err)
	}
}

func TestExecFaultsAreNamed(t *testing.T) {
	for script, expected := range map[string]string{
		"exit 0":                                    "it must read stdin until EOF",
		"echo oops >&2; exit 3":                     `exit status 3; its stderr ends in "oops"`,
		"cat; echo more":                            "more lines than it read",
		"cat; exit 4":                               "exit status 4",
		answering("loading"):                        "other output belongs on standard error",
		answering(`{"packets":[]}`):                 `no "cells"`,
		answering(`{"cells":[]}`):                   "2 real cells once",
		answering(`{"cells":[[]]}`):                 "cell 1 is cut short or is not of the form",
		answering(`{"cells":[[1,0]]}`):              "direction other than",
		answering(`{"cells":[[-1,1]]}`):             "time outside",
		answering(`{"cells":[[1,1],[2,-1,1]]}`):     "but sent 1",
		answering(`{"cells":[[1,1],[2,-1],[3,1]]}`): "mark the rest as dummies",
		answering(`{"cells":[[1,1],[2,1]]}`):        "packet 2 as a real cell",
		answering(`{"cells":[[0.1,1],[0.19,-1]]}`):  "packet 2 as a real cell",
		answering(`{"cells":[[2,1],[1,-1]]}`):       "packet 2 out of order",
	} {
		s, _ := simulatorOf(t, script)
		_, err := s.Defend(t.Context(), &twoCells)
		if err = errors.Join(err, s.Close()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", script, err, expected)
		}
	}
}

func TestExecThatNeverAnswersIsGivenUp(t *testing.T) {
	s, _ := simulatorOf(t, "cat >/dev/null")
	s.Defense.(*Exec).Timeout = 50 * ms
	if _, err := s.Defend(t.Context(), &twoCells); err == nil || !strings.Contains(err.Error(), "flush") {
		t.Errorf("got %v", err)
	}
}

func TestExecDoesNotQuoteAStudy(t *testing.T) {
	s, _ := simulatorOf(t, `read -r line; echo "$line" >&2; exit 1`)
	private := twoCells
	private.Study = true
	_, err := s.Defend(t.Context(), &private)
	if err == nil || strings.Contains(err.Error(), "0.200000") || !strings.Contains(err.Error(), "withheld") {
		t.Errorf("got %v", err)
	}
}

func TestExecLeavesNoProcess(t *testing.T) {
	const startChild = "sleep 600 & echo $$ $! >new; mv new pids; "
	for name, script := range map[string]string{"done": "cat", "failed": "exit 1", "interrupted": "wait"} {
		s, dir := simulatorOf(t, startChild+script)
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() {
			_, err := s.Defend(ctx, &twoCells)
			result <- errors.Join(err, s.Close())
		}()
		var pids []byte
		waitFor(t, func() bool {
			pids, _ = os.ReadFile(filepath.Join(dir, "pids"))
			return len(pids) > 0
		})
		if name == "interrupted" {
			cancel()
		}
		if err := <-result; (err == nil) != (name == "done") {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
		for pid := range strings.FieldsSeq(string(pids)) {
			waitFor(t, func() bool {
				status, err := os.ReadFile("/proc/" + pid + "/stat")
				return err != nil || strings.Contains(string(status), ") Z ")
			})
		}
	}
}

func waitFor(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(ms) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(`{"cells":[[0.1,1],[0.15,-1,1],[0.3,-1,0]]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var w Wire
		if putResponse(&w, line) != nil || w.check(&Exec{}, &twoCells) != nil {
			return
		}
		if err := (&trace.Trace{Cells: w.packets}).Check(); err != nil {
			t.Error(err)
		}
	})
}
