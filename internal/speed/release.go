package speed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Release is the commit that rows compare themselves with where no other program does the same job.
const Release = "16f2061"

// Released returns the path of cellshift as it was at Release, which it builds
// once into the user's cache. It skips tb if the checkout lacks that commit.
func Released(tb testing.TB) string {
	tb.Helper()
	if out, err := exec.CommandContext(tb.Context(), "git", "cat-file", "-e", Release+"^{commit}").CombinedOutput(); err != nil {
		tb.Skipf("the baseline needs a git checkout that has commit %s: %v: %s", Release, err, out)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		tb.Fatal(err)
	}
	dir := filepath.Join(cache, "cellshift-bench", Release)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		tb.Fatal(err)
	}

	// The source has a fixed place, so that Go's build cache knows it again.
	root := strings.TrimSpace(Run(tb, "git", "rev-parse", "--show-toplevel"))
	archive, binary := filepath.Join(tb.TempDir(), "source.tar"), filepath.Join(dir, "cellshift")
	Run(tb, "git", "-C", root, "archive", "--output", archive, Release)
	Run(tb, "tar", "-xf", archive, "-C", dir)
	Run(tb, "env", "CGO_ENABLED=0", "go", "build", "-C", dir, "-buildvcs=false", "-o", binary, "./cmd/cellshift")
	return binary
}

// Time runs a program to its end, fails tb if it fails, and returns its standard output and its CPU time.
func Time(tb testing.TB, program string, args ...string) (stdout []byte, cpu time.Duration) {
	tb.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return stdout, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}
