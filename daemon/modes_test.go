package daemon

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func TestAStudyOnAFormerConsentRelayIsKeptApart(t *testing.T) {
	t.Parallel()
	root, server := t.TempDir(), streamtest.Start(t, streamtest.Debian)
	consent := leaveUnpublished(t, root, server)

	s := newStudy(t, 0)
	s.cfg.NATS.URL = server.URL
	mixing := underRoot(s.cfg, root)
	mixing.Shards.ExitDir = consent.Shards.ExitDir
	contains(t, refusal(t, mixing), "kept apart", "set shards.exit_dir")
	contains(t, diagnose(t, mixing).finding("shards"), doctor.Failed, "set shards.exit_dir")

	s.cfg = underRoot(s.cfg, root)
	d := start(t, s.cfg)
	d.feed(s.tor.Subscriber(), studyLoads(config.StudyMinBatch)...)
	for _, path := range s.cfg.PreviousModeDirs(root) {
		d.store.finishPublishing(t.Context(), path)
	}
	must(t, d.end())
	for _, plain := range []string{root + "/exit", root + "/entry", server.URL + "/EXIT", server.URL + "/ENTRY"} {
		if n := len(stored(t, plain)); n != 5 {
			t.Errorf("%s gives %d traces without a key", plain, n)
		}
	}
	for _, sealed := range []string{root + "/study-exit", server.URL + "/STUDY_EXIT"} {
		if n := len(s.open(sealed)); n != config.StudyMinBatch {
			t.Errorf("%s gives %d traces", sealed, n)
		}
	}

	consent.Shards.ExitDir = s.cfg.Shards.ExitDir
	contains(t, refusal(t, consent), "holds a study's sealed shards")
}

func TestALossInALeftoverDirectoryShows(t *testing.T) {
	t.Parallel()
	root, server := t.TempDir(), streamtest.Start(t, streamtest.Debian)
	leaveUnpublished(t, root, server)
	shards, err := filepath.Glob(root + "/exit/*.cells.zst")
	must(t, err)
	must(t, os.Remove(shards[0]))

	study := newStudy(t, 0).cfg
	study.NATS.URL = server.URL
	study = underRoot(study, root)
	d := start(t, study)
	for _, path := range study.PreviousModeDirs(root) {
		d.store.finishPublishing(t.Context(), path)
	}
	waitForReport(t, study, func(s status.Report) bool { return countLoss(s, "missing_shard") == 1 })
	contains(t, d.getStatusLine(), "taken away")
}

func TestTwoRelaysOnOneStreamAreToldApart(t *testing.T) {
	t.Parallel()
	server, names := streamtest.Start(t, streamtest.Debian), []string{"exit-1", "", "Exit.2_b"}
	for _, name := range names {
		tor := torctltest.Start(t, torctltest.Options{})
		cfg := testConfig(t, tor.Address)
		cfg.Relay.Name, cfg.NATS.URL = name, server.URL
		d := start(t, cfg)
		send(t, tor.Subscriber(), tracetest.Loads(1, 1, tracetest.PageLength)...)
		waitUntil(t, "the trace", func() bool { return d.Stats().NATS["EXIT"].Published+d.Stats().NATS["ENTRY"].Published == 2 })
		d.stop()
	}
	for _, streamName := range []string{"EXIT", "ENTRY"} {
		s, err := server.Client().Stream(t.Context(), streamName)
		must(t, err)
		traces := stored(t, server.URL+"/"+streamName)
		for i, name := range names {
			m, err := s.GetMsg(t.Context(), uint64(i+1))
			must(t, err)
			if m.Header.Get("Cellshift-Relay") != name || traces[i].Relay != name {
				t.Errorf("%s: expected %q, got %q and %v", streamName, name, traces[i].Relay, m.Header)
			}
		}
	}
}

func TestReplayNamesOnlyTracesWithoutARelay(t *testing.T) {
	cfg, loads := testConfig(t, "/absent"), trace.Slice(tracetest.Loads(1, 2, tracetest.PageLength))
	cfg.Relay.Name, loads[0].Relay = "here", "there"
	_, err := Replay(t.Context(), cfg, &loads, 0, nil, slog.New(slog.DiscardHandler))
	must(t, err)
	if got := stored(t, cfg.Shards.EntryDir); got[0].Relay != "there" || got[1].Relay != "here" {
		t.Errorf("got %q and %q", got[0].Relay, got[1].Relay)
	}
}

func TestInAStudyTheRelaysNameIsUnderTheSeal(t *testing.T) {
	t.Parallel()
	server, s := streamtest.Start(t, streamtest.Current), newStudy(t, 0)
	s.cfg.Relay.Name, s.cfg.NATS.URL = "zebrafinch", server.URL
	d := start(t, s.cfg)
	d.feed(s.tor.Subscriber(), studyLoads(config.StudyMinBatch)...)
	must(t, d.end())
	if got := s.open(s.cfg.Shards.ExitDir); got[0].Relay != "zebrafinch" {
		t.Errorf("the key's holder sees %q", got[0].Relay)
	}
	waitUntil(t, "the batch", func() bool { return strings.Contains(contentOf(t, server.Store), "age-encryption.org") })
	if strings.Contains(contentOf(t, server.Store)+contentOf(t, filepath.Dir(s.cfg.Shards.ExitDir)), "zebrafinch") {
		t.Error("the name can be read without the key")
	}
}

// leaveUnpublished has a consent relay store five traces under root while the server is down, and returns its config.
func leaveUnpublished(t *testing.T, root string, server *streamtest.Server) config.Config {
	t.Helper()
	tor := torctltest.Start(t, torctltest.Options{})
	consent := underRoot(testConfig(t, tor.Address), root)
	consent.NATS.URL = server.URL
	server.Kill()
	d := start(t, consent)
	send(t, tor.Subscriber(), tracetest.Loads(1, 5, tracetest.PageLength)...)
	d.waitForCircuits(5)
	d.stop()
	server.Restart()
	return consent
}

// underRoot gives cfg its mode's default directories and streams, on a machine whose state directory is root.
func underRoot(cfg config.Config, root string) config.Config {
	cfg.Shards.ExitDir, cfg.Shards.EntryDir = root+"/exit", root+"/entry"
	if cfg.Tor.Mode == config.Study {
		cfg.Shards.ExitDir, cfg.Shards.EntryDir = root+"/study-exit", root+"/study-entry"
		cfg.NATS.ExitStream, cfg.NATS.EntryStream = "STUDY_EXIT", "STUDY_ENTRY"
	}
	return cfg
}
