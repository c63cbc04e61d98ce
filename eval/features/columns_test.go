package features

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNamedSetsAreInNameOrder(t *testing.T) {
	for _, name := range append(SetNames(), "directions+gaps") {
		if !slices.IsSorted(nameOrder(mustParse(name).Columns())) {
			t.Errorf("%s would be reordered", name)
		}
	}
}

func TestScrambledSetsAreReadInOrder(t *testing.T) {
	sorted := func(set string) []string { return slices.Sorted(slices.Values(mustParse(set).Columns())) }
	for _, c := range []struct{ stored, expected []string }{
		{sorted("directions:12+gaps:12"), mustParse("directions:12+gaps:12").Columns()},
		{sorted("aggr4"), mustParse("aggr4").Columns()},
		{mustParse("gaps:2+directions:2").Columns(), mustParse("gaps:2+directions:2").Columns()},
		{[]string{"b", "Total_1", "a"}, []string{"b", "Total_1", "a"}},
	} {
		text := "label," + strings.Join(c.stored, ",") + "\nsite"
		for _, name := range c.stored {
			text += fmt.Sprint(",", slices.Index(c.expected, name))
		}
		path := filepath.Join(t.TempDir(), "scrambled.csv")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadFile(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(got.Names, c.expected) || !slices.IsSorted(got.Values) {
			t.Errorf("got %v with %v, expected %v", got.Names, got.Values, c.expected)
		}
	}
}
