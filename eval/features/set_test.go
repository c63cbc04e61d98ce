package features

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func mustParse(name string) Set {
	set, err := ParseSet(name)
	if err != nil {
		panic(err)
	}
	return set
}

// valuesOf returns the features of records that are half a second apart.
func valuesOf(name string, sizes ...int32) []float32 {
	s := Sample{Payloads: []capture.Record{{Size: 1448}, {Size: -1}}}
	for i, size := range sizes {
		s.Records = append(s.Records, capture.Record{Time: int64(i) * 500_000, Size: size})
	}
	return mustParse(name).Append(nil, &s)
}

func TestWorkedExamples(t *testing.T) {
	appendixB := []int32{1000, -1500, 700, 500}
	// Section 4.1's response. The last outgoing record arrives within it, but starts earlier by offset.
	query := []int32{600, 600, -1300, -2080, 601, -3108, -1566}
	bursts := []int32{600, -9000, 600, -2080, -3108, -1566, 601, -100, -200, -300}
	// By offset: 1000, -400, -400, -400, 1000, -300, -300, -300, 1000.
	tie := []int32{-400, -400, -400, -300, -300, -300, 1000, 1000, 1000}
	for _, c := range []struct {
		set      string
		sizes    []int32
		expected []float32
	}{
		{"torCell:4", appendixB, []float32{1, -2, 2, 0}},
		{"RespTLS:4", query, []float32{-2080, -3108, -1566, 0}},
		{"cumulRespTLS:3", query, []float32{-2080, -5188, -6754}},
		{"cumulRespTorCell:3", query, []float32{4, 10, 13}},
		{"RcumulRespTLS:2", query, []float32{-6754, -5188}},
		{"RcumulRespTorCell:4", query, []float32{13, 10, 4, 0}},
		{"RespTotal", query, []float32{3, 3108, 6754.0 / 3, 6754}},
		{"TOTAL", appendixB, []float32{4, 1, 3, 2, 4}},
		{"RespTLS:4", []int32{600, -2080, -3108, -1566}, []float32{-2080, -3108, -1566, 0}},
		{"rp:4+rq:2", tie, []float32{-400, -400, -400, 0, 1000, 0}},
		{"reqtls:5", query, []float32{600, -1300, 600, 601, 0}},
		{"ReqTotal", query, []float32{4, 1300, 3101.0 / 4, 3101}},
		{"cumulReqTLS:4+RcumulReqTLS:2", query, []float32{600, -700, -100, 501, 501, -100}},
		{"cumulReqTorCell:4+RcumulReqTorCell:2", query, []float32{1, 3, 4, 6, 6, 4}},
		{"RQ:3+RP:1", []int32{600, 700}, []float32{600, 700, 0, 0}},
		{"cumulTLS:5", query, []float32{600, 1200, -100, -2180, -1579}},
		{"aggr4:1", query, []float32{7, 4, 3, 15, 3, -6754, 3, 3108, 6754.0 / 3, 6754, 13}},
		{"roundedTLS:3", []int32{600, -601, 1}, []float32{600, -1200, 600}},
		{"roundedTCP:3", query, []float32{1800, -600, 0}},
		{"Unique:4", []int32{1050, -1051, -1050, 1051}, []float32{1, 0, 1, 0}},
		{"cumulTLS:4", appendixB, []float32{1000, -500, 200, 700}},
		{"burstIncoming:9", bursts, []float32{3, 6754.0 / 3, 3108, 6754, 3, 200, 300, 600, 0}},
		{"burstOutgoing", []int32{1, 1, -1, 1, -1, -1, 1}, []float32{3, 2, 2, 1, 0, 0, 0, 0, 0, 3, 1, 0, 0, 0}},
		{"directions:5+torcell:1", appendixB, []float32{1, -1, 1, 1, 0, 1}},
	} {
		if got := valuesOf(c.set, c.sizes...); !slices.Equal(got, c.expected) {
			t.Errorf("%s: got %v, expected %v", c.set, got, c.expected)
		}
	}
	for name, expected := range map[string]int{"Aggr2": 124, "Aggr3": 128, "Aggr4": 247, "CUMUL": 104} {
		if got := mustParse(name).Cols(); got != expected {
			t.Errorf("%s has %d features, expected %d", name, got, expected)
		}
	}
}

func TestLongSets(t *testing.T) {
	for _, c := range []struct {
		set      string
		sizes    []int32
		expected map[int][]float32 // by the place where they start
	}{
		{"cumul", []int32{250, -750}, map[int][]float32{0: {1, 1, 750, 250, 10, 20}, 27: {240, 250, 240}, 103: {-500}}},
		{"knn", []int32{-1, 1, -1, -1, 1}, map[int][]float32{
			0: {5, 2, 3, 2, 1, 4, Missing}, 504: {1, 3, Missing}, 1004: {2, 0}, 1104: {1, 1, 2}, 1118: {0, 1, 0, 0, 1, Missing},
		}},
		{"kfp", []int32{1, -1, -1, -1, 1}, map[int][]float32{
			0:  {.75, 1, 1.25, 1.5, .5, .5, 0, .5, 2},
			10: {.5, 1, 1.5, 2, 2, 2, 0, 2, 2, 2}, 28: {5, 3, 2, .6, .4, 3, 2, 3, 2}, 106: {2, 2, 0, 2, 2, 2}, 134: {1, 2, 2},
		}},
	} {
		got := valuesOf(c.set, c.sizes...)
		for at, expected := range c.expected {
			if !slices.Equal(got[at:at+len(expected)], expected) {
				t.Errorf("%s from %d: got %v, expected %v", c.set, at, got[at:at+len(expected)], expected)
			}
		}
	}
}

func TestBadSetNames(t *testing.T) {
	for name, expected := range map[string]string{
		"": "unknown", "aggr5": "Aggr4", "total+": "unknown", "cumul:50": "always has 104",
		"directions:0": "from 1 to", "aggr4:60000": "limit",
	} {
		if _, err := ParseSet(name); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gave %v, expected %q", name, err, expected)
		}
	}
}

func TestFeaturesAreFiniteAndSeeOnlyTheWire(t *testing.T) {
	all := mustParse(strings.Join(SetNames(), "+"))
	tracetest.Property(t, func(rt *rapid.T) {
		full := tracetest.Any.Draw(rt, "trace")
		var bare trace.Trace
		for _, c := range full.Cells {
			bare.Cells = append(bare.Cells, trace.Cell{Time: c.Time + 12345, Dir: c.Dir})
		}
		tables, err := Extract(t.Context(), &trace.Slice{full, bare}, mustParse("total"), all)
		if err != nil {
			rt.Fatal(err)
		}
		row := tables[1].Row(0)
		if !slices.Equal(row, tables[1].Row(1)) || slices.Max(row) > math.MaxFloat32 || !slices.Equal(row[:5], tables[0].Row(1)) {
			rt.Fatal("the rows differ, or aren't finite")
		}
	})
}

func TestGroups(t *testing.T) {
	tables, err := Extract(t.Context(), &trace.Slice{
		{ID: "a"}, {ID: "b", Parent: "a"}, {ID: "c", Set: "a"}, {ID: "d", Set: "a"}, {ID: "e", Parent: "c", Set: "a"},
	}, mustParse("total"))
	if err != nil {
		t.Fatal(err)
	}
	in := tables[0].Instances
	if in[0].Group != in[1].Group || in[1].Group == in[2].Group || in[2].Group != in[3].Group || in[3].Group != in[4].Group {
		t.Errorf("got %v", in)
	}
}

func BenchmarkSets(b *testing.B) {
	traces := tracetest.Loads(1, 200, tracetest.PageLength)
	for _, name := range []string{"aggr4", "cumul", "knn", "kfp", "directions"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := trace.Slice(traces)
				if _, err := Extract(b.Context(), &r, mustParse(name)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
