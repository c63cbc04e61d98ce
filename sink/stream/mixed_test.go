package stream

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// publishMixed publishes a unencrypted trace for each p in kinds, and a sealed shard for each s.
func publishMixed(t *testing.T, to Address, kinds string) {
	unencrypted, err := Encode(nil, tracetest.Loads(1, 1, tracetest.PageLength), Record)
	must(t, err)
	p := NewPublisher(t.Context(), to, PublishOptions{OutageTimeout: OutageTimeout})
	defer p.Close()
	for i, kind := range kinds {
		m := unencrypted[0]
		if kind == 's' {
			m = Message{Body: Sealed, Data: []byte("opaque")}
		}
		m.ID = NumberedID("mix", uint64(i))
		must(t, p.Publish(m))
	}
	must(t, p.Flush())
}

func readWithoutKey(t *testing.T, from Address, durable string) (traces, sealed int, err error) {
	notes := new(trace.Notes)
	r, err := NewReader(t.Context(), from, ReadOptions{Durable: durable, Notes: notes})
	must(t, err)
	defer func() { _ = r.Close() }()
	got, err := trace.ReadAll(r)
	return len(got), int(notes.Counts()[NoteSealed]), err
}

func TestTheUnencryptedTracesOfAMixedStreamNeedNoKey(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		for _, kinds := range []string{"ppsps", "sspp"} {
			publishMixed(t, getAddress(server, kinds), kinds)
			for _, durable := range []string{"", "w"} {
				traces, sealed, err := readWithoutKey(t, getAddress(server, kinds), durable)
				if err != nil || traces != strings.Count(kinds, "p") || sealed != 2 {
					t.Errorf("%s %q: %d traces and %d left out, %v", kinds, durable, traces, sealed, err)
				}
			}
		}

		// A worker would delete a queue's sealed shards by passing over them.
		createStream(t, server.Client(), "ps", func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy })
		for _, kinds := range []string{"ss", "ps"} {
			publishMixed(t, getAddress(server, kinds), kinds)
			if _, _, err := readWithoutKey(t, getAddress(server, kinds), "w"); !errors.Is(err, ErrSealed) {
				t.Errorf("%s: got %v", kinds, err)
			}
		}
	})
}

func TestAServerAtItsLimitOfConnectionsIsNamed(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		server.Client()
		server.Client()
		for try := range 20 { // whether the server's own word arrives is a race
			_, err := NewReader(t.Context(), getAddress(server, fmt.Sprint("S", try)), ReadOptions{})
			assertErrorContains(t, err, "maximum connections")
		}
	}, "max_connections: 2")
}
