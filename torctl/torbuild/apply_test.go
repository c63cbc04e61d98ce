package torbuild

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// `make patch-test` also builds each of these, and runs the patch's tests on it.
func TestThePatchAppliesToEachDebianRelease(t *testing.T) {
	t.Parallel()
	for release, mark := range map[string]string{"bookworm": "deb12", "trixie": "deb13"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			tree := filepath.Join(t.TempDir(), "tor")
			version, err := fetch(t.Context(), tree, Options{Log: io.Discard, release: release, forLab: true})
			if err != nil || !strings.Contains(version, mark) {
				t.Fatalf("fetched %q, %v", version, err)
			}
			if err := apply(t.Context(), tree); err != nil {
				t.Errorf("tor %s: %v", version, err)
			}
		})
	}
}

// anchorSource is a release that has the patch's anchors and little else.
func anchorSource(t *testing.T, version string) string {
	t.Helper()
	source := fakeSource(t, "true")
	diff, err := patchFiles.ReadFile("patch/" + diffFile)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"configure.ac": "AC_INIT([tor],[" + version + "])\n"}
	for _, a := range anchors(string(diff)) {
		files[a.file] += "/* before */\n" + a.lines + "/* after */\n"
	}
	for name, text := range files {
		write(t, filepath.Join(source, name), text)
	}
	return source
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestAHunkNeedsExactlyOnePlace(t *testing.T) {
	const line = "  log_info(LD_CIRC,\"circuit built!\");\n"
	for text, want := range map[string]string{
		"a\n" + line + "b\n":        "",
		"a\n  " + line + "b\n":      "in 0 locations",
		"a\n" + line + line + "b\n": "in 2 locations",
	} {
		source := anchorSource(t, "0.4.9.1")
		write(t, filepath.Join(source, "src/core/or/circuitbuild.c"), text)
		err := apply(t.Context(), source)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, text)
		}
	}
}

func TestNeverADowngrade(t *testing.T) {
	for _, c := range []struct {
		source, packaged, onPath string
		refused                  bool
	}{
		{"0.4.9.11", "not-installed ", "", false},
		{"0.4.9.11", "config-files 0.4.9.15-1", "", false},
		{"0.4.9.11", "installed 0.4.9.9-1", "0.4.9.9", false},
		{"0.4.9.11", "installed 0.4.9.11-1~d12.bookworm+1", "0.4.9.11", false},
		{"0.4.9.11", "installed 0.4.9.15-1~d12.bookworm+1", "0.4.9.11", true},
		{"0.4.9.11", "half-configured 0.4.10.1-1", "", true},
		{"0.4.9.11", "not-installed ", "0.4.9.12", true},
		{"0.4.9.15", "not-installed ", "0.5.0-alpha-dev", true},
		{"0.4.9.15", "installed 0.5.0-alpha-dev-20270101T020000Z-1~d12.bookworm+1", "", true},
	} {
		programs, dir := t.TempDir(), t.TempDir()
		write(t, filepath.Join(programs, "tor"), "#!/bin/sh\necho Tor version "+c.onPath+".\n")
		write(t, filepath.Join(programs, "dpkg-query"), "#!/bin/sh\nif [ \"$3\" = tor ]; then printf '"+c.packaged+"'; "+
			"else printf '%s=installed\\n' "+strings.Join(neededPackages, " ")+"; fi\n")
		t.Setenv("PATH", programs+":"+os.Getenv("PATH"))

		err := Build(t.Context(), dir, Options{Source: anchorSource(t, c.source)})
		_, absent := os.Stat(filepath.Join(dir, "bin/tor"))
		if (err != nil) != c.refused || (absent != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "the older "+c.source) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestNoneOfDebiansUpdatesIsUndone(t *testing.T) {
	for _, c := range []struct {
		source, installed string
		older             bool
	}{
		{"0.4.9.11-0+deb12u1", "0.4.9.11-0+deb12u2", true},
		{"0.4.9.11-1", "0.4.9.11-1+deb13u1", true},
		{"0.4.9.11-1~deb12u1", "0.4.9.11-1~deb12u2", true},
		{"0.4.9.11-1", "0.4.9.11-2", true},
		{"0.4.9.11-0+deb12u1", "0.4.9.11-0+deb12u1.1", true},
		{"0.4.9.11-1+deb13u1", "0.4.9.11-1", false},
		{"0.4.9.11", "0.4.9.11-0+deb12u1", false},
		{"0.4.9.11-0+deb12u1", "0.4.9.11-1~d12.bookworm+1", false},
	} {
		if got := isOlder(t.Context(), c.source, c.installed); got != c.older {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
