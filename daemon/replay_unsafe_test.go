package daemon

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// A changingInput calls change before its first piece.
type changingInput struct {
	trace.Slice
	change func()
}

func (in *changingInput) Next() (trace.Piece, error) {
	if in.change != nil {
		in.change()
		in.change = nil
	}
	return in.Slice.Next()
}

func TestReplayRefusesAStreamThatTurnsUnsafe(t *testing.T) {
	for name, rate := range map[string]float64{"at once": 0, "slowly": 10} {
		t.Run(name, func(t *testing.T) {
			streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
				cfg, js := testConfig(t, "/absent"), server.Client()
				cfg.NATS.URL, cfg.NATS.KeepShards, cfg.NATS.ServerSync = server.URL, false, 0
				cfg.Shards.RotateSize = 8 << 10
				var changed time.Time
				in := &changingInput{Slice: tracetest.Loads(1, 600, tracetest.GTT23Length), change: func() {
					waitUntil(t, "the stream", func() bool { return streamtest.Info(js, "EXIT").Config.Name != "" })
					config := streamtest.Info(js, "EXIT").Config
					config.Discard, config.MaxMsgs = jetstream.DiscardOld, 10
					if _, err := js.UpdateStream(t.Context(), config); err != nil {
						t.Error(err)
					}
					changed = time.Now()
				}}

				done, err := Replay(t.Context(), cfg, in, rate, nil, slog.New(slog.DiscardHandler))
				contains(t, fmt.Sprint(err), "discard policy")
				t.Log("refused after", time.Since(changed))
				if rate > 0 && done.Exit == 600 {
					t.Error("the replay ran to its end")
				}
				if kept := len(stored(t, cfg.Shards.ExitDir)); int64(kept) != done.Exit {
					t.Errorf("the shards hold %d of %d traces", kept, done.Exit)
				}
			})
		})
	}
}
