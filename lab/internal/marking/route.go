package marking

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"

	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/torctl"
)

// anyCircuit lets tor choose the circuit.
const anyCircuit = "0"

// A route is the streams of one SOCKS user name. A pinned route keeps them all on
// the circuit of the first. Left to itself, tor abandons a circuit as soon as one
// host fails to resolve or to answer, and the rest of the page would go unrecorded.
type route struct {
	client   *client
	user     string
	isPinned bool

	alive context.Context // ends when the pinned circuit or the client is lost
	fail  context.CancelCauseFunc

	open         context.Context // ends at close, and the SOCKS connections with it
	closeSockets context.CancelFunc

	// These are guarded by client.routesMu.
	circuit      string          // the pinned circuit; anyCircuit until a stream has been sent
	usedCircuits map[string]bool // those that have carried a stream
	attached     map[string]bool // the open streams that have been attached
	markerStream string          // the id of the latest marker's stream
	markerReply  chan string     // nil unless a reply is pending
}

// newRoute returns a route whose user name no circuit has carried. The caller must close it.
func (c *client) newRoute(isPinned bool) *route {
	r := &route{
		client: c, user: c.userPrefix + rand.Text(), isPinned: isPinned,
		circuit: anyCircuit, usedCircuits: map[string]bool{}, attached: map[string]bool{},
	}
	r.alive, r.fail = context.WithCancelCause(c.alive)
	r.open, r.closeSockets = context.WithCancel(context.Background())
	c.routesMu.Lock()
	defer c.routesMu.Unlock()
	c.routes[r.user] = r
	return r
}

func (r *route) getCircuitID() string {
	r.client.routesMu.Lock()
	defer r.client.routesMu.Unlock()
	return r.circuit
}

func (r *route) pinTo(circuitID string) {
	r.client.routesMu.Lock()
	defer r.client.routesMu.Unlock()
	r.circuit, r.usedCircuits[circuitID] = circuitID, true
}

// getCircuit returns the pinned circuit, or ErrSplit if that has closed.
func (r *route) getCircuit() (circuit, error) {
	id := r.getCircuitID()
	found, err := r.client.listCircuits(func(c circuit) bool { return c.id == id })
	if err != nil {
		return circuit{}, err
	}
	if len(found) == 0 {
		return circuit{}, ErrSplit
	}
	return found[0], nil
}

// sendRequest sends tor a SOCKS request, on a connection that closes with ctx.
func (r *route) sendRequest(ctx context.Context, request socks.Request) (net.Conn, error) {
	conn, err := r.client.dialSocks(ctx)
	if err != nil {
		return nil, err
	}
	request.Credentials = socks.Credentials{User: r.user, Password: "x"}
	if err := socks.Send(conn, request); err != nil {
		return nil, fmt.Errorf("%w: the client's SocksPort: %w", ErrUnavailable, err)
	}
	return conn, nil
}

// close closes the circuits that have carried the route's streams, and returns them.
// tor also puts the user name on circuits that it is only building, and may yet
// give those to other users, so they stay.
func (r *route) close() []circuit {
	defer r.closeSockets()
	r.fail(ErrEnded)
	r.client.routesMu.Lock()
	delete(r.client.routes, r.user)
	r.client.routesMu.Unlock()

	// If the client has ended, so have its circuits.
	used, _ := r.client.listCircuits(func(c circuit) bool { return r.usedCircuits[c.id] })
	sets := map[string]bool{}
	for _, circ := range used {
		sets[circ.set] = true
	}
	closed, _ := r.client.closeCircuits(func(c circuit) bool { return sets[c.set] })
	return closed
}

// steer handles one event of the client, and returns the command that it calls for, if any.
func (c *client) steer(event torctl.ClientEvent) (command string) {
	c.routesMu.Lock()
	defer c.routesMu.Unlock()
	if event.Circuit {
		for _, r := range c.routes {
			if r.circuit == event.ID && event.Status == "CLOSED" {
				r.fail(ErrSplit)
				c.probedExit.Store(nil) // the exit may be restarting as another tor
			}
		}
		return ""
	}

	r := c.routes[event.User]
	if r != nil {
		r.observe(event)
	}
	closeStream := "CLOSESTREAM " + event.ID + " 1"
	switch {
	case event.Status == torctl.CommandRefused:
		return closeStream // or it would wait for a circuit until SocksTimeout
	case event.Status != "CONTROLLER_WAIT":
		return ""
	case r == nil && strings.HasPrefix(event.User, c.userPrefix):
		return closeStream // its load has ended
	case r == nil && strings.HasPrefix(event.User, userPrefix):
		return "" // another session steers it
	case r == nil || !r.isPinned:
		return "ATTACHSTREAM " + event.ID + " " + anyCircuit
	case r.attached[event.ID]:
		return closeStream // it has failed, and tor would retry it on another circuit
	}
	r.attached[event.ID] = true
	return "ATTACHSTREAM " + event.ID + " " + r.circuit
}

// observe updates the route with an event of one of its streams.
func (r *route) observe(event torctl.ClientEvent) {
	switch event.Status {
	case "NEW":
		if strings.Contains(event.Target, torctl.MarkerDomain) {
			r.markerStream = event.ID
		}
	case "SENTCONNECT":
		r.usedCircuits[event.CircuitID] = true
		if r.isPinned && r.circuit == anyCircuit {
			r.circuit = event.CircuitID
		}
		if r.isPinned && r.circuit != event.CircuitID {
			r.fail(ErrSplit) // after a reload, tor attaches streams by itself
		}
	case "SUCCEEDED":
		r.deliverReply(event.ID, replyRecording)
	case "DETACHED", "FAILED":
		r.deliverReply(event.ID, event.RemoteReason)
	case "CLOSED":
		r.deliverReply(event.ID, event.RemoteReason)
		delete(r.attached, event.ID)
	}

	// An exit answers HIBERNATING for the last 30 s before each orderly restart.
	if r.isPinned && (event.RemoteReason == "HIBERNATING" || event.RemoteReason == "RESOURCELIMIT") {
		r.client.rejectsExit.Store(true)
		r.fail(fmt.Errorf("%w: the exit refused a stream with the reason %s", ErrUnavailable, event.RemoteReason))
	}
}

func (r *route) deliverReply(streamID, reply string) {
	if streamID == r.markerStream && r.markerReply != nil {
		r.markerReply <- reply
		r.markerReply = nil
	}
}
