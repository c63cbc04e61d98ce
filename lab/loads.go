package lab

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/lab/torlab"
)

const (
	attempts    = 3
	loadTimeout = 2 * time.Minute
)

// A loader shares the loads out among the clients.
type loader struct {
	config  Config
	network *torlab.Network
	targets func(load int) target
	out     string

	// servers has, for each client, the function that stops its last load's
	// server. A server that hung up before the DESTROY reached the exit would add
	// cells that the guard never sees.
	servers sync.Map

	mu sync.Mutex
	// labels gives the site or keyword of each load that succeeded, by the label that the
	// exit gave it. That is its host name, which no other attempt has.
	labels  map[string]string
	retried int

	conditions Conditions // set once the loads are done
}

func (l *loader) stopServers() {
	for _, stop := range l.servers.Range {
		stop.(func())()
	}
}

// run fails at once if a node dies, where loads would only time out.
func (l *loader) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	died := make(chan error)
	go func() {
		err := l.network.Watch(ctx)
		stop()
		died <- err
	}()
	err := l.loadWithBackgroundTraffic(ctx)
	stop()
	return cmp.Or(<-died, err)
}

func (l *loader) loadWithBackgroundTraffic(ctx context.Context) error {
	stopBackgroundTraffic, err := startBackgroundTraffic(ctx, l.network, l.config)
	if err != nil {
		return err
	}
	loadErr := l.loadAll(ctx)
	rate, err := stopBackgroundTraffic()
	l.conditions.CompetingRate = rate
	return cmp.Or(loadErr, err)
}

func (l *loader) loadAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	clients := loadingClients(l.network)
	waits := func() torlab.Waits { return l.network.Waits(torlab.Guard, torlab.Exit) }
	limiter := newLoadLimiter(l.config, waits)

	// Browsers take much CPU to start, so the limiter opens once all have.
	var starting sync.WaitGroup
	starting.Add(len(clients))
	watched := make(chan time.Duration, 1)
	go func() {
		starting.Wait()
		before := waits()
		limiter.watch(ctx)
		watched <- waits().MeanSince(before)
	}()

	var next atomic.Int64
	for _, client := range clients {
		started := sync.OnceFunc(starting.Done)
		work := func(fetch fetcher) error {
			started()
			for {
				i := int(next.Add(1)) - 1
				if i >= l.config.Total() {
					return nil
				}
				if err := limiter.pass(ctx, func() error { return l.load(ctx, client, fetch, i) }); err != nil {
					return err
				}
			}
		}
		group.Go(func() error {
			defer started()
			if l.config.Browser {
				return l.withBrowser(ctx, client, work)
			}
			return work(func(ctx context.Context, t target, host string) error { return l.fetch(ctx, client, t, host) })
		})
	}
	err := group.Wait()
	l.conditions.SchedulerDelay = (<-watched).Seconds()
	return err
}

func (l *loader) load(ctx context.Context, client *torlab.Node, fetch fetcher, i int) error {
	t := l.targets(i)
	l.drawDelays(client, draws(l.config.Seed, delayStreams, i))
	for attempt := 1; ; attempt++ {
		host := fmt.Sprintf("load%d-%d.%s", i, attempt, t.domain)
		listener, err := l.network.Listen(host, 443)
		if err != nil {
			return err
		}
		stop := t.serve(listener, draws(l.config.Seed, visitStreams, i))
		err = fetch(ctx, t, host)
		if earlier, ok := l.servers.Swap(client, stop); ok {
			earlier.(func())()
		}
		if err := client.CloseCircuits(ctx); err != nil {
			return fmt.Errorf("%s no longer answers: %w", client.Name, err)
		}
		if err != nil && attempt == attempts {
			return fmt.Errorf("load %d failed %d times: %w", i+1, attempt, err)
		}
		if err != nil {
			continue
		}
		l.mu.Lock()
		l.labels[host] = t.label
		l.retried += attempt - 1
		l.mu.Unlock()
		if l.config.Loaded != nil {
			l.config.Loaded()
		}
		return nil
	}
}

// fetch plays a replay, or loads a site without a browser, on circuits that are built for it.
func (l *loader) fetch(ctx context.Context, client *torlab.Node, t target, host string) error {
	if t.play != nil {
		defer l.waitForDrain(ctx)
		return t.play(ctx, client, host) // which may outlast loadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if l.config.Conflux {
		if err := linkSet(ctx, client); err != nil {
			return err
		}
	}
	dialer := torlab.Dialer{Client: client, Isolation: host, Optimistic: l.config.Optimistic}
	_, err := t.site.Load(ctx, dialer.DialContext, host)
	l.waitForDrain(ctx) // or the DESTROY would cut cells off between the guard and the exit
	return err
}

// linkSet lets the client build ahead just long enough to link one set. A spare
// set would take some of this load's streams, or bring the next load an RTT
// measured under this one's delays.
func linkSet(ctx context.Context, client *torlab.Node) error {
	if _, err := client.Ask(ctx, "SETCONF __DisablePredictedCircuits=0"); err != nil {
		return err
	}
	if err := client.AwaitConflux(ctx); err != nil {
		return err
	}
	_, err := client.Ask(ctx, "SETCONF __DisablePredictedCircuits=1")
	return err
}

func (l *loader) waitForDrain(ctx context.Context) { sleep(ctx, l.config.drainTime()) }
