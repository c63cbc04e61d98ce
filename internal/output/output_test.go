package output_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cellshift/cellshift/internal/output"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want %q", err, why)
	}
}

// begin starts a file or a directory that holds text, and returns its Commit and where the text will be.
func begin(t *testing.T, job *output.Job, name string, folder bool, text string) (commit func() error, path string) {
	if folder {
		d, err := job.CreateDir(name, output.Traces)
		must(t, err)
		t.Cleanup(d.Abort)
		must(t, os.WriteFile(filepath.Join(d.Path, "a"), []byte(text), 0o600))
		return d.Commit, filepath.Join(name, "a")
	}
	f, err := job.Create(name)
	must(t, err)
	t.Cleanup(f.Abort)
	_, err = io.WriteString(f, text)
	must(t, err)
	return f.Commit, name
}

func TestOfTwoThatWriteOneNewNameOneFails(t *testing.T) {
	for round := range 20 {
		name := filepath.Join(t.TempDir(), "out")
		first, path := begin(t, new(output.Job), name, round%2 == 0, "first")
		second, _ := begin(t, new(output.Job), name, round%2 == 0, "second")
		var errFirst, errSecond error
		var both sync.WaitGroup
		both.Go(func() { errFirst = first() })
		both.Go(func() { errSecond = second() })
		both.Wait()

		winner, loss := "first", errSecond
		if errFirst != nil {
			winner, loss = "second", errFirst
			must(t, errSecond)
		}
		refused(t, loss, "already exists")
		if got, _ := os.ReadFile(path); string(got) != winner {
			t.Errorf("%q is left, but %s succeeded", got, winner)
		}
	}
}

func TestWhatChangesDuringAForcedJobIsKept(t *testing.T) {
	for _, folder := range []bool{false, true} {
		name := filepath.Join(t.TempDir(), "out")
		earlier, path := begin(t, new(output.Job), name, folder, "earlier")
		must(t, earlier())
		later, _ := begin(t, &output.Job{Force: true}, name, folder, "later")
		must(t, os.WriteFile(path, []byte("the user's"), 0o600))
		refused(t, later(), "has changed")
	}
}

func TestTwoOutputsOfOneJobNeedTwoPlaces(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink(".", "here"))
	job := &output.Job{Force: true}
	must(t, job.WriteFile("a.csv", []byte("1")))
	refused(t, job.WriteFile("here/a.csv", []byte("2")), "in one place")
}

func TestPrivacyIsAJobsOwn(t *testing.T) {
	t.Chdir(t.TempDir())
	private := new(output.Job)
	private.KeepPrivate()
	must(t, private.WriteFile("private.csv", []byte("1")))
	must(t, new(output.Job).WriteFile("plain.csv", []byte("1")))
	must(t, os.WriteFile("usual", nil, 0o666))

	mode := func(name string) os.FileMode {
		info, err := os.Stat(name)
		must(t, err)
		return info.Mode()
	}
	if mode("private.csv") != 0o600 || mode(".private.csv.provenance") != 0o600 || mode("plain.csv") != mode("usual") {
		t.Errorf("modes %v, %v and %v", mode("private.csv"), mode(".private.csv.provenance"), mode("plain.csv"))
	}
}
