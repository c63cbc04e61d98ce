package config

import (
	"errors"
	"regexp"
)

// RelayConfig tells this relay's traces from those of the rest of a fleet.
type RelayConfig struct {
	Name string `toml:"name"` // the operator's own choice; empty for none
}

var (
	relayName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,31}$`)
	// An IPv4 address as host names spell it too, or enough of a fingerprint to look up.
	relayIdentity = regexp.MustCompile(`\d{1,3}([_.-]\d{1,3}){3}|[0-9A-Fa-f]{16}`)
)

// check never quotes the name, since no address of a relay may reach a log.
func (r RelayConfig) check() error {
	switch {
	case r.Name == "":
		return nil
	case relayIdentity.MatchString(r.Name):
		return errors.New(`looks like an address or a fingerprint, which no trace may hold; make up a name, such as "exit-1"`)
	case !relayName.MatchString(r.Name):
		return errors.New(`must be 1 to 32 letters, digits, ".", "-" and "_", starting with a letter or a digit`)
	}
	return nil
}
