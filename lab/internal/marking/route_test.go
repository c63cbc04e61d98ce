package marking

import (
	"context"
	"errors"
	"testing"

	"github.com/cellshift/cellshift/torctl"
)

func TestSteerFollowsTheMarkersCircuit(t *testing.T) {
	c := &client{userPrefix: userPrefix + "A", routes: map[string]*route{}, alive: t.Context()}
	r := c.newRoute(true)
	stream := func(id, status, circuitID string) torctl.ClientEvent {
		return torctl.ClientEvent{ID: id, Status: status, CircuitID: circuitID, User: r.user}
	}
	for _, step := range []struct {
		event    torctl.ClientEvent
		expected string
	}{
		{stream("1", "CONTROLLER_WAIT", "0"), "ATTACHSTREAM 1 0"},
		// tor puts the user name on a circuit that then times out.
		{torctl.ClientEvent{Circuit: true, ID: "7", Status: "LAUNCHED", User: r.user}, ""},
		{stream("1", "SENTCONNECT", "8"), ""},
		{torctl.ClientEvent{Circuit: true, ID: "7", Status: "CLOSED", User: r.user}, ""},
		{stream("2", "CONTROLLER_WAIT", "0"), "ATTACHSTREAM 2 8"},
		{stream("2", "CONTROLLER_WAIT", "8"), "CLOSESTREAM 2 1"},
		{stream("3", "CONTROLLER_WAIT", "0"), "ATTACHSTREAM 3 8"},
		{stream("3", torctl.CommandRefused, "0"), "CLOSESTREAM 3 1"},
		{torctl.ClientEvent{ID: "4", Status: "CONTROLLER_WAIT", User: c.userPrefix + "ended"}, "CLOSESTREAM 4 1"},
		{torctl.ClientEvent{ID: "5", Status: "CONTROLLER_WAIT", User: userPrefix + "B"}, ""},
		{torctl.ClientEvent{ID: "6", Status: "CONTROLLER_WAIT"}, "ATTACHSTREAM 6 0"},
	} {
		if command := c.steer(step.event); command != step.expected || r.alive.Err() != nil {
			t.Fatalf("%+v: got %q and %v, expected %q", step.event, command, context.Cause(r.alive), step.expected)
		}
	}
	c.steer(stream("9", "SENTCONNECT", "10"))
	if err := context.Cause(r.alive); !errors.Is(err, ErrSplit) {
		t.Errorf("a stream on another circuit gave %v", err)
	}
}
