package feed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

// A relay is a directory of small shards and its feed.
type relay struct {
	*Feed
	t          *testing.T
	shards     *sink.Shards
	stop       func() bool
	cancelStop func() // makes stop wait for nothing

	mu     sync.Mutex
	warned error
}

func startRelay(t *testing.T, dir string, to stream.Address, opt Options) *relay {
	r := &relay{t: t}
	opt.Body, opt.OnStatus, opt.Warn = stream.Record, func(error) {}, func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warned = errors.Join(r.warned, err)
	}
	opt.OnLoss = func(kind string, ids []string) { opt.Warn(fmt.Errorf("%s %v", kind, ids)) }
	d, err := sink.OpenDir(dir, sink.DirOptions{Publish: true, Warn: opt.Warn})
	must(t, err)
	r.shards, r.Feed = sink.NewShards(d, sink.Options{MaxSize: 16 << 10, MaxAge: time.Hour}), Start(d, to, opt)
	ctx, cancelStop := context.WithCancel(t.Context())
	r.cancelStop = cancelStop
	r.stop = sync.OnceValue(func() bool {
		must(t, r.shards.Close())
		defer func() { must(t, d.Close()) }()
		return r.Close(ctx)
	})
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *relay) write(traces []trace.Trace) {
	for block := range slices.Chunk(traces, 5) {
		must(r.t, r.shards.Write(block))
	}
}

func (r *relay) waitForStats(what string, ready func(Stats) bool) {
	r.t.Helper()
	streamtest.WaitUntil(r.t, what, func() bool { return ready(r.Stats()) })
}

func (r *relay) waitForPublished(n uint64) {
	r.t.Helper()
	r.waitForStats("the traces to be published", func(s Stats) bool { return s.Published >= n })
}

func TestAFeedResumesFromItsCursor(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		dir, to, loads := t.TempDir(), getAddress(server, "S"), tracetest.Loads(1, 300, tracetest.PageLength)
		must(t, os.WriteFile(filepath.Join(dir, "part-000001.cells.zst"), nil, 0o600))
		r := startRelay(t, dir, to, Options{})
		r.write(loads[:102])
		r.waitForPublished(102)
		server.Kill()
		r.write(loads[102:200])
		r.waitForStats("the outage to show", func(s Stats) bool { return !s.Connected && s.Backlog > 0 && s.Err != nil })
		r.cancelStop()
		if r.stop() {
			t.Error("the stream can't have everything")
		}

		server.Restart()
		r = startRelay(t, dir, to, Options{})
		r.write(loads[200:])
		if !r.stop() || r.Stats().Published != 198 || r.Stats().Backlog != 0 || r.warned != nil {
			t.Errorf("got %+v, %v", r.Stats(), r.warned)
		}
		checkStream(t, to, loads)
	})
}

func TestAFeedRepeatsWhatTheServerLost(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		dir, to, loads := t.TempDir(), getAddress(server, "S"), tracetest.Loads(1, 200, tracetest.PageLength)
		r := startRelay(t, dir, to, Options{Delete: true, ServerSync: time.Hour})
		r.write(loads[:100])
		r.waitForPublished(100)
		// A power cut: the server comes back with its store as it was earlier.
		server.Kill()
		earlier := t.TempDir()
		must(t, os.CopyFS(earlier, os.DirFS(server.Store)))
		server.Restart()
		r.write(loads[100:])
		r.waitForPublished(200)
		server.Kill()
		must(t, errors.Join(os.RemoveAll(server.Store), os.Rename(earlier, server.Store)))
		server.Restart()
		r.waitForPublished(400)
		r.stop()
		checkError(t, r.warned, "publishing them again")
		checkStream(t, to, loads)
	})
}

func TestAnIdleFeedNoticesThatItsStreamIsGone(t *testing.T) {
	t.Parallel()
	server := streamtest.Start(t, streamtest.Current)
	to, loads := getAddress(server, "S"), tracetest.Loads(1, 20, tracetest.PageLength)
	r := startRelay(t, t.TempDir(), to, Options{Delete: true, ServerSync: time.Hour})
	r.write(loads)
	r.waitForPublished(20)
	must(t, server.Client().DeleteStream(t.Context(), "S"))
	r.waitForPublished(40)
	r.stop()
	checkStream(t, to, loads)
}

func TestShardsGoOnlyOnceTheServerHasAllOfThem(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		dir, to, js := t.TempDir(), getAddress(server, "S"), server.Client()
		loads := tracetest.Loads(1, 200, tracetest.PageLength)
		huge := tracetest.Loads(2, 1, func(*rand.Rand) int { return 30_000 })
		createStream(t, js, "S", func(c *jetstream.StreamConfig) { c.MaxMsgs, c.MaxMsgSize = 50, 20_000 })
		r := startRelay(t, dir, to, Options{Delete: true})
		r.write(loads[:100])
		r.write(huge)
		r.write(loads[100:])
		r.waitForStats("the stream to fill", func(s Stats) bool { return strings.Contains(fmt.Sprint(s.Err), "raise its limits") })
		checkError(t, stream.Check(t.Context(), to, stream.Capacity{}), "no room")

		createStream(t, js, "S", func(c *jetstream.StreamConfig) { c.MaxMsgSize = 20_000 })
		r.waitForPublished(200)
		streamtest.WaitUntil(t, "the shards to go", func() bool {
			return len(slices.DeleteFunc(r.dir.List(), func(s sink.Shard) bool { return !s.IsFinished() })) == 1
		})
		r.stop()
		checkError(t, r.warned, "too large", "shard is kept")
		if size := r.dir.Usage().Total; r.Stats().Oversized != 1 || size < 20_000 {
			t.Errorf("got %+v, and %d bytes are kept", r.Stats(), size)
		}
		checkStreamInAnyOrder(t, to, loads)
	})
}

func TestADamagedShardIsKeptAndPassed(t *testing.T) {
	t.Parallel()
	dir, loads := t.TempDir(), tracetest.Loads(1, 10, tracetest.PageLength)
	to := getAddress(streamtest.Start(t, streamtest.Current), "S")
	damaged := filepath.Join(dir, "20200101T000000.000Z-aaaaaaaa.cells.zst")
	must(t, os.WriteFile(damaged, []byte(strings.Repeat("noise", 20)), 0o600))
	r := startRelay(t, dir, to, Options{Delete: true})
	r.write(loads)
	r.stop()
	checkError(t, r.warned, damaged, "the file is kept")
	checkStream(t, to, loads)
	_, err := os.Stat(damaged)
	must(t, err)
}

func TestASealedShardIsOneOpaqueMessage(t *testing.T) {
	t.Parallel()
	server, dir, loads := streamtest.Start(t, streamtest.Current), t.TempDir(), tracetest.Loads(1, 3, tracetest.PageLength)
	must(t, os.WriteFile(filepath.Join(dir, "20200101T000000.000Z-aaaaaaaa.cells.zst.age"), []byte("opaque"), 0o600))
	startRelay(t, dir, getAddress(server, "S"), Options{}).stop()
	s, err := server.Client().Stream(t.Context(), "S")
	must(t, err)
	m, err := s.GetMsg(t.Context(), 1)
	must(t, err)
	if _, err := stream.Decode(m.Header, m.Data); !errors.Is(err, stream.ErrSealed) || len(m.Header) != 3 {
		t.Errorf("got %v with %v", err, m.Header)
	}
	unseal := func(_ string, body []byte) (trace.Reader, error) {
		opened := trace.Slice(loads[:len(body)/2])
		return &opened, nil
	}
	r, err := stream.NewReader(t.Context(), getAddress(server, "S"), stream.ReadOptions{Unseal: unseal})
	must(t, err)
	defer r.Close()
	if got, err := trace.ReadAll(r); err != nil || len(got) != 3 {
		t.Errorf("got %d traces, %v", len(got), err)
	}
}

func TestAFeedPassesATraceThatNoLongerFits(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		loads := tracetest.Loads(1, 10, tracetest.PageLength)
		r := startRelay(t, t.TempDir(), getAddress(server, "S"), Options{})
		r.write(loads[:5])
		r.waitForPublished(5)
		createStream(t, server.Client(), "S", func(c *jetstream.StreamConfig) { c.MaxMsgSize = 20_000 })
		r.write(tracetest.Loads(2, 1, func(*rand.Rand) int { return 30_000 }))
		r.write(loads[5:])
		r.stop()
		checkError(t, r.warned, "too large")
		checkStream(t, getAddress(server, "S"), loads)
	})
}

func TestAFeedWaitsForAServerThatIsOutOfRoom(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		loads := tracetest.Loads(1, 200, tracetest.PageLength)
		limit := func(size string) {
			server.Restart(fmt.Sprintf("jetstream { store_dir: %q, max_file_store: %s }", server.Store, size))
		}
		limit("100KB")
		r := startRelay(t, t.TempDir(), getAddress(server, "S"), Options{Delete: true})
		r.write(loads)
		r.waitForStats("the server to fill", func(s Stats) bool { return strings.Contains(fmt.Sprint(s.Err), "free the server's disk") })
		limit("100MB")
		r.stop()
		checkStreamInAnyOrder(t, getAddress(server, "S"), loads)
	})
}

func TestAFeedMakesUpForAStreamThatTurnedUnsafe(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		dir, to, js := t.TempDir(), getAddress(server, "S"), server.Client()
		loads := tracetest.Loads(1, 200, tracetest.PageLength)
		r := startRelay(t, dir, to, Options{Delete: true})
		r.waitForStats("the stream", func(s Stats) bool { return s.Connected })
		createStream(t, js, "S", keepTen)
		r.write(loads)
		r.waitForStats("the refusal", func(s Stats) bool { return stream.IsUnsafeConfig(s.Err) })
		r.cancelStop()
		if r.stop() {
			t.Error("the stream can't have everything")
		}

		createStream(t, js, "S", func(*jetstream.StreamConfig) {})
		startRelay(t, dir, to, Options{Delete: true}).stop()
		checkStreamInAnyOrder(t, to, loads)
	})
}

func TestAFeedWaitsForAnAccountThatIsOutOfRoom(t *testing.T) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		js, loads := server.Client(), tracetest.Loads(1, 60, tracetest.PageLength)
		createStream(t, js, "OTHER", func(*jetstream.StreamConfig) {})
		_, err := js.Publish(t.Context(), "cellshift.OTHER", make([]byte, 900_000))
		must(t, err)
		r := startRelay(t, t.TempDir(), getAddress(server, "S"), Options{Delete: true})
		r.write(loads)
		r.waitForStats("the account to fill", func(s Stats) bool { return strings.Contains(fmt.Sprint(s.Err), "no room") })
		must(t, js.DeleteStream(t.Context(), "OTHER"))
		r.stop()
		checkStreamInAnyOrder(t, getAddress(server, "S"), loads)
	}, streamtest.Account("max_file: 950000"))
}
