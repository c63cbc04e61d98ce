package netns_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/netns"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *netns.Namespace {
	t.Helper()
	ns, err := netns.New()
	check(t, err)
	t.Cleanup(func() { check(t, ns.Close()) })
	return ns
}

func shell(t *testing.T, ns *netns.Namespace, script string) (string, error) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	p, err := ns.Start([]string{"/bin/sh", "-c", script}, []string{"PATH=/usr/bin:/bin"}, null(t), w, w)
	check(t, errors.Join(err, w.Close()))
	out, err := io.ReadAll(r)
	check(t, err)
	return string(out), p.Wait()
}

func null(t *testing.T) *os.File {
	f, err := os.Open(os.DevNull)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestOnlyLoopbackIsThere(t *testing.T) {
	ns := open(t)
	out, err := shell(t, ns, "readlink /proc/self/ns/net; tail -n +2 /proc/net/route | grep -v ^lo; grep -c lo: /proc/net/dev")
	check(t, err)
	ours, err := os.Readlink("/proc/self/ns/net")
	check(t, err)
	if lines := strings.Fields(out); len(lines) != 2 || lines[0] == ours || lines[1] != "1" {
		t.Errorf("expected a namespace other than %s with lo and no route elsewhere, got:\n%s", ours, out)
	}
}

func TestSocketsBelongToOneNamespace(t *testing.T) {
	a, b := open(t), open(t)
	addr, from := netip.MustParseAddrPort("10.9.8.7:443"), netip.MustParseAddr("10.1.2.3")
	listener, err := a.Listen(addr)
	check(t, err)
	defer listener.Close()
	if _, err := b.Dial(t.Context(), from, addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling from another namespace: %v", err)
	}
	client, err := a.Dial(t.Context(), from, addr)
	check(t, err)
	defer client.Close()
	server, err := listener.Accept()
	check(t, err)
	defer server.Close()
	if got := server.RemoteAddr().String(); !strings.HasPrefix(got, "10.1.2.3:") {
		t.Errorf("the connection came from %s", got)
	}
	check(t, client.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading past the deadline: %v", err)
	}
}

func TestProcesses(t *testing.T) {
	ns := open(t)
	if _, err := shell(t, ns, "exit 3"); err == nil || err.Error() != "exit status 3" {
		t.Errorf("exit 3 gave %v", err)
	}
	if _, err := ns.Start([]string{"/no/such/program"}, nil); err == nil || !strings.Contains(err.Error(), "/no/such/program") {
		t.Errorf("a missing program gave %v", err)
	}
	p, err := ns.Start([]string{"/bin/sleep", "600"}, nil)
	check(t, err)
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.Pid)); !exists(p.Pid) || len(name) == 0 {
		t.Errorf("pid %d is not visible outside", p.Pid)
	}
	check(t, p.Signal(syscall.SIGTERM))
	if err := p.Wait(); err == nil || err.Error() != "signal: terminated" || exists(p.Pid) {
		t.Errorf("after SIGTERM: %v, exists %v", err, exists(p.Pid))
	}
}

func TestDeepTempDirLeavesRoomForSockets(t *testing.T) {
	deep := filepath.Join(t.TempDir(), strings.Repeat("deep ", 30))
	check(t, os.Mkdir(deep, 0o700))
	t.Setenv("TMPDIR", deep)
	if dir := open(t).Dir; len(dir) > 64 {
		t.Errorf("Dir is %s", dir)
	}
}

func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

func TestNothingOutlivesAKilledCaller(t *testing.T) {
	const role = "NETNS_TEST_CALLER"
	if os.Getenv(role) != "" {
		ns := open(t)
		p, err := ns.Start([]string{"/bin/sh", "-c", "trap '' TERM HUP; sleep 600 & wait"}, nil)
		check(t, err)
		fmt.Println(p.Pid, ns.Dir)
		check(t, p.Wait())
		return
	}
	caller := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	caller.Env = append(os.Environ(), role+"=1")
	stdout, err := caller.StdoutPipe()
	check(t, err)
	check(t, caller.Start())
	line, readErr := bufio.NewReader(stdout).ReadString('\n')
	var pid int
	_, scanErr := fmt.Sscan(line, &pid)
	_, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	inside, linkErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	check(t, caller.Process.Kill())
	_ = caller.Wait()
	check(t, errors.Join(readErr, scanErr, linkErr))

	left := func() (paths []string) {
		links, _ := filepath.Glob("/proc/[0-9]*/ns/net")
		for _, link := range links {
			if target, _ := os.Readlink(link); target == inside {
				paths = append(paths, link)
			}
		}
		if _, err := os.Stat(dir); err == nil {
			paths = append(paths, dir)
		}
		return paths
	}
	for deadline := time.Now().Add(time.Minute); len(left()) > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("left behind:", left())
		}
	}
}
