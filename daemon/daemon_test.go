package daemon

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func TestStoresEachTraceAndItsShiftedForm(t *testing.T) {
	dir := t.TempDir()
	password := filepath.Join(dir, "password")
	must(t, os.WriteFile(password, []byte("\ufeffopen sesame\r\n"), 0o600))
	options := torctltest.Options{Address: "127.0.0.1:0", Password: "open sesame", CookieFile: filepath.Join(dir, "cookie")}
	tor := torctltest.Start(t, options)
	cfg := testConfig(t, tor.Address)
	cfg.Tor.PasswordFile, cfg.Shift = password, config.ShiftConfig{Model: shift.Refined, Position: trace.ISP}
	loads := tracetest.Loads(1, 300, tracetest.GTT23Length)
	loads[0].Label, loads[0].Set, loads[0].Truncated = "a b.*>\r\n650 é", strings.Repeat("5", 32), true
	today := uint32(time.Since(time.Unix(0, 0)).Hours() / 24)

	d := start(t, cfg)
	send(t, tor.Subscriber(), loads...)
	d.waitForCircuits(len(loads))
	stats := d.stop()

	exits, ids := stored(t, cfg.Shards.ExitDir), map[string]bool{}
	var expected []trace.Trace
	for i, got := range exits {
		if len(got.ID) != 32 || got.ID == loads[i].ID || ids[got.ID] || got.Day-today > 1 {
			t.Fatalf("trace %d has id %q and day %d; expected a new random id, and today", i, got.ID, got.Day)
		}
		ids[got.ID], loads[i].ID, loads[i].Day = true, got.ID, got.Day
		if moved, err := (&shift.Shifter{Model: shift.Refined}).Move(nil, &loads[i], trace.ISP); err == nil {
			expected = append(expected, moved)
		}
	}
	if !reflect.DeepEqual(exits, loads) || !reflect.DeepEqual(stored(t, cfg.Shards.EntryDir), expected) {
		t.Error("the stored traces are not those that were sent, and their shifted forms")
	}
	if stats.Shifted != uint64(len(expected)) || stats.Unshifted == 0 || stats.Cells != uint64(tracetest.Cells(loads)) {
		t.Errorf("got %+v with %d shifted traces", stats, len(expected))
	}
	for _, private := range []string{"sesame", "site", loads[0].Set, loads[0].ID} {
		if strings.Contains(d.logged.String(), private) {
			t.Errorf("the log holds %q", private)
		}
	}
	allowed := []string{"PROTOCOLINFO", "AUTHENTICATE ", "GETINFO celltrace/", "SETEVENTS CELLTRACE", "QUIT"}
	for _, command := range tor.Commands() {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(command, prefix) }) {
			t.Errorf("the daemon sent %q", command)
		}
	}
}

func TestGuardTracesAreKeptOnlyInATestNetwork(t *testing.T) {
	loads := tracetest.Loads(1, 2, tracetest.PageLength)
	loads[0] = trace.Trace{ID: loads[0].ID, Position: trace.Entry, Cells: loads[0].Cells}
	for _, mode := range []string{config.Consent, config.Testnet} {
		tor := torctltest.Start(t, torctltest.Options{Replies: torctltest.InMode(mode)})
		cfg := testConfig(t, tor.Address)
		cfg.Tor.Mode = mode
		d := start(t, cfg)
		send(t, tor.Subscriber(), loads...)
		d.waitForCircuits(2)
		stats, entries := d.stop(), stored(t, cfg.Shards.EntryDir)
		if mode == config.Consent {
			if stats.Dropped["forbidden"] != 1 || len(entries) != 1 || entries[0].Model == "" {
				t.Errorf("consent: %d entry traces, and %+v", len(entries), stats)
			}
			continue
		}
		loads[0].Day = entries[0].Day
		if len(entries) != 2 || !reflect.DeepEqual(entries[0], loads[0]) || entries[1].ID != loads[1].ID {
			t.Errorf("testnet: expected the guard's trace as observed and both under their keys; got %d traces", len(entries))
		}
	}
}

func TestRefusesATorThatItIsNotSetUpFor(t *testing.T) {
	for expected, replies := range map[string]map[string]string{
		"cellshift build-tor":    torctltest.Unpatched(),
		"CellTraceTokenFile":     torctltest.InMode("off"),
		`set mode = "testnet"`:   torctltest.InMode("testnet"),
		`CellTraceMode "study",`: torctltest.InMode("study"),
	} {
		tor := torctltest.Start(t, torctltest.Options{Replies: replies})
		contains(t, refusal(t, testConfig(t, tor.Address)), expected)
		if slices.Contains(tor.Commands(), "SETEVENTS CELLTRACE") {
			t.Errorf("%s: the daemon asked for events", expected)
		}
	}
}

func TestWaitsForTorAndOutlastsItsRestarts(t *testing.T) {
	opts := torctltest.Options{Address: torctltest.SocketPath(t), CookieFile: filepath.Join(t.TempDir(), "new each time")}
	opts.Replies = map[string]string{"GETINFO celltrace/dropped": ""} // a reply would end the cut line
	d := start(t, testConfig(t, opts.Address))
	d.logged.waitForText(t, "waiting for tor", 1)
	loads := tracetest.Loads(1, 2, tracetest.PageLength)
	events := torctltest.Events(loads...)
	for round := 1; round <= 3; round++ {
		tor := torctltest.Start(t, opts)
		// The cut CLOSE would be valid, were it taken for a whole line.
		_, err := tor.Subscriber().Write(events[:bytes.LastIndex(events, []byte(" port="))])
		must(t, err)
		waitUntil(t, "a trace", func() bool { return d.Stats().Published == uint64(round) })
		if n := tor.Connections(); n != 1 {
			t.Errorf("the daemon has %d connections", n)
		}
		tor.Stop()
		d.waitForCircuits(2 * round)
	}

	// An upgrade puts stock tor in place of the patched one.
	opts.Replies = torctltest.Unpatched()
	torctltest.Start(t, opts)
	d.logged.waitForText(t, "cellshift build-tor", 1)
	if s := d.stop(); s.Published != 3 || s.Dropped["detached"] != 3 || s.Attaches != 3 {
		t.Errorf("got %+v", s)
	}
}

func TestCountsGapsBadLinesAndTorsOwnDrops(t *testing.T) {
	tor := torctltest.Start(t, torctltest.Options{Replies: map[string]string{
		"GETINFO celltrace/dropped": "250-celltrace/dropped=circuits=5 batches=1 cells=480 unheard=0\n250 OK\n",
	}})
	d := start(t, testConfig(t, tor.Address))
	session, loads := tor.Subscriber(), tracetest.Loads(1, 1, tracetest.PageLength)
	_, err := session.Write(bytes.Join(slices.Delete(torctltest.Lines(9, &loads[0]), 1, 2), nil))
	must(t, err)
	_, err = io.WriteString(session, "650 STREAM 4 NEW 0 private.example:443\r\n\x00\xff\n")
	must(t, err)
	send(t, session, loads...)
	d.waitForCircuits(2)
	waitUntil(t, "tor's drops", func() bool { return d.Stats().Tor.Circuits == 5 })
	s := d.stop()
	if s.Published != 1 || s.Dropped["gap"] != 1 || s.MalformedLines != 2 {
		t.Errorf("got %+v", s)
	}
	contains(t, d.logged.String(), "dropped_gap=1", "tor_dropped_cells=480", "missing cells", "left circuits unrecorded", "malformed lines")
	if strings.Contains(d.logged.String(), "private.example") {
		t.Error("the log quotes a line from tor")
	}
}

func TestStopStoresWhatTorHasSent(t *testing.T) {
	tor := torctltest.Start(t, torctltest.Options{})
	d := start(t, testConfig(t, tor.Address))
	session := tor.Subscriber()
	waitUntil(t, "the daemon to attach", func() bool { return d.Stats().Attached })
	send(t, session, tracetest.Loads(1, 20, tracetest.PageLength)...)
	if s := d.stop(); s.Published != 20 {
		t.Errorf("got %+v", s)
	}
}

func TestASecondDaemonIsRefused(t *testing.T) {
	first := testConfig(t, torctltest.SocketPath(t))
	start(t, first)
	second := testConfig(t, first.Tor.Control)
	free := second.Shards.EntryDir
	second.Shards.EntryDir = first.Shards.EntryDir
	contains(t, refusal(t, second), "shards.entry_dir", "another cellshift")
	second.Shards.EntryDir = free
	start(t, second).stop()
}

// TestAStuckDiskNeverHoldsUpTor stands in for the disk by not running the
// goroutine that writes to it.
func TestAStuckDiskNeverHoldsUpTor(t *testing.T) {
	t.Parallel()
	tor := torctltest.Start(t, torctltest.Options{})
	d, err := New(testConfig(t, tor.Address), slog.New(slog.DiscardHandler))
	must(t, err)
	conn, err := d.attach(t.Context())
	must(t, err)
	ended := make(chan struct{})
	go func() {
		_ = d.record(t.Context(), conn)
		close(ended)
	}()
	const sent = 2 * queueBytes / circuitBytes
	session := tor.Subscriber()
	send(t, session, slices.Repeat([]trace.Trace{{Position: trace.Exit, Cells: []trace.Cell{{}}}}, sent)...)
	waitUntil(t, "every event to be read", func() bool {
		s := d.Stats()
		return s.Opened == sent && s.Open == 0
	})
	session.Hangup()
	<-ended

	d.queue.close()
	d.drain()
	must(t, d.store.closeWriters())
	d.store.closeDirs()
	s := d.Stats()
	kept := len(stored(t, d.cfg.Shards.ExitDir))
	if kept < sent/4 || kept > sent/2 || s.Published != uint64(kept) || s.Dropped["slow_disk"] != uint64(sent-kept) {
		t.Errorf("%d traces are stored, with %+v", kept, s)
	}
}

func TestPasswordFileFaults(t *testing.T) {
	cfg := testConfig(t, filepath.Join("/nonexistent", "control"))
	cfg.Tor.PasswordFile = filepath.Join(t.TempDir(), "hunter")
	if text := refusal(t, cfg); strings.Contains(text, "hunter") || !strings.Contains(text, "tor.password_file: no such file") {
		t.Errorf("missing: %s", text)
	}
	must(t, os.WriteFile(cfg.Tor.PasswordFile, []byte("\n"), 0o600))
	contains(t, refusal(t, cfg), "is empty")
}
