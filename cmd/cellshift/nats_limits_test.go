package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// onEachServer runs a test with an empty queue, which has no consumer yet, on each release.
func onEachServer(t *testing.T, test func(*testing.T, *queue), config ...string) {
	streamtest.OnEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		test(t, &queue{t: t, server: server, js: server.Client()})
	}, config...)
}

func (q *queue) getURL(stream string) string { return q.server.URL + "/" + stream }

func (q *queue) createConsumer(config jetstream.ConsumerConfig) {
	q.t.Helper()
	_, err := q.js.CreateConsumer(q.t.Context(), "EXIT", config)
	q.must(err)
}

func (q *queue) getStream(name string) jetstream.Stream {
	q.t.Helper()
	s, err := q.js.Stream(q.t.Context(), name)
	q.must(err)
	return s
}

// start runs cellshift, and kills it if it hangs.
func (q *queue) start(stdout io.Writer, args ...string) *worker {
	ctx, cancel := context.WithTimeout(q.t.Context(), 2*time.Minute)
	q.t.Cleanup(cancel)
	w := &worker{Cmd: exec.CommandContext(ctx, "cellshift", args...), q: q}
	w.Env, w.Stdout, w.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), stdout, &w.stderr
	q.must(w.Start())
	return w
}

// assertExit waits for the status, and expects each of the phrases on stderr.
func (w *worker) assertExit(status int, phrases ...string) {
	w.q.t.Helper()
	_ = w.Wait()
	for _, phrase := range phrases {
		if w.ProcessState.ExitCode() != status || !strings.Contains(w.stderr.String(), phrase) {
			w.q.t.Errorf("%v: expected status %d and %q, got %v: %s", w.Args[1:], status, phrase, w.ProcessState, &w.stderr)
		}
	}
}

func (q *queue) convert(out string, flags ...string) *worker {
	return q.start(nil, append([]string{"convert", q.getURL("EXIT"), out}, flags...)...)
}

func TestReadersKeepWithinTheServersLimits(t *testing.T) {
	onEachServer(t, func(_ *testing.T, q *queue) {
		q.server.Limit("max_request_batch: 3, max_ack_pending: 2")
		q.add(5)
		q.convert("-").assertExit(0, "wrote 5 traces")
		q.convert("-", "--durable", "w").assertExit(0, "wrote 5 traces")
	})
}

func TestWorkersKeepWithinAConsumersLimits(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(50)
		for name, config := range map[string]jetstream.ConsumerConfig{
			"max_batch":       {MaxRequestBatch: 2},
			"max_bytes":       {MaxRequestMaxBytes: 30_000},
			"max_bytes_tiny":  {MaxRequestMaxBytes: 10},
			"max_expires":     {MaxRequestExpires: 20 * time.Millisecond},
			"max_waiting":     {MaxWaiting: 1},
			"max_ack_pending": {MaxAckPending: 1},
			"ack_wait":        {AckWait: 300 * time.Millisecond},
			"filter":          {FilterSubject: "cellshift.EXIT"},
		} {
			config.Durable = name
			q.createConsumer(config)
			q.convert(q.getURL(name), "--durable", name).assertExit(0, "wrote 50 traces")
			left := q.getConsumerInfo(name)
			if stored := streamtest.Info(q.js, name).State.Msgs; stored != 50 || !isDrained(left) {
				t.Errorf("%s: %d traces stored, and the consumer is at %+v", name, stored, left)
			}
		}
	})
}

func (q *queue) getConsumerInfo(consumer string) *jetstream.ConsumerInfo {
	q.t.Helper()
	c, err := q.js.Consumer(q.t.Context(), "EXIT", consumer)
	q.must(err)
	return c.CachedInfo()
}

func TestAConsumerThatCannotServeIsNamed(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		_, err := q.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EXIT", Subjects: []string{"mine.*"}})
		q.must(err)
		q.add(5)
		for setting, config := range map[string]jetstream.ConsumerConfig{
			"max_deliver":    {MaxDeliver: 3},
			"headers_only":   {HeadersOnly: true},
			"filter_subject": {FilterSubject: "mine.other"},
			"explicit acks":  {AckPolicy: jetstream.AckAllPolicy},
		} {
			config.Durable = fmt.Sprint("w", len(setting))
			q.createConsumer(config)
			q.convert("-", "--durable", config.Durable).assertExit(1, setting)
			if floor := q.getConsumerInfo(config.Durable).AckFloor.Consumer; floor != 0 {
				t.Errorf("%s: %d were acknowledged", setting, floor)
			}
		}

		q.createConsumer(jetstream.ConsumerConfig{Durable: "late", DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 4})
		q.convert("-", "--durable", "late").assertExit(0, "wrote 2 traces", "starting point leaves out")
	})
}

func TestAFileThatOutgrowsMaxAckPendingIsAnError(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		dir := t.TempDir()
		q.add(1000)
		q.createConsumer(jetstream.ConsumerConfig{Durable: "fits"})
		q.convert(dir+"/fits.cells.zst", "--durable", "fits").assertExit(0, "wrote 1000 traces")

		q.add(1)
		// Server 2.9 keeps one of the messages that a worker returns for all of ack_wait.
		q.createConsumer(jetstream.ConsumerConfig{Durable: "w", AckWait: 5 * time.Second})
		q.convert(dir+"/out.cells.zst", "--durable", "w").assertExit(1, "only 1000 traces", "max_ack_pending")
		if _, err := os.Stat(dir + "/out.cells.zst"); err == nil {
			t.Error("a file was left")
		}
		q.convert(dir+"/directory", "--durable", "w").assertExit(0, "wrote 1001 traces")
	})
}

func TestAWorkerPastMaxWaitingReportsIt(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(0)
		q.createConsumer(jetstream.ConsumerConfig{Durable: "w", MaxWaiting: 1})
		c, err := q.js.Consumer(t.Context(), "EXIT", "w")
		q.must(err)
		_, err = c.Fetch(1, jetstream.FetchMaxWait(time.Hour))
		q.must(err)
		q.waitForConsumer("another client to wait", func(c *jetstream.ConsumerInfo) bool { return c.NumWaiting == 1 })

		follower := exec.CommandContext(t.Context(), "cellshift", "convert", q.getURL("EXIT"), "-", "--durable", "w", "--follow")
		stderr, err := follower.StderrPipe()
		q.must(err)
		q.must(follower.Start())
		t.Cleanup(func() { _ = follower.Wait() })
		if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "max_waiting") {
			t.Errorf("got %q", line)
		}
		q.convert("-", "--durable", "w").assertExit(0, "read 0 traces")
	})
}

func TestResultsAreStoredAgainAfterAPurge(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.must(store(q.getURL("EXIT"), tracetest.Loads(1, 5, tracetest.PageLength)))
		q.sent = 5
		for _, remove := range []func(jetstream.Stream) error{
			func(s jetstream.Stream) error { return s.Purge(t.Context()) },
			func(s jetstream.Stream) error { return s.Purge(t.Context()) },
			func(s jetstream.Stream) error { return s.DeleteMsg(t.Context(), s.CachedInfo().State.LastSeq-1) },
			func(jetstream.Stream) error { return nil },
			func(jetstream.Stream) error { return nil },
		} {
			q.move(q.getURL("ENTRY"), "--durable", "w").assertExit(0, "wrote 5 traces")
			if n := q.getStream("ENTRY").CachedInfo().State.Msgs; n != 5 {
				t.Fatalf("ENTRY holds %d", n)
			}
			q.must(remove(q.getStream("ENTRY")))
			q.must(q.js.DeleteConsumer(t.Context(), "EXIT", "w"))
		}
		q.assertMoved(q.read(q.getURL("ENTRY")))
	})
}

func TestAWorkerAcknowledgesNothingThatAChangedStreamDropped(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(5)
		// Server 2.9 keeps one of the messages that a worker hands back for all of ack_wait.
		q.createConsumer(jetstream.ConsumerConfig{Durable: "w", AckWait: 2 * time.Second})
		w := q.convert(q.getURL("OUT"), "--durable", "w", "--follow")
		q.waitForConsumer("the first five", func(c *jetstream.ConsumerInfo) bool { return c.AckFloor.Stream == 5 })
		config := q.getStream("OUT").CachedInfo().Config
		config.Discard, config.MaxMsgs = jetstream.DiscardOld, 10
		_, err := q.js.UpdateStream(t.Context(), config)
		q.must(err)
		q.add(100)
		w.assertExit(1, "discard policy")
		q.convert("-", "--durable", "w").assertExit(0, "wrote 100 traces")
	})
}

func TestAWorkerStopsWhenItsConsumerIsDeleted(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(5)
		w := q.convert("-", "--durable", "w", "--follow")
		q.waitForConsumer("the traces", func(c *jetstream.ConsumerInfo) bool { return c.AckFloor.Stream == 5 })
		q.must(q.js.DeleteConsumer(t.Context(), "EXIT", "w"))
		w.assertExit(1, "the consumer w was deleted")
	})
}

func TestAWorkerThatMayNotAcknowledgeFails(t *testing.T) {
	const user = `authorization { users: [{user: u, password: p, permissions: {publish: {deny: "$JS.ACK.>"}}}] }` + "\nno_auth_user: u"
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(5)
		q.convert(t.TempDir()+"/out.jsonl", "--durable", "a").assertExit(1, "could not be acknowledged", "$JS.ACK")
		q.convert("-", "--durable", "b", "--follow").assertExit(1, "$JS.ACK")
	}, user)
}

func TestAStalledWorkerKeepsItsTraces(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(4000)
		q.createConsumer(jetstream.ConsumerConfig{Durable: "w", AckWait: 3 * time.Second, MaxAckPending: -1})
		pipe, unread, err := os.Pipe()
		q.must(err)
		defer pipe.Close()
		args := []string{"convert", q.getURL("EXIT"), "-", "--durable", "w"}
		stalled := q.start(unread, args...)
		q.must(unread.Close())
		q.waitForConsumer("the first worker to take some", func(c *jetstream.ConsumerInfo) bool { return c.NumAckPending > 0 })

		// The second stays for longer than ack_wait, in case the first has died.
		var lines bytes.Buffer
		q.start(&lines, args...).assertExit(0, "left to the other workers")
		_, err = lines.ReadFrom(pipe)
		q.must(err)
		stalled.assertExit(0, "wrote")
		if n := bytes.Count(lines.Bytes(), []byte("\n")); n != 4000 || !isDrained(q.getConsumerInfo("w")) {
			t.Errorf("%d traces were written of 4000, and the consumer is at %+v", n, q.getConsumerInfo("w"))
		}
	})
}

func TestAnAccountThatRequiresMaxBytes(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		dir := t.TempDir()
		in, config := filepath.Join(dir, "in"), filepath.Join(dir, "replay.toml")
		q.must(store(in, tracetest.Loads(1, 5, tracetest.PageLength)))
		q.start(nil, "convert", in, q.getURL("S")).assertExit(1, "--nats-max-bytes")
		q.start(nil, "convert", in, q.getURL("S"), "--nats-max-bytes", "1GiB").assertExit(1, "ask for less")
		q.start(nil, "convert", in, q.getURL("S"), "--nats-max-bytes", "1MiB").assertExit(0, "wrote 5 traces")

		text := fmt.Sprintf("[shards]\nexit_dir = '%s/exit'\nentry_dir = '%[1]s/entry'\n[nats]\nurl = '%s'\n", dir, q.server.URL)
		q.must(os.WriteFile(config, []byte(text), 0o600))
		q.start(nil, "replay", in, "--config", config).assertExit(1, "max_bytes under [nats]")
		q.must(os.WriteFile(config, []byte(text+"max_bytes = '2MiB'\n"), 0o600))
		q.start(nil, "replay", in, "--config", config).assertExit(0, "published 10 messages")
		if size := q.getStream("ENTRY").CachedInfo().Config.MaxBytes; size != 2<<20 {
			t.Errorf("ENTRY may hold %d bytes", size)
		}

		q.start(nil, "convert", in, q.getURL("FOURTH"), "--nats-max-bytes", "1MiB").assertExit(1, "max_streams")
		for range 2 {
			q.convert("-").assertExit(0, "wrote 5 traces")
		}
		q.createConsumer(jetstream.ConsumerConfig{Durable: "w"})
		q.convert("-").assertExit(1, "maximum consumers")
	}, streamtest.Account("max_bytes_required: true, max_file: 100MB, max_streams: 3, max_consumers: 1"))
}

func TestWorkersKeepTheRelaysName(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		loads := tracetest.Loads(1, 1, tracetest.PageLength)
		loads[0].Relay = "north"
		q.must(store(q.getURL("EXIT"), loads))
		q.move(q.getURL("ENTRY"), "--durable", "w").assertExit(0, "wrote 1 trace")
		m, err := q.getStream("ENTRY").GetMsg(t.Context(), 1)
		q.must(err)
		if got := q.read(q.getURL("ENTRY"))[0].Relay; got != "north" || m.Header.Get("Cellshift-Relay") != "north" {
			t.Errorf("got the relay %q, and the headers %v", got, m.Header)
		}
	})
}

// timeout(1) signals a command, and then its process group.
func TestAFollowerTakesSignalsThatComeTogetherForOne(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(5)
		out := filepath.Join(t.TempDir(), "out.jsonl")
		w := q.convert(out, "--durable", "w", "--follow")
		q.waitForConsumer("the traces to be taken", func(c *jetstream.ConsumerInfo) bool { return c.NumAckPending == 5 })
		// A frozen server keeps the command from ending between the signals.
		q.server.Freeze()
		for range 1000 {
			q.must(w.Process.Signal(syscall.SIGTERM))
		}
		q.server.Signal(syscall.SIGCONT)
		w.assertExit(0, "wrote")
		q.convert("-", "--durable", "w").assertExit(0, fmt.Sprintf("read %d trace", 5-len(q.read(out))))
	})
}
