package config

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
)

// NATSConfig says where the shards are published. With no URL, nowhere.
type NATSConfig struct {
	URL         string      `toml:"url"`
	ExitStream  string      `toml:"exit_stream"`  // empty to publish no exit traces
	EntryStream string      `toml:"entry_stream"` // empty to publish no shifted traces
	Body        stream.Body `toml:"body"`
	Replicas    int         `toml:"replicas"`
	MaxBytes    Size        `toml:"max_bytes"` // of a stream that has to be created; 0 for no limit
	KeepShards  bool        `toml:"keep_shards"`
	KeepFor     Retention   `toml:"keep_for"` // how long a shard that NATS has stored is kept; 0 for ever
	ServerSync  Duration    `toml:"server_sync"`
	stream.Auth
}

func defaultNATS(in defaultPaths) NATSConfig {
	return NATSConfig{
		ExitStream: in.exitStream, EntryStream: in.entryStream, Body: stream.Record, Replicas: 1,
		KeepShards: true, ServerSync: Duration(2 * time.Minute),
	}
}

func (n *NATSConfig) files() []*string {
	return []*string{&n.CredsFile, &n.NKeyFile, &n.TokenFile, &n.PasswordFile, &n.CAFile, &n.CertFile, &n.KeyFile}
}

func (n *NATSConfig) rules() []rule {
	var a stream.Address
	var badURL error
	if n.URL != "" {
		a, badURL = stream.ParseURL(n.URL)
	}
	name := func(s string) error {
		if s == "" {
			return nil
		}
		return stream.CheckName(s)
	}
	return []rule{
		{"nats.url", badURL},
		{"nats.url", unless(a.Stream == "", "must end after the port; nats.exit_stream and nats.entry_stream name the streams")},
		{"nats.exit_stream", name(n.ExitStream)},
		{"nats.entry_stream", name(n.EntryStream)},
		{"nats.entry_stream", unless(n.EntryStream != n.ExitStream,
			"must differ from nats.exit_stream, and only one of them may be empty")},
		{"nats.body", unless(n.Body == stream.Record || n.Body == stream.JSON, "unknown body %q; use record or json", n.Body)},
		{"nats.replicas", unless(n.Replicas >= 1 && n.Replicas <= stream.MaxReplicas, "must be from 1 to %d", stream.MaxReplicas)},
		{"nats.keep_shards", unless(n.KeepShards || n.URL != "", "can be false only with a nats.url")},
		{"nats.keep_shards", unless(n.KeepShards || n.ExitStream != "" && n.EntryStream != "",
			"can be false only with both streams, since a directory that is not published would fill the disk")},
		{"nats.keep_for", unless(n.KeepFor >= 0, "must not be negative")},
		{"nats.keep_for", unless(n.KeepFor == 0 || n.URL != "",
			"needs a nats.url, since only shards that NATS has stored are ever deleted")},
		{"nats.keep_for", unless(n.KeepFor == 0 || n.KeepShards, "has no meaning with nats.keep_shards = false; keep one of them")},
		{"nats.server_sync", unless(n.ServerSync >= 0, "must not be negative")},
		{"nats", n.Check()},
		{"nats", unless(!slices.ContainsFunc(n.files(), func(path *string) bool { return needsShell(*path) }), "%w", errShellSyntax)},
	}
}

// GetAddress returns the address of a stream, and whether it is published to at all.
func (n *NATSConfig) GetAddress(name string) (stream.Address, bool) {
	a, err := stream.ParseURL(n.URL)
	a.Stream, a.Auth = name, n.Auth
	return a, err == nil && name != ""
}

// Capacity returns the size and replicas of a stream that has to be created.
func (n *NATSConfig) Capacity() stream.Capacity {
	return stream.Capacity{Replicas: n.Replicas, MaxBytes: int64(n.MaxBytes)}
}

// CheckNATS reports what would keep traces from the configured streams, with
// the fix. It changes nothing on the server.
func (c *Config) CheckNATS(ctx context.Context) error {
	for _, name := range []string{c.NATS.ExitStream, c.NATS.EntryStream} {
		if to, on := c.NATS.GetAddress(name); on {
			if err := stream.Check(ctx, to, c.NATS.Capacity()); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckMessageSize refuses a stream whose limit is too low for a study's sealed shards. A limit of 0 is unknown.
func (c *Config) CheckMessageSize(streamName string, limit int) error {
	if c.Tor.Mode != Study || limit == 0 || limit >= sink.MaxSealedSize {
		return nil
	}
	return setup.New(fmt.Sprintf("the stream %s takes messages of %d bytes, and a sealed shard needs up to %d (%d KiB)",
		streamName, limit, sink.MaxSealedSize, sink.MaxSealedSize>>10),
		"set the server's max_payload, and any max_msg_size of the stream, to 1MB or more")
}

// DeletesShards reports whether the daemon ever deletes a shard that NATS has stored.
func (n *NATSConfig) DeletesShards() bool { return !n.KeepShards || n.KeepFor > 0 }

// Streams lists the addresses of the streams that are published to.
func (n *NATSConfig) Streams() []string {
	streams := []string{}
	for _, name := range []string{n.ExitStream, n.EntryStream} {
		if to, on := n.GetAddress(name); on {
			streams = append(streams, to.String())
		}
	}
	return streams
}
