package lab

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
)

// A steady link. Latencies are one way.
const (
	minLatency, maxLatency = 10 * time.Millisecond, 60 * time.Millisecond
	asymmetry              = 0.15 // each way is within this share of the link's latency
	jitter                 = 0.03 // mean, as a share of the latency
	linkRate               = 50e6 // bits a second
)

// A link under Tails.
var tailedLatency = logNormal{median: float64(25 * time.Millisecond), spread: 0.8, least: 2e6, most: float64(150 * time.Millisecond)}

const packetLoss = 0.002

// A link under Limits, in bits a second. It stands for the share of a long path that one TCP connection gets.
var limitedRate = logNormal{median: 1.5e6, spread: 1, least: 0.6e6, most: 100e6}

// A logNormal is such a distribution, held within bounds. Its spread is the deviation of the logarithm.
type logNormal struct{ median, spread, least, most float64 }

func (d logNormal) draw(rng *rand.Rand) float64 {
	return min(max(d.median*math.Exp(d.spread*rng.NormFloat64()), d.least), d.most)
}

// drawLink returns the two directions of a link.
func (c Config) drawLink(rng *rand.Rand) (there, back torlab.Delay) {
	link := torlab.Delay{Rate: linkRate}
	base := float64(minLatency) + rng.Float64()*float64(maxLatency-minLatency)
	if c.has(Tails) {
		base, link.Loss = tailedLatency.draw(rng), packetLoss
	}
	if c.has(Limits) {
		link.Rate = int64(limitedRate.draw(rng))
	}
	oneWay := func() torlab.Delay {
		latency := base * (1 + asymmetry*(2*rng.Float64()-1))
		link.Latency, link.Jitter = time.Duration(latency), time.Duration(jitter*latency)
		return link
	}
	return oneWay(), oneWay()
}

// drawDelays sets every link that the client's circuits can take.
func (l *loader) drawDelays(client *torlab.Node, rng *rand.Rand) {
	link := func(a, b *torlab.Node) {
		there, back := l.config.drawLink(rng)
		l.network.SetDelay(a, b, there)
		l.network.SetDelay(b, a, back)
	}
	guards := l.network.Nodes(torlab.Guard)
	for _, guard := range guards {
		link(client, guard)
	}
	for _, name := range client.Path {
		middle := l.network.Node(name)
		for _, guard := range guards {
			link(guard, middle)
		}
		for _, exit := range l.network.Nodes(torlab.Exit) {
			link(middle, exit)
		}
	}
}

// drainTime is for the last cells to cross three links and be answered.
func (c Config) drainTime() time.Duration {
	if c.Network == Busy {
		return 8 * time.Duration(tailedLatency.most)
	}
	return 8 * maxLatency
}

// sleep waits so long, or until the context ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
