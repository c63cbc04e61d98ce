package doctor

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// stableUptime is how long a daemon that systemd has restarted must stay up to count as recovered.
const stableUptime = 10 * time.Second

func (d *doctor) checkService(ctx context.Context) {
	u := d.unit
	if u == nil {
		return
	}
	if u.missing != nil {
		d.fail("service", fmt.Sprintf("%s cannot start: %v", u.name, u.missing),
			"install the tor package, and for an instance run tor-instance-create; both make tor's group")
		return
	}
	later := u
	if wait := u.getObservationTime(); wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
		later = showUnit(ctx, u.name)
	}
	if later == nil {
		d.skip("service")
		return
	}
	d.compareServiceStates(u, later)
}

// getObservationTime returns how long to watch a unit before checking it. One in a crash loop is active part of the time.
func (u *unit) getObservationTime() time.Duration {
	if state := u.properties["ActiveState"]; state == "activating" || state == "deactivating" {
		return stableUptime
	}
	if u.properties["ActiveState"] != "active" || u.properties["NRestarts"] == "0" {
		return 0
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // this clock is always there
	since, _ := strconv.ParseInt(u.properties["ActiveEnterTimestampMonotonic"], 10, 64)
	return stableUptime - (time.Duration(now.Nano()) - time.Duration(since)*time.Microsecond)
}

// compareServiceStates checks a unit from two samples of its properties.
func (d *doctor) compareServiceStates(first, later *unit) {
	name, state := later.name, later.properties["ActiveState"]
	journalHint := "journalctl -u " + name + " says why"
	restarts := parseID(later.properties["NRestarts"])
	expected := parseID(first.properties["NRestarts"])
	if first.properties["ActiveState"] != "active" {
		expected++ // the restart that was on its way
	}
	switch {
	case state == "inactive" || state == "failed":
		d.fail("service", name+" is not running", "systemctl enable --now "+name+"; if that fails, "+journalHint)
	case restarts > expected || state != "active" && restarts > 0:
		d.fail("service", fmt.Sprintf("%s keeps failing (restarts: %d)", name, restarts), "fix its error; "+journalHint)
	case state != "active":
		d.fail("service", name+" is "+state+", not running", "try again in a moment; "+journalHint)
	case later.properties["UnitFileState"] == "disabled":
		d.warn("service", name+" will not start at boot", "systemctl enable "+name)
	default:
		d.pass("service", "%s: %s", name, later.properties["StatusText"])
	}
}
