package features

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func TestOffsetOrderIsASort(t *testing.T) {
	var p portions // reused, as a worker's is
	tracetest.Property(t, func(rt *rapid.T) {
		type placed struct {
			capture.Record
			offset int32
		}
		var records []capture.Record
		var expected []placed
		var offsets [2]int32
		for i, size := range rapid.SliceOf(rapid.SampledFrom([]int32{531, -531, 1067, -1067, 1, -4065})).Draw(rt, "sizes") {
			r := capture.Record{Time: int64(i), Size: size}
			records, expected = append(records, r), append(expected, placed{r, offsets[directionIndex(r)]})
			offsets[directionIndex(r)] += 5 + abs(size)
		}
		slices.SortFunc(expected, func(a, b placed) int { return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(b.Size, a.Size)) })
		p.orderByOffset(records)
		if !slices.EqualFunc(p.ordered, expected, func(a capture.Record, b placed) bool { return a == b.Record }) {
			rt.Fatalf("got %v, expected %v", p.ordered, expected)
		}
	})
}

func TestSendmesDontCutTheResponseOfACellTrace(t *testing.T) {
	load := func(sendmes int) trace.Trace {
		cells := []trace.Cell{{Dir: trace.ToServer}}
		for range sendmes {
			cells = append(cells, slices.Repeat([]trace.Cell{{Dir: trace.ToClient}}, 31)...)
			cells = append(cells, trace.Cell{Dir: trace.ToServer})
		}
		return trace.Trace{Cells: cells}
	}
	tables, err := Extract(t.Context(), &trace.Slice{load(10), load(2)}, mustParse("RespTotal+ReqTotal"))
	if err != nil {
		t.Fatal(err)
	}
	expected := []float32{300, 514, 514, 300 * 514, 21, 514, 514, 21 * 514, 60, 514, 514, 60 * 514, 5, 514, 514, 5 * 514}
	if !slices.Equal(tables[0].Values, expected) {
		t.Errorf("got %v, expected %v", tables[0].Values, expected)
	}
}

// The paper's Table 2 has 81% of the bytes in the response.
func TestResponseShareOfRealPageLoads(t *testing.T) {
	for name, expected := range map[string]float64{"0_cloudflare.com_0.pcap": 80, "0_cloudflare.com_1.pcap": 81} {
		traces, err := pipeline.ReadAll(tracetest.Shared(t, "data/public/pcap/"+name), pipeline.ReadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		tables, err := Extract(t.Context(), (*trace.Slice)(&traces), mustParse("RespTotal"), mustParse("CUMUL"))
		if err != nil {
			t.Fatal(err)
		}
		share := 100 * tables[0].Row(0)[3] / (tables[1].Row(0)[2] + tables[1].Row(0)[3])
		if math.Round(float64(share)) != expected {
			t.Errorf("%s: the response has %.1f%% of the bytes, expected %v%%", name, share, expected)
		}
	}
}
