package marking

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

const pollInterval = 50 * time.Millisecond

// A circuit is one line of tor's circuit-status.
type circuit struct {
	id, path, purpose string
	built             bool
	user              string // the SOCKS user whose streams it has carried
	set               string // shared by the legs of a conflux set; otherwise the id
}

func (c circuit) isConflux() bool { return strings.HasPrefix(c.purpose, "CONFLUX_") }

func (c circuit) endsAt(exit string) bool {
	last := c.path[strings.LastIndexByte(c.path, '$')+1:]
	return strings.HasPrefix(last, exit)
}

func parseCircuit(line string) (circ circuit, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 3 {
		return circ, false
	}
	circ = circuit{id: fields[0], set: fields[0], path: fields[2], built: fields[1] == "BUILT"}
	for _, field := range fields[2:] {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "PURPOSE":
			circ.purpose = value
		case "SOCKS_USERNAME":
			circ.user = strings.Trim(value, `"`)
		case "CONFLUX_ID":
			circ.set = value
		}
	}
	return circ, true
}

// listCircuits returns those that keep accepts.
func (c *client) listCircuits(keep func(circuit) bool) ([]circuit, error) {
	status, err := c.getInfo("circuit-status")
	var list []circuit
	for line := range strings.Lines(status) {
		if circ, ok := parseCircuit(line); ok && keep(circ) {
			list = append(list, circ)
		}
	}
	return list, err
}

// closeCircuits returns those that it closed.
func (c *client) closeCircuits(which func(circuit) bool) ([]circuit, error) {
	list, err := c.listCircuits(which)
	for _, circ := range list {
		// If its last stream failed, tor would keep an ordinary circuit open to send a
		// path-bias probe, whose cells would end the trace.
		if circ.purpose == "GENERAL" {
			_, _ = c.request("SETCIRCUITPURPOSE " + circ.id + " purpose=controller")
		}
		_, _ = c.request("CLOSECIRCUIT " + circ.id) // it may have gone since it was listed
	}
	return list, err
}

// linkConfluxSet does nothing unless Config.Conflux is set. It lets the client build
// ahead until it has a conflux set, and closes the other ones: tor would move
// streams to a newer set, whatever their credentials.
func (c *client) linkConfluxSet(ctx context.Context) error {
	if !c.config.Conflux {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	if err := c.setOptions("__DisablePredictedCircuits=0"); err != nil {
		return err
	}
	chosen := ""
	for chosen == "" && Sleep(ctx, pollInterval) == nil {
		list, err := c.listCircuits(func(c circuit) bool { return c.purpose == "CONFLUX_LINKED" && c.user == "" })
		if err != nil {
			return err
		}
		seen := map[string]bool{}
		for _, leg := range list {
			if seen[leg.set] {
				chosen = leg.set
			}
			seen[leg.set] = true
		}
	}
	if err := c.setOptions("__DisablePredictedCircuits=1"); err != nil {
		return err
	}
	if chosen == "" {
		return fmt.Errorf("%w: the client linked no conflux set in %v", ErrUnavailable, markerTimeout)
	}
	_, err := c.closeCircuits(func(c circuit) bool { return c.isConflux() && c.set != chosen })
	return err
}

// buildCircuit returns the id of a new, open circuit along path.
func (c *client) buildCircuit(ctx context.Context, path, purpose string) (string, error) {
	reply, err := c.request("EXTENDCIRCUIT 0 " + path + " purpose=" + purpose)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	id := strings.TrimPrefix(reply[0], "EXTENDED ")
	hasID := func(c circuit) bool { return c.id == id }

	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	for Sleep(ctx, pollInterval) == nil {
		found, _ := c.listCircuits(hasID) // after an error there is none
		if len(found) == 0 {
			break
		}
		if found[0].built {
			return id, nil
		}
	}
	_, err = c.closeCircuits(hasID)
	return "", cmp.Or(err, errUnreachable)
}

// Sleep waits, and returns the context's cause if that has ended.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
