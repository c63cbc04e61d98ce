package defense

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cellshift/cellshift/trace"
)

func defendOne(t *testing.T, opt Options, cells []trace.Cell) ([]trace.Trace, Report) {
	t.Helper()
	s := Simulator{Options: opt}
	defended, err := s.Defend(t.Context(), &trace.Trace{ID: "a", Cells: cells})
	if err != nil {
		t.Fatal(err)
	}
	return defended, s.Report
}

func TestRegulaTorByHand(t *testing.T) {
	burst := func(at int64, n int) []trace.Cell { return slices.Repeat(cellsAt(at), n) }
	for name, c := range map[string]struct {
		defense      RegulaTor
		in, expected []trace.Cell
	}{
		"set-up": {RegulaTor{}, cellsAt(10, -150, 220), cellsAt(10, -10, -110, 210, -210, 1990)},
		"decay to one cell a second": {
			RegulaTor{Rate: 2, Decay: 0.25, Threshold: 100, Ratio: 100}, burst(-1000, 10),
			cellsAt(1000, -1000, -1500, -2500, -3500, -4500, -5500, -6500, -7500, -8500, -9500),
		},
		"new surges while more than five seconds' worth wait": {
			RegulaTor{Rate: 2, Decay: 0.25, Threshold: 5, Ratio: 100}, burst(-1000, 10),
			cellsAt(1000, -1000, -1500, -2000, -2500, -3000, -3500, -4500, -5500, -6500, -7500),
		},
	} {
		if got, _ := defendOne(t, Options{Defense: c.defense}, c.in); !slices.Equal(got[0].Cells, c.expected) {
			t.Errorf("%s: got %v", name, got[0].Cells)
		}
	}
}

func TestRegulaTorKeepsToItsBudgetThroughALongSilence(t *testing.T) {
	in := append(slices.Repeat(cellsAt(-1), 10), cellsAt(-1e12)...)
	_, cost := defendOne(t, Options{Defense: RegulaTor{Rate: 1e6, Decay: 1, Budget: 4, Ratio: 1e6}, Copies: 100}, in)
	if dummies := cost.BandwidthIn * float64(len(in)); math.Abs(dummies-2) > 0.5 {
		t.Errorf("%.2f dummies on average", dummies)
	}
}

// Sampled with replacement, the upload's slots after each incoming packet are Poisson with the mean 1/U.
func TestRegulaTorSamplesItsUploadSlots(t *testing.T) {
	const downloadCount, ratio = 40_000, 4
	got, _ := defendOne(t, Options{Defense: RegulaTor{Decay: 1, Ratio: ratio}}, slices.Repeat(cellsAt(-1), downloadCount))
	upload, slotCounts := only(trace.ToServer, got[0].Cells), map[int64]int{}
	for _, c := range upload {
		slotCounts[c.Time]++
	}
	expected := downloadCount * (1 - math.Exp(-1.0/ratio))
	if len(upload) != downloadCount/ratio+1 || math.Abs(float64(len(slotCounts))/expected-1) > 0.015 {
		t.Errorf("%d outgoing packets at %d distinct times, expected about %.0f times", len(upload), len(slotCounts), expected)
	}
}

func TestFRONTsSides(t *testing.T) {
	d := FRONT{Dummies: 1000, ClientDummies: 1, MinWindow: time.Second, MaxWindow: time.Second}
	copies, cost := defendOne(t, Options{Defense: d, Copies: 20}, cellsAt(1, -5000, -100_000))
	for _, c := range copies {
		if first := only(trace.ToClient, c.Cells)[0]; first.Time != 5e6 {
			t.Fatalf("the server sent at %d µs, before its first real cell", first.Time)
		}
	}
	if cost.BandwidthOut != 1 || cost.BandwidthIn < 150 {
		t.Errorf("the report is %+v", cost)
	}
	if _, cost := defendOne(t, Options{Defense: d}, cellsAt(1, 100_000)); cost.Packets != 3 {
		t.Errorf("%d packets, where the server never answered", cost.Packets)
	}
}

func countDivisors(n, low, high int64) (count float64) {
	for size := low; size <= high; size++ {
		if n%size == 0 {
			count++
		}
	}
	return count
}

func TestTrafficSliversBatchesAndWeights(t *testing.T) {
	var in []trace.Cell
	for i := range int64(20_000) {
		in = append(in, trace.Cell{Time: i, Dir: trace.ToClient})
	}
	const copies = 100
	paths, cost := defendOne(t, Options{Defense: TrafficSliver{5, 50, 70}, Copies: copies}, in)
	var squares, switchCount, expectedCount float64
	for _, path := range paths {
		squares += math.Pow(float64(len(path.Cells))/float64(len(in)), 2)
		for i, c := range path.Cells {
			if c.Time == 0 || i > 0 && c.Time == path.Cells[i-1].Time+1 {
				continue
			}
			switchCount++
			if countDivisors(c.Time, 50, 70) == 0 {
				t.Fatalf("the circuit changes after cell %d, which is no multiple of a batch size", c.Time)
			}
		}
	}
	// A batch ends if the sampled size divides the count, and the next takes another circuit two times in three.
	for count := range int64(len(in) - 1) {
		expectedCount += copies * countDivisors(count+1, 50, 70) / 21 * 2 / 3
	}
	if math.Abs(switchCount/expectedCount-1) > 0.05 {
		t.Errorf("%.0f changes of circuit, expected %.0f", switchCount, expectedCount)
	}
	// Flat Dirichlet weights give 2/(m+1), and equal ones would give 1/m.
	if mean := squares / copies; math.Abs(mean-1.0/3) > 0.03 || cost.Bandwidth != 0 {
		t.Errorf("the squares of the shares add up to %.3f, at a cost of %+v", mean, cost)
	}
}

func TestOneInstantIsNotTakenForNoTimes(t *testing.T) {
	if got, _ := defendOne(t, Options{Defense: RegulaTor{}}, cellsAt(-5)); len(got[0].Cells) != 2 || trace.Timeless(got[0].Cells) {
		t.Errorf("got %v", got)
	}
}
