package netns

import (
	"bytes"
	"encoding/gob"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 64 << 10
	maxFiles   = 16
)

// A request goes from the caller to the agent. Its first file is a connection
// of its own, which carries the replies and any signals.
type request struct {
	Socket    int // make a socket of this type
	Args, Env []string
	Signal    syscall.Signal
}

type reply struct{ Err string }

func replyOf(err error) reply {
	if err != nil {
		return reply{Err: err.Error()}
	}
	return reply{}
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "agent")
	if ours, err = unixConn(os.NewFile(uintptr(fds[0]), "caller")); err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// unixConn takes over f, which must be a unix socket.
func unixConn(f *os.File) (*net.UnixConn, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func send(conn *net.UnixConn, message any, files ...*os.File) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(message); err != nil {
		return err
	}
	if body.Len() > maxMessage || len(files) > maxFiles {
		return unix.E2BIG
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix(body.Bytes(), rights, nil)
	runtime.KeepAlive(files)
	return err
}

func receive[T any](conn *net.UnixConn) (message T, files []*os.File, err error) {
	body, oob := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, oobn, _, _, err := conn.ReadMsgUnix(body, oob)
	if err != nil {
		return message, nil, err
	}
	if n == 0 {
		return message, nil, io.EOF
	}
	controls, err := unix.ParseSocketControlMessage(oob[:oobn])
	if err != nil {
		return message, nil, err
	}
	for _, control := range controls {
		fds, err := unix.ParseUnixRights(&control)
		if err != nil {
			return message, nil, err
		}
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	err = gob.NewDecoder(bytes.NewReader(body[:n])).Decode(&message)
	return message, files, err
}
