package capture_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/pipeline"
)

func TestCapturesAsAnInput(t *testing.T) {
	root := t.TempDir()
	file := filepath.Join(root, "pizza", "0") // which is also a name in Wang's layout
	if err := os.CopyFS(root, fstest.MapFS{"pizza/0": {Data: capture.EncodePage(t)}}); err != nil {
		t.Fatal(err)
	}
	set, err := features.ParseSet("cumulTLS:3")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{root, filepath.Dir(file), file} {
		in, err := pipeline.Open(name, pipeline.ReadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		tables, err := features.Extract(t.Context(), in, set)
		if err := errors.Join(err, in.Close()); err != nil {
			t.Fatal(err)
		}
		expected := []float32{531, -3534, -4645}
		if got := tables[0]; !slices.Equal(got.Values, expected) || got.Instances[0].Label != "pizza" {
			t.Errorf("%s gave %v, expected %v", name, got, expected)
		}
	}
}
