package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// daemonTimeout bounds the waits for a daemon to attach and for circuits to close.
const daemonTimeout = time.Minute

// A recording is all that the daemons stored, loads and other circuits alike.
// Its directories end with the network.
type recording struct {
	exit, entry, truth []string // directories of shards
	daemons            []*daemon.Daemon

	mu       sync.Mutex
	exitKeys map[string]string // by guard key
	markers  map[string]marker // by exit key
}

// record runs work while a daemon follows each exit and guard, and the clients
// tell which of their traces belong together.
func record(ctx context.Context, network *torlab.Network, config Config, work func(context.Context) error) (*recording, error) {
	r := &recording{exitKeys: map[string]string{}, markers: map[string]marker{}}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		daemons := map[*torlab.Node]*daemon.Daemon{}
		for _, relay := range network.Nodes(torlab.Exit, torlab.Guard) {
			d, err := r.newDaemon(relay, config.NATS, config.Log)
			if err != nil {
				return err
			}
			daemons[relay], r.daemons = d, append(r.daemons, d)
			group.Go(func() error { return d.Run(ctx) })
		}
		if err := waitForDaemons(ctx, daemons, "the daemon to attach", func(s daemon.Stats) bool { return s.Attached }); err != nil {
			return err
		}
		for _, node := range append(loadingClients(network), network.Nodes(torlab.Exit)...) {
			conn, err := subscribe(ctx, node)
			if err != nil {
				return err
			}
			group.Go(func() error {
				r.note(ctx, conn)
				return nil
			})
		}
		if err := work(ctx); err != nil {
			return err
		}
		// Ending the links closes every circuit, and flags as truncated any whose
		// DESTROY has not arrived.
		sleep(ctx, config.drainTime())
		if err := network.FlushLinks(ctx); err != nil {
			return err
		}
		for _, node := range network.Nodes(torlab.Client, torlab.Middle) {
			node.Stop(syscall.SIGKILL)
		}
		if err := waitForDaemons(ctx, daemons, "its circuits to close", func(s daemon.Stats) bool { return s.Open == 0 }); err != nil {
			return err
		}
		stop()
		return nil
	})
	return r, group.Wait()
}

func (r *recording) newDaemon(relay *torlab.Node, live Live, log io.Writer) (*daemon.Daemon, error) {
	cfg := config.Default()
	cfg.Tor.Control, cfg.Tor.Mode = relay.ControlSocket, config.Testnet
	exit, entry := filepath.Join(relay.Dir, "exit-traces"), filepath.Join(relay.Dir, "entry-traces")
	cfg.Shards.ExitDir, cfg.Shards.EntryDir = exit, entry
	cfg.Shards.Reserve = 0 // this is no relay's disk, and a run is small
	if relay.Role == torlab.Exit {
		r.exit, r.entry = append(r.exit, exit), append(r.entry, entry)
		if err := live.configure(&cfg); err != nil {
			return nil, err
		}
	} else {
		r.truth = append(r.truth, entry)
	}
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return daemon.New(cfg, logger.With("relay", relay.Name))
}

func waitForDaemons(ctx context.Context, daemons map[*torlab.Node]*daemon.Daemon, what string, ready func(daemon.Stats) bool) error {
	ctx, cancel := context.WithTimeout(ctx, daemonTimeout)
	defer cancel()
	for relay, d := range daemons {
		if err := relay.Await(ctx, what, func() bool { return ready(d.Stats()) }); err != nil {
			return err
		}
	}
	return nil
}

func subscribe(ctx context.Context, node *torlab.Node) (*torctl.Conn, error) {
	conn, err := torctl.Dial(ctx, torctl.Config{Address: node.ControlSocket})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", node.Name, err)
	}
	if err := conn.Subscribe(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", node.Name, err), conn.Close())
	}
	return conn, nil
}

// note reads a client's pairs or an exit's markers, until the node ends or has
// sent all that it held when the context did. What it misses shows later, as a
// trace with no partner.
func (r *recording) note(ctx context.Context, conn *torctl.Conn) {
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Quit(5 * time.Second) })
	var event torctl.Event
	for conn.Next(&event) == nil {
		r.mu.Lock()
		switch event.Kind {
		case torctl.Pair:
			r.exitKeys[event.GuardKey] = event.ExitKey
		case torctl.Close:
			r.markers[event.Key] = marker{trace.ToServer: event.MarkerBegin, trace.ToClient: event.MarkerEnd}
		}
		r.mu.Unlock()
	}
}

// A marker tells, for each direction, how many cells the exit saw before the
// marker's, or -1 if there was none.
type marker map[int8]int

// remove takes the marker's cells out of a guard's trace, as the exit leaves
// them out of its own.
func (m marker) remove(cells []trace.Cell) []trace.Cell {
	const extensions = 2 // cells each way that build the circuit, and that only the guard sees
	seen := map[int8]int{}
	return slices.DeleteFunc(cells, func(c trace.Cell) bool {
		seen[c.Dir]++
		return m[c.Dir] >= 0 && seen[c.Dir] == m[c.Dir]+extensions+1
	})
}
