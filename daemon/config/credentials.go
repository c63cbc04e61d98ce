package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/cellshift/cellshift/torctl"
)

// CredentialsDir is the directory beside the config for secrets that only root can read.
// The units load it under the same name.
const CredentialsDir = "credentials"

// credential returns systemd's copy of path, if that is a file in the
// credentials directory under dir and systemd has handed this process its
// credentials. So one config serves both the unit and root's `doctor`.
func credential(dir, path string) string {
	copies := os.Getenv("CREDENTIALS_DIRECTORY")
	if copies == "" || filepath.Dir(path) != filepath.Join(dir, CredentialsDir) {
		return path
	}
	return filepath.Join(copies, CredentialsDir+"_"+filepath.Base(path))
}

// DigestValues returns a digest of each key's value. It is the same for a service,
// which reads systemd's copies of its secrets, and for root's `doctor`, in
// whatever directory that runs.
func (c Config) DigestValues() map[string]string {
	paths := c.listPaths()
	if network, socket, _ := torctl.SplitAddress(c.Tor.Control); network == "unix" {
		c.Tor.Control = socket
		paths = append(paths, &c.Tor.Control)
	}
	for _, path := range paths {
		switch dir := filepath.Dir(*path); {
		case *path == "":
		case filepath.Base(dir) == CredentialsDir || dir == os.Getenv("CREDENTIALS_DIRECTORY"):
			*path = strings.TrimPrefix(filepath.Base(*path), CredentialsDir+"_")
		default:
			*path, _ = filepath.Abs(*path) // it fails only without a working directory
		}
	}
	var sections map[string]map[string]any
	text, _ := toml.Marshal(c) // every field can be marshalled, and read back
	_ = toml.Unmarshal(text, &sections)
	digests := map[string]string{}
	for section, keys := range sections {
		for key, value := range keys {
			digests[section+"."+key] = fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, value)))
		}
	}
	return digests
}
