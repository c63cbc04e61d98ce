package relaysetup

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/debian"
)

// An Instance is the NAME of Debian's tor@NAME.
type Instance string

// Default is the tor of /etc/tor/torrc.
const Default Instance = "default"

var instanceName = regexp.MustCompile(`^[\w:.@\\-]+$`)

// ParseInstance accepts the names that systemd does.
func ParseInstance(name string) (Instance, error) {
	if !instanceName.MatchString(name) || name == "." || name == ".." {
		return "", fmt.Errorf(`%q is not a systemd instance name, which has only letters, digits and the characters : . _ - @ \`, name)
	}
	return Instance(name), nil
}

// InstanceAt returns the instance that has this control socket, or "", and its
// host. That is this system, unless the socket is in another system's /run.
func InstanceAt(controlSocket string) (*Host, Instance) {
	root, _, found := strings.Cut(controlSocket, "/run/tor")
	if !found || root == "/var" {
		root = ""
	}
	host, dir := &Host{System: debian.System{Root: root}}, filepath.Dir(controlSocket)
	switch {
	case strings.HasSuffix(dir, "/run/tor"):
		return host, Default
	case strings.HasSuffix(filepath.Dir(dir), "/run/tor-instances"):
		return host, Instance(filepath.Base(dir))
	}
	return host, ""
}

// expand returns defaultValue for the default tor, and otherwise the name in format.
func (i Instance) expand(defaultValue, format string) string {
	if i == Default {
		return defaultValue
	}
	return fmt.Sprintf(format, i)
}

// ConfigPath is the daemon's config for this tor.
func (i Instance) ConfigPath() string {
	return i.expand("/etc/cellshift/cellshift.toml", "/etc/cellshift/%s.toml")
}

func (i Instance) torDir() string      { return i.expand("/etc/tor", "/etc/tor/instances/%s") }
func (i Instance) torrcPath() string   { return i.torDir() + "/torrc" }
func (i Instance) tokenPath() string   { return i.torDir() + "/celltrace-token" }
func (i Instance) optionsPath() string { return "/etc/cellshift/" + string(i) + ".torrc" }
func (i Instance) envPath() string     { return "/run/cellshift-tor/" + string(i) + ".env" }
func (i Instance) socketPath() string {
	return i.expand("/run/tor", "/run/tor-instances/%s") + "/control"
}
func (i Instance) torUser() string    { return i.expand("debian-tor", "_tor-%s") }
func (i Instance) torUnit() string    { return "tor@" + string(i) + ".service" }
func (i Instance) daemonUnit() string { return i.expand("cellshift.service", "cellshift@%s.service") }

// listInstances returns the tors that have a torrc.
func (h *Host) listInstances() []Instance {
	instances := []Instance{Default}
	entries, _ := os.ReadDir(h.Path("/etc/tor/instances")) // absent until there is one
	for _, entry := range entries {
		if instance, err := ParseInstance(entry.Name()); err == nil && instance != Default {
			instances = append(instances, instance)
		}
	}
	return slices.DeleteFunc(instances, func(i Instance) bool { return !h.Exists(i.torrcPath()) })
}
