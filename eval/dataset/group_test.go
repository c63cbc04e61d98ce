package dataset_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/trace"
)

type gathered []trace.Trace

func (g *gathered) Encode(traces []trace.Trace) (trace.Commit, error) {
	traces = slices.Clone(traces)
	return func() error {
		*g = append(*g, traces...)
		return nil
	}, nil
}

func (*gathered) Close() error { return nil }

// halves splits traces evenly in two.
func halves(t *testing.T, traces trace.Slice, opt dataset.Options) (parts [2]gathered) {
	t.Helper()
	again := traces
	index, err := dataset.IndexTraces(t.Context(), &traces)
	if err != nil {
		t.Fatal(err)
	}
	opt.Parts = []dataset.Part{{Name: "train", Fraction: 1}, {Name: "test", Fraction: 1}}
	plan, err := index.Plan(opt, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := plan.Write(t.Context(), &again, []trace.Writer{&parts[0], &parts[1]}); err != nil {
		t.Fatal(err)
	}
	return parts
}

func namesIn(part gathered, name func(*trace.Trace) string) map[string]bool {
	names := map[string]bool{}
	for i := range part {
		names[name(&part[i])] = true
	}
	return names
}

func TestBackgroundSiteIsInOnePart(t *testing.T) {
	var traces []trace.Trace
	for i := range 80 {
		traces = append(traces, trace.Trace{ID: fmt.Sprint("m", i), Label: "monitored"})
		traces = append(traces, trace.Trace{ID: fmt.Sprint("b", i), Label: fmt.Sprint("site", i%10)})
	}
	first := halves(t, traces, dataset.Options{Top: 1, OpenWorld: true})
	// The sites have lost their labels by the second split.
	for _, parts := range [][2]gathered{first, halves(t, trace.Slice(slices.Concat(first[:]...)), dataset.Options{Seed: 2})} {
		for _, part := range parts {
			// The monitored traces' empty host counts too.
			if sites := namesIn(part, func(t *trace.Trace) string { return t.Host }); len(part) != 80 || len(sites) != 6 {
				t.Errorf("a part has %d traces, of the sites %v", len(part), sites)
			}
		}
	}
}

func TestFamiliesGoByOriginAndNotByOrder(t *testing.T) {
	var traces []trace.Trace
	for i := range 120 {
		// Every group has the same parent's name.
		origin := fmt.Sprint(trace.FileOrigin, i%30)
		traces = append(traces, trace.Trace{ID: fmt.Sprint("copy", i), Label: "a", Parent: "0-1", Origin: origin})
	}
	train := namesIn(halves(t, traces, dataset.Options{})[0], (*trace.Trace).Group)
	slices.Reverse(traces)
	reversed := namesIn(halves(t, traces, dataset.Options{})[0], (*trace.Trace).Group)
	if len(train) != 15 || !maps.Equal(train, reversed) {
		t.Errorf("trained on %v, and in reverse on %v", train, reversed)
	}
}
