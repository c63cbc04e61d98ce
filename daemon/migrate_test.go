package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
)

// The directories under testdata were left by the releases that they are named for:
//
//   - 16f2061: 5 traces that it published, 5 that it did not, and then a study's sealed batch of 20.
//   - fa4b997: 17 traces. NATS went down after 8, in the middle of a shard, and the daemon was later
//     killed. It had one loss that was acknowledged, and an unclean stop that was not.
//   - fa4b997-clock: 2 traces were published with the clock in 2099, and archived. The 3 after them never were.

func copyFixture(t *testing.T, name string) (root string) {
	root = t.TempDir()
	must(t, os.CopyFS(root, os.DirFS("testdata/"+name)))
	return root
}

// restoreStream publishes the start of dir, as far as the release's cursor says that it had.
func restoreStream(t *testing.T, server *streamtest.Server, dir config.Dir) {
	_, err := server.Client().CreateStream(t.Context(), jetstream.StreamConfig{Name: dir.Stream, Duplicates: 100 * time.Millisecond})
	must(t, err)
	header, shards, err := sink.ReadDir(dir.Path)
	must(t, err)
	p := stream.NewPublisher(t.Context(), stream.Address{Servers: []string{server.URL}, Stream: dir.Stream}, stream.PublishOptions{})
	defer p.Close()
	for count, i := uint64(0), 0; count < header.Acked.Seq; i++ {
		messages, err := stream.Encode(nil, stored(t, filepath.Join(dir.Path, shards[i].Name)), stream.Record)
		must(t, err)
		for index, m := range messages[:min(uint64(len(messages)), header.Acked.Seq-count)] {
			m.ID = stream.NumberedID(shards[i].ID, uint64(index))
			must(t, p.Publish(m))
			count++
		}
	}
	must(t, p.Flush())
}

func TestTheDirectoriesOfEarlierReleasesMigrate(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fixture, mode                              string
		traceCount, movableCount, unpublishedCount int
	}{
		"16f2061":            {"16f2061", config.Consent, 30, 2, 6},
		"16f2061 in a study": {"16f2061", config.Study, 30, 2, 6},
		"fa4b997":            {"fa4b997", config.Consent, 17, 2, 9},
	} {
		t.Run(name, func(t *testing.T) {
			streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
				root, s := copyFixture(t, c.fixture), newStudy(t, 0)
				s.secret = "testdata/16f2061/test.key"
				cfg := s.cfg
				if c.mode == config.Consent {
					cfg = testConfig(t, "")
				}
				cfg.Tor.Control, cfg.NATS.URL, cfg.NATS.ServerSync = torctltest.SocketPath(t), server.URL, 0
				cfg.Shards.ExitDir, cfg.Shards.EntryDir = root+"/exit", root+"/entry"
				_ = os.Chtimes(root+"/exit/.acknowledged", time.Time{}, time.Unix(0, 0)) // git keeps no times
				for _, dir := range cfg.Dirs() {
					restoreStream(t, server, dir)
				}
				if movable, err := doctor.ListMovable(t.Context(), &cfg); err != nil || len(movable) != c.movableCount {
					t.Errorf("before the first start, these are movable: %v, %v", movable, err)
				}

				for _, expected := range []int{c.unpublishedCount, 0} {
					d := start(t, cfg)
					waitForReport(t, cfg, func(r status.Report) bool { return r.BacklogBytes == 0 })
					must(t, d.end())
					for name, stats := range d.Stats().NATS {
						if stats.Published != uint64(expected) || stats.Missing > 0 {
							t.Errorf("expected %d messages for %s, got %+v", expected, name, stats)
						}
					}
				}
				for _, dir := range cfg.Dirs() {
					expected := s.open(dir.Path)
					if got := s.open(server.URL + "/" + dir.Stream); len(expected) != c.traceCount || !reflect.DeepEqual(got, expected) {
						t.Errorf("%s has %d traces, and its directory %d", dir.Stream, len(got), len(expected))
					}
					if hidden, _ := filepath.Glob(dir.Path + "/.*"); len(hidden) != 1 {
						t.Errorf("the hidden files are %v", hidden)
					}
				}
				if c.fixture == "16f2061" {
					contains(t, diagnose(t, cfg).finding("shards"), "holds both sealed and plain")
				} else if report := status.Get(t.Context(), &cfg); len(report.Losses) != 1 || countLoss(report, "unclean_stop") != 2 {
					t.Errorf("expected the stored unclean stop and the last one, got %+v", report.Losses)
				}
			})
		})
	}
}

func TestAnAcknowledgementOfAnEarlierReleaseStillHolds(t *testing.T) {
	cfg, root := testConfig(t, "/absent"), copyFixture(t, "fa4b997")
	cfg.Shards.ExitDir = root + "/exit"
	for year, expected := range map[int]uint64{2000: 1, 2100: 0} {
		must(t, os.Chtimes(root+"/exit/.acknowledged", time.Time{}, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)))
		if report := status.Get(t.Context(), &cfg); countLoss(report, "unclean_stop") != expected {
			t.Errorf("acknowledged in %d: %+v", year, report.Losses)
		}
	}
}

func TestWhatAWrongClockKeptFromNATSIsPublishedAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	server, cfg := streamtest.Start(t, streamtest.Current), testConfig(t, torctltest.SocketPath(t))
	cfg.Shards.ExitDir = copyFixture(t, "fa4b997-clock")
	cfg.NATS.URL, cfg.NATS.ExitStream, cfg.NATS.EntryStream = server.URL, "CLOCK", ""
	header, _, err := sink.ReadDir(cfg.Shards.ExitDir)
	must(t, err)
	messages, err := stream.Encode(nil, tracetest.Loads(9, 2, tracetest.PageLength), stream.Record)
	must(t, err)
	messages[0].ID, messages[1].ID = "first", header.Acked.ID
	to, _ := cfg.NATS.GetAddress("CLOCK")
	p := stream.NewPublisher(t.Context(), to, stream.PublishOptions{})
	defer p.Close()
	must(t, errors.Join(p.Publish(messages[0]), p.Publish(messages[1]), p.Flush()))

	d := start(t, cfg)
	report := waitForReport(t, cfg, func(r status.Report) bool { return r.BacklogBytes == 0 })
	must(t, d.end())
	if count := len(stored(t, server.URL+"/CLOCK")); count != 5 || len(report.Losses) > 0 {
		t.Errorf("the stream has %d traces, and the losses are %+v", count, report.Losses)
	}
}
