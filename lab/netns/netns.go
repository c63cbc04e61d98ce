// Package netns gives its caller a private network: a Linux user, network and
// process namespace in which only the loopback device exists. It needs no
// privilege. The caller stays outside, starts programs inside, and gets
// sockets that listen and dial there.
//
// The namespace is held by an agent, which is the calling binary run again;
// importing this package is all that a binary needs for that. The agent ends
// when the caller does, however the caller ends, and the kernel then kills
// every process inside.
package netns

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxDir leaves room under the 108-byte limit on the path of a unix socket.
const maxDir = 64

// A Namespace is a running private network. Every address in 10.0.0.0/8 and
// 127.0.0.0/8 is local to it, and no other is reachable.
type Namespace struct {
	// Dir is a private scratch directory that ends with the namespace. Its path
	// is short enough for unix sockets two levels down.
	Dir string

	agent *exec.Cmd
	conn  *net.UnixConn
	close func() error
}

// New makes a namespace. The caller must Close it.
func New() (*Namespace, error) {
	parent := os.TempDir()
	if len(parent) > maxDir-len("/cellshift-0123456789") || parent[0] != '/' {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "cellshift-")
	if err != nil {
		return nil, err
	}
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	var stderr bytes.Buffer
	agent := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{agentName, dir},
		Stderr:     &stderr,
		ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN},
			// Ctrl-C goes to the caller alone, who decides the order of stopping.
			Setsid: true,
		},
	}
	err = agent.Start()
	_ = theirs.Close()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a private network namespace: %w; "+
			"this system must allow user namespaces (`unshare -rn true` tests that)", err), conn.Close(), os.Remove(dir))
	}
	ns := &Namespace{Dir: dir, agent: agent, conn: conn}
	ns.close = sync.OnceValue(func() error {
		_ = conn.Close()
		if err := agent.Wait(); err != nil {
			_ = os.RemoveAll(dir)
			return fmt.Errorf("network namespace: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
		}
		return os.RemoveAll(dir)
	})
	if _, _, err := receive[reply](conn); err != nil {
		return nil, errors.Join(ns.Close(), err)
	}
	return ns, nil
}

// Close kills every process inside, waits until they are gone, and removes
// Dir. Sockets stay open until their owners close them.
func (ns *Namespace) Close() error { return ns.close() }

// call sends a request, and returns the first reply with the connection on
// which later ones come.
func (ns *Namespace) call(req request, files ...*os.File) (*net.UnixConn, *os.File, error) {
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	err = send(ns.conn, req, append([]*os.File{theirs}, files...)...)
	_ = theirs.Close()
	var rep reply
	if err == nil {
		rep, files, err = receive[reply](conn)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("the network namespace has ended: %w", err)
	case rep.Err != "":
		err = errors.New(rep.Err)
	case len(files) != 1:
		err = errors.New("too many open files")
	default:
		return conn, files[0], nil
	}
	_ = conn.Close()
	return nil, nil, err
}

// enter swaps a socket that package net has just made, and not yet used, for
// one made inside. A socket belongs for life to the namespace it was made in.
func (ns *Namespace) enter(network, _ string, raw syscall.RawConn) error {
	req := request{Socket: unix.SOCK_STREAM}
	if network == "udp4" {
		req.Socket = unix.SOCK_DGRAM
	}
	conn, socket, err := ns.call(req)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer socket.Close()
	var swapErr error
	err = raw.Control(func(fd uintptr) {
		swapErr = errors.Join(unix.Dup3(int(socket.Fd()), int(fd), unix.O_CLOEXEC), unix.SetNonblock(int(fd), true))
	})
	return errors.Join(err, swapErr)
}

// Listen listens for TCP connections inside.
func (ns *Namespace) Listen(addr netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: ns.enter}
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp4", addr.String())
}

// ListenUDP listens for datagrams inside.
func (ns *Namespace) ListenUDP(addr netip.AddrPort) (net.PacketConn, error) {
	config := net.ListenConfig{Control: ns.enter}
	return config.ListenPacket(context.Background(), "udp4", addr.String())
}

// Dial makes a TCP connection inside. The zero from leaves the source address
// to the kernel.
func (ns *Namespace) Dial(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Control: ns.enter}
	if from.IsValid() {
		dialer.LocalAddr = &net.TCPAddr{IP: from.AsSlice()}
	}
	return dialer.DialContext(ctx, "tcp4", to.String())
}
