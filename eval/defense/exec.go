package defense

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/cellshift/cellshift/eval/internal/program"
	"github.com/cellshift/cellshift/internal/format/jsoncells"
	"github.com/cellshift/cellshift/internal/format/seconds"
	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// Exec is a researcher's own simulator. It reads a line of JSON for each trace,
// {"seed":N,"cells":[[seconds,direction],…]}, and answers with a line that has
// the same "cells" in their new places, and [seconds,direction,1] for each dummy.
// It is told nothing else about the trace.
//
// One process runs for each goroutine that defends at a time, until Close.
type Exec struct {
	// Program is a file or, failing that, a command and its arguments with spaces between. No shell reads it.
	Program string
	Timeout time.Duration // for each response

	mu   sync.Mutex
	idle []*process
}

// DefaultTimeout is the default of Exec.Timeout.
const DefaultTimeout = time.Minute

// exitTimeout is how long a simulator may go on after its input has ended.
const exitTimeout = 10 * time.Second

var execEntry = entry{
	Name:     "exec",
	Help:     "your own simulator, which answers a line of JSON for each trace",
	Argument: "program",
	New: func() (Defense, []setting.Setting) {
		e := &Exec{Timeout: DefaultTimeout}
		return e, e.settings()
	},
}

func (e *Exec) settings() []setting.Setting {
	return []setting.Setting{
		{Name: "program", Help: "the simulator", Value: setting.Text(&e.Program)},
		{Name: "timeout", Help: "the longest wait for one trace", Value: setting.Duration(&e.Timeout, time.Millisecond, maxDuration)},
	}
}

// Check implements Defense.
func (e *Exec) Check() error {
	if _, err := e.Command(); err != nil {
		return err
	}
	return setting.Check(e.settings())
}

// Command returns the path of the program, and then its arguments.
func (e *Exec) Command() ([]string, error) {
	words := strings.Fields(e.Program)
	_, notFound := exec.LookPath(e.Program)
	_, noFile := os.Stat(e.Program)
	if notFound == nil || noFile == nil || len(words) == 0 {
		words = []string{e.Program}
	}
	path, err := program.Find(words[0])
	if err != nil {
		return nil, fmt.Errorf("can't run the simulator: %w", err)
	}
	words[0] = path
	return words, nil
}

// Defend implements Defense.
func (e *Exec) Defend(ctx context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error {
	p, err := e.acquireProcess()
	if err != nil {
		return err
	}
	p.private = p.private || t.FromStudy()

	response, err := p.sendRequest(ctx, encodeRequest(t.Cells, rng.Uint32()), e.Timeout)
	if err == nil {
		err = putResponse(w, response)
	}
	if err != nil {
		p.kill()
		return e.wrapError(p, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.idle = append(e.idle, p)
	return nil
}

// acquireProcess returns a process that no other goroutine is using.
func (e *Exec) acquireProcess() (*process, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := len(e.idle) - 1; last >= 0 {
		p := e.idle[last]
		e.idle = e.idle[:last]
		return p, nil
	}
	command, err := e.Command()
	if err != nil {
		return nil, err
	}
	return startProcess(command)
}

// Close ends the processes, and reports one that doesn't end well. A later Defend starts another.
func (e *Exec) Close() error {
	e.mu.Lock()
	idle := e.idle
	e.idle = nil
	e.mu.Unlock()

	var first error
	for _, p := range idle {
		if first != nil {
			p.kill()
			continue
		}
		if err := p.finish(min(e.Timeout, exitTimeout)); err != nil {
			first = e.wrapError(p, err)
		}
	}
	return first
}

// wrapError names the program, which has exited, and adds the end of its stderr.
func (e *Exec) wrapError(p *process, err error) error {
	return fmt.Errorf("the simulator %q: %w%s", e.Program, err, p.quoteStderr())
}

func encodeRequest(cells []trace.Cell, seed uint32) []byte {
	line := fmt.Appendf(make([]byte, 0, 32+16*len(cells)), `{"seed":%d,"cells":[`, seed)
	for i, c := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(line, '[')
		line = seconds.Append(line, c.Time)
		if c.Dir == trace.ToServer {
			line = append(line, ",1]"...)
		} else {
			line = append(line, ",-1]"...)
		}
	}
	return append(line, "]}\n"...)
}

// dummyCmd is the Cmd of a dummy in a parsed response.
const dummyCmd = 1

var responseLayout = jsoncells.Layout{
	Form: "[seconds,direction] or, for a dummy, [seconds,direction,1]", Width: 2, Optional: 1,
	Kind: func(n [4]int) (trace.Cell, error) {
		if n[0] != 1 && n[0] != -1 {
			return trace.Cell{}, errors.New("it has a direction other than 1 or -1")
		}
		if n[1] != 0 && n[1] != dummyCmd {
			return trace.Cell{}, errors.New("its third number must be 1 for a dummy, or 0")
		}
		return trace.Cell{Dir: int8(n[0]), Cmd: uint8(n[1])}, nil
	},
}

var responses = sync.Pool{New: func() any { return new(trace.Batch) }}

// putResponse puts a simulator's packets on the wire, where they are checked like any defense's.
func putResponse(w *Wire, line []byte) error {
	line = bytes.TrimSpace(line)
	if !bytes.HasPrefix(line, []byte("{")) {
		return errors.New(`its response is not a line like {"cells":[[0.5,1]]}; other output belongs on standard error`)
	}
	batch := responses.Get().(*trace.Batch)
	defer responses.Put(batch)
	batch.Reset()
	cells, err := responseLayout.Parse(batch, line, new(struct{}))
	if err != nil {
		return fmt.Errorf("its response: %w", err)
	}
	for i, c := range cells {
		if c.Time < 0 || c.Time > trace.MaxTime {
			return fmt.Errorf("cell %d has a time outside 0 to %d seconds", i+1, trace.MaxTime/1_000_000)
		}
		w.Put(c.Time, c.Dir)
		if c.Cmd != dummyCmd {
			w.Carry()
		}
	}
	return nil
}
