package identity

import (
	"slices"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

func TestFileNamesDeclareGroups(t *testing.T) {
	var namer FileNamer
	var names []string
	for _, file := range [][3]string{
		{"a-", "x", "x"}, {"a-", "y", "y"}, {"a-", "copy", "x"}, {"a-", "a-7", "z"}, {"", "leg", "set s"}, {"", "other leg", "set s"},
	} {
		names = append(names, namer.NextName(file[0], file[1], file[2]))
	}
	// Stored directories have such names, so they must never change.
	expected := []string{"a-0", "a-1", "a-0000106665539201184043299", "a-7", "0", "0000116200373259348686056"}
	if !slices.Equal(names, expected) {
		t.Fatalf("got %q; expected %q", names, expected)
	}

	x, set := trace.HashGroup("x").Origin(), trace.HashGroup("set s").Origin()
	origins := GroupOrigins(append(names, "b-1700000000000000000", "b-199999999999999999999999999"))
	if len(origins) != 4 || origins[names[0]] != x || origins[names[2]] != x || origins[names[4]] != set || origins[names[5]] != set {
		t.Errorf("the origins are %v", origins)
	}
}
