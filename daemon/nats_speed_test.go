package daemon

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

// BenchmarkTargetNATSLatency times each circuit from when tor is due to report
// it until a subscriber has decoded its shifted trace.
func BenchmarkTargetNATSLatency(b *testing.B) {
	const count, gap = 10_000, time.Millisecond
	server, tor := streamtest.Start(b, streamtest.Current), torctltest.Start(b, torctltest.Options{})
	cfg, loads := testConfig(b, tor.Address), tracetest.Loads(1, 500, tracetest.PageLength)
	cfg.NATS.URL = server.URL
	events := make([][]byte, count)
	for i := range events {
		load := loads[i%len(loads)]
		load.Label = strconv.Itoa(i)
		events[i] = torctltest.Events(load)
	}
	p := launch(b, cfg)
	session := tor.Subscriber()
	p.logged.waitForText(b, "publishing to NATS", 2)
	in, err := pipeline.Open(server.URL+"/ENTRY", pipeline.ReadOptions{Stream: pipeline.StreamOptions{Follow: true}})
	must(b, err)
	defer in.Close()

	began := time.Now().Add(200 * time.Millisecond)
	go func() {
		for i := range events {
			time.Sleep(time.Duration(i)*gap - time.Since(began))
			_, _ = session.Write(events[i])
		}
	}()
	var delays []float64
	for t, err := range trace.All(in) {
		must(b, err)
		i, _ := strconv.Atoi(t.Label)
		if delays = append(delays, (time.Since(began)-time.Duration(i)*gap).Seconds()*1000); len(delays) == count {
			break
		}
	}
	p.terminate()
	slices.Sort(delays)
	speed.Report(b, speed.Row{
		Work:  "Circuit close to NATS subscriber, p99 at 1,000 traces/s",
		Ours:  fmt.Sprintf("median %.1f ms, most %.1f ms", delays[count/2], delays[count-1]),
		Score: delays[count*99/100], Unit: " ms", Must: 50, Aim: 10, AtMost: true,
	})
}

// BenchmarkTargetNATSReplay compares, by the clock, the whole of `replay` with
// a publisher that has the same messages ready in memory.
func BenchmarkTargetNATSReplay(b *testing.B) {
	benchmarkReplay(b, "GTT23's lengths", 50_000, tracetest.GTT23Length, 80, 0)
	// Shifting and storing these costs more than publishing them, so it takes cores that the server isn't using.
	benchmarkReplay(b, "whole page loads", 20_000, tracetest.PageLength, 0, 80)
}

func benchmarkReplay(b *testing.B, kind string, count int, length func(*rand.Rand) int, least, aim float64) {
	server, dir := streamtest.Start(b, streamtest.Current), b.TempDir()
	defer server.Kill()
	js, input, config := server.Client(), filepath.Join(dir, "in"), filepath.Join(dir, "config.toml")
	defer js.Conn().Close()
	out, err := pipeline.Create(input, pipeline.WriteOptions{})
	must(b, err)
	for seed := range count / 1000 {
		must(b, trace.Write(out, tracetest.Loads(uint64(seed), 1000, length)))
	}
	must(b, out.Close())

	var messages []*nats.Msg
	ours, bare := math.Inf(1), math.Inf(1)
	for program, round := binary(b), 0; round < 3; round++ {
		cfg := testConfig(b, "/absent")
		cfg.NATS.URL = server.URL
		text, _ := toml.Marshal(cfg)
		must(b, os.WriteFile(config, text, 0o600))
		began := time.Now()
		speed.Run(b, program, "replay", input, "--config", config)
		ours = min(ours, time.Since(began).Seconds())
		if messages == nil {
			messages = slices.Concat(download(b, js, "EXIT"), download(b, js, "ENTRY"))
		}
		renew(b, js)

		began = time.Now()
		for _, m := range messages {
			_, err = js.PublishMsgAsync(&nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data}, jetstream.WithStallWait(time.Minute))
			must(b, err)
		}
		<-js.PublishAsyncComplete()
		bare = min(bare, time.Since(began).Seconds())
		if got := streamtest.Info(js, "EXIT").State.Msgs + streamtest.Info(js, "ENTRY").State.Msgs; got != uint64(len(messages)) {
			b.Fatalf("the bare publisher stored %d of %d", got, len(messages))
		}
		renew(b, js)
	}
	speed.Report(b, speed.Row{
		Work: "`replay` to NATS, " + kind, Ours: fmt.Sprintf("%.0f messages/s", float64(len(messages))/ours),
		Baseline: fmt.Sprintf("a bare nats.go publisher, %.0f messages/s", float64(len(messages))/bare),
		Score:    100 * bare / ours, Unit: "%", Must: least, Aim: aim,
	})
}

func download(b *testing.B, js jetstream.JetStream, name string) (messages []*nats.Msg) {
	c, err := js.OrderedConsumer(b.Context(), name, jetstream.OrderedConsumerConfig{})
	must(b, err)
	pulls, err := c.Messages()
	must(b, err)
	defer pulls.Stop()
	for range streamtest.Info(js, name).State.Msgs {
		m, err := pulls.Next()
		must(b, err)
		if m.Headers().Get(stream.VersionHeader) == "" {
			b.Fatal("a message has lost its headers")
		}
		messages = append(messages, &nats.Msg{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()})
	}
	return messages
}

// renew replaces both streams with empty ones.
func renew(b *testing.B, js jetstream.JetStream) {
	for _, name := range []string{"EXIT", "ENTRY"} {
		config := streamtest.Info(js, name).Config
		must(b, js.DeleteStream(b.Context(), name))
		_, err := js.CreateStream(b.Context(), config)
		must(b, err)
	}
}
