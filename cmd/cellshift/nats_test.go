package main

import (
	"bytes"
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

var workerTraces = flag.Int("traces", 2000, "how many traces two workers share")

// TestNATSScripts runs testdata/nats, where $NATS is a server that requires the token hunter2.
func TestNATSScripts(t *testing.T) {
	t.Parallel()
	commands := map[string]func(*testscript.TestScript, bool, []string){"same": same}
	testscript.Run(t, testscript.Params{Dir: "testdata/nats", Cmds: commands, Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		env.Setenv("NATS", streamtest.Start(env.T().(testing.TB), streamtest.Current, "authorization { token: hunter2 }").URL)
		return store(filepath.Join(env.WorkDir, "exit"), tracetest.Loads(1, 40, tracetest.PageLength))
	}})
}

// A queue is a stream of exit traces, and the consumer that workers share.
type queue struct {
	t      *testing.T
	server *streamtest.Server
	js     jetstream.JetStream
	sent   int
}

func newQueue(t *testing.T, release streamtest.Release) *queue {
	q := &queue{t: t, server: streamtest.Start(t, release)}
	q.js = q.server.Client()
	q.add(0)
	// The only change from what a worker would create is a shorter wait for the dead.
	_, err := q.js.CreateConsumer(t.Context(), "EXIT", jetstream.ConsumerConfig{Durable: "w", AckWait: 2 * time.Second, MaxAckPending: -1})
	q.must(err)
	return q
}

func (q *queue) must(err error) {
	q.t.Helper()
	if err != nil {
		q.t.Fatal(err)
	}
}

func (q *queue) add(n int) {
	q.must(store(q.server.URL+"/EXIT", tracetest.Loads(uint64(q.sent), n, tracetest.GTT23Length)))
	q.sent += n
}

func (q *queue) waitForConsumer(what string, ready func(*jetstream.ConsumerInfo) bool) {
	q.t.Helper()
	streamtest.WaitUntil(q.t, what, func() bool {
		c, err := q.js.Consumer(q.t.Context(), "EXIT", "w")
		return err == nil && ready(c.CachedInfo())
	})
}

func isDrained(c *jetstream.ConsumerInfo) bool { return c.NumPending == 0 && c.NumAckPending == 0 }

type worker struct {
	*exec.Cmd
	q      *queue
	stderr bytes.Buffer
}

func (q *queue) move(out string, flags ...string) *worker {
	w := &worker{Cmd: exec.CommandContext(q.t.Context(), "cellshift", append([]string{"move", q.server.URL + "/EXIT", out}, flags...)...),
		q: q}
	w.Env, w.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), &w.stderr
	q.must(w.Start())
	return w
}

// end sends the signal, if any, and expects success unless it kills.
func (w *worker) end(signal os.Signal) {
	w.q.t.Helper()
	if signal != nil {
		w.q.must(w.Process.Signal(signal))
	}
	if err := w.Wait(); err != nil && signal != os.Kill {
		w.q.t.Fatalf("%v: %s", err, &w.stderr)
	}
}

func (q *queue) read(name string) []trace.Trace {
	traces, err := pipeline.ReadAll(name, pipeline.ReadOptions{})
	q.must(err)
	slices.SortFunc(traces, func(a, b trace.Trace) int { return cmp.Compare(a.ID, b.ID) })
	return traces
}

// assertMoved compares got with what one undisturbed move makes of the stream.
func (q *queue) assertMoved(got []trace.Trace) {
	q.t.Helper()
	alone := filepath.Join(q.t.TempDir(), "alone")
	q.move(alone).end(nil)
	if len(got) < q.sent/2 {
		q.t.Fatalf("%d traces gave only %d", q.sent, len(got))
	}
	tracetest.Equal(q.t, got, q.read(alone))
	q.t.Logf("%d traces in, %d out", q.sent, len(got))
}

func TestTwoWorkersOfWhichOneIsKilled(t *testing.T) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		t.Run(string(release), func(t *testing.T) {
			q := newQueue(t, release)
			entry := q.server.URL + "/ENTRY"
			victim, survivor := q.move(entry, "--durable", "w", "--follow"), q.move(entry, "--durable", "w", "--follow")
			q.waitForConsumer("both to pull", func(c *jetstream.ConsumerInfo) bool { return c.NumWaiting >= 2 })
			q.add(*workerTraces / 4)
			q.server.Restart()
			q.add(*workerTraces / 4)
			q.waitForConsumer("the first half", isDrained)
			q.add(*workerTraces / 4)
			victim.end(os.Kill)
			q.add(*workerTraces / 4)
			q.waitForConsumer("the rest", isDrained)
			survivor.end(os.Interrupt)
			q.assertMoved(q.read(entry))
		})
	}
}

func TestAWorkerAcknowledgesAFileOnlyOnceItIsComplete(t *testing.T) {
	t.Parallel()
	q, out := newQueue(t, streamtest.Current), filepath.Join(t.TempDir(), "out.cells.zst")
	q.add(200)
	acks, err := q.js.Conn().SubscribeSync("$JS.ACK.>")
	q.must(err)
	w := q.move(out, "--durable", "w", "--follow")
	q.waitForConsumer("the traces to be taken", func(c *jetstream.ConsumerInfo) bool { return c.NumPending == 0 })
	// The first report of progress comes after several chances to acknowledge.
	streamtest.WaitUntil(t, "the worker to say that it is alive", func() bool {
		m, err := acks.NextMsg(time.Second)
		return err == nil && string(m.Data) == "+WPI"
	})
	w.end(os.Kill)
	q.waitForConsumer("none to be acknowledged", func(c *jetstream.ConsumerInfo) bool { return c.NumAckPending == 200 })
	q.move(out, "--durable", "w").end(nil)
	q.waitForConsumer("all to be acknowledged", isDrained)
	q.assertMoved(q.read(out))
}

func TestAKilledWorkersDirectoryHoldsAllThatItAcknowledged(t *testing.T) {
	t.Parallel()
	q, out := newQueue(t, streamtest.Debian), filepath.Join(t.TempDir(), "out")
	for _, signal := range []os.Signal{os.Kill, os.Interrupt} {
		w := q.move(out, "--durable", "w", "--follow")
		q.add(200)
		q.waitForConsumer("the traces to be acknowledged", isDrained)
		w.end(signal)
		q.assertMoved(slices.CompactFunc(q.read(out), func(a, b trace.Trace) bool { return a.ID == b.ID }))
	}
}

func TestCtrlCEndsAFollowerAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	q, dir := newQueue(t, streamtest.Current), t.TempDir()
	w := q.move(dir+"/out.jsonl", "--follow")
	q.add(50)
	whole := filepath.Join(t.TempDir(), "whole.jsonl")
	q.move(whole).end(nil)
	stamped, err := os.ReadFile(whole)
	q.must(err)
	expected := unstamped(string(stamped))
	streamtest.WaitUntil(t, "the traces to be written", func() bool {
		partial, _ := filepath.Glob(dir + "/.*")
		got, _ := os.ReadFile(strings.Join(partial, ""))
		return len(got) == len(expected)
	})
	q.server.Kill()
	w.end(os.Interrupt)
	got, _ := os.ReadFile(dir + "/out.jsonl")
	if unstamped(string(got)) != expected || !strings.Contains(w.stderr.String(), "read 50 traces") {
		t.Errorf("kept %d of %d bytes: %s", len(got), len(expected), &w.stderr)
	}
}
