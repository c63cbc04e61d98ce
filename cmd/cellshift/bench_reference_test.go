package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
)

// A referenceJob is a job of the CellShift paper's own program, with what it took on the benchmark's input.
type referenceJob struct {
	command      string
	copyMultiple float64 // its CPU time over that of a copy of the input through libhdf5
	peakMiB      float64
	aim          float64
}

var referenceJobs = []referenceJob{
	{"move IN OUT", 3.5, 168, 10},
	{"move -v 1 -m 1000 IN OUT", 0.071, 97, 5},
	{"move -v 2,3,4,5,6 -m 1000 IN OUT", 0.33, 174, 5},
	{"morph -v 1 -m 1000 IN OUT 10", 0.32, 445, 5},
}

// BenchmarkTargetReference runs the program that CELLSHIFT_REFERENCE names, or else estimates its times from a copy through libhdf5.
func BenchmarkTargetReference(b *testing.B) {
	const rowCount, runCount = 40_000, 5
	dir, binary, reference := gtt23Input(b, rowCount), speed.Binary(b), os.Getenv("CELLSHIFT_REFERENCE")
	var copySeconds float64
	if reference == "" {
		copySeconds = rowCount / libhdf5Rate(b, dir, rowCount)
	}

	for _, job := range referenceJobs {
		args, out := strings.Fields(job.command), dir+"/out.hdf5"
		args[slices.Index(args, "IN")], args[slices.Index(args, "OUT")] = dir+"/in.hdf5", out
		var samples, referenceSamples []measurement
		for range runCount {
			samples = append(samples, measureCommand(b, out, binary, args...))
			if reference != "" {
				referenceSamples = append(referenceSamples, measureCommand(b, out, reference, args...))
			}
		}

		actual, baseline := findMedian(samples), measurement{cpuSeconds: job.copyMultiple * copySeconds, peakMiB: job.peakMiB}
		name := fmt.Sprintf("the paper's program, estimated as %g copies through libhdf5", job.copyMultiple)
		if reference != "" {
			baseline, name = findMedian(referenceSamples), "the paper's program"
		}
		speed.Report(b, speed.Row{
			Work: "`" + job.command + "`", Ours: actual.String(), Baseline: name + ", " + baseline.String(),
			Score: baseline.cpuSeconds / actual.cpuSeconds, Unit: "x", Must: 2, Aim: job.aim,
		})
		if actual.peakMiB >= baseline.peakMiB {
			b.Errorf("%s takes %.0f MiB, expected less than %.0f", job.command, actual.peakMiB, baseline.peakMiB)
		}
	}
}
