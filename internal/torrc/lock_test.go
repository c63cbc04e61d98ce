package torrc

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALockedFileIsEditedAndStaysLocked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "torrc")
	if err := os.WriteFile(path, []byte("ORPort 1\nCellTraceMode consent\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	unlocked := getFlags(path)
	if err := setFlags(path, unlocked|locks); err != nil {
		t.Skipf("this user can't lock a file here: %v", err)
	}
	t.Cleanup(func() { _ = setFlags(path, unlocked) })

	if err := CommentOutPatchOptions(path); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	if string(text) != "ORPort 1\n"+string(moved)+"CellTraceMode consent\n" || getFlags(path)&locks != locks {
		t.Errorf("the file is %q, with the flags %#x", text, getFlags(path))
	}
}
