package status

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/sink"
)

const (
	// socketPrefix starts an abstract socket's name. Such a socket needs no file,
	// so it works on a disk that is full, read-only or unmounted.
	socketPrefix   = "@cellshift/status/"
	requestTimeout = 5 * time.Second
	maxMessageSize = 1 << 20
)

// A request asks for a Report, after the losses of an earlier one are cleared.
type request struct {
	Acknowledge *Report `json:"acknowledge,omitempty"`
}

func getSocketPrefix(cfg *config.Config) string {
	return fmt.Sprintf("%s%.12x/", socketPrefix, sha256.Sum256([]byte(config.ResolvePath(cfg.Shards.ExitDir))))
}

// Serve answers root and the process's own user until ctx ends.
// evaluate first acknowledges the report that it is given, if any.
func Serve(ctx context.Context, cfg *config.Config, evaluate func(acknowledged *Report) Report) error {
	// The name has a random end, so that no other user can take it first.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: getSocketPrefix(cfg) + rand.Text()})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			time.Sleep(time.Second) // the process is out of descriptors
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(requestTimeout))
		var r request
		if uid := getPeerUID(conn); uid != 0 && uid != os.Geteuid() {
			_ = json.NewEncoder(conn).Encode(newUnreadable("", "a daemon is running as another user; run this with sudo"))
		} else if json.NewDecoder(io.LimitReader(conn, maxMessageSize)).Decode(&r) == nil {
			_ = json.NewEncoder(conn).Encode(evaluate(r.Acknowledge)) // the client reports a failure
		}
		_ = conn.Close()
	}
}

// getPeerUID returns -1 if the user is unknown.
func getPeerUID(conn *net.UnixConn) int {
	uid := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				uid = int(peer.Uid)
			}
		})
	}
	return uid
}

// listSockets returns the names of this network namespace's sockets that start with prefix.
func listSockets(prefix string) (names []string) {
	table, _ := os.ReadFile("/proc/net/unix") // without it, a running daemon is reported as Locked
	for field := range strings.FieldsSeq(string(table)) {
		if strings.HasPrefix(field, prefix) {
			names = append(names, field)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// query reports false if no process of a trusted user listens at socket.
func query(ctx context.Context, socket string, r request, isTrusted func(uid int) bool) (report Report, found bool) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil && !errors.Is(err, unix.EAGAIN) { // which is a full queue of connections
		return Report{}, false
	}
	if err == nil {
		defer conn.Close()
		if !isTrusted(getPeerUID(conn.(*net.UnixConn))) {
			return Report{}, false
		}
		_ = conn.SetDeadline(time.Now().Add(requestTimeout))
		_ = json.NewEncoder(conn).Encode(r) // a daemon that refuses this user answers without reading
		err = json.NewDecoder(io.LimitReader(conn, maxMessageSize)).Decode(&report)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, unix.EAGAIN) {
		problem := fmt.Sprintf("it has shown no sign of life for %v, so it is suspended or stuck", requestTimeout)
		return Report{Name: "unknown", State: Unresponsive, Problems: []string{problem}}, true
	}
	return report, err == nil
}

// queryInstance asks the daemon that has cfg's directories. Any user can listen
// under its name, so it believes only those who could be that daemon.
func queryInstance(ctx context.Context, cfg *config.Config, r request) (Report, bool) {
	isTrusted := func(uid int) bool {
		var stat unix.Stat_t
		_ = unix.Stat(sink.FindExisting(cfg.Shards.ExitDir), &stat) // a failure leaves root as the owner
		service, err := user.Lookup("cellshift")
		return uid == 0 || uid == os.Geteuid() || uid == int(stat.Uid) || err == nil && service.Uid == strconv.Itoa(uid)
	}
	for _, socket := range listSockets(getSocketPrefix(cfg)) {
		if report, found := query(ctx, socket, r, isTrusted); found {
			report.Name, report.Config = getInstanceName(cfg.Path), cfg.Path
			return report, true
		}
	}
	return Report{}, false
}
