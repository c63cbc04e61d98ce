package lab

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

// Background traffic stands for the relays' other users. It is one client, whose downloads start at random times, each on a
// circuit of its own through a random middle.
const (
	competingHost    = "competing.test"
	competingRate    = 0.5e6 // bits a second that it asks for on average, for each middle
	competingLatency = 20 * time.Millisecond
	// A download gives up after this long, so that they don't pile up on a relay that is too slow for its share.
	competingTimeout = 20 * time.Second
)

// downloadBytes is a download's size.
var downloadBytes = logNormal{median: 250e3, spread: 1, least: 10e3, most: 5e6}

var competingSpec = torlab.Spec{
	Name: "competing", Role: torlab.Client,
	// The circuit of a finished download is closed after ten seconds, and not ten minutes.
	Torrc: []string{"StrictNodes 1", "ConfluxEnabled 0", "__DisablePredictedCircuits 1", "MaxCircuitDirtiness 10"},
}

// A backgroundTraffic makes the competing downloads.
type backgroundTraffic struct {
	client *torlab.Node
	bytes  atomic.Int64 // received so far
}

// startBackgroundTraffic starts the competing downloads, if the network has them.
// stop ends them, and returns their mean rate in bits a second.
func startBackgroundTraffic(ctx context.Context, network *torlab.Network, config Config) (stop func() (float64, error), err error) {
	if !config.has(Downloads) {
		return func() (float64, error) { return 0, nil }, nil
	}
	listener, err := network.Listen(competingHost, 80)
	if err != nil {
		return nil, err
	}
	c := &backgroundTraffic{client: network.Node(competingSpec.Name)}
	for _, guard := range network.Nodes(torlab.Guard) {
		network.SetDelay(c.client, guard, torlab.Delay{Latency: competingLatency})
		network.SetDelay(guard, c.client, torlab.Delay{Latency: competingLatency})
	}
	offered := config.competition() * competingRate * float64(len(network.Nodes(torlab.Middle)))

	downloading, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { serveZeros(downloading, listener) })
	running.Go(func() { c.arrive(downloading, offered, config.Seed) })
	start := time.Now()
	return func() (float64, error) {
		cancel()
		running.Wait()
		rate := 8 * float64(c.bytes.Load()) / time.Since(start).Seconds()
		return rate, c.client.CloseCircuits(ctx)
	}, nil
}

// arrive starts downloads as a Poisson process that asks for so many bits a second, until the context ends.
func (c *backgroundTraffic) arrive(ctx context.Context, offered float64, seed uint64) {
	var downloads sync.WaitGroup
	defer downloads.Wait()
	meanBits := 8 * downloadBytes.median * math.Exp(downloadBytes.spread*downloadBytes.spread/2)
	rng := draws(seed, competingStreams, 0)
	for i := 0; ctx.Err() == nil; i++ {
		size := int64(downloadBytes.draw(rng))
		downloads.Go(func() { c.download(ctx, fmt.Sprint("download", i), size) })
		sleep(ctx, time.Duration(rng.ExpFloat64()*meanBits/offered*float64(time.Second)))
	}
}

// download counts what arrives. One that fails or is cut short was traffic all the same.
func (c *backgroundTraffic) download(ctx context.Context, name string, size int64) {
	ctx, cancel := context.WithTimeout(ctx, competingTimeout)
	defer cancel()
	conn, err := c.client.Dial(ctx, name, competingHost+":80")
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := fmt.Fprintln(conn, size); err != nil {
		return
	}
	received, _ := io.Copy(io.Discard, conn)
	c.bytes.Add(received)
}

// serveZeros sends each connection as many bytes as its first line asks for.
func serveZeros(ctx context.Context, listener net.Listener) {
	var serving sync.WaitGroup
	defer serving.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	zeros := make([]byte, int(downloadBytes.most))
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		serving.Go(func() {
			defer conn.Close()
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			defer stop()
			var size int
			if _, err := fmt.Fscanln(conn, &size); err == nil {
				_, _ = conn.Write(zeros[:size]) // the download may give up
			}
		})
	}
}
