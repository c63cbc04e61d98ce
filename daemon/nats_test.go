package daemon

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

var flow = flag.Int("traces", 3000, "how many traces flow while NATS and the daemon are killed")

// fingerprints returns a digest of each trace in an input, sorted, and how many copies were hidden.
func fingerprints(t *testing.T, name string) (sums []string, hidden int64) {
	t.Helper()
	notes := new(trace.Notes)
	var in *pipeline.Input
	waitUntil(t, name+" to open", func() bool {
		in, _ = pipeline.Open(name, pipeline.ReadOptions{Notes: notes})
		return in != nil
	})
	defer in.Close()
	var record []byte
	must(t, walk.Each(t.Context(), in, func(tr *trace.Trace) error {
		record = trace.AppendRecord(record[:0], tr)
		sums = append(sums, stream.ContentID("", record))
		return nil
	}))
	slices.Sort(sums)
	return sums, notes.Counts()[stream.NoteCopies]
}

// countStored reads only the blocks' headers.
func countStored(t *testing.T, dir string) (n int) {
	for _, file := range listShards(t, dir) {
		data, _ := os.ReadFile(filepath.Join(dir, file.Name)) // one that was just renamed counts next time
		r, most := shard.NewReader(bytes.NewReader(data), file.Name), uint64(0)
		for _, err := r.Next(); err == nil; _, err = r.Next() {
			most = r.Mark().Traces
		}
		n += int(most)
	}
	return n
}

// underFire has a daemon store -traces circuits. At even steps on the way it
// calls the next of harms, and kills the daemon too if that returns true. Then
// it checks that each stream gives exactly what its shards hold.
func underFire(t *testing.T, cfg config.Config, harms ...func() (killDaemon bool)) (hidden int64) {
	tor := torctltest.Start(t, torctltest.Options{})
	cfg.Tor.Control, cfg.Shards.RotateSize = tor.Address, 256<<10
	loads := tracetest.Loads(1, 100, tracetest.GTT23Length)
	events := torctltest.Events(loads...)
	p := launch(t, cfg)
	session := tor.Subscriber()
	p.logged.waitForText(t, "publishing to NATS", 2)
	sendAtLeast := func(n int) {
		for ; n > 0; n -= len(loads) {
			_, _ = session.Write(events)
		}
	}
	for _, harm := range harms {
		// The second half of a share arrives while the harm is done.
		halfway, sending, share := make(chan struct{}), make(chan struct{}), *flow/len(harms)
		go func() {
			defer close(sending)
			sendAtLeast(share / 2)
			close(halfway)
			sendAtLeast(share / 2)
		}()
		<-halfway
		kill := harm()
		<-sending
		if kill {
			p.kill()
			p = launch(t, cfg)
			session = tor.Subscriber()
		}
	}
	// Circuits that a killed daemon had not stored yet are made up for.
	sendAtLeast(*flow - countStored(t, cfg.Shards.ExitDir))
	waitUntil(t, "the shards to hold -traces", func() bool { return countStored(t, cfg.Shards.ExitDir) >= *flow })
	waitForReport(t, cfg, func(r status.Report) bool { return r.BacklogBytes == 0 })
	p.terminate()
	if strings.Contains(p.logged.String(), "does not have every trace") {
		t.Errorf("the daemon did not publish its last traces at the stop:\n%s", p.logged)
	}
	if last := status.Get(t.Context(), &cfg); countLoss(last, "missing_shard") > 0 {
		t.Errorf("no shard was taken away, but the losses are %v", last.Losses)
	}
	for name, dir := range map[string]string{"EXIT": cfg.Shards.ExitDir, "ENTRY": cfg.Shards.EntryDir} {
		expected, _ := fingerprints(t, dir)
		got, copies := fingerprints(t, cfg.NATS.URL+"/"+name)
		t.Logf("%s: %d traces in the shards, %d read from the stream, %d copies hidden", name, len(expected), len(got), copies)
		hidden += copies
		if !slices.Equal(got, expected) || len(expected) < *flow*9/10 {
			t.Errorf("%s does not hold what its shards hold", name)
		}
	}
	return hidden
}

func TestEveryTraceReachesNATSThroughKills(t *testing.T) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		for _, window := range []time.Duration{time.Hour, 100 * time.Millisecond} {
			t.Run(string(release)+"/window="+window.String(), func(t *testing.T) {
				server, cfg := streamtest.Start(t, release), testConfig(t, "")
				cfg.NATS.URL = server.URL
				js := server.Client()
				for _, name := range []string{"EXIT", "ENTRY"} {
					_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Duplicates: window})
					must(t, err)
				}
				js.Conn().Close()
				hidden := underFire(t, cfg,
					func() bool { server.Restart(); return false },
					func() bool { return true },
					func() bool { server.Kill(); return true },
					func() bool { server.Restart(); return true },
					func() bool { server.Restart(); return false })
				if window == time.Hour && hidden > 0 {
					t.Errorf("%d copies were stored within the duplicate window", hidden)
				}
			})
		}
	}
}

func TestEveryTraceReachesAClusterThatLosesItsLeader(t *testing.T) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			servers, cfg := streamtest.Cluster(t, release), testConfig(t, "")
			cfg.NATS.URL, cfg.NATS.Replicas = servers[0].URL+","+servers[1].URL+","+servers[2].URL, 3
			underFire(t, cfg, func() bool {
				js, leader := servers[0].Client(), -1
				defer js.Conn().Close()
				waitUntil(t, "a leader", func() bool {
					if c := streamtest.Info(js, "EXIT").Cluster; c != nil && len(c.Replicas) == 2 {
						leader = slices.IndexFunc(servers, func(s *streamtest.Server) bool { return s.Name == c.Leader })
					}
					return leader >= 0
				})
				servers[leader].Kill()
				return false
			})
		})
	}
}

func TestAWrongCredentialCostsNoTrace(t *testing.T) {
	t.Parallel()
	server, tor := streamtest.Start(t, streamtest.Current, "authorization { token: hunter2 }"), torctltest.Start(t, torctltest.Options{})
	cfg, loads := testConfig(t, tor.Address), tracetest.Loads(1, 20, tracetest.PageLength)
	cfg.NATS.URL, cfg.NATS.TokenFile = server.URL, filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(cfg.NATS.TokenFile, []byte("hunter3"), 0o600))
	loads[0].Label = "hunter *.>\r\n/x"
	contains(t, cfg.CheckNATS(t.Context()).Error(), "refused the credentials", "token_file")

	d := start(t, cfg)
	send(t, tor.Subscriber(), loads...)
	d.waitForCircuits(20)
	d.logged.waitForText(t, "refused the credentials", 2)
	must(t, os.WriteFile(cfg.NATS.TokenFile, []byte("hunter2\n"), 0o600))
	waitUntil(t, "the traces to be published", func() bool { return d.Stats().NATS["EXIT"].Published == 20 })
	if s := d.stop().NATS["ENTRY"]; !s.Connected || s.Published != 20 || s.Backlog != 0 {
		t.Errorf("got %+v", s)
	}
	names, _ := filepath.Glob(filepath.Dir(cfg.Shards.ExitDir) + "/*/*")
	if text := d.logged.String() + strings.Join(names, " "); strings.Contains(text, "hunter") {
		t.Errorf("a secret or a label is in: %s", text)
	}
}

func TestAtTheDiskCapNewTracesAreDroppedUntilNATSMakesRoom(t *testing.T) {
	t.Parallel()
	server, tor := streamtest.Start(t, streamtest.Current), torctltest.Start(t, torctltest.Options{})
	cfg, loads := testConfig(t, tor.Address), tracetest.Loads(1, 5, tracetest.PageLength)
	cfg.Shards.RotateSize, cfg.Shards.MaxDisk = 8<<10, 64<<10
	cfg.NATS.URL, cfg.NATS.KeepShards, cfg.NATS.ServerSync = server.URL, false, 0
	server.Kill()
	d := start(t, cfg)
	session := tor.Subscriber()
	for n := 5; n <= 100; n += 5 {
		send(t, session, loads...)
		d.waitForCircuits(n)
	}
	full := d.Stats()
	contains(t, d.logged.String(), "level=ERROR", "shards.max_disk", "traces wait in the shards")
	if full.Dropped["disk_cap"] < 50 || full.DiskBytes > 96<<10 {
		t.Errorf("got %+v", full)
	}
	server.Restart()
	waitUntil(t, "room", func() bool { return d.Stats().DiskBytes < 32<<10 })
	send(t, session, loads...)
	d.waitForCircuits(105)
	must(t, d.end())
	if got := len(stored(t, server.URL+"/EXIT")); uint64(got) != full.Published+5 {
		t.Errorf("the stream has %d traces, after %d", got, full.Published)
	}
}

func TestReplay(t *testing.T) {
	t.Parallel()
	server, cfg, loads := streamtest.Start(t, streamtest.Current), testConfig(t, "/absent"), tracetest.Loads(1, 400, tracetest.GTT23Length)
	cfg.NATS.URL, cfg.NATS.Body = server.URL, stream.JSON
	replay := func(traces trace.Slice, rate float64) (Replayed, error) {
		return Replay(t.Context(), cfg, &traces, rate, nil, slog.New(slog.DiscardHandler))
	}
	began := time.Now()
	done, err := replay(loads, 1000)
	must(t, err)
	entries := stored(t, cfg.Shards.EntryDir)
	if n := int64(len(entries)); done != (Replayed{400, n, 400 + n}) || n < 100 || time.Since(began) < 399*time.Millisecond {
		t.Errorf("got %+v in %v", done, time.Since(began))
	}
	if !reflect.DeepEqual(stored(t, server.URL+"/EXIT"), loads) || !reflect.DeepEqual(stored(t, server.URL+"/ENTRY"), entries) {
		t.Error("the streams differ from the input and the entry shards")
	}

	size := sumShardSizes(t, cfg.Shards.ExitDir)
	loads[0].Study = true
	for expected, traces := range map[string]trace.Slice{"only exit traces": entries, "unsealed": loads} {
		_, err := replay(traces, 0)
		if err == nil || !strings.Contains(err.Error(), expected) || sumShardSizes(t, cfg.Shards.ExitDir) != size {
			t.Errorf("expected %q, got %v", expected, err)
		}
	}
	one := filepath.Join(cfg.Shards.ExitDir, "one.cells.zst")
	must(t, errors.Join(os.MkdirAll(cfg.Shards.ExitDir, 0o700), os.WriteFile(one, nil, 0o600)))
	contains(t, fmt.Sprint(CheckReplay(&cfg, one)), "other directories")
	contains(t, CheckReplay(&cfg, cfg.Shards.ExitDir+"/.").Error(), "other directories")
	contains(t, CheckReplay(&cfg, server.URL+"/EXIT").Error(), "other streams")
}

func TestOnAFullDiskWhatIsStoredStillReachesNATS(t *testing.T) {
	if !confined(t) {
		return
	}
	server, tor := streamtest.Start(t, streamtest.Debian), torctltest.Start(t, torctltest.Options{})
	cfg, loads := testConfig(t, tor.Address), tracetest.Loads(1, 20, tracetest.PageLength)
	cfg.Shards.RotateSize, cfg.NATS.URL, cfg.NATS.KeepShards, cfg.NATS.ServerSync = 16<<10, server.URL, false, 0
	mountDisk(t, filepath.Dir(cfg.Shards.ExitDir), "size=512k")
	server.Kill()
	d := start(t, cfg)
	session := tor.Subscriber()
	for n := 20; n <= 300; n += 20 {
		send(t, session, loads...)
		d.waitForCircuits(n)
	}
	full := d.Stats()
	contains(t, d.logged.String(), "is full; free some space")
	server.Restart()
	waitUntil(t, "room", func() bool { return d.Stats().DiskBytes < 128<<10 })
	send(t, session, loads...)
	d.waitForCircuits(320)
	must(t, d.end())
	if got := len(stored(t, server.URL+"/EXIT")); uint64(got) != full.Published+20 {
		t.Errorf("the stream has %d traces, after %+v", got, full)
	}
}
