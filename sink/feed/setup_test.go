package feed

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func checkError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("expected an error with %q, got %v", part, err)
		}
	}
}

func getAddress(s *streamtest.Server, name string) stream.Address {
	return stream.Address{Servers: []string{s.URL}, Stream: name}
}

func createStream(t *testing.T, js jetstream.JetStream, name string, change func(*jetstream.StreamConfig)) jetstream.Stream {
	t.Helper()
	settings := jetstream.StreamConfig{Name: name, Subjects: []string{"cellshift." + name}, Discard: jetstream.DiscardNew}
	change(&settings)
	s, err := js.CreateOrUpdateStream(t.Context(), settings)
	must(t, err)
	return s
}

func keepTen(c *jetstream.StreamConfig) { c.Discard, c.MaxMsgs = jetstream.DiscardOld, 10 }

func readStream(t *testing.T, from stream.Address) []trace.Trace {
	t.Helper()
	r, err := stream.NewReader(t.Context(), from, stream.ReadOptions{})
	must(t, err)
	defer r.Close()
	traces, err := trace.ReadAll(r)
	must(t, err)
	return traces
}

func checkStream(t *testing.T, from stream.Address, expected []trace.Trace) {
	t.Helper()
	if got := readStream(t, from); !reflect.DeepEqual(got, expected) {
		t.Fatalf("%s gives %d traces, which are not the %d that were written", from, len(got), len(expected))
	}
}

func checkStreamInAnyOrder(t *testing.T, from stream.Address, expected []trace.Trace) {
	t.Helper()
	sortByID := func(traces []trace.Trace) []trace.Trace {
		return slices.SortedFunc(slices.Values(traces), func(a, b trace.Trace) int { return strings.Compare(a.ID, b.ID) })
	}
	if got := readStream(t, from); !reflect.DeepEqual(sortByID(got), sortByID(expected)) {
		t.Fatalf("%s gives %d traces, which are not the %d that were written", from, len(got), len(expected))
	}
}
