package netns

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A Process is a program running inside a namespace.
type Process struct {
	// Pid is the process id as the caller sees it. It is -1 if the program
	// had ended by the time that Start returned.
	Pid int

	conn *net.UnixConn
	done chan struct{}
	err  error
}

// Start runs the program at the absolute path args[0] inside, with Dir as its
// working directory and the given environment. Files are its descriptors from 0
// up; the caller may close them once Start returns.
func (ns *Namespace) Start(args, env []string, files ...*os.File) (*Process, error) {
	conn, pidfd, err := ns.call(request{Args: args, Env: env}, files...)
	if err != nil {
		return nil, err
	}
	defer pidfd.Close()
	p := &Process{conn: conn, done: make(chan struct{})}
	if p.Pid, err = pidOf(pidfd); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go func() {
		defer close(p.done)
		defer conn.Close()
		if rep, _, err := receive[reply](conn); err != nil {
			p.err = errors.New("its network namespace ended")
		} else if rep.Err != "" {
			p.err = errors.New(rep.Err)
		}
	}()
	return p, nil
}

// pidOf has the kernel translate a process into the caller's numbering.
func pidOf(pidfd *os.File) (int, error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd.Fd()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(info), "\nPid:\t")
	pid, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(pid)
}

// Signal sends the process a signal. It fails if the process has ended.
func (p *Process) Signal(sig syscall.Signal) error {
	if send(p.conn, request{Signal: sig}) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns nil if its status was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}
