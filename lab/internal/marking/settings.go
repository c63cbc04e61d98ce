package marking

import (
	"fmt"
	"slices"
	"strconv"
)

const (
	leaveUnattached = "__LeaveStreamsUnattached"
	confluxEnabled  = "ConfluxEnabled"
	httpsProxy      = "HTTPSProxy"

	// streamTimeout is how many seconds a host may take to accept a connection. By
	// default tor waits 10, and then tries other circuits, which a load can't use.
	streamTimeout = "60"
	// sweepInterval is in seconds. It is no longer, because the same timer resets
	// tor's count of failed circuits.
	sweepInterval = "3600"
)

// A setting is a client option that a session relies on.
type setting struct {
	name, value string
	original    *string // nil until the session has changed the option
}

// settings are applied in order, and restored in reverse.
type settings []*setting

func newSettings(config Config) (s settings) {
	if config.Token != "" {
		s.require(leaveUnattached, "1")
		s.require("CircuitStreamTimeout", streamTimeout)
	}
	if config.Conflux {
		s.require("__DisablePredictedCircuits", "1")
		s.require(confluxEnabled, "1")
	} else {
		s.require(confluxEnabled, "0")
	}
	return s
}

func (s *settings) require(name, value string) {
	if !slices.ContainsFunc(*s, func(other *setting) bool { return other.name == name }) {
		*s = append(*s, &setting{name: name, value: value})
	}
}

// apply sets each option that has another value, and discards the circuits and
// connections that tor made under that value.
func (s settings) apply(c *client) error {
	for _, option := range s {
		current, err := c.getOption(option.name)
		if err != nil {
			return err
		}
		if current == option.value {
			continue
		}
		if err := c.setOptions(option.name + "=" + option.value); err != nil {
			return err
		}
		if option.original == nil {
			option.original = &current
		}
		switch option.name {
		case confluxEnabled:
			_, err = c.closeCircuits(circuit.isConflux)
		case httpsProxy:
			err = c.closeRelayConnections()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s settings) restore(c *client) error {
	for _, option := range slices.Backward(s) {
		if option.original == nil {
			continue
		}
		assignment := option.name
		if *option.original != "" {
			assignment += "=" + strconv.Quote(*option.original)
		}
		if err := c.setOptions(assignment); err != nil {
			return fmt.Errorf("cannot restore the client's %s, so restart it: %w", option.name, err)
		}
	}
	return nil
}
