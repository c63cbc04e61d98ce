package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// A publishing set-up has a shard for each trace, and a server that syncs at once.
type publishing struct {
	t      *testing.T
	cfg    config.Config
	tor    *torctltest.Server
	server *streamtest.Server
}

func newPublishing(t *testing.T, release streamtest.Release) *publishing {
	s := &publishing{t: t, tor: torctltest.Start(t, torctltest.Options{}), server: streamtest.Start(t, release)}
	s.cfg = testConfig(t, s.tor.Address)
	s.cfg.Shards.RotateSize, s.cfg.Monitor.Listen = 1<<10, "127.0.0.1:0"
	s.cfg.NATS.URL, s.cfg.NATS.EntryStream, s.cfg.NATS.ServerSync = s.server.URL, "", 0
	return s
}

// finished returns the paths of the finished exit shards.
func (s *publishing) finished() []string {
	paths, err := filepath.Glob(s.cfg.Shards.ExitDir + "/*" + shard.Ext)
	must(s.t, err)
	return paths
}

// add has n more shards finished, and returns their paths.
func (s *publishing) add(session *torctltest.Session, n int) (added []string) {
	s.t.Helper()
	load := tracetest.Loads(1, 1, func(*rand.Rand) int { return 2000 })
	for range n {
		before := s.finished()
		send(s.t, session, load...)
		waitUntil(s.t, "a shard", func() bool {
			now := s.finished()
			if len(now) == 0 || slices.Contains(before, now[len(now)-1]) {
				return false
			}
			added = append(added, now[len(now)-1])
			return true
		})
	}
	return added
}

// movable returns the exit shards that are safe to move.
func (s *publishing) movable() []string {
	paths, _ := doctor.ListMovable(s.t.Context(), &s.cfg) // it lists none if NATS does not answer
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Dir(path) != s.cfg.Shards.ExitDir })
}

func (s *publishing) waitForMovable(expected []string) {
	s.t.Helper()
	waitUntil(s.t, "the shards to be stored", func() bool { return slices.Equal(s.movable(), expected) })
}

func remove(t *testing.T, paths ...string) {
	for _, path := range paths {
		must(t, os.Remove(path))
	}
}

func age40Days(t *testing.T, paths ...string) {
	long := time.Now().Add(-40 * 24 * time.Hour)
	for _, path := range paths {
		must(t, os.Chtimes(path, long, long))
	}
}

func TestAShardThatIsMovedTooSoonIsALoss(t *testing.T) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			s := newPublishing(t, release)
			p := launch(t, s.cfg)
			session := s.tor.Subscriber()
			safe := s.add(session, 2)
			s.waitForMovable(safe)
			s.server.Kill()
			p.logged.waitForText(t, "cannot publish to NATS", 1)
			waiting := s.add(session, 4)
			if got, err := doctor.ListMovable(t.Context(), &s.cfg); err == nil || len(got) > 0 {
				t.Errorf("with NATS down, %v are said to be safe to move", got)
			}
			contains(t, diagnose(t, s.cfg).finding("shards"), "0 of the 6")

			// One goes while the daemon runs, and one while it is stopped.
			remove(t, safe[0], waiting[1])
			p.logged.waitForText(t, strings.TrimSuffix(waiting[1], ".cells.zst"), 1)
			s.server.Restart()
			s.waitForMovable([]string{safe[1], waiting[0], waiting[2], waiting[3]})
			p.showsLoss(t, s.cfg, "missing_shard", 1, "taken away before NATS")
			p.recovers(t, s.cfg)

			s.server.Kill()
			p.logged.waitForText(t, "cannot publish to NATS", 2)
			last := s.add(session, 1)
			p.terminate()
			remove(t, s.finished()...)
			s.server.Restart()
			p = launch(t, s.cfg)
			p.showsLoss(t, s.cfg, "missing_shard", 1, "taken away before NATS")
			p.logged.waitForText(t, strings.TrimSuffix(last[0], ".cells.zst"), 1)
			p.terminate()
			if n := len(stored(t, s.server.URL+"/EXIT")); n != 5 {
				t.Errorf("of 7 traces, 2 are reported lost and the stream has %d", n)
			}
		})
	}
}

func TestRetentionDeletesOnlyOldShardsThatNATSHasStored(t *testing.T) {
	t.Parallel()
	s := newPublishing(t, streamtest.Current)
	d := start(t, s.cfg)
	early := s.add(s.tor.Subscriber(), 3)
	age40Days(t, early[:2]...)
	s.waitForMovable(early)
	must(t, d.end())
	if !slices.Equal(s.finished(), early) {
		t.Fatalf("by default, only %v are left", s.finished())
	}

	// This one is as old, but the daemon did not write it.
	copied := filepath.Join(s.cfg.Shards.ExitDir, "20200101T000000.000Z-aaaaaaaa.cells.zst")
	must(t, os.Link(early[0], copied))
	s.cfg.NATS.KeepFor = config.Retention(30 * 24 * time.Hour)
	d = start(t, s.cfg)
	waitUntil(t, "the old shards to go", func() bool { return len(s.finished()) <= 2 })
	s.waitForMovable([]string{early[2], copied})
	must(t, d.end())
	if got := s.finished(); !slices.Equal(got, []string{copied, early[2]}) || d.Stats().NATS["EXIT"].Missing > 0 {
		t.Errorf("%v are left, with %+v", got, d.Stats())
	}
	if n := len(stored(t, s.server.URL+"/EXIT")); n != 4 {
		t.Errorf("the stream has %d traces", n)
	}
}

func TestRetentionMakesRoomBeforeANewTraceIsDropped(t *testing.T) {
	t.Parallel()
	s := newPublishing(t, streamtest.Current)
	d := start(t, s.cfg)
	shards := s.add(s.tor.Subscriber(), 6)
	s.waitForMovable(shards)
	must(t, d.end())

	s.cfg.Shards.MaxDisk = config.Size(sumShardSizes(t, s.cfg.Shards.ExitDir) + sumShardSizes(t, s.cfg.Shards.EntryDir))
	s.cfg.NATS.KeepFor = config.Retention(30 * 24 * time.Hour)
	d = start(t, s.cfg)
	waitUntil(t, "room", func() bool { return len(s.finished()) < len(shards) })
	must(t, d.end())
	// A tenth of 12 shards of about one size is 2 of them.
	if got := s.finished(); !slices.Equal(got, shards[2:]) {
		t.Errorf("of %v, %v are left", shards, got)
	}
}

func TestAStreamThatBecomesUnsafeIsALossAndGetsItsTracesAgain(t *testing.T) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			s := newPublishing(t, release)
			s.cfg.NATS.KeepFor = config.Retention(30 * 24 * time.Hour)
			p := launch(t, s.cfg)
			session, js := s.tor.Subscriber(), s.server.Client()
			early := s.add(session, 3)
			s.waitForMovable(early)

			sound := streamtest.Info(js, "EXIT").Config
			unsafe := sound
			unsafe.Discard, unsafe.MaxMsgs = jetstream.DiscardOld, 1
			_, err := js.UpdateStream(t.Context(), unsafe)
			must(t, err)
			p.showsLoss(t, s.cfg, "unsafe_stream", 1, "became unsafe")
			contains(t, diagnose(t, s.cfg).finding("stream"), doctor.Failed, "discard policy")
			p.terminate()

			_, err = js.UpdateStream(t.Context(), sound)
			must(t, err)
			p = launch(t, s.cfg)
			s.waitForMovable(append(early, s.add(s.tor.Subscriber(), 1)...))
			p.recovers(t, s.cfg)
			p.terminate()
			if count := len(stored(t, s.server.URL+"/EXIT")); count != 4 {
				t.Errorf("the stream has %d of 4 traces", count)
			}
		})
	}
}

func TestByDefaultTheReserveIsNeverTouched(t *testing.T) {
	if !confined(t) {
		return
	}
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.Shards.Reserve, cfg.Shards.RotateSize = config.Default().Shards.Reserve, 64<<10
	disk := mountSmallDisk(t, cfg)
	d := start(t, cfg)
	session, loads := tor.Subscriber(), tracetest.Loads(1, 5, tracetest.PageLength)
	sent := 0
	sendMore := func(traces []trace.Trace) {
		send(t, session, traces...)
		sent += len(traces)
		d.waitForCircuits(sent)
	}
	for d.Stats().TotalDropped() < 20 {
		sendMore(loads)
	}
	full := d.Stats()
	measured, err := cfg.Shards.MeasureDisk(disk)
	must(t, err)
	if measured.Free < measured.Size/10 || measured.Free > measured.Size/2 || full.Dropped["disk_reserve"] != full.TotalDropped() {
		t.Errorf("the disk is %+v, with %+v", measured, full)
	}
	if n := len(stored(t, cfg.Shards.ExitDir)); uint64(n) != full.Published {
		t.Errorf("%d of %d traces are left", n, full.Published)
	}
	d.logged.waitForText(t, "loss=disk_reserve", 1)
	contains(t, d.getStatusLine(), "shards.reserve", "--movable")
	contains(t, diagnose(t, cfg).finding("disk"), doctor.Failed, "--movable")

	movable, err := doctor.ListMovable(t.Context(), &cfg)
	must(t, err)
	remove(t, movable...)
	sendMore(loads)
	if s := d.Stats(); s.Published != full.Published+5 {
		t.Errorf("after making room: %+v", s)
	}
	must(t, d.end())
}

func TestReplayFailsIfAShardCannotBePublished(t *testing.T) {
	t.Parallel()
	cfg := newPublishing(t, streamtest.Debian).cfg
	must(t, os.MkdirAll(cfg.Shards.ExitDir, 0o700))
	damaged := filepath.Join(cfg.Shards.ExitDir, "20200101T000000.000Z-aaaaaaaa.cells.zst")
	must(t, os.WriteFile(damaged, []byte(strings.Repeat("noise", 20)), 0o600))
	loads := trace.Slice(tracetest.Loads(1, 2, tracetest.PageLength))
	_, err := Replay(t.Context(), cfg, &loads, 0, nil, slog.New(slog.DiscardHandler))
	contains(t, fmt.Sprint(err), "1 are damaged")
	if movable, _ := doctor.ListMovable(t.Context(), &cfg); slices.Contains(movable, damaged) {
		t.Error("the damaged shard is said to be safe to move")
	}
}

func TestReplacingTheDirectoriesLeavesOneDaemonAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newPublishing(t, streamtest.Debian)
	s.cfg.Shards.RotateSize = 16 << 10
	s.server.Kill()
	d, loads, old := start(t, s.cfg), tracetest.Loads(1, 20, tracetest.PageLength), t.TempDir()
	session := s.tor.Subscriber()
	for i := range loads {
		send(t, session, loads[i])
		d.waitForCircuits(i + 1)
	}
	for _, dir := range s.cfg.Dirs() {
		must(t, errors.Join(os.Rename(dir.Path, filepath.Join(old, dir.Name)), os.Mkdir(dir.Path, 0o700)))
	}
	contains(t, refusal(t, s.cfg), "another cellshift")
	send(t, session, loads...)
	d.waitForCircuits(40)
	s.server.Restart()
	waitForReport(t, s.cfg, func(r status.Report) bool { return r.Healthy && r.BacklogBytes == 0 })
	must(t, d.end())
	d = start(t, s.cfg)
	waitForReport(t, s.cfg, func(r status.Report) bool { return r.Healthy && r.TracesLastDay == 40 })
	must(t, d.end())
	for name, expected := range map[string]int{old + "/exit": 20, s.cfg.Shards.ExitDir: 20, s.server.URL + "/EXIT": 40} {
		if count := len(stored(t, name)); count != expected {
			t.Errorf("%s has %d traces, expected %d", name, count, expected)
		}
	}
}

func TestTheManualsRecipeArchivesExitAndEntryApart(t *testing.T) {
	t.Parallel()
	s, archive := newPublishing(t, streamtest.Current), filepath.Join(t.TempDir(), "archive")
	s.cfg.NATS.EntryStream = "ENTRY"
	manual, err := os.ReadFile("../docs/configuration.md")
	must(t, err)
	recipe := regexp.MustCompile(`(?m)^    cellshift doctor .* --movable \| rsync .*`).FindString(string(manual))
	recipe = strings.NewReplacer("/etc/cellshift/cellshift.toml", writeConfig(t, s.cfg), "/archive", archive).Replace(recipe)
	d, session := start(t, s.cfg), s.tor.Subscriber()
	for _, addedCount := range []int{3, 0, 2} {
		s.add(session, addedCount)
		waitUntil(t, "every shard to be movable", func() bool {
			movable, _ := doctor.ListMovable(t.Context(), &s.cfg)
			return len(movable) == 2*addedCount
		})
		cmd := exec.CommandContext(t.Context(), "bash", "-o", "pipefail", "-c", recipe)
		cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(binary(t))+":"+os.Getenv("PATH"))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", recipe, err, out)
		}
	}
	waitForReport(t, s.cfg, func(r status.Report) bool { return r.Healthy && r.ShardBytes == 0 })
	must(t, d.end())
	for dir, position := range map[string]trace.Position{s.cfg.Shards.ExitDir: trace.Exit, s.cfg.Shards.EntryDir: trace.Entry} {
		traces := stored(t, archive+dir)
		if len(traces) != 5 || slices.ContainsFunc(traces, func(got trace.Trace) bool { return got.Position != position }) {
			t.Errorf("the archive of %s has %d traces, or some from another position", dir, len(traces))
		}
		if info, err := os.Stat(archive + dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the archive of %s is not private: %v", dir, err)
		}
	}
}

func TestDoctorWarnsWhenTracesWillExistNowhere(t *testing.T) {
	t.Parallel()
	s := newPublishing(t, streamtest.Current)
	_, err := s.server.Client().CreateStream(t.Context(), jetstream.StreamConfig{Name: "EXIT", MaxAge: 24 * time.Hour})
	must(t, err)
	if finding := diagnose(t, s.cfg).finding("retention"); finding != "" {
		t.Errorf("shards are kept for ever, but doctor says %s", finding)
	}
	s.cfg.NATS.KeepFor = config.Retention(30 * 24 * time.Hour)
	contains(t, diagnose(t, s.cfg).finding("retention"), doctor.Warned, "max_age", "keep_for", "exist nowhere")
	s.cfg.NATS.KeepFor, s.cfg.NATS.KeepShards, s.cfg.NATS.EntryStream = 0, false, "ENTRY"
	contains(t, diagnose(t, s.cfg).finding("retention"), doctor.Warned, "keep_shards", "exist nowhere")
}
