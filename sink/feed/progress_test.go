package feed

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace/shard"
)

func filterStored(t *testing.T, path string, to stream.Address) (storedCount, shardCount int) {
	t.Helper()
	header, shards, err := sink.ReadDir(path)
	must(t, err)
	stored, err := FilterStored(t.Context(), to, header, shards)
	must(t, err)
	return len(stored), len(shards)
}

func TestNothingIsMovableOrDeletedOnTheWordOfAnEmptiedStream(t *testing.T) {
	for name, empty := range map[string]func(context.Context, jetstream.JetStream, jetstream.Stream) error{
		"deleted": func(ctx context.Context, js jetstream.JetStream, _ jetstream.Stream) error {
			return js.DeleteStream(ctx, "S")
		},
		"purged": func(ctx context.Context, _ jetstream.JetStream, s jetstream.Stream) error { return s.Purge(ctx) },
		"purged but for the last": func(ctx context.Context, _ jetstream.JetStream, s jetstream.Stream) error {
			return s.Purge(ctx, jetstream.WithPurgeKeep(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
				path, to, js := t.TempDir(), getAddress(server, "S"), server.Client()
				s := createStream(t, js, "S", func(c *jetstream.StreamConfig) { c.MaxAge = 48 * time.Hour })
				loads := tracetest.Loads(1, 100, tracetest.PageLength)
				r := startRelay(t, path, to, Options{})
				r.write(loads)
				r.stop()
				if storedCount, shardCount := filterStored(t, path, to); storedCount != shardCount || shardCount < 3 {
					t.Fatalf("%d of %d shards are stored", storedCount, shardCount)
				}
				must(t, empty(t.Context(), js, s))
				if storedCount, _ := filterStored(t, path, to); storedCount > 0 {
					t.Errorf("%d shards still count as stored", storedCount)
				}

				first, aside := r.dir.List()[0], filepath.Join(t.TempDir(), "aside")
				must(t, os.Rename(filepath.Join(path, first.Name), aside))
				r = startRelay(t, path, to, Options{Delete: true})
				r.waitForStats("the loss", func(s Stats) bool { return s.Missing == 1 && s.Backlog == 0 })
				checkStreamInAnyOrder(t, to, loads[first.Acked.Traces:])

				must(t, os.Rename(aside, filepath.Join(path, first.Name)))
				streamtest.WaitUntil(t, "every shard to be deleted", func() bool {
					left, _ := filepath.Glob(path + "/*" + shard.Ext)
					return len(left) == 0
				})
				r.stop()
				checkError(t, r.warned, MissingShard+" ["+first.ID+"]")
				checkStreamInAnyOrder(t, to, loads)
				if count := streamtest.Info(js, "S").State.Msgs; count != 100 {
					t.Errorf("the stream has %d messages", count)
				}
			})
		})
	}
}

func TestAPurgeSparesTheShardsAfterIt(t *testing.T) {
	t.Parallel()
	server, path := streamtest.Start(t, streamtest.Current), t.TempDir()
	to, loads := getAddress(server, "S"), tracetest.Loads(1, 100, tracetest.PageLength)
	s := createStream(t, server.Client(), "S", func(*jetstream.StreamConfig) {})
	r := startRelay(t, path, to, Options{})
	r.write(loads)
	r.waitForPublished(100)
	must(t, s.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	firstCount := r.dir.List()[0].Acked.Traces
	r.waitForPublished(100 + firstCount)
	if r.stop(); r.Stats().Published != 100+firstCount {
		t.Errorf("the first shard has %d traces, and %d were published again", firstCount, r.Stats().Published-100)
	}
	checkStreamInAnyOrder(t, to, loads)
}

func TestAStreamsOwnRetentionIsNoPurge(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		state    stream.State
		age      time.Duration
		isPurged bool
	}{
		"still there":    {stream.State{FirstSeq: 5}, 0, false},
		"no max_age":     {stream.State{FirstSeq: 6}, 999 * time.Hour, true},
		"before max_age": {stream.State{FirstSeq: 6, MaxAge: 24 * time.Hour}, 20 * time.Hour, true},
		"at max_age":     {stream.State{FirstSeq: 6, MaxAge: 24 * time.Hour}, 24 * time.Hour, false},
		"a work queue":   {stream.State{FirstSeq: 6, WorkQueue: true}, 0, false},
	} {
		s := sink.Shard{Progress: sink.Progress{StreamSeq: 5, AckedAt: now.Add(-c.age).Unix()}}
		if _, isPurged := classifyRemoval(&s, c.state, now); isPurged != c.isPurged {
			t.Errorf("%s: got %v", name, isPurged)
		}
	}
}
