package torrc

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyThePatchsLinesAreCommentedOut(t *testing.T) {
	// A > stands where the marker is expected.
	for name, pattern := range map[string]string{
		"plain":             "ORPort 1\n>CellTraceMode consent\n#CellTraceMaxCells 9\n",
		"any spelling":      "> \tcelltracemode\tstudy\r\n>+CELLTRACEMODE x\n>/CellTraceMode",
		"a BOM":             ">\ufeffCellTraceMode consent\n",
		"continued":         ">CellTraceMode \\\n>#why\n>consent\nORPort 1\n",
		"inside another":    "ContactInfo a \\\nCellTraceMode\n",
		"after comment":     "ORPort 1 # a \\\n>CellTraceMode off\n",
		"not continued":     "ContactInfo a \\ \n>CellTraceMode off\n",
		"CRLF, broken":      "ContactInfo a \\\r\nCellTraceMode\r\n",
		"through a comment": "ContactInfo a \\\nb # c\nCellTraceMode\n>CellTraceMode off\n",
		"not UTF-8":         "ContactInfo J\xf6rg\n>CellTraceMode off\n",
	} {
		text, expected := strings.ReplaceAll(pattern, ">", ""), strings.ReplaceAll(pattern, ">", string(moved))
		if got := commentOut(text); got != expected {
			t.Errorf("%s: got %q, expected %q", name, got, expected)
		}
	}
}

func TestTheBlockOfAnEarlierSetupIsRemoved(t *testing.T) {
	const block = "\n# Added by `cellshift setup`, and taken out by its --undo.\n>CellTraceMode consent\n" +
		">CellTraceTokenFile /etc/tor/celltrace-token\nSafeLogging 1\n# End of the lines that `cellshift setup` added.\n"
	for _, prefix := range []marker{active, paused} {
		for _, newline := range []string{"\n", "\r\n"} {
			convert := strings.NewReplacer(">", string(prefix), "\n", newline).Replace
			for _, before := range []string{"ORPort 1", "ORPort 1\n"} {
				if got := commentOut(convert(before + block + "ExitRelay 1\n")); got != convert("ORPort 1\nExitRelay 1\n") {
					t.Errorf("got %q", got)
				}
			}
		}
	}
}

func TestAStudysIncludeIsMovedWhole(t *testing.T) {
	dir := t.TempDir()
	include := "%include " + dir + "/study\n"
	must(t, os.WriteFile(dir+"/torrc", []byte("ORPort 1\n"+include), 0o644))
	must(t, os.WriteFile(dir+"/study", []byte("\ufeff# a\r\n"+string(paused)+"CellTraceMode study\r\nSafeLogging 1"), 0o644))
	must(t, os.WriteFile(dir+"/options", []byte(ExtractPatchOptions(dir+"/torrc")), 0o644))
	must(t, CommentOutPatchOptions(dir+"/torrc"))

	if text, _ := os.ReadFile(dir + "/torrc"); string(text) != "ORPort 1\n"+string(moved)+include {
		t.Errorf("the torrc is %q", text)
	}
	if text, err := Flatten(dir + "/options"); text != "CellTraceMode study\nSafeLogging 1\n" || err != nil {
		t.Errorf("the options are %q, %v", text, err)
	}
	// `study end` finds the key through the relay's torrc, which no longer sets a mode.
	if options, _ := Read(dir + "/torrc"); len(options) != 3 || Lookup(dir+"/torrc", "CellTraceMode") != "" {
		t.Errorf("the torrc's options are %v", options)
	}
}

func TestCommentOutFollowsIncludesAndKeepsLinksAndModes(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/with space", 0o755))
	files := map[string]string{
		"real":               "%include \"" + dir + "/with space\"\n%include " + dir + "/missing\n%include " + dir + "/*.conf # all\n",
		"with space/a":       "CellTraceMode study\n",
		"with space/.hidden": "CellTraceMode study\n",
		"b.conf":             "CellTraceMaxCells 9\n",
	}
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o640))
	}
	must(t, os.Rename(dir+"/b.conf", dir+"/b"))
	must(t, os.Symlink("b", dir+"/b.conf"))

	if got := ExtractPatchOptions(dir + "/real"); got != "CellTraceMode study\nCellTraceMaxCells 9\n" {
		t.Errorf("extracted %q", got)
	}
	must(t, CommentOutPatchOptions(dir+"/real"))
	for name, isMoved := range map[string]bool{"real": false, "with space/a": true, "with space/.hidden": false, "b": true} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if strings.HasPrefix(string(text), string(moved)) != isMoved || info.Mode().Perm() != 0o640 {
			t.Errorf("%s has mode %v and holds %q", name, info.Mode(), text)
		}
	}
	if got := ExtractPatchOptions(dir + "/real"); got != "" {
		t.Errorf("%q is left", got)
	}
}

func TestEditKeepsAnAccessList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "torrc")
	must(t, os.WriteFile(path, []byte("CellTraceMode consent\n"), 0o600))
	// As after `setfacl -m u:0:r`: the version, then the owner, that user, the group, the mask and others.
	list, err := hex.DecodeString("02000000" + "01000600ffffffff" + "0200040000000000" +
		"04000000ffffffff" + "10000400ffffffff" + "20000000ffffffff")
	must(t, err)
	if err := syscall.Setxattr(path, accessList, list, 0); err != nil {
		t.Skip("this file system has no access lists:", err)
	}
	must(t, CommentOutPatchOptions(path))
	got := make([]byte, len(list))
	if _, err := syscall.Getxattr(path, accessList, got); err != nil || !bytes.Equal(got, list) {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestAFileThatIncludesItselfIsRefusedQuickly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "torrc")
	must(t, os.WriteFile(path, []byte(strings.Repeat("%include "+path+"\n", 3)), 0o644))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "limit of 31") {
		t.Error(err)
	}
	must(t, CommentOutPatchOptions(path))
}

func FuzzCommentOut(f *testing.F) {
	f.Add("CellTraceMode \\\n#a\n\"b\\\"\nORPort 1 \\\r\n+celltrace")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "#cellshift-") || strings.Contains(text, "# Added") || strings.Contains(text, "%") {
			t.Skip("markers, the generated block and includes have their own tests")
		}
		changed := commentOut(text)
		if strings.ReplaceAll(changed, string(moved), "") != text {
			t.Fatalf("more than markers changed in %q", changed)
		}
		for _, option := range parse(changed) {
			if option.needsPatch() {
				t.Fatalf("%q is left", option.lines)
			}
		}
	})
}
