package patchtest

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// The exit's replies, as docs/protocol.md lists them.
const (
	replyPlain              = "DONE"
	replyRefused            = "NOTDIRECTORY"
	replyNoListener         = "TIMEOUT"
	replyRecording          = "SUCCEEDED"
	replyCommitted          = "CONNRESET"
	replyCommittedTruncated = "CONNECTREFUSED"
)

var streamReply = regexp.MustCompile(`^650 STREAM \d+ (?:(SUCCEEDED) |FAILED .* REMOTE_REASON=(\w+))`)

// expectReply requests a marker host on the circuit that isolation stands for, and checks the client's event for the reply.
func expectReply(t *testing.T, client *torlab.Node, isolation, host, expected string) {
	t.Helper()
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	events, err := client.Control(ctx)
	check(t, err)
	_, err = torlab.Request(events, "SETEVENTS STREAM")
	check(t, err)
	stream, err := torlab.Dialer{Client: client, Isolation: isolation, Optimistic: true}.DialContext(ctx, "tcp", host+":443")
	check(t, err)
	t.Cleanup(func() { _ = stream.Close() })
	for {
		line, err := events.ReadLine()
		check(t, err)
		match := streamReply.FindStringSubmatch(line)
		if match == nil || !strings.Contains(line, torctl.MarkerDomain) {
			continue
		}
		if reply := match[1] + match[2]; reply != expected {
			t.Errorf("%s, on the circuit %q: got the reply %s, expected %s", host, isolation, reply, expected)
		}
		return
	}
}

func formatLoadMarker(t *testing.T, label, token string) string {
	t.Helper()
	host, err := torctl.LoadMarkerHost(label, token)
	check(t, err)
	return host
}

// checkRepliesWithoutToken checks the replies that every mode gives to a client whose token it doesn't accept.
func checkRepliesWithoutToken(t *testing.T, client *torlab.Node, token string) {
	t.Helper()
	expectReply(t, client, "probe", torctl.ProbeHost, replyRefused)
	expectReply(t, client, "only a commit", torctl.CommitHost, replyRefused)
	expectReply(t, client, "plain", marker(t, "a", token), replyPlain)
	expectReply(t, client, "refused", formatLoadMarker(t, "a", token), replyRefused)
	load(t, client, "refused", 1000)
	expectReply(t, client, "refused", torctl.CommitHost, replyRefused)
}

func testLoadMarkers(t *testing.T, exit, client *torlab.Node) {
	host := formatLoadMarker(t, "Site 1", token)
	w := watch(t, exit)
	w.sync()
	dropsBefore := w.drops
	checkRepliesWithoutToken(t, client, wrongToken)
	expectReply(t, client, "refused", host, replyRefused) // a circuit has one guess
	if closed := w.finish(client); len(closed) > 0 || w.drops != dropsBefore {
		t.Errorf("without the token, tor dropped %+v and sent:\n%s", w.drops, &w.text)
	}

	// The commit ends the trace while its circuit is still open.
	expectReply(t, client, "good", host, replyRecording)
	load(t, client, "good", 10_000)
	expectReply(t, client, "good", torctl.CommitHost, replyCommitted)
	expectReply(t, client, "good", torctl.CommitHost, replyRefused)
	w.sync()
	if len(w.open) > 0 {
		t.Error("a committed trace is still open")
	}
	r := w.one(client)
	endsWithDestroy := r.cells[len(r.cells)-1].Cmd == trace.CmdDestroy
	streamCells := []int{r.relays(trace.ToServer, trace.RelayBegin), r.relays(trace.ToClient, trace.RelayConnected)}
	if r.Label != "Site 1" || r.LoadFailed || r.Truncated || !endsWithDestroy || !slices.Equal(streamCells, []int{1, 1}) {
		t.Errorf("a committed load closed with %+v, and has the cells %+v", r.Closing, r.cells)
	}

	// A trace that is truncated waits for its outcome too.
	for _, isCommitted := range []bool{true, false} {
		expectReply(t, client, "long", host, replyRecording)
		load(t, client, "long", 3_000_000)
		if isCommitted {
			expectReply(t, client, "long", torctl.CommitHost, replyCommittedTruncated)
		}
		if r := w.one(client); r.LoadFailed == isCommitted || !r.Truncated || len(r.cells) != 5000 {
			t.Errorf("committed %t: closed with %+v after %d cells", isCommitted, r.Closing, len(r.cells))
		}
	}

	// A controller that attaches in mid-load has none of it.
	expectReply(t, client, "orphan", host, replyRecording)
	_, err := torlab.Request(w.conn, "SETEVENTS")
	check(t, err)
	expectReply(t, client, "unheard", host, replyNoListener)
	expectReply(t, client, "wrong and unheard", formatLoadMarker(t, "a", wrongToken), replyRefused)
	late := watch(t, exit)
	expectReply(t, client, "orphan", torctl.CommitHost, replyNoListener)
	if closed := late.finish(client); len(closed) > 0 {
		t.Errorf("the late controller got:\n%s", &late.text)
	}
}
