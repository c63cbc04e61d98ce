package stream

import (
	"bytes"
	"os"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

// The files hold the headers and the body as the first release sent them.
func TestMessagesOfTheFirstReleaseAreRead(t *testing.T) {
	expected := []trace.Trace{{
		ID: "a1", Label: "two words", Position: trace.Exit, Day: 3, Port: 443, SendmeInc: 31,
		Cells: []trace.Cell{
			{Dir: trace.ToServer, Cmd: 10},
			{Time: 12_500, Dir: trace.ToClient, Cmd: 11},
			{Time: 250_000, Dir: trace.ToServer, Cmd: trace.CmdRelayEarly, Relay: trace.RelayBegin},
		},
	}}
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		js := server.Client()
		for _, name := range []string{"record", "json"} {
			wire, err := os.ReadFile("testdata/" + name + ".msg")
			must(t, err)
			end := bytes.Index(wire, []byte("\r\n\r\n")) + 4
			header, err := nats.DecodeHeadersMsg(wire[:end])
			must(t, err)
			_, err = js.CreateStream(t.Context(), newStreamConfig(name, Capacity{}))
			must(t, err)
			_, err = js.PublishMsg(t.Context(), &nats.Msg{Subject: "cellshift." + name, Header: header, Data: wire[end:]})
			must(t, err)
			assertTraces(t, getAddress(server, name), expected)
		}
	})
}

func TestAMessageNamesItsRelay(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		loads := tracetest.Loads(1, 3, tracetest.PageLength)
		loads[0].Relay, loads[2].Relay = "north-1", "a b\r\nX: y"
		must(t, publish(t.Context(), getAddress(server, "RECORD"), "s", Record, loads))
		must(t, publish(t.Context(), getAddress(server, "JSON"), "s", JSON, loads))

		for _, name := range []string{"RECORD", "JSON"} {
			assertTraces(t, getAddress(server, name), loads)
			s, err := server.Client().Stream(t.Context(), name)
			must(t, err)
			for i, expected := range []string{"north-1", "", "a%20b%0D%0AX%3A%20y"} {
				m, err := s.GetMsg(t.Context(), uint64(i+1))
				must(t, err)
				if _, present := m.Header[RelayHeader]; m.Header.Get(RelayHeader) != expected || present != (expected != "") {
					t.Errorf("%s: expected the relay %q, got %v", name, expected, m.Header)
				}
			}
		}
	})
}
