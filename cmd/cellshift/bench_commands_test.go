package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// A workload is one set of made-up page loads in every format.
type workload struct {
	*testing.B
	binary, dir string
	millions    float64 // of cells
}

func newWorkload(b *testing.B, binary string, loads int) workload {
	traces := tracetest.Loads(3, loads, tracetest.PageLength)
	for i := range traces {
		traces[i].Label = strconv.Itoa(i % 4)
	}
	w := workload{b, binary, b.TempDir() + "/", float64(tracetest.Cells(traces)) / 1e6}
	if err := store(w.dir+"shards", traces); err != nil {
		b.Fatal(err)
	}
	writeGWF(b, w.dir+"a.log", traces)
	speed.Run(b, "sh", "-ec", `cd "$0"; zstd -q a.log
		for name in a.jsonl a.hdf5 a.npz; do "$1" convert shards $name; done; zstd -q a.jsonl
		for name in wang maybenot; do "$1" convert shards $name --to $name; done`, w.dir, binary)
	return w
}

// run returns the seconds that a command line takes, by the clock and in CPU.
func (w workload) run(line string, jobs int) (clock, cpu float64) {
	speed.Run(w, "sh", "-c", `rm -rf "$0"out*`, w.dir)
	cmd := exec.CommandContext(w.Context(), w.binary, append(strings.Fields(line), "-j", strconv.Itoa(jobs))...)
	cmd.Dir = w.dir
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		w.Fatalf("%s: %v\n%s", line, err, out)
	}
	return time.Since(start).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

// best returns the least times of up to n runs. It stops at one that takes under enough seconds of CPU.
func (w workload) best(line string, jobs, n int, enough float64) (clock, cpu float64) {
	clock = math.Inf(1)
	cpu = speed.Least(n, enough, func() float64 {
		passed, used := w.run(line, jobs)
		clock = min(clock, passed)
		return used
	})
	return clock, cpu
}

// mostGrowth bounds what ten times the input may cost.
const mostGrowth = 11

// BenchmarkTargetCommands times each offline command. inspect stands for the
// reading of each format, and convert for its writing.
func BenchmarkTargetCommands(b *testing.B) {
	binary := speed.Binary(b)
	tiny, tenth, large := newWorkload(b, binary, 20), newWorkload(b, binary, 3000), newWorkload(b, binary, 30_000)
	var startups, growths []float64
	measure := func(must float64, lines ...string) {
		for _, line := range lines {
			startup, _ := tiny.best(line, 2, 3, 0)
			_, small := tenth.best(line, 1, 3, 0)
			// A run is repeated if it costs more for each cell than the small one, or misses the must.
			one, cpu := large.best(line, 1, 4, min(10*small, large.millions/must))
			two, _ := large.best(line, 2, 1, 0)
			startups, growths = append(startups, 1e3*startup), append(growths, cpu/small)
			speed.Report(b, speed.Row{
				Work: "`" + line + "`", Ours: fmt.Sprintf("%.2fx on two cores; %.1fx a tenth of the input", one/two, cpu/small),
				Score: large.millions / cpu, Unit: "M cells/s", Must: must,
			})
		}
	}
	measure(20, "inspect shards", "inspect a.jsonl", "inspect a.jsonl.zst", "inspect a.log", "inspect a.log.zst",
		"inspect a.hdf5", "inspect a.npz", "inspect wang", "inspect maybenot")
	measure(0, "convert shards out", "convert shards out.jsonl", "convert shards out.jsonl.zst", "convert shards out.hdf5",
		"convert shards out.npz", "convert shards out --to wang", "convert shards out --to maybenot",
		"move shards out", "move shards out --model refined", "morph shards out 4", "distance shards shards",
		"dataset shards out --split a=80,b=20", "defend shards out --defense tamaraw", "defend shards out --defense front",
		"features shards out.npz --set cumul", "features shards out.csv --set kfp")
	speed.Report(b, speed.Row{Work: "The slowest of these on 20 traces", Score: slices.Max(startups), Unit: " ms", Must: 50, AtMost: true})
	speed.Report(b, speed.Row{Work: "The most that ten times the input costs", Score: slices.Max(growths), Unit: "x",
		Must: mostGrowth, AtMost: true})
}

func writeGWF(b *testing.B, path string, traces []trace.Trace) {
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	for _, t := range traces {
		fmt.Fprintf(w, `650 GWF {"time_created":1700000000.5,"domain":%q,"shortest_private_suffix":null,"port":443,"cells":`, t.Label)
		for i, c := range t.Cells {
			fmt.Fprintf(w, "%c[%d.%06d,0,%d,%d,%d]", "[,"[min(i, 1)], c.Time/1e6, c.Time%1e6, (1-c.Dir)/2, c.Cmd, c.Relay)
		}
		fmt.Fprintln(w, "]}")
	}
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
}
