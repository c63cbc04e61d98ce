package torbuild

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// An aptFixture is a real apt whose configuration, repositories and keys are in a temporary directory.
type aptFixture struct {
	t   *testing.T
	dir string
}

func newAptFixture(t *testing.T) aptFixture {
	for _, program := range []string{"apt-get", "dpkg-source", "gpg"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is missing; `make test` installs it")
		}
	}
	f := aptFixture{t, t.TempDir()}
	t.Setenv("APT_CONFIG", f.dir+"/apt.conf")
	t.Setenv("GNUPGHOME", f.dir+"/gpg")
	t.Setenv("PATH", f.dir+"/bin:"+os.Getenv("PATH"))
	write(t, f.dir+"/bin/tor", "#!/bin/sh\n") // hides the machine's own
	write(t, f.dir+"/apt.conf", fmt.Sprintf("Dir %q; Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\";\n", f.dir))
	f.runShell("mkdir -m 700 gpg && mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt/lists/partial var/cache/apt")
	t.Cleanup(func() { _ = exec.Command("gpgconf", "--kill", "gpg-agent").Run() })
	return f
}

func (f aptFixture) runShell(script string) string {
	f.t.Helper()
	output, err := run(f.t.Context(), f.dir, "sh", "-ec", script)
	if err != nil {
		f.t.Fatal(err)
	}
	return output
}

// addRepository makes the repository NAME, signed by the key NAME.gpg. Its tor source has a file "origin" that holds NAME.
func (f aptFixture) addRepository(name, version string) {
	f.t.Helper()
	root := filepath.Join(f.dir, name)
	write(f.t, root+"/tor/origin", name)
	write(f.t, root+"/tor/debian/source/format", "1.0\n")
	write(f.t, root+"/tor/debian/control", "Source: tor\nMaintainer: a <a@a.test>\n\nPackage: tor\nArchitecture: all\nDescription: a\n")
	write(f.t, root+"/tor/debian/changelog", "tor ("+version+") stable; urgency=low\n\n  * a\n\n"+
		" -- a <a@a.test>  Fri, 01 Jan 2027 00:00:00 +0000\n")
	sources := f.runShell("cd " + name + "; dpkg-source --build tor >/dev/null 2>&1; dpkg-scansources . 2>/dev/null")
	architecture := strings.TrimSpace(f.runShell("dpkg --print-architecture"))
	release := "Suite: stable\nComponents: main\nArchitectures: " + architecture + "\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n"
	for path, text := range map[string]string{
		"main/source/Sources": sources,
		"main/binary-" + architecture + "/Packages": "Package: tor\nVersion: " + version +
			"\nArchitecture: all\nFilename: tor.deb\nSize: 1\n",
	} {
		write(f.t, root+"/dists/stable/"+path, text)
		release += fmt.Sprintf(" %x %d %s\n", sha256.Sum256([]byte(text)), len(text), path)
	}
	write(f.t, root+"/dists/stable/Release", release)
	f.runShell(strings.ReplaceAll("gpg -q --batch --passphrase '' --quick-generate-key NAME ed25519 sign never; "+
		"gpg --export NAME >NAME.gpg; gpg -q -u NAME -o NAME/dists/stable/InRelease --clearsign NAME/dists/stable/Release", "NAME", name))
}

// setSources replaces apt's sources with one file, in which DIR stands for the fixture's directory.
func (f aptFixture) setSources(name, text string) {
	f.t.Helper()
	f.runShell("rm -rf etc/apt/sources.list.d")
	write(f.t, f.dir+"/etc/apt/sources.list.d/"+name, strings.ReplaceAll(text, "DIR", f.dir))
	f.runShell("apt-get update --error-on=any")
}

// fetchOrigin returns the name of the repository from which the source for a package version comes.
func (f aptFixture) fetchOrigin(version string) (string, error) {
	tree := filepath.Join(f.t.TempDir(), "tor")
	if _, err := fetch(f.t.Context(), tree, Options{PackageVersion: version, Log: io.Discard}); err != nil {
		return "", err
	}
	origin, err := os.ReadFile(tree + "/origin")
	return string(origin), err
}

func TestSourceComesFromThePackagesOrigin(t *testing.T) {
	const debianVersion, projectVersion = "0.4.9.11-0+deb12u1", "0.4.9.17-1~d12.bookworm+1"
	const oneLine = "# comment\n\ndeb [signed-by=DIR/debian.gpg] file:DIR/debian stable main\n" +
		"deb [ signed-by=DIR/project.gpg ] file:DIR/project stable main # comment\n"
	f := newAptFixture(t)
	f.addRepository("debian", debianVersion)
	f.addRepository("project", projectVersion)
	inlineKey := strings.ReplaceAll(strings.ReplaceAll(f.runShell("gpg --armor --export project"), "\n\n", "\n.\n"), "\n", "\n ")
	deb822 := "# comment\n\nTypes: deb\nURIs: file:DIR/absent\nSuites: stable\nComponents: main\nEnabled: no\n\n\n" +
		"Types: deb\n# comment\nURIs: file:DIR/debian\nSuites: stable\nComponents: main\nSigned-By: DIR/debian.gpg\n\n# comment\n\n" +
		"types: deb\nURIs:\n file:DIR/project\nSuites: stable\nSigned-By:\n " + strings.TrimSpace(inlineKey) + "\nComponents: main"

	for name, text := range map[string]string{"tor.list": oneLine, "tor.sources": deb822} {
		f.setSources(name, text)
		for version, expected := range map[string]string{
			debianVersion + "+b1": "debian",
			projectVersion:        "project",
			"0.4.8.10-1build2":    "project", // the patch is for another series
		} {
			if origin, err := f.fetchOrigin(version); origin != expected {
				t.Errorf("%s: the source of tor %s came from %q, expected %q: %v", name, version, origin, expected, err)
			}
		}
	}

	t.Run("a newer series is a downgrade", func(t *testing.T) {
		err := CheckSource(t.Context(), Options{PackageVersion: "0.5.0-alpha-dev-1"})
		if err == nil || !strings.Contains(err.Error(), "the older "+projectVersion) || strings.Contains(err.Error(), "option") {
			t.Errorf("got %v, expected a downgrade error that names no option", err)
		}
	})

	t.Run("another origin's key is not trusted", func(t *testing.T) {
		f.setSources("tor.list", oneLine)
		f.runShell("gpg -q --yes -u debian -o project/dists/stable/InRelease --clearsign project/dists/stable/Release")
		err := CheckSource(t.Context(), Options{PackageVersion: projectVersion})
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), "key") || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, expected apt's key error on one line", err)
		}
	})
}

func TestAnUnknownSeriesIsFoundWithoutABuild(t *testing.T) {
	f := newAptFixture(t)
	f.addRepository("ubuntu", "0.4.8.10-1build2")
	f.setSources("tor.list", "deb [signed-by=DIR/ubuntu.gpg] file:DIR/ubuntu stable main\n")
	err := CheckSource(t.Context(), Options{PackageVersion: "0.4.8.10-1build2"})
	if err == nil || !strings.Contains(err.Error(), "is 0.4.8.10-1build2, but the patch needs tor 0.4.9") {
		t.Errorf("got %v, expected an error that names both series", err)
	}
}
