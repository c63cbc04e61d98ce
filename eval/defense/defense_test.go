package defense

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

const ms = time.Millisecond

var testDefenses = []Defense{
	BuFLO{trace.CellSize, 20 * ms, 10 * time.Second}, BuFLO{1500, 40 * ms, 0}, BuFLO{300, 20 * ms, 0},
	Tamaraw{40 * ms, 12 * ms, 100}, FRONT{Dummies: 1700, MinWindow: time.Second, MaxWindow: 14 * time.Second},
	RegulaTor{}, RegulaTor{Preset: "light"}, RegulaTor{Rate: 3, Budget: 5, Ratio: 1, DelayCap: ms},
	WTFPAD{}, WTFPAD{Fresh: true}, TrafficSliver{3, 1, 4},
}

// cellsAt makes cells from milliseconds, negative toward the client.
func cellsAt(times ...int64) (cells []trace.Cell) {
	for _, at := range times {
		cells = append(cells, trace.Cell{Time: 1000 * max(at, -at), Dir: int8(at>>63 | 1)})
	}
	return cells
}

func TestWorkedByHand(t *testing.T) {
	for _, c := range []struct {
		defense            Defense
		in, expected       []trace.Cell
		bandwidth, latency float64
	}{
		// The real cells go at 10, 22, 34 and 50.
		{Tamaraw{40 * ms, 12 * ms, 3}, cellsAt(10, -15, -15, 30), cellsAt(10, -10, -22, -34, -46, 50, -58, -70, 90), 1.25, 1},
		{BuFLO{trace.CellSize, 20 * ms, 0}, cellsAt(10, -15, -20), cellsAt(10, -10, 30, -30, 50, -50), 1, 3},
		{BuFLO{2 * trace.CellSize, 20 * ms, 0}, cellsAt(10, -15, -20, -20, 20), cellsAt(10, -10, 30, -30, 50, -50), 1.4, 3},
		{BuFLO{trace.CellSize, 20 * ms, 40 * ms}, cellsAt(10, -30), cellsAt(10, -10, 30, -30, 50, -50), 2, 0},
	} {
		s := Simulator{Options: Options{Defense: c.defense}}
		got, err := s.Defend(t.Context(), &trace.Trace{Cells: c.in})
		if err != nil || !slices.Equal(got[0].Cells, c.expected) || s.Report.Bandwidth != c.bandwidth || s.Report.Latency != c.latency {
			t.Errorf("%+v gave %v, %+v and %v", c.defense, got, s.Report, err)
		}
	}
}

func TestFRONTsDraws(t *testing.T) {
	in := trace.Trace{ID: "a", Cells: cellsAt(1, -1, -1_000_000)}
	defend := func(seed uint64) []trace.Cell {
		s := Simulator{Options: Options{Defense: FRONT{Dummies: 100, MinWindow: 2 * time.Second, MaxWindow: 4 * time.Second}, Seed: seed}}
		out, err := s.Defend(t.Context(), &in)
		if err != nil {
			t.Fatal(err)
		}
		return out[0].Cells[2 : len(out[0].Cells)-1]
	}
	if once := defend(1); !slices.Equal(once, defend(1)) || slices.Equal(once, defend(2)) {
		t.Error("the seed doesn't decide the padding")
	}
	var dummies, seconds float64
	for seed := range uint64(500) {
		for _, c := range defend(seed) {
			dummies++
			seconds += float64(c.Time) / 1e6
			if c.Time%1000 != 0 {
				t.Fatalf("a dummy at %d µs stands out among whole milliseconds", c.Time)
			}
		}
	}
	if perSide, mean := dummies/1000, seconds/dummies; math.Abs(perSide-50.5) > 3 || math.Abs(mean-3*math.Sqrt(math.Pi/2)) > 0.1 {
		t.Errorf("%.1f dummies a side, at %.2f s on average", perSide, mean)
	}
}

func TestLongIdleTraceIsRefused(t *testing.T) {
	for _, d := range []Defense{testDefenses[0], testDefenses[3]} {
		s := Simulator{Options: Options{Defense: d}}
		_, err := s.Defend(t.Context(), &trace.Trace{ID: "idle", Cells: cellsAt(1, 1e12)})
		if err == nil || !strings.Contains(err.Error(), `"idle"`) {
			t.Errorf("%+v gave %v", d, err)
		}
	}
}

func TestIdleTimeIsNotPadded(t *testing.T) {
	exit := tracetest.Loads(1, 1, tracetest.PageLength)[0]
	load := exit.Clone()
	load.Trim(load.Cells)
	for i := trace.FirstBegin(exit.Cells); i < len(exit.Cells); i++ {
		exit.Cells[i].Time += 180e6
	}
	for _, d := range testDefenses {
		defend := func(in *trace.Trace, whole bool) []trace.Trace {
			s := Simulator{Options: Options{Defense: d, KeepSetupCells: whole}}
			defended, err := s.Defend(t.Context(), in)
			if err != nil {
				t.Fatal(err)
			}
			return defended
		}
		expected := defend(&load, true)
		if len(expected[0].Cells) == 0 {
			t.Fatalf("%T gave no cells", d)
		}
		tracetest.Equal(t, defend(&exit, false), expected)
	}
}

func TestDirectionsAloneAreRefused(t *testing.T) {
	s := Simulator{Options: Options{Defense: testDefenses[0]}}
	if _, err := s.Defend(t.Context(), &trace.Trace{Untimed: true, Cells: []trace.Cell{{Dir: 1}}}); err == nil {
		t.Error("defended a trace that has no times")
	}
}
