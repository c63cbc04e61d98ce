package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
)

// The lab has its own tests, so made-up traces stand in for the demo's: as
// many, and with as many labels.
func TestTheCommandsThatTheManualRunsOnTheDemo(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	example := regexp.MustCompile(`(?m)^    (?:bin/)?(cellshift (\w+) [^#\n]*)`)
	ran := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		var dir, earlierLines string
		for _, match := range example.FindAllStringSubmatch(string(text), -1) {
			line, command := match[1], match[2]
			input, _, _ := strings.Cut(strings.Fields(line)[2], "/")
			usesEarlierOutput := command == "eval" && strings.Contains(earlierLines, " "+input)
			needsSetup := command == "replay" || strings.Contains(line, "://") // a config or a server
			if !strings.Contains(line, " demo/") && !usesEarlierOutput || needsSetup {
				continue
			}
			if dir == "" {
				dir = madeUpDemo(t)
			}
			shell(t, dir, line)
			earlierLines += line + "\n"
			ran++
		}
	}
	if ran < 8 {
		t.Errorf("found only %d commands", ran)
	}
}

func madeUpDemo(t *testing.T) (dir string) {
	dir, traces := t.TempDir(), tracetest.Loads(1, 60, tracetest.PageLength)
	for i := range traces {
		traces[i].Label = fmt.Sprintf("site%02d.test", i%12)
	}
	shell(t, dir, "mkdir demo")
	if err := store(dir+"/demo/exit", traces); err != nil {
		t.Fatal(err)
	}
	shell(t, dir, "cellshift move demo/exit demo/entry && cellshift move demo/exit demo/truth --model refined")
	return dir
}

func shell(t *testing.T, dir, line string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", line, err, out)
	}
}
