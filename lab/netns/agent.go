package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// agentName is the agent's argv[0].
const agentName = "cellshift-netns"

// The agent takes over before main, so that it works in test binaries too.
func init() {
	if len(os.Args) != 2 || os.Args[0] != agentName || os.Getpid() != 1 {
		return
	}
	if err := runAgent(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit sleeps for a second under the race detector
}

// runAgent serves requests until the caller's end of descriptor 3 closes.
func runAgent(dir string) error {
	defer os.RemoveAll(dir)
	conn, err := unixConn(os.NewFile(3, "caller"))
	if err != nil {
		return err
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot set up the loopback device: %w", err)
	}
	// A browser looks its own processes up in /proc. Some containers forbid
	// this mount, and tor does without it.
	_ = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	if err := send(conn, reply{}); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		req, files, gone := receive[request](conn)
		if gone != nil {
			break
		}
		if len(files) == 0 {
			return errors.New("too many open files")
		}
		caller, err := unixConn(files[0])
		if err != nil {
			return err
		}
		running.Go(func() {
			defer caller.Close()
			if req.Socket != 0 {
				makeSocket(caller, req.Socket)
			} else {
				runProgram(ctx, caller, req, dir, files[1:])
			}
		})
	}
	return nil
}

// raiseLoopback also gives lo 10.0.0.1, whose whole /8 thereby becomes local.
// Tor ignores OutboundBindAddress when it dials 127.0.0.0/8.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, loErr := unix.NewIfreq("lo")
	alias, aliasErr := unix.NewIfreq("lo:1")
	if err := errors.Join(loErr, aliasErr); err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return errors.Join(
		unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo),
		alias.SetInet4Addr([]byte{10, 0, 0, 1}),
		unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias),
	)
}

// Here and below, a reply that can't be sent has nobody waiting for it.
func makeSocket(caller *net.UnixConn, kind int) {
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_ = send(caller, replyOf(err))
		return
	}
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	_ = send(caller, reply{}, socket)
}

func runProgram(ctx context.Context, caller *net.UnixConn, req request, dir string, files []*os.File) {
	// The program gets none of the agent's capabilities, which are per thread.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		_ = send(caller, replyOf(err))
		return
	}
	fd := -1
	process, err := os.StartProcess(req.Args[0], req.Args, &os.ProcAttr{
		Dir: dir, Env: append([]string{}, req.Env...), Files: files, Sys: &syscall.SysProcAttr{PidFD: &fd},
	})
	for _, f := range files {
		_ = f.Close()
	}
	if err != nil {
		_ = send(caller, replyOf(err))
		return
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	_ = send(caller, reply{}, pidfd)
	_ = pidfd.Close()

	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	go func() {
		for {
			req, _, err := receive[request](caller)
			if err != nil {
				_ = process.Kill()
				return
			}
			_ = process.Signal(req.Signal)
		}
	}()
	state, err := process.Wait()
	if err == nil && !state.Success() {
		err = errors.New(state.String())
	}
	_ = send(caller, replyOf(err))
}
