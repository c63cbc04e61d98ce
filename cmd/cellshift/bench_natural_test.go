package main

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// worldInput writes n traces of GTT23's shape to a new HDF5 file, a few at a time.
func worldInput(b *testing.B, n int) (path string) {
	path = b.TempDir() + "/world.hdf5"
	out, err := pipeline.Create(path, pipeline.WriteOptions{})
	if err != nil {
		b.Fatal(err)
	}
	defer out.Abort()
	var batch []trace.Trace
	for t := range tracetest.World(1, n) {
		batch = append(batch, t)
		n--
		if n%500 > 0 {
			continue
		}
		if err := trace.Write(out, batch); err != nil {
			b.Fatal(err)
		}
		batch = nil
	}
	if err := out.Close(); err != nil {
		b.Fatal(err)
	}
	return path
}

func BenchmarkTargetNatural(b *testing.B) {
	released, binary := speed.Released(b), speed.Binary(b)
	// A whole week would keep the release busy for two minutes.
	args := []string{"eval", worldInput(b, 100_000), "--setting", "natural", "--sites", "20", "--train-days", "5"}
	_, baseline := speed.Time(b, released, args...)
	_, ours := speed.Time(b, binary, args...)
	speed.Report(b, speed.Row{
		Work: "`eval`, the natural setting, 20 sites in 100,000 traces", Ours: fmt.Sprintf("%.1f s", ours.Seconds()),
		Baseline: fmt.Sprintf("commit %s, %.1f s", speed.Release, baseline.Seconds()),
		Score:    baseline.Seconds() / ours.Seconds(), Unit: "x", Must: 5, Aim: 20,
	})
}

// BenchmarkLargestJob does the CellShift paper's natural world from end to end. Half the days are for
// training, which in a million traces gives about as many as the paper trains on.
func BenchmarkLargestJob(b *testing.B) {
	binary := speed.Binary(b)
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			in, dir := worldInput(b, n), b.TempDir()
			for _, line := range []string{
				"dataset " + in + " sets --split-days train=1-45 --split-days test=46-91",
				"morph sets/train.cells.zst train 4",
				"move sets/test.cells.zst test",
				"eval train --test test --setting natural --classifier nearest",
			} {
				args := strings.Fields(line)
				cmd := exec.CommandContext(b.Context(), binary, args...)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%s: %v\n%s", line, err, out)
				}
				cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
				speed.Report(b, speed.Row{
					Work: fmt.Sprintf("The largest job on %d traces, `%s`", n, args[0]), Ours: fmt.Sprintf("%.1f s", cpu.Seconds()),
					Score: peak, Unit: " MiB", Must: 4096, AtMost: true,
				})
			}
		})
	}
}
