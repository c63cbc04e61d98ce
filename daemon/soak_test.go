package daemon

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs at full size; without it, the test is small and takes seconds")

// soakRate is ten times the cells a second of a 1 Gbit/s exit.
const soakRate = 10 * 243_000

// TestSoak feeds the built binary at soakRate, and watches it through its own
// metrics. Each round opens and closes the circuits of a busy exit, and has one
// circuit with a gap.
func TestSoak(t *testing.T) {
	// The slack is the queue's two lots, which become resident only if the disk
	// is ever slow. A short run also ends before its heap has settled.
	length, open, slackMiB := 6*time.Second, 500, 40.0
	if *soak > 0 {
		length, open, slackMiB = *soak, 20_000, 16
	}
	events, cells := busyExit(open, 2*open)
	events = append(events, "650 CELLTRACE 1 OPEN 1\r\n650 CELLTRACE 1 CLOSE 1 9 position=exit\r\n"...)
	round := time.Duration(cells) * time.Second / soakRate
	rounds := max(int(length/round)+1, 6)

	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.Monitor.Listen = "127.0.0.1:0"
	cfg.Shards.RotateSize = config.Size(open << 10)
	server := streamtest.Start(t, streamtest.Current)
	cfg.NATS.URL = server.URL
	p := launch(t, cfg)
	session := tor.Subscriber()

	var memory, goroutines, files, lag []float64
	began := time.Now()
	for i := range rounds {
		writePaced(t, session, events, began.Add(time.Duration(i)*round), round)
		if *soak == 0 {
			// A small round fits the queue, so a loaded machine can cost time but no trace.
			waitUntil(t, "the round to be stored", func() bool { return p.metrics()["circuits_published_total"] == float64((i+1)*3*open) })
		}
		m := p.metrics()
		accounted := m["circuits_published_total"] + total(m, "circuits_dropped_total") + m["circuits_open"] + m["circuits_queued"]
		if m["circuits_opened_total"] != accounted {
			t.Fatalf("the accounts don't add up: %v", m)
		}
		memory = append(memory, m["process_resident_memory_bytes"]/(1<<20))
		goroutines, files = append(goroutines, m["go_goroutines"]), append(files, m["process_open_fds"])
		lag = append(lag, total(m, "nats_lag_bytes")/(1<<20))
	}
	took := time.Since(began)
	rate := float64(rounds*cells) / took.Seconds()
	flat(t, "resident MiB", memory, slackMiB)
	flat(t, "goroutines", goroutines, 3)
	flat(t, "open files", files, 8)
	circuits := rounds * 3 * open
	waitUntil(t, "the last traces", func() bool {
		m := p.metrics()
		return m["circuits_published_total"]+total(m, "circuits_dropped_total") == float64(circuits+rounds)
	})
	m := p.metrics()
	if dropped := total(m, "circuits_dropped_total"); dropped != float64(rounds) {
		t.Fatalf("%.0f circuits were dropped at %.2fM cells/s, and only %d had a gap:\n%s", dropped, rate/1e6, rounds, p.logged)
	}
	shifted := circuits - int(m[`exit_traces_total{outcome="unshifted"}`])
	waitUntil(t, "NATS to have them", func() bool { return total(p.metrics(), "nats_published_total") >= float64(circuits+shifted) })
	p.terminate()
	t.Logf("%d circuits and %d cells in %v: %.2fM cells/s, for %v of CPU", circuits, rounds*cells, took.Round(time.Second),
		rate/1e6, (p.ProcessState.UserTime() + p.ProcessState.SystemTime()).Round(time.Second))
	t.Logf("NATS was at most %.1f MiB behind", slices.Max(lag))
	if *soak > 0 && rate < 0.99*soakRate {
		t.Error("the daemon did not keep up")
	}

	summary := fmt.Sprintf("opened=%d published=%d dropped=%d open=0 ", circuits+rounds, circuits, rounds)
	contains(t, p.logged.String(), summary, fmt.Sprint("dropped_gap=", rounds))
	js := server.Client()
	exits, exitCells := tally(t, cfg.Shards.ExitDir)
	entries, _ := tally(t, cfg.Shards.EntryDir)
	got := []int{exitCells, exits, entries, int(streamtest.Info(js, "EXIT").State.Msgs), int(streamtest.Info(js, "ENTRY").State.Msgs)}
	t.Logf("exit cells; exit and entry traces in the shards; and in the streams: %v", got)
	if expected := []int{rounds * cells, circuits, shifted, circuits, shifted}; !slices.Equal(got, expected) {
		t.Errorf("expected %v", expected)
	}
}

// tally reads a directory that is too large to hold.
func tally(t *testing.T, dir string) (traces, cells int) {
	in, err := pipeline.Open(dir, pipeline.ReadOptions{})
	must(t, err)
	defer in.Close()
	for got, err := range trace.All(in) {
		must(t, err)
		traces, cells = traces+1, cells+len(got.Cells)
	}
	return traces, cells
}

// writePaced spreads whole lines evenly over the span that starts at from.
func writePaced(t *testing.T, to io.Writer, lines []byte, from time.Time, span time.Duration) {
	for sent := 0; sent < len(lines); {
		end := min(sent+64<<10, len(lines)-1)
		end += slices.Index(lines[end:], '\n') + 1
		_, err := to.Write(lines[sent:end])
		must(t, err)
		sent = end
		time.Sleep(time.Until(from.Add(time.Duration(float64(span) * float64(sent) / float64(len(lines))))))
	}
}

// flat compares the median of the last third of the samples with the middle
// third's. The first third warms up.
func flat(t *testing.T, what string, samples []float64, slack float64) {
	third := len(samples) / 3
	median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[third/2] }
	middle, last := median(samples[third:2*third]), median(samples[len(samples)-third:])
	t.Logf("%s: %.0f in the middle third, %.0f in the last, %.0f at most", what, middle, last, slices.Max(samples))
	if middle == 0 || last > middle+slack {
		t.Errorf("%s is not flat: %.0f", what, samples)
	}
}
