package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/pipeline"
)

// TestReferenceReadme runs the two commands of the README of the paper's own program on a file that libhdf5 wrote.
func TestReferenceReadme(t *testing.T) {
	t.Parallel()
	dir := gtt23Input(t, 400)
	exits, err := pipeline.ReadAll(dir+"/in.hdf5", pipeline.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		command                   string
		firstDay, lastDay, factor int
	}{
		{"morph --time-unit week --time-vals 1 --min-length 1000 --seed 654321 DIR/in.hdf5 DIR/augmented10.hdf5 10", 1, 7, 10},
		{"move --time-unit week --time-vals 2,3,4,5,6 --min-length 1000 DIR/in.hdf5 DIR/entry.hdf5", 8, 42, 1},
	} {
		count := 0
		for _, exit := range exits {
			if len(exit.Cells) >= 1000 && c.firstDay <= int(exit.Day) && int(exit.Day) <= c.lastDay {
				count++
			}
		}
		summary := speed.Run(t, "cellshift", strings.Fields(strings.ReplaceAll(c.command, "DIR", dir))...)
		if expected := fmt.Sprintf("wrote %d trace", count*c.factor); !strings.Contains(summary, expected) {
			t.Errorf("%s: got %q, expected %q", c.command, summary, expected)
		}
	}
}
