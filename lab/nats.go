package lab

import (
	"context"
	"errors"
	"strings"

	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/sink/stream"
)

// Live says where the exit's daemon publishes while the lab runs.
type Live struct {
	// URL is a server, or empty for none. If it names a stream, that takes the
	// shifted traces, and the same name with _EXIT the others.
	URL  string
	Auth stream.Auth
}

// configure adds the NATS settings to a daemon's.
func (l Live) configure(cfg *config.Config) error {
	if l.URL == "" {
		return nil
	}
	a, err := stream.ParseURL(l.URL)
	if err != nil {
		return err
	}
	cfg.NATS.URL, cfg.NATS.Auth = strings.Join(a.Servers, ","), l.Auth
	if a.Stream != "" {
		cfg.NATS.EntryStream, cfg.NATS.ExitStream = a.Stream, a.Stream+"_EXIT"
	}
	return cfg.Check()
}

// check finds a wrong address before a network is started for it.
func (l Live) check(ctx context.Context) error {
	cfg := config.Default()
	if err := l.configure(&cfg); err != nil {
		return err
	}
	if err := cfg.CheckNATS(ctx); !errors.Is(err, stream.ErrUnavailable) {
		return err
	}
	return nil
}

// behind reports whether a daemon that has stopped left traces unpublished.
func behind(d *daemon.Daemon) bool {
	for _, feed := range d.Stats().NATS {
		if feed.Backlog > 0 || feed.Oversized > 0 {
			return true
		}
	}
	return false
}
