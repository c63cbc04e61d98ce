package stream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("expected an error with %q, got %v", part, err)
		}
	}
}

var onEachRelease = streamtest.OnEachRelease

func getAddress(s *streamtest.Server, name string) Address {
	return Address{Servers: []string{s.URL}, Stream: name}
}

func publish(ctx context.Context, to Address, source string, body Body, traces []trace.Trace) error {
	p := NewPublisher(ctx, to, PublishOptions{OutageTimeout: OutageTimeout})
	defer p.Close()
	messages, err := Encode(nil, traces, body)
	for i := 0; i < len(messages) && err == nil; i++ {
		messages[i].ID = NumberedID(source, uint64(i))
		err = p.Publish(messages[i])
	}
	if err != nil {
		return err
	}
	return p.Flush()
}

// assertTraces checks that a Reader gives exactly expected, and returns its notes.
func assertTraces(t *testing.T, from Address, expected []trace.Trace) map[string]int64 {
	t.Helper()
	notes := new(trace.Notes)
	r, err := NewReader(t.Context(), from, ReadOptions{Notes: notes})
	must(t, err)
	defer r.Close()
	got, err := trace.ReadAll(r)
	must(t, err)
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("%s gives %d traces, which are not the %d that were sent", from, len(got), len(expected))
	}
	return notes.Counts()
}

func createStream(t *testing.T, js jetstream.JetStream, name string, change func(*jetstream.StreamConfig)) jetstream.Stream {
	t.Helper()
	config := newStreamConfig(name, Capacity{})
	change(&config)
	s, err := js.CreateOrUpdateStream(t.Context(), config)
	must(t, err)
	return s
}

func TestLabelsStayText(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		labels := []string{
			"a b.c", "", "*", ">", "x\r\nNats-Msg-Id: 1\r\n\r\nPUB y 0\r\n", " é+%41\x00", "../../up", strings.Repeat("\n", trace.MaxText),
		}
		loads := tracetest.Loads(1, len(labels), tracetest.PageLength)
		for i := range loads {
			loads[i].Label = labels[i]
		}
		for _, body := range []Body{Record, JSON} {
			must(t, publish(t.Context(), getAddress(server, string(body)), "s", body, loads))
			assertTraces(t, getAddress(server, string(body)), loads)
			s, err := server.Client().Stream(t.Context(), string(body))
			must(t, err)
			for i, label := range labels {
				m, err := s.GetMsg(t.Context(), uint64(i+1))
				must(t, err)
				got, err := url.PathUnescape(m.Header.Get(LabelHeader))
				m.Header.Del(LabelHeader)
				expected := nats.Header{
					nats.MsgIdHdr: {fmt.Sprint("s.", i)}, VersionHeader: {"1"}, BodyHeader: {string(body)}, PositionHeader: {"exit"},
				}
				if err != nil || got != label || m.Subject != "cellshift."+string(body) || !reflect.DeepEqual(m.Header, expected) {
					t.Errorf("%.20q came as %.20q on %s with %v", label, got, m.Subject, m.Header)
				}
			}
		}
	})
}

func TestCopiesPastTheDuplicateWindowAreHidden(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		js, to, loads := server.Client(), getAddress(server, "S"), tracetest.Loads(1, 300, tracetest.GTT23Length)
		createStream(t, js, "S", func(c *jetstream.StreamConfig) { c.Duplicates, c.Subjects = 100*time.Millisecond, []string{"mine.>"} })
		must(t, publish(t.Context(), to, "s", Record, loads[:200]))
		_, err := js.Publish(t.Context(), "mine.other", []byte("hello"))
		must(t, err)
		streamtest.WaitUntil(t, "the window to pass", func() bool {
			must(t, publish(t.Context(), to, "s", Record, loads))
			return streamtest.Info(js, "S").State.Msgs > 500
		})
		notes := assertTraces(t, to, loads)
		if notes[NoteCopies] != int64(streamtest.Info(js, "S").State.Msgs-301) || notes[NoteForeign] != 1 {
			t.Errorf("got the notes %v", notes)
		}
	})
}

func TestSeenIsExactAndBounded(t *testing.T) {
	s := newSeenIDs(100)
	for _, id := range []string{"a", "a.0", "a.00", "a.1", "a.01", "a.64", "b.1", "a.", ".", "a.1.1"} {
		if s.add(id) || !s.add(id) {
			t.Errorf("%q is not new exactly once", id)
		}
	}
	for n := range uint64(100_000) {
		if s.add(NumberedID("shard", n)) || len(s.current)+len(s.previous) > 200 {
			t.Fatalf("wrong at %d, with %d words", n, len(s.current)+len(s.previous))
		}
	}
	if !s.add(NumberedID("shard", 99_000)) || s.add("a") {
		t.Error("it must remember the recent, and forget the old")
	}
}

func TestStreamsThatWouldDropTracesAreRefused(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		js, loads, n := server.Client(), tracetest.Loads(1, 1, tracetest.PageLength), 0
		for fix, change := range map[string]func(*jetstream.StreamConfig){
			"discard policy to new": func(c *jetstream.StreamConfig) { c.Discard, c.MaxMsgs = jetstream.DiscardOld, 10 },
			"old traces silently":   func(c *jetstream.StreamConfig) { c.Discard, c.MaxBytes = jetstream.DiscardOld, 1<<20 },
			"max_msgs_per_subject":  func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 10 },
			"max_age":               func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
			"limits retention":      func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
			"file storage":          func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
			"no_ack":                func(c *jetstream.StreamConfig) { c.NoAck = true },
		} {
			n++
			to := getAddress(server, fmt.Sprint("S", n))
			createStream(t, js, to.Stream, change)
			assertErrorContains(t, Check(t.Context(), to, Capacity{}), fix)
			assertErrorContains(t, publish(t.Context(), to, "s", Record, loads), fix)
		}
		must(t, Check(t.Context(), getAddress(server, "NEW"), Capacity{}))
		assertErrorContains(t, Check(t.Context(), getAddress(server, "NEW"), Capacity{Replicas: 3}), "no cluster")
		_, err := NewReader(t.Context(), getAddress(server, "NEW"), ReadOptions{})
		assertErrorContains(t, err, "no such stream")
	})
}

func TestAnOversizedTraceIsRefusedAndTheConnectionLives(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		p := NewPublisher(t.Context(), getAddress(server, "S"), PublishOptions{Status: func(failure error) {
			if failure != nil {
				t.Error(failure)
			}
		}})
		defer p.Close()
		var sent uint64
		for size := 3800; size < 4200; size++ {
			err := p.Publish(Message{ID: fmt.Sprint(size), Body: Record, Label: "a b", Data: make([]byte, size)})
			if err == nil {
				sent++
				continue
			}
			assertErrorContains(t, err, "limit is 4096", "max_payload")
			if !errors.Is(err, ErrOversized) {
				t.Fatal(err)
			}
		}
		must(t, p.Flush())
		if got := streamtest.Info(server.Client(), "S").State.Msgs; got != sent || sent < 100 || sent > 200 {
			t.Errorf("sent %d, and the stream has %d", sent, got)
		}
	}, "max_payload: 4096")
}

func TestPendingAcksDoNotPileUp(t *testing.T) {
	t.Parallel()
	server := streamtest.Start(t, streamtest.Current)
	const total = 3 * windowMessages
	var accepted atomic.Int64
	var countAtFailure atomic.Pointer[int64] // how many had been accepted when the server was first missed
	done := make(chan error)
	p := NewPublisher(t.Context(), getAddress(server, "S"), PublishOptions{Status: func(failure error) {
		if failure != nil {
			n := accepted.Load()
			countAtFailure.CompareAndSwap(nil, &n)
		}
	}})
	defer p.Close()
	must(t, p.Connect())
	server.Freeze()
	go func() {
		for n := range uint64(total) {
			_ = p.Publish(Message{ID: NumberedID("s", n), Body: Record, Data: []byte{1}})
			accepted.Add(1)
		}
		done <- p.Flush()
	}()
	streamtest.WaitUntil(t, "the window to fill", func() bool { return accepted.Load() >= windowMessages || countAtFailure.Load() != nil })
	server.Restart()
	must(t, <-done)
	if n := *countAtFailure.Load(); n > windowMessages {
		t.Errorf("%d messages waited for a frozen server", n)
	}
	if got := streamtest.Info(server.Client(), "S").State.Msgs; got != total {
		t.Errorf("the stream has %d", got)
	}
}

func TestAReaderOutlastsTheServer(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		loads := tracetest.Loads(1, 4000, tracetest.GTT23Length)
		must(t, publish(t.Context(), getAddress(server, "S"), "s", Record, loads))
		r, err := NewReader(t.Context(), getAddress(server, "S"), ReadOptions{})
		must(t, err)
		defer r.Close()
		n := 0
		for got, err := range trace.All(r) {
			must(t, err)
			if got.ID != loads[n].ID {
				t.Fatalf("trace %d is out of order", n)
			}
			n++
			if n%1500 == 1 {
				server.Restart()
			}
		}
		if n != len(loads) {
			t.Errorf("read %d traces", n)
		}
	})
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestParseURL(t *testing.T) {
	for text, expected := range map[string]string{
		"nats://h:1/S": "[nats://h:1] S", " NATS://h/S/ ": "[nats://h] S", "tls://a:1,b:2": "[tls://a:1 tls://b:2] ",
		"nats://a:1, nats://[::1]:2/S": "[nats://a:1 nats://[::1]:2] S",
	} {
		if a, err := ParseURL(text); err != nil || fmt.Sprint(a.Servers, " ", a.Stream) != expected {
			t.Errorf("%q gives %v %q, %v", text, a.Servers, a.Stream, err)
		}
	}
	for _, text := range []string{
		"hunter:1", "nats://", "nats://u:hunter@h/S", "nats://hunter@h",
		"nats://h:hunter/S", "nats://h?t=hunter", "nats://h/hunter.>", "nats://h/hunter/b",
	} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzMessage(f *testing.F) {
	for _, body := range []Body{Record, JSON} {
		messages, _ := Encode(nil, tracetest.Loads(1, 1, tracetest.GTT23Length), body)
		f.Add("1", string(body), messages[0].Data)
	}
	f.Add("2", "record", []byte{1})
	f.Add("1", "json", []byte(" "))
	f.Fuzz(func(t *testing.T, version, body string, data []byte) {
		got, err := Decode(nats.Header{VersionHeader: {version}, BodyHeader: {body}}, data)
		if err == nil && (version != Version || got.Check() != nil) {
			t.Errorf("accepted %+v", got)
		}
	})
}
