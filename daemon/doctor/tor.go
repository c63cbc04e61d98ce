package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cellshift/cellshift/daemon/internal/torcheck"
	"github.com/cellshift/cellshift/daemon/relaysetup"
	"github.com/cellshift/cellshift/internal/debian"
	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

// This file is the doctor's checks of tor: its control port, its patch and its mode.

func (d *doctor) checkTor(ctx context.Context) {
	conn := d.connect(ctx)
	if conn == nil {
		d.skip("patch", "mode")
		return
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	mode, err := conn.Mode()
	if err != nil {
		d.failWith("patch", torcheck.Explain(&d.cfg.Tor, err), "see tor's log")
		d.skip("mode")
		return
	}
	d.pass("patch", "tor %s speaks version %s of the event protocol", conn.Release(), torctl.Version)
	if newer := d.findNewerPackage(ctx, conn.Release()); newer != "" {
		d.fail("update", fmt.Sprintf("the tor package is at %s, so the running tor lacks its fixes", newer),
			"run `cellshift-relay setup`, which builds the new one and restarts tor")
	}
	d.checkMode(conn, mode)
}

func (d *doctor) checkMode(conn *torctl.Conn, mode string) {
	isOver, err := torcheck.Verify(&d.cfg, conn, mode)
	// Past the end, no advice may be to set the study up again.
	d.studyOver = isOver || d.cfg.IsPastStudyEnd()
	switch {
	case d.studyOver:
		problem, fix, _ := strings.Cut(torcheck.StudyOver, "; ")
		d.fail("mode", problem, fix)
	case err != nil:
		d.failWith("mode", err, "see tor's log")
	default:
		d.pass("mode", "tor and the config are both in %s mode", mode)
	}
}

// connect checks the socket and then the credential, and returns nil if either fails.
func (d *doctor) connect(ctx context.Context) (conn *torctl.Conn) {
	dial, passwordErr := torcheck.GetDialConfig(&d.cfg.Tor)
	dial.Timeout = min(dial.Timeout, requestTimeout)
	credential := "cookie"
	if d.cfg.Tor.PasswordFile != "" {
		credential = "password"
	}
	// A tor that has just started opens its socket late, and answers later still.
	var reachErr, err error
	d.waitUntil(ctx, func() bool {
		reachErr = d.unit.as(func() error { return torctl.Reach(ctx, dial) })
		err = cmp.Or(reachErr, passwordErr)
		if err == nil {
			err = d.unit.as(func() (err error) {
				conn, err = torctl.Dial(ctx, dial)
				return err
			})
		}
		return err == nil || setup.Is(err)
	})
	if reachErr != nil {
		d.failWith("socket", reachErr, "start tor, or set tor.control to the ControlSocket or ControlPort in its torrc")
		d.skip(credential)
		return nil
	}
	d.pass("socket", "%s accepts connections", dial.Address)
	if err != nil {
		d.failWith(credential, err, "check that tor.control is tor's control port, and see tor's log")
		return nil
	}
	d.pass(credential, "tor lets the daemon in")
	return conn
}

// findNewerPackage returns the version of the tor package, if the running tor
// stands in for that package and is older.
func (d *doctor) findNewerPackage(ctx context.Context, running string) string {
	if d.unit == nil {
		return ""
	}
	packaged, err := new(debian.System).QueryPackage(ctx, "tor", "source:Upstream-Version")
	if err != nil || torbuild.CompareReleases(running, packaged) >= 0 {
		return ""
	}
	return packaged
}

// checkRebuild warns of a failed rebuild or a missing options file that has not stopped the recording.
func (d *doctor) checkRebuild() {
	host, instance := relaysetup.InstanceAt(d.cfg.Tor.Control)
	if problem, ok := errors.AsType[*setup.Error](host.CheckSetup(instance)); ok {
		d.warn("rebuild", problem.Problem, problem.Fix)
	}
}
