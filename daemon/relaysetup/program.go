package relaysetup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A Program is a build of cellshift or cellshift-relay, such as the one that `go install` makes.
type Program struct {
	Name    string // also that of its Debian package
	Path    string
	Version string // in Debian's format
	Files   fs.FS  // packaging/pack, and the files that it reads
}

// planProgram has the running program installed as a Debian package, unless it is
// the installed one. Only a package is told by dpkg that tor has been updated.
func (h *Host) planProgram(ctx context.Context, p *Plan) error {
	program, err := os.ReadFile(h.Program.Path)
	if err != nil {
		return err
	}
	name, installedPath := h.Program.Name, "/usr/bin/"+h.Program.Name
	if h.Exists("/lib/systemd/system/" + rebuildUnit) {
		if string(program) == h.ReadFile(installedPath) {
			return nil
		}
		version, err := h.QueryPackage(ctx, name, "Version")
		if err != nil || !h.Exists(installedPath) || h.IsOlderVersion(ctx, h.Program.Version, version) {
			return fmt.Errorf("%s is %s %s, but a later version or the other package is installed; "+
				"run that package's `setup` from /usr/bin, or remove the package", h.Program.Path, name, h.Program.Version)
		}
	}
	p.add(h.installProgram, "Install this program as %s, with its units, in the Debian package %s", installedPath, name)
	return nil
}

func (h *Host) installProgram(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "cellshift-package-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	source, root, deb := filepath.Join(dir, "source"), filepath.Join(dir, "root"), filepath.Join(dir, "cellshift.deb")
	err = errors.Join(os.CopyFS(source, h.Program.Files), h.Run(ctx, "install", "-D", h.Program.Path, root+"/usr/bin/"+h.Program.Name))
	if err != nil {
		return err
	}
	if err := h.Run(ctx, "bash", source+"/packaging/pack", h.Program.Name, root, h.Program.Version, deb); err != nil {
		return err
	}
	// The operator's config stays, and dpkg does not prompt for it.
	_, err = h.RunAptGet(ctx, "install", "--reinstall", "-o", "Dpkg::Options::=--force-confold", deb)
	return err
}
