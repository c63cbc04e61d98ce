package defense

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/cellshift/cellshift/internal/format/lines"
)

// A process is a running program that answers each line with a line.
type process struct {
	stdin     io.WriteCloser
	stdout    *os.File
	responses *bufio.Scanner
	stderr    tail
	private   bool // it has seen a study's trace, which its messages might quote

	stop  context.CancelFunc
	ended chan struct{}
	exit  error // set once it has ended
}

func startProcess(command []string) (*process, error) {
	// Wait would close a pipe of its own making before the last response is read.
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOut.Close()

	running, stop := context.WithCancel(context.Background())
	p := &process{stdout: stdout, responses: bufio.NewScanner(stdout), stop: stop, ended: make(chan struct{})}
	p.responses.Buffer(nil, lines.MaxSize)
	cmd := exec.CommandContext(running, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = childOut, &p.stderr
	// In a group of its own, the program can be ended with all that it started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 200 * time.Millisecond // for what it started may hold standard error open

	started := make(chan error)
	go p.run(cmd, started)
	if err := <-started; err != nil {
		p.kill()
		return nil, fmt.Errorf("can't run the simulator: %w", err)
	}
	return p, nil
}

func (p *process) run(cmd *exec.Cmd, started chan<- error) {
	defer close(p.ended)
	// The kernel sends Pdeathsig when the thread that started the program goes.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var err error
	p.stdin, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	started <- err
	if err != nil {
		return
	}
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		p.exit = err
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // as a rule, nobody is left
}

// kill ends the program, and returns once it has gone.
func (p *process) kill() {
	p.stop()
	<-p.ended
	_ = p.stdout.Close()
}

// sendRequest returns the response to a line, which is valid until the next call.
func (p *process) sendRequest(ctx context.Context, line []byte, timeout time.Duration) ([]byte, error) {
	late := fmt.Errorf("no response in %v; it must write and flush one line for each line that it reads", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()
	stopKill := context.AfterFunc(ctx, p.kill)
	defer stopKill()

	// A program may answer as it reads, and would block if nobody listened.
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = p.stdin.Write(line) // if it has gone, its exit status says more
	}()
	hasResponse := p.scan()
	if errors.Is(p.responses.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("its response is longer than the limit of %d bytes", lines.MaxSize)
	}
	<-written
	if !hasResponse {
		<-p.ended
	}
	switch {
	case !stopKill():
		return nil, context.Cause(ctx)
	case hasResponse:
		return p.responses.Bytes(), nil
	case p.exit != nil:
		return nil, fmt.Errorf("it exited before writing a response: %w", p.exit)
	}
	return nil, errors.New("it exited with status 0 before writing a response; it must read stdin until EOF")
}

// scan moves to the next line that isn't blank.
func (p *process) scan() bool {
	for p.responses.Scan() {
		if len(bytes.TrimSpace(p.responses.Bytes())) > 0 {
			return true
		}
	}
	return false
}

// finish ends the program's input, and waits for it to leave.
func (p *process) finish(timeout time.Duration) error {
	defer p.kill()
	late := time.AfterFunc(timeout, p.kill)
	defer late.Stop()

	_ = p.stdin.Close() // it is closed already if the program has gone
	if p.scan() {
		return errors.New("it wrote more lines than it read")
	}
	<-p.ended
	if !late.Stop() {
		return fmt.Errorf("it was still running %v after its input ended", timeout)
	}
	return p.exit
}

// quoteStderr quotes the end of standard error, once the program has gone.
func (p *process) quoteStderr() string {
	words := bytes.TrimSpace(p.stderr)
	switch {
	case len(words) == 0:
		return ""
	case p.private:
		return "; its messages are withheld, since it has seen a study's traces"
	}
	return fmt.Sprintf("; its stderr ends in %q", words)
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(b []byte) (int, error) {
	const maxBytes = 1000
	all := append(*t, b...)
	*t = all[max(0, len(all)-maxBytes):]
	return len(b), nil
}
