package dataset_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

type memory struct{ traces []trace.Trace }

func (m *memory) Encode(traces []trace.Trace) (trace.Commit, error) {
	var kept []trace.Trace
	for i := range traces {
		kept = append(kept, traces[i].Clone())
	}
	return func() error {
		m.traces = append(m.traces, kept...)
		return nil
	}, nil
}

func (m *memory) Close() error { return nil }

func reader(traces []trace.Trace) trace.Reader { return (*trace.Slice)(&traces) }

func build(t *testing.T, traces []trace.Trace, opt dataset.Options) (*dataset.Plan, [][]trace.Trace, error) {
	index, err := dataset.IndexTraces(t.Context(), reader(traces))
	if err != nil {
		return nil, nil, err
	}
	plan, err := index.Plan(opt, nil)
	if err != nil {
		return nil, nil, err
	}
	writers, parts := make([]trace.Writer, len(opt.Parts)), make([][]trace.Trace, len(opt.Parts))
	for i := range writers {
		writers[i] = &memory{}
	}
	err = plan.Write(t.Context(), reader(traces), writers)
	for i := range parts {
		parts[i] = writers[i].(*memory).traces
	}
	return plan, parts, err
}

// made returns so many traces of each label, of 400 cells, on days 1 and 2 in turn.
func made(counts map[string]int) (traces []trace.Trace) {
	cells := slices.Repeat([]trace.Cell{{Dir: 1}}, 400)
	for _, label := range slices.Sorted(maps.Keys(counts)) {
		for i := range counts[label] {
			traces = append(traces, trace.Trace{ID: fmt.Sprint(label, "-", i), Label: label, Day: uint32(1 + i%2), Cells: cells})
		}
	}
	return traces
}

var (
	defaultNames, _ = dataset.ParseShares("80,10,10")
	whole, _        = dataset.ParseShares("100")
	days            = []dataset.Part{{Name: "train", Days: trace.Ranges{{1, 1}}}, {Name: "test", Days: trace.Ranges{{2, 2}}}}
)

func TestCounts(t *testing.T) {
	traces := made(map[string]int{"10": 200, "9": 100, "a": 5, "b": 1, "": 20})
	for want, opt := range map[string]dataset.Options{
		`["9" "10" "a" "b" ""] [[80 160 3 1 16] [10 20 1 0 2] [10 20 1 0 2]]`: {Parts: defaultNames},
		`["9" "10" "a" ""] [[80 160 3 16] [10 20 1 2] [10 20 1 2]]`:           {Parts: defaultNames, EveryPart: true},
		`["9" "10"] [[40 40] [5 5] [5 5]]`:                                    {Parts: defaultNames, PerLabel: 50},
		`["9" "10"] [[100 100]]`:                                              {Parts: whole, Top: 2, Balance: true},
		`["10" ""] [[200 126]]`:                                               {Parts: whole, Top: 1, OpenWorld: true},
		`["9" "10" "a"] [[3 3 3] [2 2 2]]`:                                    {Parts: days, Balance: true},
	} {
		plan, parts, err := build(t, traces, opt)
		if err != nil {
			t.Fatal(err)
		}
		written := make([][]int, len(parts))
		for i, part := range parts {
			written[i] = make([]int, len(plan.Labels))
			for _, kept := range part {
				written[i][slices.Index(plan.Labels, kept.Label)]++
			}
		}
		if got := fmt.Sprintf("%q %v", plan.Labels, written); got != want || fmt.Sprint(plan.Counts) != fmt.Sprint(written) {
			t.Errorf("planned %v and wrote %s, want %s", plan.Counts, got, want)
		}
	}
}

func TestDropShort(t *testing.T) {
	// For a, Q1 is 100 and Q3 is 120, so the bound is 70.
	traces := made(map[string]int{"a": 9, "b": 2})
	for i, n := range []int{69, 70, 100, 105, 110, 115, 120, 125, 400, 24, 25} {
		traces[i].Cells = traces[i].Cells[:n]
	}
	_, parts, err := build(t, traces, dataset.Options{Parts: whole, DropShort: true})
	if err != nil {
		t.Fatal(err)
	}
	tracetest.Equal(t, parts[0], append(traces[1:9:9], traces[10]))
}

func TestSeed(t *testing.T) {
	test := func(seed uint64) (ids string) {
		_, parts, err := build(t, made(map[string]int{"a": 200}), dataset.Options{Parts: defaultNames, Seed: seed})
		if err != nil {
			t.Fatal(err)
		}
		for _, kept := range parts[2] {
			ids += kept.ID
		}
		return ids
	}
	if first := test(1); first != test(1) || first == test(2) {
		t.Error("the split doesn't follow the seed")
	}
}

func TestRelativesShareAPart(t *testing.T) {
	built := 0
	tracetest.Property(t, func(r *rapid.T) {
		traces := made(map[string]int{"a": 15, "b": 15, "": 10})
		for i := range traces {
			if n := rapid.IntRange(0, 150).Draw(r, "parent"); n < len(traces) {
				traces[i].Parent = traces[n].ID
			}
			if n := rapid.IntRange(0, 60).Draw(r, "set"); n > 45 {
				traces[i].Set = strconv.Itoa(n)
			}
		}
		opt := dataset.Options{Parts: rapid.SampledFrom([][]dataset.Part{defaultNames, days}).Draw(r, "parts"),
			Seed: rapid.Uint64().Draw(r, "seed")}
		_, parts, err := build(t, traces, opt)
		if err != nil {
			if !strings.Contains(err.Error(), "would be empty") {
				r.Fatal(err)
			}
			return
		}
		built++
		partOf := map[string]int{}
		for i, part := range parts {
			for _, kept := range part {
				for _, name := range []string{kept.ID, kept.Parent, kept.Set} {
					if other, ok := partOf[name]; ok && other != i && name != "" {
						r.Fatalf("%s is in parts %d and %d", name, other, i)
					}
					partOf[name] = i
				}
			}
		}
	})
	if built == 0 {
		t.Error("no case was split")
	}
}

func TestChangedInput(t *testing.T) {
	traces := made(map[string]int{"a": 4})
	plan, _, err := build(t, traces[:3], dataset.Options{Parts: whole})
	if err != nil {
		t.Fatal(err)
	}
	for _, changed := range [][]trace.Trace{traces, traces[:2], traces[1:]} {
		if plan.Write(t.Context(), reader(changed), []trace.Writer{&memory{}}) == nil {
			t.Errorf("an input of %d other traces went unnoticed", len(changed))
		}
	}
}
