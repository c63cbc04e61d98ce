package stream

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func openReader(t *testing.T, from Address, opt ReadOptions) *Reader {
	t.Helper()
	r, err := NewReader(t.Context(), from, opt)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// subscribe is a subscriber's loop, which breaks at the trace after the first maxCount. It returns their ids.
func subscribe(t *testing.T, r *Reader, maxCount int, store func() error) (ids []string, finishErr error) {
	t.Helper()
	for received, err := range trace.All(r) {
		must(t, err)
		if len(ids) == maxCount {
			break
		}
		ids = append(ids, received.ID)
	}
	defer r.Close()
	return ids, r.Finish(t.Context(), store)
}

func createConsumer(t *testing.T, server *streamtest.Server, config jetstream.ConsumerConfig) {
	t.Helper()
	_, err := server.Client().CreateConsumer(t.Context(), "S", config)
	must(t, err)
}

func TestADurableSubscriberAcknowledgesExactlyWhatItFinished(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		from, errStore := getAddress(server, "S"), errors.New("the subscriber's disk is full")
		must(t, publish(t.Context(), from, "s", Record, tracetest.Loads(1, 660, tracetest.GTT23Length)))
		// Server 2.9 keeps one of the messages that a reader returns for all of ack_wait.
		createConsumer(t, server, jetstream.ConsumerConfig{Durable: "w", AckWait: 2 * time.Second})
		opt := ReadOptions{Durable: "w"}

		if _, err := subscribe(t, openReader(t, from, opt), 50, func() error { return errStore }); !errors.Is(err, errStore) {
			t.Fatalf("Finish returned %v", err)
		}
		seen := map[string]bool{}
		for _, run := range []struct{ maxCount, expectedCount int }{{100, 100}, {1000, 560}, {1000, 0}} {
			ids, err := subscribe(t, openReader(t, from, opt), run.maxCount, nil)
			must(t, err)
			for _, id := range ids {
				seen[id] = true
			}
			if len(ids) != run.expectedCount {
				t.Errorf("a run got %d traces; expected %d", len(ids), run.expectedCount)
			}
		}
		if len(seen) != 660 {
			t.Errorf("the runs got %d distinct traces of 660", len(seen))
		}
	})
}

func TestASubscriberThatAcknowledgesContinuouslyPassesMaxAckPending(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		must(t, publish(t.Context(), getAddress(server, "S"), "s", Record, tracetest.Loads(1, 200, tracetest.GTT23Length)))
		createConsumer(t, server, jetstream.ConsumerConfig{Durable: "w", MaxAckPending: 30})
		for _, expectedCount := range []int{200, 0} {
			r := openReader(t, getAddress(server, "S"), ReadOptions{Durable: "w"})
			r.AcknowledgeContinuously(nil)
			if ids, err := subscribe(t, r, -1, nil); err != nil || len(ids) != expectedCount {
				t.Errorf("got %d traces and %v; expected %d", len(ids), err, expectedCount)
			}
		}
	})
}

func TestAFollowerWithDeliverNewSkipsTheStoredMessages(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		from, loads := getAddress(server, "S"), tracetest.Loads(1, 6, tracetest.GTT23Length)
		must(t, publish(t.Context(), from, "old", Record, loads[:5]))
		ephemeral := openReader(t, from, ReadOptions{Follow: true, DeliverNew: true})
		durable := openReader(t, from, ReadOptions{Follow: true, DeliverNew: true, Durable: "w"})
		must(t, publish(t.Context(), from, "new", Record, loads[5:]))
		for _, r := range []*Reader{ephemeral, durable} {
			for first, err := range trace.All(r) {
				if must(t, err); first.ID != loads[5].ID {
					t.Errorf("the first trace is %s; expected %s", first.ID, loads[5].ID)
				}
				break
			}
		}
	})
}

// startSlowProxy forwards connections to server, and its responses at bytesPerSecond.
func startSlowProxy(t *testing.T, server *streamtest.Server, bytesPerSecond int64) Address {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "nats://"))
		if err != nil {
			return
		}
		go func() {
			defer upstream.Close()
			_, _ = io.Copy(upstream, client)
		}()
		buffer := make([]byte, bytesPerSecond/10)
		for ticks := time.Tick(100 * time.Millisecond); err == nil; <-ticks {
			var n int
			n, err = upstream.Read(buffer)
			_, _ = client.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return Address{Servers: []string{"nats://" + listener.Addr().String()}, Stream: "S"}
}

func TestAFetchThatOutlastsTheAPITimeoutLosesNoMessage(t *testing.T) {
	t.Parallel()
	server := streamtest.Start(t, streamtest.Current)
	must(t, publish(t.Context(), getAddress(server, "S"), "s", Record, tracetest.Loads(1, 200, tracetest.PageLength)))
	streamBytes := int64(streamtest.Info(server.Client(), "S").State.Bytes)
	from := startSlowProxy(t, server, streamBytes/int64(apiTimeout/time.Second+1))
	ids, err := subscribe(t, openReader(t, from, ReadOptions{Durable: "w", Status: func(err error) { t.Error(err) }}), -1, nil)
	if err != nil || len(ids) != 200 {
		t.Errorf("got %d traces of 200, and %v", len(ids), err)
	}
}
