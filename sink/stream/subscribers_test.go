package stream_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink/stream"
)

// startServerWithTraces publishes three traces, and returns the server and what a subscriber should print.
func startServerWithTraces(t *testing.T, body stream.Body) (url, expected string) {
	url, loads := streamtest.Start(t, streamtest.Current).URL, tracetest.Loads(1, 3, tracetest.PageLength)
	stream.Must(t, stream.PublishAll(t.Context(), stream.Address{Servers: []string{url}, Stream: "ENTRY"}, "s", body, loads))
	for _, load := range loads {
		expected += fmt.Sprintln(load.Label, len(load.Cells))
	}
	return url, expected
}

func assertOutput(t *testing.T, r io.Reader, expected string) {
	got := make([]byte, len(expected))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != expected {
		t.Errorf("got %q, %v; expected %q", got, err, expected)
	}
}

func TestTheGoSubscribers(t *testing.T) {
	url, expected := startServerWithTraces(t, stream.Record)
	t.Setenv("NATS_URL", url)
	r, w, err := os.Pipe()
	stream.Must(t, err)
	defer r.Close()
	stdout := os.Stdout
	os.Stdout = w
	Example()
	ExampleReader_Finish()
	ExampleReader_Finish() // prints nothing
	os.Stdout = stdout
	stream.Must(t, w.Close())
	if got, err := io.ReadAll(r); err != nil || string(got) != expected+expected {
		t.Errorf("got %q, %v; expected %q twice", got, err, expected)
	}
}

func TestTheManualsJavaScriptSubscriber(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("../../bin/node_modules/nats"); err != nil {
		t.Skip("the nats package of npm is missing; `make test` fetches it")
	}
	manual, err := os.ReadFile("../../docs/nats.md")
	stream.Must(t, err)
	_, program, _ := strings.Cut(string(manual), "```js\n")
	program, _, _ = strings.Cut(program, "```")
	url, expected := startServerWithTraces(t, stream.JSON)
	node := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", program)
	node.Dir, node.Env, node.Stderr = "../../bin", append(os.Environ(), "NATS_URL="+url), os.Stderr
	out, err := node.StdoutPipe()
	stream.Must(t, err)
	stream.Must(t, node.Start())
	t.Cleanup(func() { _ = node.Wait() })
	assertOutput(t, out, expected)
}
