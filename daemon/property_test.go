package daemon

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

var seedCount = flag.Int("seeds", 2, "how many random sequences TestEveryTraceReachesTheStreamOnceOrIsAReportedLoss runs")

// A scenario is a daemon on a small disk, and what is known of its traces. Each trace's label is its number.
type scenario struct {
	*publishing
	rng     *rand.Rand
	clock   clock
	disk    string
	log     *transcript // of all runs
	process *process
	session *torctltest.Session
	loads   []trace.Trace

	isDiskFull, isServerDown bool
	sentCount, sentInRun     int
	killCount                uint64
	inFlight                 map[string]bool   // traces that were sent just before a kill
	shardOf                  map[string]string // the id of the shard that a trace was seen in
}

func (s *scenario) start() {
	s.process = s.clock.launch(s.cfg, s.log)
	s.session, s.sentInRun = s.tor.Subscriber(), 0
	waitForReport(s.t, s.cfg, func(status.Report) bool { return true })
}

func (s *scenario) sendTraces() (labels []string) {
	for range 1 + s.rng.IntN(8) {
		load := s.loads[s.rng.IntN(len(s.loads))]
		load.Label = strconv.Itoa(s.sentCount)
		send(s.t, s.session, load)
		labels, s.sentCount, s.sentInRun = append(labels, load.Label), s.sentCount+1, s.sentInRun+1
	}
	return labels
}

func countDrops(report status.Report) uint64 {
	return countLoss(report, "write_failed") + countLoss(report, "disk_reserve")
}

// record sends traces, and waits until each is stored or its loss is on the disk.
func (s *scenario) record() {
	s.sendTraces()
	waitUntil(s.t, "the traces to be counted", func() bool {
		m := s.process.metrics()
		return m["circuits_published_total"]+total(m, "circuits_dropped_total") == float64(s.sentInRun)
	})
	dropCount := countDrops(status.Get(s.t.Context(), &s.cfg))
	waitUntil(s.t, "the losses to be saved", func() bool {
		header, _, _ := sink.ReadDir(s.cfg.Shards.ExitDir)
		losses := status.LoadHistory(header).Losses
		return losses["write_failed"].Count+losses["disk_reserve"].Count >= dropCount
	})
}

// locateTraces notes the shard of each trace in the exit directory, and then of each in the stream.
func (s *scenario) locateTraces() {
	for _, entry := range listShards(s.t, s.cfg.Shards.ExitDir) {
		for _, extension := range []string{shard.OpenExt, shard.Ext} {
			content, _ := os.ReadFile(filepath.Join(s.cfg.Shards.ExitDir, entry.ID+extension))
			for got, err := range trace.All(shard.NewReader(bytes.NewReader(content), entry.ID)) {
				if err == nil {
					s.shardOf[got.Label] = entry.ID
				}
			}
		}
	}
	if s.isServerDown {
		return
	}
	js := s.server.Client()
	defer js.Conn().Close()
	if exit, err := js.Stream(s.t.Context(), "EXIT"); err == nil {
		for state, seq := exit.CachedInfo().State, uint64(1); seq <= state.LastSeq; seq++ {
			if m, err := exit.GetMsg(s.t.Context(), seq); err == nil {
				id := m.Header.Get("Nats-Msg-Id")
				s.shardOf[m.Header.Get(stream.LabelHeader)] = id[:strings.LastIndex(id, ".")]
			}
		}
	}
}

func (s *scenario) setDiskFull(isFull bool) {
	if s.isDiskFull = isFull; isFull {
		_ = os.WriteFile(s.disk+"/ballast", make([]byte, 4<<20), 0o600)
	} else {
		must(s.t, os.RemoveAll(s.disk+"/ballast"))
	}
}

func (s *scenario) setServerDown(isDown bool) {
	if isDown {
		s.server.Kill()
	} else if s.isServerDown {
		s.server.Restart()
	}
	s.isServerDown = isDown
}

func (s *scenario) emptyStream(empty func(jetstream.JetStream, jetstream.Stream) error) {
	s.setServerDown(false)
	s.locateTraces()
	js := s.server.Client()
	defer js.Conn().Close()
	if exit, err := js.Stream(s.t.Context(), "EXIT"); err == nil {
		must(s.t, empty(js, exit))
	}
}

func (s *scenario) moveAway(paths ...string) {
	s.locateTraces()
	for _, path := range paths {
		_ = os.Remove(path) // retention may have been quicker
	}
}

type step struct {
	name string
	run  func()
}

func (s *scenario) listSteps() []step {
	ctx := s.t.Context()
	return []step{
		{"kill", func() {
			for _, label := range s.sendTraces() {
				s.inFlight[label] = true
			}
			s.process.kill()
			s.killCount++
			s.start()
		}},
		{"restart", func() {
			must(s.t, s.process.Process.Signal(syscall.SIGTERM))
			if err := s.process.Wait(); err != nil && !s.isDiskFull { // where a shard may stay unfinished
				s.t.Fatal(err)
			}
			s.start()
		}},
		{"clock step", func() { s.clock.setOffset(time.Duration(s.rng.Int64N(int64(10*year))) - 5*year) }},
		{"full disk on or off", func() { s.setDiskFull(!s.isDiskFull) }},
		{"outage on or off", func() { s.setServerDown(!s.isServerDown) }},
		{"catch up", func() {
			s.setServerDown(false)
			waitForReport(s.t, s.cfg, func(r status.Report) bool { return r.BacklogBytes == 0 })
		}},
		{"move the movable shards", func() { s.moveAway(s.movable()...) }},
		{"move any shard", func() {
			if paths, index := s.finished(), s.rng.IntN(1000); len(paths) > 0 {
				s.moveAway(paths[index%len(paths)])
			}
		}},
		{"replace the directory", func() {
			s.setDiskFull(false)
			s.locateTraces()
			must(s.t, os.Rename(s.cfg.Shards.ExitDir, fmt.Sprint(s.disk, "/old", s.sentCount)))
			must(s.t, os.Mkdir(s.cfg.Shards.ExitDir, 0o700))
			waitUntil(s.t, "the daemon to save its state in the new one", func() bool {
				header, _, _ := sink.ReadDir(s.cfg.Shards.ExitDir)
				return header.Daemon != nil
			})
		}},
		{"purge", func() {
			keep := jetstream.WithPurgeKeep(uint64(s.rng.IntN(2) * s.rng.IntN(10)))
			s.emptyStream(func(_ jetstream.JetStream, exit jetstream.Stream) error { return exit.Purge(ctx, keep) })
		}},
		{"delete the stream", func() {
			s.emptyStream(func(js jetstream.JetStream, _ jetstream.Stream) error { return js.DeleteStream(ctx, "EXIT") })
		}},
	}
}

// check repairs everything, lets the daemon catch up, and accounts for each trace.
func (s *scenario) check() {
	s.setDiskFull(false)
	s.setServerDown(false)
	s.process.terminate()
	// A new run has verified the stream by the time that it reports no obstacle.
	s.start()
	waitForReport(s.t, s.cfg, func(r status.Report) bool { return len(r.ListObstacles()) == 0 && r.BacklogBytes == 0 })
	s.process.terminate()
	s.locateTraces()
	report, readCounts := status.Get(s.t.Context(), &s.cfg), map[string]int{}
	for _, got := range stored(s.t, s.server.URL+"/EXIT") {
		readCounts[got.Label]++
	}

	var droppedCount, killedCount uint64
	lostShards := map[string]bool{}
	for number := range s.sentCount {
		label := strconv.Itoa(number)
		switch id := s.shardOf[label]; {
		case readCounts[label] == 1:
		case readCounts[label] > 1:
			s.t.Errorf("trace %s is in the stream %d times", label, readCounts[label])
		case id != "":
			lostShards[id] = true
			left, _ := filepath.Glob(filepath.Join(s.cfg.Shards.ExitDir, id+"*"))
			if len(left) > 0 || !strings.Contains(s.log.String(), "kind=missing_shard shard="+filepath.Join(s.cfg.Shards.ExitDir, id)) {
				s.t.Fatalf("trace %s is not in the stream, and its shard %s is still there (%v) or is not reported", label, id, left)
			}
		case s.inFlight[label]:
			killedCount++
		default:
			droppedCount++
		}
	}
	if reported := countDrops(report); reported < droppedCount || reported > droppedCount+killedCount ||
		countLoss(report, "missing_shard") < uint64(len(lostShards)) || countLoss(report, "unclean_stop") != s.killCount {
		s.t.Errorf("%d traces were dropped, %d shards lost and %d runs killed, but the losses are %+v",
			droppedCount, len(lostShards), s.killCount, report.Losses)
	}
	s.t.Logf("of %d traces, %d are in the stream, %d were dropped, %d died in a kill, and the rest are in %d lost shards",
		s.sentCount, len(readCounts), droppedCount, killedCount, len(lostShards))
}

func TestEveryTraceReachesTheStreamOnceOrIsAReportedLoss(t *testing.T) {
	if !confined(t) {
		return
	}
	for seed := range uint64(*seedCount) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			s := &scenario{
				publishing: newPublishing(t, streamtest.Releases[seed/2%2]), rng: rand.New(rand.NewPCG(seed, 0)), clock: newClock(t),
				log: new(transcript), inFlight: map[string]bool{}, shardOf: map[string]string{},
			}
			s.loads = tracetest.Loads(seed, 20, func(rng *rand.Rand) int { return 50 + rng.IntN(400) })
			s.disk = mountDisk(t, filepath.Dir(s.cfg.Shards.ExitDir), "size=4m")
			s.cfg.Shards.Reserve = []config.Reserve{0, config.AutoReserve}[s.rng.IntN(2)]
			if seed%2 == 1 {
				s.cfg.NATS.KeepShards, s.cfg.NATS.EntryStream = false, "ENTRY"
			}
			var names []string
			defer func() {
				if t.Failed() {
					t.Logf("the steps: %q\n%s", names, s.log)
				}
			}()
			s.start()
			// Every step comes twice, in a random order.
			steps := slices.Repeat(s.listSteps(), 2)
			for count, index := range s.rng.Perm(len(steps)) {
				s.record()
				names = append(names, steps[index].name)
				steps[index].run()
				if count%8 == 7 { // before later steps have removed most traces from the stream
					s.check()
					s.start()
				}
			}
			s.check()
		})
	}
}
