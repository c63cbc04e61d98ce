package torbuild

import (
	"strings"
	"testing"
)

func TestWithoutDebianTheLabIsToldOfItsOwnOption(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())

	_, err := Cached(t.Context(), nil)
	if err == nil || !strings.HasSuffix(err.Error(), "pass that tor with option tor") {
		t.Errorf("the lab's build: %v", err)
	}
	err = Build(t.Context(), t.TempDir(), Options{})
	if err == nil || !strings.HasSuffix(err.Error(), "pass it with option source") {
		t.Errorf("a relay's build: %v", err)
	}
}
