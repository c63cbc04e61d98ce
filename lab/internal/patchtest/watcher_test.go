package patchtest

import (
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// A recording is what a controller heard of one circuit.
type recording struct {
	torctl.Closing
	cells []trace.Cell
	gap   bool

	packed []byte
	count  uint64
}

// relays counts the cells with this direction and relay command.
func (r *recording) relays(dir int8, command uint8) (n int) {
	for _, c := range r.cells {
		if c.Dir == dir && c.Relay == command {
			n++
		}
	}
	return n
}

// A watcher is a controller that reads only when told to. It fails the test on
// any line that breaks the protocol.
type watcher struct {
	tb     testing.TB
	node   *torlab.Node
	conn   *textproto.Conn
	text   strings.Builder // every event so far
	open   map[uint64]*recording
	closed []*recording
	pairs  map[string]string // the guard's key by the exit's
	drops  torctl.Drops
}

func watch(tb testing.TB, node *torlab.Node) *watcher {
	tb.Helper()
	conn, err := node.Control(tb.Context())
	check(tb, err)
	_, err = torlab.Request(conn, "SETEVENTS CELLTRACE")
	check(tb, err)
	return &watcher{tb: tb, node: node, conn: conn, open: map[uint64]*recording{}, pairs: map[string]string{}}
}

// sync reads all that tor has sent so far: a reply queues behind every event.
func (w *watcher) sync() {
	w.tb.Helper()
	check(w.tb, w.conn.PrintfLine("GETINFO celltrace/dropped"))
	for {
		line, err := w.conn.ReadLine()
		check(w.tb, err)
		if line == "250 OK" {
			return
		}
		var e torctl.Event
		e.Parse([]byte(line))
		if e.Kind == torctl.Status {
			w.drops = e.Drops
			continue
		}
		w.text.WriteString(line + "\r\n")
		if len(line)+2 > torctl.MaxLine || !w.take(&e) {
			w.tb.Fatalf("%s breaks the protocol with %q", w.node.Name, line)
		}
	}
}

func (w *watcher) take(e *torctl.Event) bool {
	r := w.open[e.Circuit]
	switch {
	case e.Kind == torctl.Pair:
		w.pairs[e.ExitKey] = e.GuardKey
	case e.Kind == torctl.Open && r == nil:
		w.open[e.Circuit] = &recording{}
	case e.Kind == torctl.Cells && r != nil && e.First == r.count:
		r.packed = append(r.packed, e.Packed...)
		r.count += e.Count
	case e.Kind == torctl.Close && r != nil:
		r.Closing, r.cells, r.gap = e.Closing, torctl.AppendCells(nil, r.packed), e.Count != r.count
		w.closed = append(w.closed, r)
		delete(w.open, e.Circuit)
	default:
		return false
	}
	return true
}

// finish closes the client's circuits, and returns the traces that have ended
// since it was last called, once none is open.
func (w *watcher) finish(client *torlab.Node) []*recording {
	w.tb.Helper()
	ctx := bounded(w.tb)
	check(w.tb, client.CloseCircuits(ctx))
	polls := 0
	check(w.tb, w.node.Await(ctx, "every trace to close", func() bool {
		// tor can leave a DESTROY queued until another cell takes the same link.
		polls++
		if polls%10 == 0 {
			resolve(w.tb, client, "nudge", "site.test")
			check(w.tb, client.CloseCircuits(ctx))
		}
		w.sync()
		return len(w.open) == 0
	}))
	closed := w.closed
	w.closed = nil
	return closed
}

// one is finish where exactly one whole trace is due.
func (w *watcher) one(client *torlab.Node) *recording {
	w.tb.Helper()
	closed := w.finish(client)
	if len(closed) != 1 || slices.ContainsFunc(closed, hasGap) {
		w.tb.Fatalf("expected one whole trace from %s, got:\n%s", w.node.Name, &w.text)
	}
	return closed[0]
}

func hasGap(r *recording) bool { return r.gap }

// checkSilent fails if tor has sent, or has counted as unsent, anything at all.
func (w *watcher) checkSilent() {
	w.tb.Helper()
	w.sync()
	if w.text.Len() > 0 || w.drops != (torctl.Drops{}) {
		w.tb.Errorf("%s dropped %+v and sent:\n%s", w.node.Name, w.drops, &w.text)
	}
}
