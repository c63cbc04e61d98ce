package torbuild

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestDebianSources(t *testing.T) {
	got := debianSources(`http://mirror.test/debian/ bookworm main
http://mirror.test/debian/ bookworm main
http://mirror.test/debian/ bookworm contrib
https://vendor.test/apt/ vendor-bookworm main
https://vendor.test/node/ nodistro main
file:/flat/ ./ $(COMPONENT)
http://mirror.test/debian/ bookworm-backports main
http://mirror.test/security/ oldstable-security main
`, "ID=debian\nVERSION_CODENAME=bookworm\n", "")
	const prefix = "deb-src [signed-by=" + debianKeyring + "] http://mirror.test/"
	want := []string{
		prefix + "debian/ bookworm main",
		prefix + "debian/ bookworm-backports main",
		prefix + "security/ oldstable-security main",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFindNewestInSeries(t *testing.T) {
	for versions, expected := range map[string]string{
		"0.4.9.9-1 0.4.9.11-1~bpo12+1 0.4.9.2-1 0.5.0.1-1": "0.4.9.11-1~bpo12+1",
		"0.4.8.17-1 0.5.0-1": "",
	} {
		if got := findNewestInSeries(t.Context(), strings.Fields(versions)); got != expected {
			t.Errorf("got %q, expected %q, from %s", got, expected, versions)
		}
	}
}

// fakeSource is a release whose configure script runs the given commands.
func fakeSource(t *testing.T, commands string) string {
	t.Helper()
	source := t.TempDir()
	if err := os.CopyFS(source, fstest.MapFS{
		"configure.ac": {Data: []byte("AC_INIT([tor],[0.4.9.1])\n")},
		"configure":    {Data: []byte(commands)},
		"stale.o":      {},
		"Makefile":     {Data: []byte("src/%:\n\ttest ! -e stale.o && mkdir -p $(@D) && echo $(@F) > $@\n")},
	}); err != nil {
		t.Fatal(err)
	}
	return source
}

func TestBuildWorksOnACleanCopy(t *testing.T) {
	source, dir := fakeSource(t, "touch configured"), t.TempDir()
	if err := Build(t.Context(), dir, Options{Source: source, Unpatched: true}); err != nil {
		t.Fatal(err)
	}
	if tor, err := os.ReadFile(filepath.Join(dir, "bin/tor")); string(tor) != "tor\n" {
		t.Errorf("bin/tor holds %q, %v", tor, err)
	}
	if files, err := os.ReadDir(source); len(files) != 4 {
		t.Errorf("the source now holds %v, %v", files, err)
	}
}

func TestCacheBuildsOnce(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	count := filepath.Join(t.TempDir(), "count")
	opts := Options{Source: fakeSource(t, "echo built >> '"+count+"'"), Unpatched: true}
	done := make(chan error)
	for range 3 {
		go func() {
			_, err := cached(t.Context(), "tor", opts)
			done <- err
		}()
	}
	if err := errors.Join(<-done, <-done, <-done); err != nil {
		t.Fatal(err)
	}
	if builds, err := os.ReadFile(count); string(builds) != "built\n" {
		t.Errorf("the builds logged %q, %v", builds, err)
	}
}

func TestFailedBuildLeavesNothing(t *testing.T) {
	failing, hanging, dir, scratch := fakeSource(t, "echo no compiler; exit 1"), fakeSource(t, "sleep 600 & wait"), t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	unbuildable := Options{Source: failing, Unpatched: true}
	if err := Build(t.Context(), dir, unbuildable); err == nil || !strings.Contains(err.Error(), "no compiler") {
		t.Errorf("got %v, want configure's complaint", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := Build(ctx, dir, Options{Source: hanging, Unpatched: true}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	for _, folder := range []string{scratch, filepath.Join(dir, "bin")} {
		if files, _ := os.ReadDir(folder); len(files) > 0 {
			t.Errorf("left %v in %s", files, folder)
		}
	}
}
