// Package packaging builds the Debian packages. Its tests check the packages, the
// units and the alert rules with the tools that will read them.
package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func requireProgram(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is missing; `make test` installs it")
	}
}

func TestTheRelayProgramLinksNoAnalysisLibrary(t *testing.T) {
	forbidden := regexp.MustCompile(`(?m)^.*(go-rod|gonum|gopacket|arrow|cellshift/(pipeline|eval|lab)).*$`)
	if found := forbidden.FindAllString(speed.Run(t, "go", "list", "-deps", "../cmd/cellshift-relay"), -1); found != nil {
		t.Errorf("cellshift-relay imports %v", found)
	}
}

func TestThePackages(t *testing.T) {
	if testing.Short() {
		t.Skip("this builds both programs")
	}
	for _, program := range []string{"dpkg-deb", "systemd-analyze", "lintian"} {
		requireProgram(t, program)
	}
	t.Setenv("VERSION", "v1.2.3")
	t.Setenv("SOURCE_DATE_EPOCH", "1798761600")
	t.Setenv("GIT_DIR", os.DevNull) // the copy below has no commit to stamp in
	dist, root := t.TempDir(), t.TempDir()
	speed.Run(t, "./build-deb", dist)
	suffix := "_1.2.3_" + strings.TrimSpace(speed.Run(t, "dpkg", "--print-architecture")) + ".deb"
	speed.Run(t, "dpkg-deb", "--raw-extract", dist+"/cellshift"+suffix, root)
	binary, relayBinary := root+"/usr/bin/cellshift", root+"/usr/bin/cellshift-relay"

	t.Run("each holds what an operator needs, enables nothing and has no file of tor's", func(t *testing.T) {
		for _, name := range []string{"cellshift", "cellshift-relay"} {
			list := speed.Run(t, "dpkg-deb", "--contents", dist+"/"+name+suffix)
			for _, expected := range append(strings.Fields(readFile(t, root+"/DEBIAN/conffiles")),
				"bin/"+name, "man1/"+name+".1.gz", "man1/"+name+"-doctor.1.gz", "completions/"+name, "_"+name, name+".fish",
				"bin/cellshift-relay", "docs/operating.md", name+"/changelog.gz", "cellshift/alerts.yml", "sysusers.d/cellshift.conf",
				"system/cellshift-tor.service", "system/cellshift-tor.timer", "system/tor@.service.d/cellshift.conf",
			) {
				if !strings.Contains(list, expected+"\n") {
					t.Errorf("%s lacks %s", name, expected)
				}
			}
			hasFullProgram := strings.Contains(list, "bin/cellshift\n")
			if strings.Contains(list, ".wants/") || strings.Contains(list, "/etc/tor") || hasFullProgram != (name == "cellshift") {
				t.Errorf("%s holds:\n%s", name, list)
			}
		}
		if stat, err := os.Stat(root + "/etc/cellshift/credentials"); err != nil || stat.Mode().Perm() != 0o700 {
			t.Errorf("the credentials directory: %v, %v", stat, err)
		}
	})

	t.Run("the relay's program is small, and all that units and scripts run", func(t *testing.T) {
		const maxSize = 16_000_000
		if size := len(readFile(t, relayBinary)); size > maxSize {
			t.Errorf("cellshift-relay has %d bytes; the maximum is %d", size, maxSize)
		}
		scripts := speed.Run(t, "sh", "-c", `cd "$0" && grep -rhv '^\s*[#/]' DEBIAN/p* etc/apt lib/systemd`, root)
		if found := regexp.MustCompile(`(?m)(bin/|^\s*)cellshift .*`).FindString(scripts); found != "" {
			t.Errorf("a unit or script runs %q", found)
		}
	})

	t.Run("another directory gives the same bytes", func(t *testing.T) {
		source, otherDist := t.TempDir(), t.TempDir()
		speed.Run(t, "sh", "-c", `cd .. && cp -R $(ls | grep -Evx 'bin|dist|demo') "$0"`, source)
		t.Chdir(source)
		speed.Run(t, "packaging/build-deb", otherDist)
		for _, name := range []string{"/cellshift" + suffix, "/cellshift-relay" + suffix} {
			if readFile(t, dist+name) != readFile(t, otherDist+name) {
				t.Errorf("the two builds of %s differ", name)
			}
		}
	})

	t.Run("lintian finds no error but the missing licence and static linking", func(t *testing.T) {
		speed.Run(t, "lintian", "--fail-on", "error", "--suppress-tags", "no-copyright-file,statically-linked-binary",
			dist+"/cellshift"+suffix, dist+"/cellshift-relay"+suffix)
	})

	t.Run("its binary moves traces", func(t *testing.T) {
		must(t, pipeline.WriteAll(root+"/exit", tracetest.Loads(1, 5, tracetest.PageLength), pipeline.WriteOptions{}))
		speed.Run(t, binary, "move", root+"/exit", root+"/entry.jsonl")
		n := strings.Count(readFile(t, root+"/entry.jsonl"), `"position":"entry"`)
		version := speed.Run(t, binary, "--version")
		if n != 5 || !strings.Contains(version, " 1.2.3") {
			t.Errorf("%s gave %d entry traces", version, n)
		}
	})

	t.Run("its units are valid and hardened", func(t *testing.T) {
		var shared []string
		for _, name := range []string{"cellshift.service", "cellshift@.service"} {
			// verify looks for the program, and only warns of a line that it can't read.
			text, unit := readFile(t, root+"/lib/systemd/system/"+name), filepath.Join(t.TempDir(), name)
			must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(text, "/usr/bin/cellshift-relay", relayBinary)), 0o644))
			if output := speed.Run(t, "systemd-analyze", "verify", "--man=no", unit); strings.Contains(output, "cellshift") {
				t.Error(output)
			}
			speed.Run(t, "systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
			shared = append(shared, text[strings.Index(text, "Type=notify"):])
		}
		if shared[0] != shared[1] {
			t.Error("the two units differ between Type= and the end")
		}
		speed.Run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", root+"/lib/systemd/system/cellshift-tor.service")
	})
}
