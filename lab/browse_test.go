package lab_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/trace"
)

func TestBrowser(t *testing.T) {
	t.Parallel()
	config, out := lab.DefaultConfig(), filepath.Join(t.TempDir(), "out")
	config.Browser, config.Loads, config.Parallel = true, 8, 4
	report, err := lab.Run(t.Context(), out, config)
	if err != nil {
		t.Fatal(err)
	}
	if report.Circuits != 8 || report.Ratio > 0.75 {
		t.Errorf("report: %+v", report)
	}
	truths, exact := read(t, out+"/truth"), 0
	for id, exit := range read(t, out+"/exit") {
		// Two cells each way build the circuit, and the marker's would be a third.
		// The guard may miss the exit's last cells, and the exit the guard's.
		truth, sent := truths[id].Cells, count(exit.Cells, trace.ToClient)
		down, up := count(truth, trace.ToClient)-sent, count(truth, trace.ToServer)-count(exit.Cells, trace.ToServer)
		if down == 2 && up == 2 {
			exact++
		}
		if sent < 200 || down > 2 { // every site is well over 100 kB
			t.Errorf("%s: the exit sent %d cells, and the guard %d more", exit.Label, sent, down)
		}
	}
	if exact < 4 {
		t.Errorf("only %d pairs have the same cells", exact)
	}
}

func TestFirefox(t *testing.T) {
	t.Parallel()
	config, out := lab.DefaultConfig(), filepath.Join(t.TempDir(), "out")
	config.Browser, config.Firefox, config.Loads, config.Parallel = true, true, 8, 3
	report, err := lab.Run(t.Context(), out, config)
	if err != nil {
		t.Fatal(err)
	}
	if report.Circuits != 8 || report.Ratio > 0.75 {
		t.Errorf("report: %+v", report)
	}
	for _, exit := range read(t, out+"/exit") {
		if sent := count(exit.Cells, trace.ToClient); sent < 200 {
			t.Errorf("%s: the exit sent %d cells", exit.Label, sent)
		}
	}
}

func TestKeywords(t *testing.T) {
	t.Parallel()
	config, out := lab.DefaultConfig(), filepath.Join(t.TempDir(), "out")
	config.Browser, config.Capture, config.Typed = true, true, true
	config.Keywords, config.Loads, config.Background, config.Parallel = 1, 2, 1, 3
	if _, err := lab.Run(t.Context(), out, config); err != nil {
		t.Fatal(err)
	}
	instances := map[string]int{}
	for _, exit := range read(t, out+"/exit") {
		instances[exit.Label]++
		captures, _ := filepath.Glob(filepath.Join(out, "captures", cmp.Or(exit.Label, "background"), "*.pcap"))
		if len(captures) < instances[exit.Label] {
			t.Fatalf("%q has the captures %v", exit.Label, captures)
		}
		// The front page and its parts are 52 kB, and a result at least 12 kB.
		if info, err := os.Stat(captures[instances[exit.Label]-1]); err != nil || info.Size() < 64_000 {
			t.Errorf("%q: %v, %v", exit.Label, info, err)
		}
	}
	if len(instances) != 2 || instances[""] != 1 {
		t.Errorf("labels: %v", instances)
	}
}
