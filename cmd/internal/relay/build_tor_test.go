package relay

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cellshift/cellshift/internal/output"
)

func TestForceReplacesOnlyAPatchedTor(t *testing.T) {
	built := filepath.Join(t.TempDir(), "tor")
	if err := os.WriteFile(built, []byte("\x7fELF new"), 0o600); err != nil {
		t.Fatal(err)
	}
	for before, after := range map[string]string{"\x7fELF stock": "\x7fELF stock", "\x7fELF CellTraceMode": "\x7fELF new"} {
		bin := t.TempDir()
		tor := filepath.Join(bin, "tor")
		if err := os.WriteFile(tor, []byte(before), 0o700); err != nil {
			t.Fatal(err)
		}
		job := &output.Job{Force: true}
		err := checkTor(job, bin)
		if err == nil {
			err = installProgram(job, built, tor)
		}
		got, _ := os.ReadFile(tor)
		if info, _ := os.Stat(tor); string(got) != after || info.Mode()&0o100 == 0 {
			t.Errorf("%q became %q with mode %v: %v", before, got, info.Mode(), err)
		}
	}
}
