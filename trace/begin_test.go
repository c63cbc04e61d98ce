package trace_test

import (
	"path/filepath"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// countDirections returns the number of cells toward the server and toward the client.
func countDirections(cells []trace.Cell) (counts [2]int) {
	for _, c := range cells {
		counts[(1-c.Dir)/2]++
	}
	return counts
}

func trimClone(t trace.Trace) trace.Trace {
	t.Trim(nil)
	return t
}

// addIdleTime delays the cells from index start on.
func addIdleTime(t trace.Trace, start int, microseconds int64) trace.Trace {
	t = t.Clone()
	for i := start; i < len(t.Cells); i++ {
		t.Cells[i].Time += microseconds
	}
	return t
}

func stripCommands(t trace.Trace) trace.Trace {
	t = t.Clone()
	for i := range t.Cells {
		t.Cells[i].Cmd, t.Cells[i].Relay = 0, 0
	}
	return t
}

func TestEveryPositionStartsAtTheSameCell(t *testing.T) {
	tracetest.FewThenAll(t, func(t *testing.T, pairs tracetest.PairsFunc) {
		for _, set := range []string{"standard", "optimistic", "legacy", "conflux", "busy"} {
			if set == "busy" {
				pairs = tracetest.Pairs
			}
			guards := pairs(t, set, "entry")
			for i, exit := range pairs(t, set, "exit") {
				guard, start := guards[i], guards[i].FindLoadStart()
				// A guard sees the four cells that extend the circuit, which the exit doesn't.
				if expected := exit.FindLoadStart() + 4; start != expected {
					t.Fatalf("%s: the guard's load starts at cell %d, expected %d", exit.ID, start, expected)
				}
				idle := addIdleTime(guard, start, 10e6)
				load := trimClone(guard)
				tracetest.Equal(t, []trace.Trace{trimClone(idle), trimClone(load)}, []trace.Trace{load, load})
				if bare := stripCommands(idle); bare.FindLoadStart() != start {
					t.Errorf("%s: with no commands the load starts at cell %d, expected %d", exit.ID, bare.FindLoadStart(), start)
				}
				checkMovedLoads(t, &exit)
			}
		}
	})
}

func checkMovedLoads(t *testing.T, exit *trace.Trace) {
	t.Helper()
	expected := countDirections(trimClone(*exit).Cells)
	for _, model := range shift.Models {
		for _, position := range []trace.Position{trace.Middle, trace.Entry, trace.ISP, trace.Client} {
			moved, err := (&shift.Shifter{Model: model}).Move(nil, exit, position)
			if err != nil {
				continue // a conflux leg that carried nothing has no RTT
			}
			if counts := countDirections(trimClone(moved).Cells); counts != expected {
				t.Errorf("%s moved by %s to %s: the load has %v cells, expected %v", exit.ID, model, position, counts, expected)
			}
		}
	}
}

// parseCells makes cells from pairs of a direction and the milliseconds since the previous cell.
func parseCells(directions string, gaps ...int64) (cells []trace.Cell) {
	var now int64
	for i, sign := range directions {
		now += 1000 * gaps[i]
		cells = append(cells, trace.Cell{Time: now, Dir: int8(',' - sign)})
	}
	return cells
}

func TestFindLoadStart(t *testing.T) {
	for _, c := range []struct {
		name       string
		position   trace.Position
		hasCreate  bool
		directions string
		gaps       []int64
		expected   int
	}{
		{"guard, idle", 0, false, "+-+-+-+-+-", []int64{0, 2, 80, 80, 80, 170, 3000, 200, 80, 200}, 6},
		{"guard, idle, stalled server", 0, true, "+-+-+-+-+-", []int64{0, 2, 80, 80, 80, 170, 2000, 200, 80, 5000}, 6},
		{"guard, built on demand", 0, true, "+-+-+-+-+-", []int64{0, 2, 80, 80, 80, 170, 80, 200, 80, 200}, 6},
		{"guard, conflux", 0, false, "+-+-+-+-++", []int64{0, 2, 80, 80, 80, 170, 80, 170, 80, 3000}, 9},
		{"guard, conflux, second leg", 0, false, "+-+-+-+-+-", []int64{0, 2, 80, 80, 80, 170, 80, 170, 80, 3000}, 9},
		{"guard, conflux, delayed LINK", 0, true, "+-+-+-+-++", []int64{0, 2, 80, 80, 80, 170, 400, 170, 80, 9000}, 9},
		{"guard, conflux on demand", 0, true, "+-+-+-+-++", []int64{0, 2, 80, 80, 80, 170, 80, 170, 80, 0}, 9},
		{"middle", trace.Middle, true, "+-+-+-+-", []int64{0, 2, 160, 80, 3000, 100, 160, 100}, 4},
		{"client", trace.Client, false, "+-+-+-++-", []int64{0, 80, 1, 160, 1, 250, 3000, 0, 300}, 6},
		{"a client's connection", 0, false, "+-+-+-++-", []int64{0, 80, 1, 160, 1, 250, 3000, 0, 300}, -1},
		{"a page load in lockstep", 0, false, "+-+-+-+-+-", []int64{0, 50, 80, 80, 80, 170, 80, 200, 80, 200}, -1},
		{"a page load", 0, false, "+-+----+", []int64{0, 200, 1, 200, 0, 0, 0, 3000}, -1},
		{"only a set-up", 0, true, "+-", []int64{0, 2}, -1},
		{"no cells", 0, false, "", nil, -1},
	} {
		circuit := trace.Trace{Position: c.position, Cells: parseCells(c.directions, c.gaps...)}
		if c.hasCreate {
			circuit.Cells[0].Cmd, circuit.Cells[1].Cmd = trace.CmdCreate2, trace.CmdCreated2
		}
		if start := circuit.FindLoadStart(); start != c.expected {
			t.Errorf("%s: the load starts at cell %d, expected %d", c.name, start, c.expected)
		}
	}
}

// The gaps are from a leg in an overloaded lab, whose first data came within a round trip of its handshake.
func TestADeclaredConfluxLegNeedsNoTiming(t *testing.T) {
	leg := trace.Trace{Set: "s", Cells: parseCells("+-+-+-+-+--", 0, 137, 207, 1469, 504, 2452, 173, 189, 113, 268, 302)}
	leg.Cells[0].Cmd, leg.Cells[1].Cmd = trace.CmdCreate2, trace.CmdCreated2
	if start := leg.FindLoadStart(); start != 9 {
		t.Errorf("the load starts at cell %d, expected 9", start)
	}
}

func TestLoadStartsOfPublicTraces(t *testing.T) {
	for dir, expected := range map[string]int{
		"maybenot/circuit-starts": 6, "maybenot/data-gong-surakav": -1, "maybenot/data-bigenough-standard": -1, "wang-sample": -1,
	} {
		path := tracetest.Shared(t, filepath.Join("data/public", dir))
		traces, err := pipeline.ReadAll(path, pipeline.ReadOptions{})
		if err != nil || len(traces) == 0 {
			t.Fatalf("%s: read %d traces, with the error %v", dir, len(traces), err)
		}
		for _, circuit := range traces {
			if start := circuit.FindLoadStart(); start != expected {
				t.Errorf("%s/%s: the load starts at cell %d, expected %d", dir, circuit.ID, start, expected)
			}
		}
	}
}
