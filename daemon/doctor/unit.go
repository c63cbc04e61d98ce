package doctor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
)

// A unit is what systemd says of the service that runs a config. The methods of
// a nil unit describe the present process instead.
type unit struct {
	name       string
	properties map[string]string
	state      string // its state directory

	uid, gid uint32
	groups   []uint32
	missing  error // a user or group that it names doesn't exist
}

// findUnit returns nil unless a unit runs the config.
func findUnit(ctx context.Context, path string) *unit {
	path, err := filepath.Abs(path)
	instance, isTOML := strings.CutSuffix(filepath.Base(path), ".toml")
	if err != nil || !isTOML || filepath.Dir(path) != config.PackagedDir {
		return nil
	}
	name := "cellshift@" + instance
	if instance == "cellshift" {
		name = instance
	}
	return showUnit(ctx, name)
}

func showUnit(ctx context.Context, name string) *unit {
	text, err := exec.CommandContext(ctx, "systemctl", "show", name+".service").Output()
	if err != nil {
		return nil
	}
	return parseUnit(name, string(text))
}

func parseUnit(name, properties string) *unit {
	u := &unit{name: name, properties: map[string]string{}}
	for line := range strings.Lines(properties) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		u.properties[key] = value
	}
	if u.properties["LoadState"] != "loaded" || u.properties["User"] == "" {
		return nil
	}
	u.state = filepath.Join("/var/lib", u.properties["StateDirectory"])
	account, err := user.Lookup(u.properties["User"])
	if err != nil {
		u.missing = err
		return u
	}
	groups, _ := account.GroupIds() // without them, a check can only be too strict
	for name := range strings.FieldsSeq(u.properties["SupplementaryGroups"]) {
		if group, err := user.LookupGroup(name); err != nil {
			u.missing = err
		} else {
			groups = append(groups, group.Gid)
		}
	}
	u.uid, u.gid = parseID(account.Uid), parseID(account.Gid)
	for _, group := range append(groups, account.Gid) {
		u.groups = append(u.groups, parseID(group))
	}
	return u
}

func parseID(id string) uint32 {
	n, _ := strconv.ParseUint(id, 10, 32) // on Linux every id is a number
	return uint32(n)
}

// seenBy returns the unit as which the user uid can check. That is nil for the
// service's own user, and any other but root would only find faults of their own.
func (u *unit) seenBy(uid int) (*unit, error) {
	switch {
	case u == nil || uid == 0:
		return u, nil
	case uid == int(u.uid):
		return nil, nil
	}
	return nil, fmt.Errorf("%s.service runs this config as the user %s, whose rights only root can check", u.name, u.properties["User"])
}

func (u *unit) identity() string {
	switch {
	case u != nil && u.uid != 0:
		return fmt.Sprintf("checking as the user %s, with the groups of %s.service", u.properties["User"], u.name)
	case os.Geteuid() == 0:
		return "checking as root, who may open files that the daemon's user may not"
	}
	return "checking as the present user"
}

// as runs check with the service's user and groups, since root's would hide
// every fault of permission. check must not hand its work to another goroutine.
func (u *unit) as(check func() error) error {
	if u == nil || u.uid == 0 {
		return check()
	}
	result := make(chan error)
	go func() {
		// The raw calls change only this thread, which ends with the goroutine
		// because it is never unlocked.
		runtime.LockOSThread()
		uid, gid := uintptr(u.uid), uintptr(u.gid)
		_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(u.groups)), uintptr(unsafe.Pointer(&u.groups[0])), 0)
		if errno == 0 {
			_, _, errno = unix.RawSyscall(unix.SYS_SETRESGID, gid, gid, gid)
		}
		if errno == 0 {
			_, _, errno = unix.RawSyscall(unix.SYS_SETRESUID, uid, uid, uid)
		}
		if errno != 0 {
			result <- fmt.Errorf("cannot become the user %s: %w", u.properties["User"], errno)
			return
		}
		result <- check()
	}()
	return <-result
}

// mayRead reports whether the service can read a file that root can.
func (u *unit) mayRead(path string) bool {
	return u == nil || u.as(func() error { return unix.Access(path, unix.R_OK) }) == nil
}

// mayWrite reports whether the unit's sandbox leaves path writable.
func (u *unit) mayWrite(path string) bool {
	if u == nil || u.properties["ProtectSystem"] != "strict" {
		return true
	}
	return slices.ContainsFunc(append(strings.Fields(u.properties["ReadWritePaths"]), u.state), func(dir string) bool {
		return within(path, strings.TrimLeft(dir, "-+"))
	})
}

func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func (u *unit) active() bool { return u != nil && u.properties["ActiveState"] == "active" }

func (u *unit) restart() string {
	if u == nil {
		return "start `cellshift run` afresh"
	}
	return "systemctl restart " + u.name
}
