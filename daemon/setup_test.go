package daemon

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/trace"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(steppedDaemonVariable); path != "" {
		os.Exit(runSteppedDaemon(path))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(binaryDir)
		os.Exit(status)
	}))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func waitUntil(tb testing.TB, what string, ready func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !ready(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("gave up waiting for", what)
		}
	}
}

// A transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) waitForText(tb testing.TB, text string, times int) {
	tb.Helper()
	defer func() {
		if tb.Failed() {
			tb.Log(l)
		}
	}()
	waitUntil(tb, "the log to say "+text, func() bool { return strings.Count(l.String(), text) >= times })
}

func testConfig(tb testing.TB, control string) config.Config {
	cfg, dir := config.Default(), tb.TempDir()
	cfg.Tor.Control = control
	cfg.Shards.Reserve = 0 // whatever room this machine has
	cfg.Shards.ExitDir, cfg.Shards.EntryDir = filepath.Join(dir, "exit"), filepath.Join(dir, "entry")
	return cfg
}

// A running daemon is one in the test's own process.
type running struct {
	*Daemon
	t      *testing.T
	logged *transcript
	end    func() error
}

func start(t *testing.T, cfg config.Config) *running {
	t.Helper()
	r := &running{t: t, logged: new(transcript)}
	var err error
	r.Daemon, err = New(cfg, slog.New(slog.NewTextHandler(r.logged, nil)))
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- r.Run(ctx) }()
	r.end = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	t.Cleanup(func() { _ = r.end() })
	return r
}

// stop ends the daemon and checks its accounts against the exit shards.
func (r *running) stop() Stats {
	r.t.Helper()
	must(r.t, r.end())
	s := r.Stats()
	exits := uint64(len(stored(r.t, r.cfg.Shards.ExitDir)))
	if s.Opened != s.Published+s.TotalDropped() || s.Open+s.Queued != 0 || exits != s.Shifted+s.Unshifted+s.Unshiftable+s.EntryLost {
		r.t.Errorf("the accounts don't add up, with %d exit traces stored: %+v", exits, s)
	}
	return s
}

// waitForCircuits waits until n circuits have opened and none of them is on its way to the disk.
func (r *running) waitForCircuits(n int) {
	r.t.Helper()
	waitUntil(r.t, "the circuits to be stored", func() bool {
		s := r.Stats()
		return s.Published+s.TotalDropped() == uint64(n)
	})
}

func send(tb testing.TB, to io.Writer, traces ...trace.Trace) {
	tb.Helper()
	_, err := to.Write(torctltest.Events(traces...))
	must(tb, err)
}

// stored reads a directory as any command would.
func stored(tb testing.TB, dir string) []trace.Trace {
	tb.Helper()
	traces, err := pipeline.ReadAll(dir, pipeline.ReadOptions{})
	must(tb, err)
	return traces
}

// refusal returns the error with which a daemon of this config ends by itself.
func refusal(t *testing.T, cfg config.Config) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	d, err := New(cfg, slog.New(slog.DiscardHandler))
	if err == nil {
		err = d.Run(ctx)
	}
	if err == nil {
		t.Fatal("the daemon did not refuse")
	}
	return err.Error()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// listShards returns the shards that are in dir.
func listShards(tb testing.TB, dir string) []sink.Shard {
	tb.Helper()
	_, shards, err := sink.ReadDir(dir)
	must(tb, err)
	return slices.DeleteFunc(shards, func(s sink.Shard) bool { return !s.IsPresent() })
}

func sumShardSizes(tb testing.TB, dir string) (size int64) {
	for _, s := range listShards(tb, dir) {
		size += s.Size
	}
	return size
}
