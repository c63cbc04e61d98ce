package deep

// This file runs the program and talks to it.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// execute runs the program on a directory that holds the job's arrays.
func (p *Program) execute(ctx context.Context, dir string, job *Job, settings settings) error {
	settings.Cores = runtime.GOMAXPROCS(0)
	if err := settings.write(dir); err != nil {
		return err
	}
	args := []string{dir}
	if p.network != nil {
		script, err := unpack(dir)
		if err != nil {
			return err
		}
		args = []string{script, dir}
	}

	group, running := errgroup.WithContext(ctx)
	cmd := exec.CommandContext(running, p.path, args...)
	// The program's own temporary files are then private too, and are removed with ours.
	cmd.Env = slices.Concat(p.env, os.Environ(), []string{"TMPDIR=" + dir})
	// In a group of its own, the program can be ended with all that it started.
	// If we are killed, the kernel ends it: when this thread goes, hence the lock.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	pipes, err := start(cmd)
	if err != nil {
		return fmt.Errorf("can't run %s: %w", p.name, err)
	}
	defer pipes.close()
	var stderrTail tail
	group.Go(func() error { return serveRequests(pipes.stdout, pipes.stdin, job) })
	group.Go(func() error { return stderrTail.read(pipes.stderr) })

	exitErr := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // as a rule, nobody is left
	pipes.drain()
	serveErr := group.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case serveErr != nil:
		return fmt.Errorf("%s: %w", p.name, serveErr)
	case exitErr != nil:
		return fmt.Errorf("%s failed: %w%s", p.name, exitErr, &stderrTail)
	}
	return nil
}

// maxLine is large enough for a request for the views of a large batch.
const maxLine = 1 << 20

// serveRequests serves the program's lines until its output ends. Libraries print
// things of their own, so a line that isn't in the protocol is ignored.
func serveRequests(from io.Reader, to io.Writer, job *Job) error {
	lines := bufio.NewReaderSize(from, maxLine)
	views := viewer{rows: job.Train.Rows}
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		word, rest, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		switch word {
		case "progress":
			fraction, err := strconv.ParseFloat(rest, 64)
			if err == nil && fraction >= 0 && fraction <= 1 && job.Progress != nil {
				job.Progress(fraction)
			}
		case "say":
			job.log(rest)
		case "views":
			if err := views.serve(rest, to); err != nil {
				return err
			}
		}
		if err != nil {
			return nil
		}
	}
}

// A tail is the end of what a program wrote to its standard error.
type tail struct{ text []byte }

const tailSize = 2000

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = slices.Delete(t.text, 0, max(0, len(t.text)-tailSize))
	return len(p), nil
}

func (t *tail) read(from io.Reader) error {
	_, err := io.Copy(t, from)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func (t *tail) String() string {
	text := strings.TrimSpace(string(t.text))
	if text == "" {
		return ""
	}
	return "\n" + text
}
