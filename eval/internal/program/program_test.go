package program

import (
	"os"
	"strings"
	"testing"
)

func TestFindNamesTheFix(t *testing.T) {
	t.Chdir(t.TempDir())
	const script = "#!/bin/sh\necho\n"
	for _, c := range []struct {
		name, content string
		mode          os.FileMode
		want          string // empty if it can be run
	}{
		{"./sim", script, 0o755, ""},
		{"./sim", "#!/bin/sh\necho\r\n", 0o755, ""},
		{"sh", script, 0o755, ""},
		{"sim", script, 0o755, `as "./sim"`},
		{"./sim", script, 0o644, "chmod +x"},
		{"./sim", "echo\n", 0o755, "a line such as #!"},
		{"./sim", "#!/bin/sh\r\necho\r\n", 0o755, "Windows line ends"},
		{"./sim", "\ufeff" + script, 0o755, "byte-order mark"},
		{"~/sim", script, 0o755, "$HOME"},
		{"./sim,none", script, 0o755, "put it last"},
		{"./other", script, 0o755, `no program "./other"`},
		{"./", script, 0o755, "is a directory"},
	} {
		if err := os.WriteFile("sim", []byte(c.content), c.mode); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod("sim", c.mode); err != nil {
			t.Fatal(err)
		}
		_, err := Find(c.name)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s holding %q: got %v, want %q", c.name, c.content, err, c.want)
		}
	}
}
