package torcheck

import (
	"errors"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/relaysetup"
	"github.com/cellshift/cellshift/internal/setup"
)

// A pause is a time in which relaysetup has turned recording off. The daemon sits it
// out, so that health can say why and stored traces still reach NATS.
type pause struct{ error }

func (p pause) Unwrap() error { return p.error }

// IsPause reports whether err is explained by an update of tor.
func IsPause(err error) bool {
	_, is := errors.AsType[pause](err)
	return is
}

// Explain replaces a complaint about tor's patch or mode with its cause, if that is a pause.
func Explain(c *config.TorConfig, err error) error {
	if !setup.Is(err) {
		return err
	}
	host, instance := relaysetup.InstanceAt(c.Control)
	if cause := host.CheckPause(instance); cause != nil {
		return pause{cause}
	}
	return err
}
