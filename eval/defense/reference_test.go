package defense

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// wangVisits reads the first 10 visits of the first 20 sites of Wang et al.'s data.
// A line is SITE-VISIT, then MICROSECONDS:COUNT for each run of cells.
func wangVisits(t *testing.T) (visits []trace.Trace) {
	f, err := os.Open(tracetest.Shared(t, "data/public/wang14/monitored.rle.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	text, err := gzip.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, 1<<20)
	for len(visits) < 200 && lines.Scan() {
		id, runs, _ := strings.Cut(lines.Text(), " ")
		var site, number int
		if _, err := fmt.Sscanf(id, "%d-%d", &site, &number); err != nil {
			t.Fatal(err)
		}
		if site < 20 && number < 10 {
			visits = append(visits, trace.Trace{ID: id, Cells: expandRuns(t, runs)})
		}
	}
	return visits
}

func expandRuns(t *testing.T, runs string) (cells []trace.Cell) {
	var now, gap, count int64
	for run := range strings.FieldsSeq(runs) {
		if _, err := fmt.Sscanf(run, "%d:%d", &gap, &count); err != nil {
			t.Fatal(err)
		}
		now += gap
		for range max(count, -count) {
			cells = append(cells, trace.Cell{Time: now, Dir: int8(count>>63 | 1)})
		}
	}
	return cells
}

func defendAll(tb testing.TB, opt Options, traces []trace.Trace) Report {
	s := Simulator{Options: opt}
	for i := range traces {
		if _, err := s.Defend(tb.Context(), &traces[i]); err != nil {
			tb.Fatal(err)
		}
	}
	return s.Report
}

// The references are the means of two runs of WFZoo's simulators at commit 00e9b85.
func TestOverheadsAreThoseOfTheReference(t *testing.T) {
	visits := wangVisits(t)
	if cells := tracetest.Cells(visits); cells != 200_065 {
		t.Fatalf("read %d cells", cells)
	}
	for spec, expected := range map[string]float64{"regulator": 1.42, "regulator:preset=light": 0.89, "wtfpad": 0.515} {
		choice, err := Table().Choose(spec)
		if err != nil {
			t.Fatal(err)
		}
		got := defendAll(t, Options{Defense: choice.Value, Seed: 1, Copies: 10}, visits)
		t.Logf("%s: bandwidth %.1f%% (out %.1f%%, in %.1f%%), latency %.1f%%",
			spec, 100*got.Bandwidth, 100*got.BandwidthOut, 100*got.BandwidthIn, 100*got.Latency)
		if math.Abs(got.Bandwidth/expected-1) > 0.1 {
			t.Errorf("%s adds %.3f, and the reference %.3f", spec, got.Bandwidth, expected)
		}
	}
}

func BenchmarkTargetDefenses(b *testing.B) {
	loads := tracetest.Loads(1, 2000, tracetest.PageLength)
	// Made-up loads are so quick that they leave little room for padding.
	for _, load := range loads {
		for i := range load.Cells {
			load.Cells[i].Time *= 10
		}
	}
	for _, row := range []struct {
		name    string
		defense Defense
	}{{"RegulaTor", RegulaTor{}}, {"WTF-PAD", WTFPAD{}}} {
		var cost Report
		cpu := speed.Best(5, func() { cost = defendAll(b, Options{Defense: row.defense}, loads) })
		speed.Report(b, speed.Row{
			Work:  row.name + " on page loads, by real cells",
			Ours:  fmt.Sprintf("%d ns/cell at %.0f%% padding", cpu.Nanoseconds()/cost.RealCells, 100*cost.Bandwidth),
			Score: float64(cost.RealCells) / cpu.Seconds() / 1e6, Unit: "M cells/s", Must: 5, Aim: 20,
		})
	}
}
