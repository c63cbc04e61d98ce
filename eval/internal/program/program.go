// Package program finds a researcher's own simulator or classifier, and says
// what to do about one that can't be started.
package program

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
)

// Find returns the path of the program with this path, or with this name in PATH.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", explain(name, err)
	}
	return path, checkFirstLine(path)
}

// explain turns a failed search into advice, where the slip is a usual one.
func explain(name string, err error) error {
	info, statErr := os.Stat(name)
	isFile := statErr == nil && info.Mode().IsRegular()
	switch {
	case isFile && !strings.Contains(name, "/"):
		return fmt.Errorf("%q is not in PATH; name the file in this folder as %q", name, "./"+name)
	case isFile && info.Mode()&0o111 == 0:
		return fmt.Errorf("%q is not executable; make it so with chmod +x", name)
	case !errors.Is(statErr, fs.ErrNotExist):
		return err
	case strings.HasPrefix(name, "~"):
		return fmt.Errorf("there is no program %q; no shell reads its name, so write $HOME in place of ~", name)
	case strings.Contains(name, ","):
		return fmt.Errorf("there is no program %q; all after exec: is its name, commas too, so put it last", name)
	}
	return fmt.Errorf("there is no program %q", name)
}

// checkFirstLine refuses a script that the kernel would refuse in words that hide the cause.
func checkFirstLine(path string) error {
	head := readHead(path)
	line, _, _ := bytes.Cut(head, []byte("\n"))
	switch {
	case len(head) == 0 || bytes.IndexByte(head, 0) >= 0:
		return nil // not a script
	case bytes.HasPrefix(line, []byte("\ufeff")):
		return fmt.Errorf("%q starts with a byte-order mark; save it without one", path)
	case !bytes.HasPrefix(line, []byte("#!")):
		return fmt.Errorf("%q doesn't name its interpreter; start it with a line such as #!/usr/bin/env python3", path)
	case bytes.Contains(line, []byte("\r")):
		return fmt.Errorf("%q has Windows line ends; save it with Unix ones (LF)", path)
	}
	return nil
}

// readHead returns as much of a file as the kernel looks at, or nothing if it may only be run.
func readHead(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	head := make([]byte, 256)
	n, _ := f.Read(head)
	return head[:n]
}
