package defense

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

func TestACostOverNothingIsUndefined(t *testing.T) {
	padded := script(func(w *Wire) {
		w.Put(10_000, trace.ToClient)
		send(w, 20)
	})
	_, cost := defendOne(t, Options{Defense: padded}, cellsAt(10))
	var text strings.Builder
	if err := cost.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(cost)
	if err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{
		"outgoing          0.0%", "incoming          undefined", "latency overhead    undefined",
		`"bandwidth_overhead":1,`, `"bandwidth_overhead_out":0,`, `"bandwidth_overhead_in":null`, `"latency_overhead":null`,
	} {
		if got := text.String() + string(encoded); !strings.Contains(got, expected) {
			t.Errorf("%s lacks %s", got, expected)
		}
	}
	var back Report
	if err := json.Unmarshal(encoded, &back); err != nil || !math.IsNaN(back.BandwidthIn) || back.Bandwidth != 1 || back.Packets != 2 {
		t.Errorf("read back %+v, %v", back, err)
	}

	_, free := defendOne(t, Options{Defense: script(func(w *Wire) { send(w, 10) })}, cellsAt(10))
	if free.BandwidthIn != 0 || free.Latency != 0 {
		t.Errorf("with no padding and no delay, the report is %+v", free)
	}
}
