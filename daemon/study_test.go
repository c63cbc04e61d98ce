package daemon

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

func inDays(days int) config.Date { return config.DateOf(time.Now().AddDate(0, 0, days)) }

func hashOf(n int) string { return fmt.Sprintf("hmac-%032x", n) }

// A mockStudy is a study in its fourth day, on a stand-in for tor.
type mockStudy struct {
	tb     testing.TB
	tor    *torctltest.Server
	cfg    config.Config
	secret string // the key's file
}

func newStudy(tb testing.TB, private int) *mockStudy {
	key, err := age.GenerateX25519Identity()
	must(tb, err)
	s, replies := &mockStudy{tb: tb, secret: filepath.Join(tb.TempDir(), "key")}, torctltest.InMode(config.Study)
	must(tb, os.WriteFile(s.secret, []byte(key.String()), 0o600))
	terms := fmt.Sprintf("percent=2 end=%sT00:00:00 key_id=%s over=0 private=%d", inDays(30), hashOf(7), private)
	replies["GETINFO celltrace/study"] = "250-celltrace/study=" + terms + "\n250 OK\n"
	s.tor = torctltest.Start(tb, torctltest.Options{Replies: replies})
	s.cfg = testConfig(tb, s.tor.Address)
	s.cfg.Tor.Mode = config.Study
	c := &s.cfg.Study
	c.Review, c.Start, c.End, c.PublicKey, c.LabelKeyID = "review", inDays(-3), inDays(31), key.Recipient().String(), hashOf(7)
	return s
}

// studyLoads numbers its traces in their Host.
func studyLoads(n int) []trace.Trace {
	loads := tracetest.Loads(1, n, tracetest.PageLength)
	for i := range loads {
		t := &loads[i]
		t.Label, t.Host, t.Cells = hashOf(i%7), hashOf(i), t.Cells[:min(len(t.Cells), 300)]
	}
	return loads
}

func (s *mockStudy) files(dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
	must(s.tb, err)
	return files
}

func (s *mockStudy) open(name string) []trace.Trace {
	s.tb.Helper()
	traces, err := pipeline.ReadAll(name, pipeline.ReadOptions{IdentityFiles: []string{s.secret}})
	must(s.tb, err)
	return traces
}

// feed sends traces, and waits until the sealer has taken them all.
func (r *running) feed(to io.Writer, traces ...trace.Trace) {
	r.t.Helper()
	expected := r.getCurrentStats().Opened + uint64(len(traces))
	send(r.t, to, traces...)
	waitUntil(r.t, "the traces to be held", func() bool {
		r.sealer.mu.Lock()
		defer r.sealer.mu.Unlock()
		s := r.sealer.getCurrentStats()
		return s.Opened == expected && s.Open == 0 && s.Queued == uint64(len(r.sealer.held.circuits))
	})
}

func TestABatchIsShuffledSealedAndOnlyThenCounted(t *testing.T) {
	t.Parallel()
	const n = 400
	s, loads := newStudy(t, 0), studyLoads(n)
	plain, long := loads[0], loads[1]
	plain.Label, long.Cells = "example.org", make([]trace.Cell, config.StudyMaxCells+1)
	d := start(t, s.cfg)
	d.logged.waitForText(t, "attached to tor", 1)
	before := d.Stats()
	d.feed(s.tor.Subscriber(), append(slices.Clone(loads), plain, long)...)
	if now := d.Stats(); !reflect.DeepEqual(now, before) || len(s.files(s.cfg.Shards.ExitDir)) > 0 {
		t.Errorf("something moved before the batch was sealed: %+v", now)
	}
	must(t, d.end())
	if stats := d.Stats(); stats.Published != n || stats.Dropped["forbidden"] != 2 || stats.Opened != n+2 || stats.Queued != 0 {
		t.Errorf("the accounts are %+v", stats)
	}

	var entries []trace.Trace
	var distances float64
	exits, ids := s.open(s.cfg.Shards.ExitDir), map[string]bool{}
	for at, got := range exits {
		i := slices.IndexFunc(loads, func(t trace.Trace) bool { return t.Host == got.Host })
		expected := loads[i]
		expected.ID, expected.Day, expected.Study = got.ID, exits[0].Day, true
		if !reflect.DeepEqual(got, expected) || got.ID == loads[i].ID || ids[got.ID] || got.Day < 4 || got.Day > 5 {
			t.Fatalf("trace %d came back with id %q and day %d, or changed", i, got.ID, got.Day)
		}
		ids[got.ID], distances = true, distances+float64((at-i)*(at-i))
		if moved, err := new(shift.Shifter).Move(nil, &got, trace.Entry); err == nil {
			entries = append(entries, moved)
		}
	}
	// Spearman's rank correlation, whose standard deviation by chance is 1/√(n-1).
	if rho := 1 - 6*distances/(n*(n*n-1)); len(exits) != n || math.Abs(rho) > 5/math.Sqrt(n-1) {
		t.Errorf("%d traces, whose order correlates by %.2f with the order of closing", len(exits), rho)
	}
	if !reflect.DeepEqual(s.open(s.cfg.Shards.EntryDir), entries) {
		t.Error("the entry traces are not the exit traces, shifted")
	}
	for _, file := range s.files(s.cfg.Shards.ExitDir) {
		data, _ := os.ReadFile(file)
		if !strings.HasSuffix(file, shard.SealedExt) || !shard.IsSealed(data) || bytes.Contains(data, []byte("hmac-")) {
			t.Errorf("%s is not sealed", file)
		}
	}
}

func TestASmallBatchWaitsAndAtAStopIsDropped(t *testing.T) {
	t.Parallel()
	s, loads := newStudy(t, 1), studyLoads(config.StudyMinBatch)
	s.cfg.Study.SealEvery = config.Duration(time.Second)
	d, session := start(t, s.cfg), s.tor.Subscriber()
	d.feed(session, loads[1:]...)
	d.sealer.mu.Lock()
	d.sealer.seal() // as the clock would
	d.sealer.mu.Unlock()
	if d.Stats().Opened > 0 || len(s.files(s.cfg.Shards.ExitDir)) > 0 {
		t.Fatal("19 traces were sealed or counted")
	}
	d.feed(session, loads[0])
	d.logged.waitForText(t, `msg="sealed a batch" traces=20`, 1)
	d.feed(session, loads[1:]...)
	must(t, d.end())
	contains(t, d.logged.String(), "opened=39 published=20 dropped=19 open=0", "dropped_small_batch=19")
	if n := len(s.open(s.cfg.Shards.ExitDir)); n != config.StudyMinBatch {
		t.Errorf("%d traces are stored", n)
	}
}

// legs gives each of n draws as the two legs of a conflux set.
func legs(n int) []trace.Trace {
	loads := studyLoads(2 * n)
	for i := range loads {
		loads[i].Set = fmt.Sprintf("%032x", i/2)
	}
	return loads
}

func TestTheCrowdCountsDrawsAndNotLegs(t *testing.T) {
	t.Parallel()
	for draws, expected := range map[int]int{config.StudyMinBatch - 1: 0, config.StudyMinBatch: 2 * config.StudyMinBatch} {
		s := newStudy(t, 0)
		d := start(t, s.cfg)
		d.feed(s.tor.Subscriber(), legs(draws)...)
		must(t, d.end())
		if stats := d.Stats(); int(stats.Published) != expected || int(stats.Dropped["small_batch"]) != 2*draws-expected {
			t.Errorf("of %d draws, expected %d legs published; the accounts are %+v", draws, expected, stats)
		}
	}
}

func TestOneSetCannotFillMemoryForGood(t *testing.T) {
	t.Parallel()
	s := newStudy(t, 0)
	s.cfg.Study.MaxMemory = 2 << 20
	d, flood := start(t, s.cfg), slices.Repeat(legs(1), 1000)
	d.feed(s.tor.Subscriber(), append(flood, studyLoads(config.StudyMinBatch)...)...)
	must(t, d.end())
	stats := d.Stats()
	if stats.Published < config.StudyMinBatch || stats.Dropped["small_batch"] == 0 || stats.Dropped["write_failed"] > 0 {
		t.Errorf("the accounts are %+v", stats)
	}
}

func TestFullMemorySealsEarly(t *testing.T) {
	t.Parallel()
	s := newStudy(t, 0)
	s.cfg.Study.MaxMemory = 2 << 20
	d, loads := start(t, s.cfg), slices.Repeat(studyLoads(50), 40)
	d.feed(s.tor.Subscriber(), loads...)
	stats := d.Stats()
	allSealed := int(stats.Published) == len(s.open(s.cfg.Shards.ExitDir))
	if stats.Published < config.StudyMinBatch || stats.TotalDropped() > 0 || !allSealed || cap(d.sealer.held.packed) != 2<<20 {
		t.Errorf("after %d cells, the accounts are %+v", tracetest.Cells(loads), stats)
	}
}

func TestASealedBatchWaitsForAFullDisk(t *testing.T) {
	if !confined(t) {
		return
	}
	s := newStudy(t, 1)
	s.cfg.Study.SealEvery = config.Duration(time.Second)
	s.cfg.Shards.Reserve = config.Default().Shards.Reserve
	disk := mountSmallDisk(t, s.cfg)
	d, session, ballast := start(t, s.cfg), s.tor.Subscriber(), filepath.Join(disk, "ballast")
	fill := func() { _ = os.WriteFile(ballast, make([]byte, 1<<20), 0o600) }

	fill()
	d.feed(session, studyLoads(config.StudyMinBatch)...)
	d.logged.waitForText(t, "waits in memory", 1)
	must(t, os.Remove(ballast))
	d.logged.waitForText(t, "sealed a batch", 1)
	fill()
	d.feed(session, studyLoads(config.StudyMinBatch)...)
	if err := d.end(); err == nil || len(s.open(s.cfg.Shards.ExitDir)) != config.StudyMinBatch {
		t.Errorf("expected the first batch stored and the second reported lost, got %v", err)
	}
	contains(t, d.logged.String(), "opened=40 published=20 dropped=20 open=0", "dropped_write_failed=20")
}

func TestTheStartAfterACrashSaysWhatWasLost(t *testing.T) {
	t.Parallel()
	s := newStudy(t, 0)
	for run, warned := range []bool{false, true, false} {
		p := launch(t, s.cfg)
		p.logged.waitForText(t, "attached to tor", 1)
		s.tor.Subscriber()
		if run == 0 {
			p.kill()
		} else {
			p.terminate()
		}
		if strings.Contains(p.logged.String(), "not yet sealed is lost") != warned {
			t.Errorf("run %d logged:\n%s", run, p.logged)
		}
	}
}

func TestRefusesALaxOrForeignStudy(t *testing.T) {
	t.Parallel()
	s := newStudy(t, 0)
	secret, err := os.ReadFile(s.secret)
	must(t, err)
	for expected, change := range map[string]func(*config.Config){
		"under 10 minutes":     func(c *config.Config) { c.Study.SealEvery = config.Duration(599 * time.Second) },
		"label key is not":     func(c *config.Config) { c.Study.LabelKeyID = hashOf(8) },
		"tor records until":    func(c *config.Config) { c.Study.End = inDays(20) },
		"1 to 180 days":        func(c *config.Config) { c.Study.End = inDays(179) },
		"end must give":        func(c *config.Config) { c.Study.End = "" },
		"review must give":     func(c *config.Config) { c.Study.Review = " " },
		"never be on a relay":  func(c *config.Config) { c.Study.PublicKey = string(secret) },
		"one age public key":   func(c *config.Config) { c.Study.PublicKey = "" },
		"max_memory must":      func(c *config.Config) { c.Study.MaxMemory = 1 << 20 },
		`tor.mode is "consent`: func(c *config.Config) { c.Tor.Mode = config.Consent },
		"must be sealed":       func(c *config.Config) { c.Tor.Mode, c.Study = config.Testnet, config.Default().Study },
	} {
		cfg := s.cfg
		change(&cfg)
		if text := refusal(t, cfg); !strings.Contains(text, expected) || strings.Contains(text, string(secret[20:40])) {
			t.Errorf("expected %q and no key in: %s", expected, text)
		}
	}
	if slices.Contains(s.tor.Commands(), "SETEVENTS CELLTRACE") {
		t.Error("the daemon asked for events")
	}
}

// BenchmarkTargetSealing gives the built binary the same events with and
// without a study, by turns, and compares the least CPU time of each.
func BenchmarkTargetSealing(b *testing.B) {
	const circuits, rounds = 20_000, 8
	loads := tracetest.Loads(7, circuits, tracetest.GTT23Length)
	for i := range loads {
		t := &loads[i]
		t.ID, t.Label, t.Host, t.Cells = "", hashOf(i%1000), hashOf(i%3000), t.Cells[:min(len(t.Cells), config.StudyMaxCells)]
	}
	events := torctltest.Events(loads...)
	perCell := func(tor *torctltest.Server, cfg config.Config) float64 {
		p := launch(b, cfg)
		session := tor.Subscriber()
		for range rounds {
			_, err := session.Write(events)
			must(b, err)
		}
		p.terminate()
		if expected := fmt.Sprintf("published=%d dropped=0 ", rounds*circuits); !strings.Contains(p.logged.String(), expected) {
			b.Fatalf("expected %s in:\n%s", expected, p.logged)
		}
		must(b, os.RemoveAll(filepath.Dir(cfg.Shards.ExitDir)))
		return float64(p.ProcessState.UserTime()+p.ProcessState.SystemTime()) / float64(rounds*tracetest.Cells(loads))
	}
	plain, sealed := math.Inf(1), math.Inf(1)
	for range 3 {
		s, tor := newStudy(b, 0), torctltest.Start(b, torctltest.Options{})
		plain, sealed = min(plain, perCell(tor, testConfig(b, tor.Address))), min(sealed, perCell(s.tor, s.cfg))
	}
	speed.Report(b, speed.Row{
		Work: "Daemon, sealing a study's batches", Ours: fmt.Sprintf("%.1f ns/cell", sealed),
		Baseline: fmt.Sprintf("without sealing, %.1f ns/cell", plain),
		Score:    100 * plain / sealed, Unit: "% of its speed", Must: 80,
	})
}

func TestSealedShardsWaitForALargerMaxPayload(t *testing.T) {
	t.Parallel()
	s, server := newStudy(t, 1), streamtest.Start(t, streamtest.Current, "max_payload: 4096")
	s.cfg.NATS.URL, s.cfg.Study.SealEvery = server.URL, config.Duration(time.Second)
	diagnosed := diagnose(t, s.cfg)
	diagnosed.fails(t, "stream", "max_payload")
	contains(t, diagnosed.finding("stream"), "4096 bytes", "921600")

	d := start(t, s.cfg)
	d.feed(s.tor.Subscriber(), studyLoads(config.StudyMinBatch)...)
	waitForReport(t, s.cfg, func(r status.Report) bool {
		return r.BacklogBytes > 0 && strings.Contains(fmt.Sprint(r.Problems), "921600")
	})
	server.Restart("max_payload: 1MB")
	waitForReport(t, s.cfg, func(r status.Report) bool { return r.Healthy && r.BacklogBytes == 0 })
	must(t, d.end())
	if count := len(s.open(server.URL + "/EXIT")); count != config.StudyMinBatch {
		t.Errorf("the stream has %d traces", count)
	}
}
