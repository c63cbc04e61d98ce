package deep

// This file makes a Program of one of our networks.

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed python/*.py
var sources embed.FS

// The recipes, which say how a network is trained.
const (
	Fast      = "fast"      // sized to the data
	Published = "published" // WFlib's settings
)

// A Network is one of those in python/networks.py.
type Network struct {
	Name     string
	Channels int    // a row is so many sequences of one length, one after the other
	Recipe   string // Fast unless it is Published
	Epochs   int    // 0 for the recipe's own
	// Python is an interpreter, or the directory of a virtual or conda environment.
	// By default it is python3 in PATH, or the system's if only that has PyTorch.
	Python string
}

// networkSettings are the keys of job.json that only our networks are given.
type networkSettings struct {
	Network  string `json:"network"`
	Channels int    `json:"channels"`
	Recipe   string `json:"recipe"`
	Epochs   int    `json:"epochs,omitempty"`
}

// pythonEnv holds what the user's own environment may override.
var pythonEnv = []string{
	"PYTHONDONTWRITEBYTECODE=1",
	// A thread that spins while it waits starves the one that it waits for, if they share a core.
	"OMP_WAIT_POLICY=PASSIVE",
	// Each step frees large arrays and makes them again. With these, glibc keeps their memory, and the kernel needn't clear it each time.
	"MALLOC_MMAP_MAX_=0",
	"MALLOC_TRIM_THRESHOLD_=4294967296",
}

// Program finds the network's Python, and makes sure that it has PyTorch.
func (n *Network) Program(ctx context.Context) (*Program, error) {
	python, err := findPython(ctx, cmp.Or(n.Python, "python3"))
	if err != nil && n.Python == "" {
		python, err = findPython(ctx, systemPython)
	}
	if err != nil {
		return nil, fmt.Errorf("%s needs Python with PyTorch, but %w", n.Name, err)
	}
	p := &Program{name: n.Name, path: python, env: pythonEnv}
	p.network = &networkSettings{n.Name, n.Channels, cmp.Or(n.Recipe, Fast), n.Epochs}
	err = forEachSource(func(_ string, text []byte) error {
		p.fingerprint = append(p.fingerprint, text...)
		return nil
	})
	return p, err
}

// systemPython is the one for which a distribution's packages are installed.
const systemPython = "/usr/bin/python3"

// listMissing prints the modules that can't be found. It doesn't import them, which takes seconds.
const listMissing = `import sys
sys.path = [directory for directory in sys.path if directory]
import importlib.util
print("missing:", *[name for name in ("torch", "numpy") if importlib.util.find_spec(name) is None])`

const installHint = `on Debian, run:
    sudo apt install python3-torch python3-numpy
or for a current release, which can use a GPU, make an environment and name it:
    python3 -m venv ~/torch && ~/torch/bin/pip install torch numpy`

func findPython(ctx context.Context, name string) (string, error) {
	inside := filepath.Join(name, "bin", "python3")
	if _, err := os.Stat(inside); err == nil {
		name = inside
	}
	python, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("there is no Python at %q; %s", name, installHint)
	}

	out, err := exec.CommandContext(ctx, python, "-c", listMissing).Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	_, missing, hasResponded := strings.Cut(string(out), "missing:")
	if err != nil || !hasResponded {
		return "", fmt.Errorf("%s doesn't run as Python 3; %s", python, installHint)
	}
	if modules := strings.Fields(missing); len(modules) > 0 {
		return "", fmt.Errorf("%s has no %s; %s", python, strings.Join(modules, " and no "), installHint)
	}
	return python, nil
}

func forEachSource(visit func(name string, text []byte) error) error {
	paths, err := fs.Glob(sources, "python/*.py")
	if err != nil {
		return err
	}
	for _, path := range paths {
		text, err := fs.ReadFile(sources, path)
		if err != nil {
			return err
		}
		if err := visit(filepath.Base(path), text); err != nil {
			return err
		}
	}
	return nil
}

// unpack writes the Python to a job's directory, and returns the script to run.
func unpack(dir string) (script string, err error) {
	err = forEachSource(func(name string, text []byte) error {
		return os.WriteFile(filepath.Join(dir, name), text, 0o600)
	})
	return filepath.Join(dir, "main.py"), err
}
