// Package debian wraps the files, dpkg, apt and systemd of a Debian system.
package debian

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cellshift/cellshift/internal/output"
)

// A System is the running system if it is the zero value. A test sets both fields.
type System struct {
	Root   string                                                                               // the prefix of every path
	Runner func(ctx context.Context, program string, args ...string) (stdout string, err error) // replaces RunProgram
}

// RunProgram returns a program's standard output, trimmed. Its error has both outputs.
func RunProgram(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	// A child must not notify systemd in its parent's name. Root's steps in a unit
	// with User= get that user's home, where dpkg would read settings.
	cmd.Env = append(os.Environ(), "LC_ALL=C", "DEBIAN_FRONTEND=noninteractive", "NOTIFY_SOCKET=", "HOME=/nonexistent")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	untrimmed, err := cmd.Output()
	stdout := strings.TrimSpace(string(untrimmed))
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(program), err, strings.TrimSpace(stderr.String()+stdout))
	}
	return stdout, err
}

// Output runs a program as RunProgram does.
func (s System) Output(ctx context.Context, program string, args ...string) (string, error) {
	if s.Runner != nil {
		return s.Runner(ctx, program, args...)
	}
	return RunProgram(ctx, program, args...)
}

// Run is Output for a program whose output is not needed.
func (s System) Run(ctx context.Context, program string, args ...string) error {
	_, err := s.Output(ctx, program, args...)
	return err
}

// Path returns where this process finds a path of the system's. The other methods take the system's paths.
func (s System) Path(path string) string { return s.Root + path }

// Exists follows symbolic links.
func (s System) Exists(path string) bool {
	_, err := os.Stat(s.Path(path))
	return err == nil
}

// IsSameFile reports whether two paths lead to one inode.
func (s System) IsSameFile(a, b string) bool {
	first, firstErr := os.Stat(s.Path(a))
	second, secondErr := os.Stat(s.Path(b))
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// ReadFile returns "" for a file that cannot be read.
func (s System) ReadFile(path string) string {
	content, _ := os.ReadFile(s.Path(path))
	return string(content)
}

// WriteFile replaces a file atomically. Neither its mode nor that of a new parent directory depends on the umask.
func (s System) WriteFile(path, content string, mode fs.FileMode) error {
	if dir := filepath.Dir(path); !s.Exists(dir) {
		if err := errors.Join(os.MkdirAll(s.Path(dir), 0o755), os.Chmod(s.Path(dir), 0o755)); err != nil {
			return err
		}
	}
	return output.Install(s.Path(path), []byte(content), mode, -1, -1)
}

// HasSystemd reports whether systemd is running.
func (s System) HasSystemd() bool { return s.Exists("/run/systemd/system") }

// GetProperty returns a unit's property, or "" if systemd does not answer.
func (s System) GetProperty(ctx context.Context, unit, property string) string {
	value, _ := s.Output(ctx, "systemctl", "show", "--value", "--property", property, unit)
	return value
}

// RestartUnit also works on a unit that has hit its start limit.
func (s System) RestartUnit(ctx context.Context, unit string) error {
	_ = s.Run(ctx, "systemctl", "reset-failed", unit) // fails if the unit is not loaded
	return s.Run(ctx, "systemctl", "restart", unit)
}
