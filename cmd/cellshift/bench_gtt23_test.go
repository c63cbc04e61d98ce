package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
)

const gtt23Rows = 20_000

// gtt23Input has libhdf5 write rows of GTT23's lengths to in.hdf5 in a new directory.
func gtt23Input(b testing.TB, rowCount int) (dir string) {
	dir = b.TempDir()
	speed.Run(b, "sh", "-c", `zstd -dc "$0" | "$1" "$2" --rows "$3"`, tracetest.Shared(b, "data/lab-pairs/standard/exit.jsonl.zst"),
		tracetest.Shared(b, "tools/make-gtt23"), dir+"/in.hdf5", strconv.Itoa(rowCount))
	return dir
}

// libhdf5Rate copies in.hdf5 to copy.hdf5, and returns rows per second of CPU.
func libhdf5Rate(b *testing.B, dir string, rowCount int) (rate float64) {
	for range 3 {
		seconds, err := strconv.ParseFloat(strings.TrimSpace(speed.Run(b, tracetest.Shared(b, "tools/copy-gtt23"), dir+"/in.hdf5",
			dir+"/copy.hdf5")), 64)
		if err != nil {
			b.Fatal(err)
		}
		rate = max(rate, float64(rowCount)/seconds)
	}
	return rate
}

func fileMB(b *testing.B, path string) float64 {
	info, err := os.Stat(path)
	if err != nil {
		b.Fatal(err)
	}
	return float64(info.Size()) / 1e6
}

func BenchmarkTargetMoveHDF5(b *testing.B) {
	dir, binary := gtt23Input(b, gtt23Rows), speed.Binary(b)
	baseline := libhdf5Rate(b, dir, gtt23Rows)
	ours := gtt23Rows / speed.Best(5, func() { speed.Run(b, binary, "move", "-j1", "-f", dir+"/in.hdf5", dir+"/out.hdf5") }).Seconds()
	speed.Report(b, speed.Row{
		Work: "`move`, HDF5 to HDF5", Ours: fmt.Sprintf("%.0f rows/s", ours),
		Baseline: fmt.Sprintf("a copy through libhdf5, %.0f rows/s", baseline), Score: ours / baseline, Unit: "x", Must: 2, Aim: 4,
	})
	size, copied := fileMB(b, dir+"/out.hdf5"), fileMB(b, dir+"/copy.hdf5")
	speed.Report(b, speed.Row{
		Work: "`move`, HDF5 to HDF5, file size", Ours: fmt.Sprintf("%.1f MB with indexes", size),
		Baseline: fmt.Sprintf("that copy, %.1f MB", copied), Score: size / copied, Unit: "x", Must: 1.5, AtMost: true,
	})
}

func BenchmarkTargetMorphHDF5(b *testing.B) {
	dir, binary := gtt23Input(b, gtt23Rows), speed.Binary(b)
	baseline := libhdf5Rate(b, dir, gtt23Rows)
	var summary string
	took := speed.Best(3, func() { summary = speed.Run(b, binary, "morph", "-j1", "-f", dir+"/in.hdf5", dir+"/out", "10") })
	var written float64
	_, after, _ := strings.Cut(summary, "wrote ")
	if _, err := fmt.Sscan(after, &written); err != nil {
		b.Fatalf("no count in %q", summary)
	}
	ours := written / took.Seconds()
	speed.Report(b, speed.Row{
		Work: "`morph` x10, HDF5 to shards", Ours: fmt.Sprintf("%.0f traces/s", ours),
		Baseline: fmt.Sprintf("a copy through libhdf5, %.0f rows/s", baseline), Score: ours / baseline, Unit: "x", Must: 5, Aim: 10,
	})
}

// A measurement is what one run of a program took.
type measurement struct{ wallSeconds, cpuSeconds, peakMiB float64 }

func (m measurement) String() string { return fmt.Sprintf("%.3g s, %.0f MiB", m.cpuSeconds, m.peakMiB) }

// findMedian returns the measurement with the median CPU time.
func findMedian(samples []measurement) measurement {
	slices.SortFunc(samples, func(a, b measurement) int { return cmp.Compare(a.cpuSeconds, b.cpuSeconds) })
	return samples[len(samples)/2]
}

// measureCommand runs a program, and then removes its output file out.
func measureCommand(b *testing.B, out, program string, args ...string) measurement {
	cmd, start := exec.CommandContext(b.Context(), program, args...), time.Now()
	cmd.Stderr = new(strings.Builder)
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	// The peak in a child's rusage starts from its parent's size. An ended process has no such line.
	var peakKiB float64
	for found := true; found; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		var line string
		if _, line, found = strings.Cut(string(status), "VmHWM:"); found {
			_, _ = fmt.Sscan(line, &peakKiB)
		}
	}
	if err := cmd.Wait(); err != nil || peakKiB == 0 {
		b.Fatalf("%v, with a peak of %v kB\n%s", err, peakKiB, cmd.Stderr)
	}
	wall, cpu := time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	if err := os.Remove(out); err != nil {
		b.Fatal(err)
	}
	return measurement{wall.Seconds(), cpu.Seconds(), peakKiB / 1024}
}

func BenchmarkTargetScaleHDF5(b *testing.B) {
	dir, binary := gtt23Input(b, gtt23Rows), speed.Binary(b)
	// libhdf5 would take minutes to write these.
	for name, rows := range map[string]int{"/tenth.hdf5": 100_000, "/million.hdf5": 1_000_000} {
		speed.Run(b, binary, "morph", "--method", "repeat", dir+"/in.hdf5", dir+name, strconv.Itoa(rows/gtt23Rows))
	}
	out := dir + "/out.hdf5"
	tenth := speed.Least(3, 0, func() float64 { return measureCommand(b, out, binary, "move", dir+"/tenth.hdf5", out).cpuSeconds })
	var peak float64
	million := speed.Least(3, mostGrowth*tenth, func() float64 {
		m := measureCommand(b, out, binary, "move", dir+"/million.hdf5", out)
		peak = max(peak, m.peakMiB)
		return m.cpuSeconds
	})
	speed.Report(b, speed.Row{
		Work: "`move`, a million HDF5 rows, memory", Ours: fmt.Sprintf("%.0f MiB", peak), Score: peak, Unit: " MiB", Must: 200,
		AtMost: true,
	})
	speed.Report(b, speed.Row{
		Work: "`move`, ten times the HDF5 rows", Ours: fmt.Sprintf("%.1f s of CPU for a million", million),
		Baseline: fmt.Sprintf("%.2f s for 100,000", tenth), Score: million / tenth, Unit: "x", Must: mostGrowth, AtMost: true,
	})
	if runtime.NumCPU() < 2 {
		return
	}
	best := [...]float64{math.Inf(1), math.Inf(1)}
	for i := range 6 {
		m := measureCommand(b, out, binary, "move", "-j", strconv.Itoa(1+i%2), dir+"/tenth.hdf5", out)
		best[i%2] = min(best[i%2], m.wallSeconds)
	}
	speed.Report(b, speed.Row{
		Work: "`move`, HDF5 to HDF5, two cores", Ours: fmt.Sprintf("%.2f s", best[1]),
		Baseline: fmt.Sprintf("one core, %.2f s", best[0]), Score: best[0] / best[1], Unit: "x", Must: 1.7,
	})
}
