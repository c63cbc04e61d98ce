package torctl

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

func FuzzClientEvent(f *testing.F) {
	for line, expected := range map[string]ClientEvent{
		"650 STREAM 7 DETACHED 3 a.test:80 REASON=END REMOTE_REASON=RESOURCELIMIT SOCKS_USERNAME=\"u\" SOCKS_PASSWORD=\"x\"\r\n": {
			ID: "7", Status: "DETACHED", CircuitID: "3", Target: "a.test:80", User: "u", RemoteReason: "RESOURCELIMIT",
		},
		"650 STREAM 8 NEW 0 a.test:80 SOCKS_USERNAME=\"a REMOTE_REASON=MISC\"\r\n": {
			ID: "8", Status: "NEW", CircuitID: "0", Target: "a.test:80", User: "a REMOTE_REASON=MISC",
		},
		"650 CIRC 3 CLOSED $AA~a REASON=FINISHED\r\n": {Circuit: true, ID: "3", Status: "CLOSED"},
		"552 Unknown stream \"7\"\r\n":                {},
	} {
		if got, _ := parseClientEvent(line); got != expected {
			f.Errorf("%q: got %+v", line, got)
		}
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		event, ok := parseClientEvent(line)
		if ok && (event.ID == "" || strings.ContainsAny(event.ID+event.CircuitID, " \r\n")) {
			t.Errorf("the id %q would break a command", event.ID)
		}
	})
}

func TestSteerStreamsRepeatsRefusedEvent(t *testing.T) {
	client, tor := net.Pipe()
	defer tor.Close()
	go func() { _, _ = io.Copy(io.Discard, tor) }()
	go func() {
		_, _ = io.WriteString(tor, "650 STREAM 1 CONTROLLER_WAIT 0 a.test:80\r\n650 STREAM 2 CONTROLLER_WAIT 0 b.test:80\r\n"+
			"250 OK\r\n552 Unknown circuit \"9\"\r\n552 Unknown stream \"2\"\r\n650 STREAM 3 NEW 0 c.test:80\r\n")
	}()
	var seen []string
	_ = newConn(client, time.Minute).SteerStreams(func(event ClientEvent) string { // it ends with the pipe
		seen = append(seen, event.ID+" "+event.Status)
		if event.ID == "3" {
			_ = client.Close()
		}
		return "COMMAND " + event.ID
	})
	expected := []string{"1 CONTROLLER_WAIT", "2 CONTROLLER_WAIT", "2 " + CommandRefused, "3 NEW"}
	if !slices.Equal(seen, expected) {
		t.Errorf("got the events %q, expected %q", seen, expected)
	}
}
