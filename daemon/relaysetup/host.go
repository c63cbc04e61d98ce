// Package relaysetup sets a Debian relay up for recording, and keeps its patched
// tor as new as the tor package.
//
// The package's tor is diverted to /usr/bin/tor.distrib. /usr/bin/tor is either a
// patched build of the installed version or a second link to the stock program.
// The recording options reach tor in an environment variable that the stock program
// ignores, so either one starts with the operator's torrc.
//
// apt calls BeforeUpdate, dpkg calls Review, each tor unit calls BeforeStart and
// BeforeReload, and the rebuild unit calls BeginBuild, Build, StageBuild and FinishBuild.
package relaysetup

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/cellshift/cellshift/internal/debian"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

// A Host is the system that a relay runs on. Its exported fields are what a test replaces.
type Host struct {
	debian.System
	Program       Program       // the running one; only PlanSetup needs it
	Recipe        string        // identifies the patch that this program would build
	Packages      []string      // the build's dependencies
	SocketTimeout time.Duration // for a started tor to open its control socket
	Log           io.Writer

	CheckSource func(context.Context, torbuild.Options) error
	Compile     func(ctx context.Context, dir string, opts torbuild.Options) error
}

// NewHost returns this system.
func NewHost(log io.Writer) (*Host, error) {
	recipe, err := torbuild.Recipe()
	return &Host{
		Recipe: recipe, Packages: torbuild.RelayPackages(), SocketTimeout: 20 * time.Second, Log: log,
		CheckSource: torbuild.CheckSource, Compile: torbuild.Build,
	}, err
}

func (h *Host) logf(format string, args ...any) { _, _ = fmt.Fprintf(h.Log, format+"\n", args...) }
