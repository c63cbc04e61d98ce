// Package speed supports the benchmarks behind `make bench`: it measures CPU
// time and prints each result beside its baseline and its target.
package speed

import (
	"cmp"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Row is one line of the speed table.
type Row struct {
	Work     string  // what was measured
	Ours     string  // our figure with its unit, such as "2.1 ns/cell"
	Baseline string  // the baseline's name and figure in the same run, if there is one
	Score    float64 // what the targets apply to, most often a ratio to the baseline
	Unit     string  // of Score, Must and Aim, such as "x" or " MiB"
	Must     float64 // 0 if there is none
	Aim      float64 // 0 if there is none
	AtMost   bool    // a lower Score is better
}

// Report prints the row, and fails the benchmark if it misses its Must.
func Report(b *testing.B, r Row) {
	b.Helper()
	reaches := func(target float64) bool {
		return r.AtMost && r.Score <= target || !r.AtMost && r.Score >= target
	}
	var targets []string
	var verdict string
	if r.Must != 0 {
		targets, verdict = append(targets, fmt.Sprintf("must %g%s", r.Must, r.Unit)), "reaches must"
	}
	if r.Aim != 0 {
		targets, verdict = append(targets, fmt.Sprintf("aim %g%s", r.Aim, r.Unit)), cmp.Or(verdict, "SHORT")
		if reaches(r.Aim) {
			verdict = "reaches aim"
		}
	}
	if r.Must != 0 && !reaches(r.Must) {
		verdict = "MISSED"
		b.Errorf("%s misses its target", r.Work)
	}
	fmt.Printf("\n| %s | %s | %s | %.1f%s | %s | %s |\n", r.Work, r.Ours, r.Baseline, r.Score, r.Unit, strings.Join(targets, ", "), verdict)
}

// CPU returns the user and system time that this process, and the children
// that it waited for, spent while f ran.
func CPU(f func()) time.Duration {
	before := used()
	f()
	return used() - before
}

// Best returns the least CPU time of n runs of f. Other work on the machine
// only ever adds to it.
func Best(n int, f func()) time.Duration {
	best := time.Duration(math.MaxInt64)
	for range n {
		best = min(best, CPU(f))
	}
	return best
}

// Least returns the least of some samples of a cost. It stops at one that is
// under enough, since more of them could only lower it, and otherwise takes n.
// So a result that is well within its target is quick, and a close one is sure.
func Least(n int, enough float64, sample func() float64) float64 {
	least := sample()
	for taken := 1; taken < n && least >= enough; taken++ {
		least = min(least, sample())
	}
	return least
}

func used() (sum time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only on a bad argument
		sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return sum
}

// Run runs a program to its end, fails tb if it fails, and returns its output.
func Run(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	out, err := exec.CommandContext(tb.Context(), program, args...).CombinedOutput()
	if err != nil {
		tb.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return cpuWarning.ReplaceAllString(string(out), "")
}

// cpuWarning is what x/sys/cpu prints for a feature that only Go's runtime can turn off.
var cpuWarning = regexp.MustCompile(`(?m)^GODEBUG sys/cpu: .*\n`)

// Binary builds cellshift as users get it and returns its path.
func Binary(tb testing.TB) string {
	tb.Helper()
	path := tb.TempDir() + "/cellshift"
	Run(tb, "env", "CGO_ENABLED=0", "go", "build", "-o", path, "github.com/cellshift/cellshift/cmd/cellshift")
	return path
}
