package debian

import (
	"context"
	"slices"
	"testing"
)

func TestListMissingPackages(t *testing.T) {
	system := System{Runner: func(context.Context, string, ...string) (string, error) {
		return "gcc=installed\nmake=config-files\nxpatch=installed", nil
	}}
	missing, err := system.ListMissingPackages(t.Context(), []string{"gcc", "make", "patch"})
	if err != nil || !slices.Equal(missing, []string{"make", "patch"}) {
		t.Errorf("got %q, %v; expected make and patch", missing, err)
	}
}
