package stream

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func discardAfterTen(c *jetstream.StreamConfig) { c.Discard, c.MaxMsgs = jetstream.DiscardOld, 10 }

func TestAFlushFailsIfTheStreamChanged(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		p := NewPublisher(t.Context(), getAddress(server, "S"), PublishOptions{})
		defer p.Close()
		must(t, p.Connect())
		createStream(t, server.Client(), "S", discardAfterTen)
		var err error
		for n := 0; n < 20 && err == nil; n++ {
			err = p.Publish(Message{ID: fmt.Sprint(n), Body: Record, Data: []byte{1}})
		}
		if err == nil {
			err = p.Flush()
		}
		assertErrorContains(t, err, "discard policy")
	})
}

func TestAReaderCountsWhatWasPurgedAheadOfIt(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		const total = 3 * fetchMessages
		must(t, publish(t.Context(), getAddress(server, "S"), "s", Record, tracetest.Loads(1, total, tracetest.GTT23Length)))
		notes := new(trace.Notes)
		r, err := NewReader(t.Context(), getAddress(server, "S"), ReadOptions{Notes: notes})
		must(t, err)
		defer r.Close()
		s, err := server.Client().Stream(t.Context(), "S")
		must(t, err)
		must(t, s.Purge(t.Context()))
		got, err := trace.ReadAll(r)
		must(t, err)
		if removed := notes.Counts()[NoteRemoved]; removed == 0 || len(got)+int(removed) != total {
			t.Errorf("read %d of %d, with the notes %v", len(got), total, notes.Counts())
		}
	})
}

// Debian's server has none of these settings.
func TestAReaderKnowsNewerSettings(t *testing.T) {
	t.Parallel()
	server, loads := streamtest.Start(t, streamtest.Current), tracetest.Loads(1, 5, tracetest.PageLength)
	s := createStream(t, server.Client(), "S", func(c *jetstream.StreamConfig) {
		c.ConsumerLimits = jetstream.StreamConsumerLimits{InactiveThreshold: 20 * time.Second, MaxAckPending: 10}
	})
	must(t, publish(t.Context(), getAddress(server, "S"), "s", Record, loads))
	assertTraces(t, getAddress(server, "S"), loads)

	later := time.Now().Add(time.Hour)
	for expected, config := range map[string]jetstream.ConsumerConfig{
		"Priority Group": {Durable: "a", PriorityGroups: []string{"g"}, PriorityPolicy: jetstream.PriorityPolicyOverflow},
		"is paused":      {Durable: "b", PauseUntil: &later},
	} {
		_, err := s.CreateConsumer(t.Context(), config)
		must(t, err)
		failures := make(chan error, 100)
		r := openReader(t, getAddress(server, "S"), ReadOptions{Durable: config.Durable, Status: func(err error) { failures <- err }})
		go func() {
			_, err := r.Next()
			failures <- err
		}()
		assertErrorContains(t, <-failures, expected)
		must(t, r.Close())
	}
}

// Server 2.9 leaves a message's overhead out of its test for room, and then drops the oldest to make up for it.
func TestAStreamThatFillsUpDropsNothing(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		js := server.Client()
		for extraBytes := range int64(8) {
			to := getAddress(server, fmt.Sprint("S", extraBytes))
			capacity := Capacity{MaxBytes: 2000 + 20*extraBytes}
			p := NewPublisher(t.Context(), to, PublishOptions{Capacity: capacity, OutageTimeout: OutageTimeout})
			var err error
			for n := 0; n < 50 && err == nil; n++ {
				err = p.Publish(Message{ID: fmt.Sprint(n), Body: Record, Data: []byte{1}})
			}
			if err == nil {
				err = p.Flush()
			}
			p.Close()
			assertErrorContains(t, err, "no room")
			if state := streamtest.Info(js, to.Stream).State; state.FirstSeq != 1 || state.Msgs < 10 {
				t.Errorf("%s has the messages %d to %d", to, state.FirstSeq, state.LastSeq)
			}
		}
	})
}

func TestAnAccountsOwnMaxPayloadIsKept(t *testing.T) {
	const account = "accounts { A { users: [{user: u, password: p}], jetstream: enabled, limits { max_payload: 4096 } } }\nno_auth_user: u"
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		p := NewPublisher(t.Context(), getAddress(server, "S"), PublishOptions{OutageTimeout: time.Nanosecond})
		defer p.Close()
		err := p.Publish(Message{ID: "a", Body: Record, Data: make([]byte, 5000)})
		if err == nil {
			err = p.Flush()
		}
		assertErrorContains(t, err, "too large", "4096")
	}, account)
}

func TestAFollowerNoticesThatTheStreamBeganAgain(t *testing.T) {
	t.Parallel()
	server, loads := streamtest.Start(t, streamtest.Current), tracetest.Loads(1, 30, tracetest.PageLength)
	r, err := NewReader(t.Context(), getAddress(server, "S"), ReadOptions{Follow: true})
	must(t, err)
	defer r.Close()
	must(t, publish(t.Context(), getAddress(server, "S"), "a", Record, loads[:10]))
	n := 0
	for got, err := range trace.All(r) {
		must(t, err)
		if got.ID != loads[n].ID {
			t.Fatalf("trace %d is missing", n)
		}
		n++
		if n == 10 {
			must(t, server.Client().DeleteStream(t.Context(), "S"))
			must(t, publish(t.Context(), getAddress(server, "S"), "b", Record, loads[10:]))
		} else if n == len(loads) {
			break
		}
	}
}
