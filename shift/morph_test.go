package shift_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

type collected []trace.Trace

func (c *collected) Alloc(int) []trace.Cell { return nil }

func (c *collected) Emit(t trace.Trace) error {
	*c = append(*c, t)
	return nil
}

func poolOf(t *testing.T, traces []trace.Trace) *shift.Pool {
	t.Helper()
	var s shift.Shifter
	var pool shift.Pool
	for i := range traces {
		sample, err := s.Sample(&traces[i])
		if err != nil {
			t.Fatal(err)
		}
		pool.Add(sample)
	}
	pool.Seal()
	return &pool
}

func morph(t *testing.T, exit *trace.Trace, pool *shift.Pool, n int, seed uint64) (out collected) {
	t.Helper()
	if err := new(shift.Shifter).Morph(&out, exit, &shift.Morph{Pool: pool, To: trace.Entry, N: n, Seed: seed}); err != nil {
		t.Fatal(err)
	}
	return out
}

func TestMorphEqualsThePseudocode(t *testing.T) {
	const n = 4
	traces := tracetest.Loads(1, 10, tracetest.PageLength)
	pool, ids, drawn := poolOf(t, traces), map[string]bool{}, map[int]bool{}
	var props []int64
	for i := range traces {
		props = append(props, propDelay(roundTripTimes(&traces[i])))
	}
	slices.Sort(props)
	for _, exit := range traces {
		for k, got := range morph(t, &exit, pool, n, 7) {
			if ids[got.ID] || got.ID == exit.ID || got.Parent != exit.ID || int(got.Copy) != k || got.Label != exit.Label {
				t.Fatalf("copy %d of %s is %s, copy %d of %s", k, exit.ID, got.ID, got.Copy, got.Parent)
			}
			ids[got.ID] = true
			donor := slices.IndexFunc(traces, func(donor trace.Trace) bool {
				if k == 0 {
					return slices.Equal(got.Cells, literalMove(&exit, 2))
				}
				prop := props[len(props)/n*k]
				return slices.Equal(got.Cells, literalShift(&exit, 2, prop, congestion(roundTripTimes(&donor)), len(donor.Cells)))
			})
			drawn[donor] = true
			if donor < 0 {
				t.Fatalf("copy %d of %s has no trace's congestion at its quantile", k, exit.ID)
			}
		}
	}
	if len(ids) != n*len(traces) || len(drawn) < 8 {
		t.Errorf("%d traces, with %d different profiles", len(ids), len(drawn))
	}
}

func TestMorphUsesEveryDelayOfASmallPoolInTurn(t *testing.T) {
	// With one estimate there is no congestion, so a copy's first cell is at a third of its delay.
	var traces []trace.Trace
	for _, rtt := range []int64{90, 30, 120, 60} {
		traces = append(traces, *build(0, step{0, -1, trace.RelayConnected, 1}, step{rtt, 1, trace.RelayData, 1}))
	}
	for n, expected := range map[int][]int64{
		2: {90}, 3: {60, 90}, 4: {60, 90, 120}, 5: {30, 60, 90, 120},
		6: {30, 60, 90, 120, 90}, 11: {30, 60, 90, 120, 30, 60, 90, 120, 60, 90},
	} {
		var delays []int64
		for _, morphed := range morph(t, &traces[0], poolOf(t, traces), n, 1)[1:] {
			delays = append(delays, 3*morphed.Cells[0].Time)
		}
		if !slices.Equal(delays, expected) {
			t.Errorf("N = %d: got the delays %v, expected %v", n, delays, expected)
		}
	}
}

func TestMorphDependsOnTheSeedAndNotTheOrder(t *testing.T) {
	// More traces than the pool keeps profiles of, and one with a delay of hours.
	traces := make([]trace.Trace, 140_000)
	for i := range traces {
		rtt := int64(1000 + i)
		traces[i] = *build(1, step{0, -1, trace.RelayData, 1}, step{rtt, -1, trace.RelayData, 1}, step{2 * rtt, 1, trace.RelaySendme, 2})
		traces[i].ID = fmt.Sprint(i)
	}
	traces[0].Cells[2].Time, traces[0].Cells[3].Time = 1e10, 1e10
	exit := &tracetest.Loads(1, 1, tracetest.PageLength)[0]
	pool := poolOf(t, traces)
	first := morph(t, exit, pool, 20, 1)
	if other := morph(t, exit, pool, 20, 2); slices.Equal(other[1].Cells, first[1].Cells) || other[1].ID == first[1].ID {
		t.Error("another seed gave the same trace")
	}
	slices.Reverse(traces)
	tracetest.Equal(t, morph(t, exit, poolOf(t, traces), 20, 1), first)
}

func TestMorphNeedsAPool(t *testing.T) {
	exit := &tracetest.Loads(1, 1, tracetest.PageLength)[0]
	if err := new(shift.Shifter).Morph(new(collected), exit, &shift.Morph{Pool: poolOf(t, nil), To: trace.Entry, N: 2}); err == nil {
		t.Error("an empty pool was accepted")
	}
}
