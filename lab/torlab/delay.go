package torlab

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// A link passes bytes on in chunks of chunkTime's worth, from a TLS record of tor's up to maxChunk.
	minChunk, maxChunk = 4 << 10, 16 << 10
	chunkTime          = 3 * time.Millisecond

	queueChunks = 512 // in flight on one connection in one direction
	packetBytes = 1448
)

// A Delay shapes one direction of a link. Bytes are never lost or reordered.
type Delay struct {
	Latency time.Duration
	Jitter  time.Duration // mean of an exponentially distributed addition
	Rate    int64         // bits a second; 0 is no limit
	Loss    float64       // the share of packets that TCP has to send again, which holds up all behind them for a round trip
}

// chunkBytes returns how much the link passes on at a time.
func (d Delay) chunkBytes() int {
	if d.Rate == 0 {
		return maxChunk
	}
	return min(max(int(float64(d.Rate)/8*chunkTime.Seconds()), minChunk), maxChunk)
}

// sending returns how long the link is taken up by so many bytes.
func (d Delay) sending(size int) time.Duration {
	if d.Rate == 0 {
		return 0
	}
	return time.Duration(size) * 8 * time.Second / time.Duration(d.Rate)
}

// flight draws how long so many bytes take to arrive once they are sent.
func (d Delay) flight(size int) time.Duration {
	flight := d.Latency + time.Duration(rand.ExpFloat64()*float64(d.Jitter))
	packets := (size + packetBytes - 1) / packetBytes
	if rand.Float64() < d.Loss*float64(packets) {
		flight += 2 * d.Latency
	}
	return flight
}

// SetDelay shapes what one node sends to another, from now on and on open
// connections too. It needs Config.Delays.
func (n *Network) SetDelay(from, to *Node, delay Delay) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delays[[2]netip.Addr{from.Addr, to.Addr}] = delay
}

// proxy listens on a relay's advertised port. Each node dials from its own
// address, which tells the proxy the link.
func (n *Network) proxy(relay *Node) error {
	listener, err := n.Namespace.Listen(netip.AddrPortFrom(relay.Addr, orPort))
	if err != nil {
		return err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.serving.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			n.serving.Go(func() { n.join(near, relay) })
		}
	})
	return nil
}

func (n *Network) join(near net.Conn, relay *Node) {
	defer near.Close()
	peer := near.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	far, err := n.Namespace.Dial(n.ctx, peer, netip.AddrPortFrom(relay.Addr, hiddenORPort))
	if err != nil {
		return // the relay is down, as its peer now finds
	}
	var both sync.WaitGroup
	both.Go(func() { n.carry(far, near, [2]netip.Addr{peer, relay.Addr}) })
	both.Go(func() { n.carry(near, far, [2]netip.Addr{relay.Addr, peer}) })
	both.Wait()
}

// carry copies src to dst, each chunk when it is due, and then closes dst.
func (n *Network) carry(dst, src net.Conn, link [2]netip.Addr) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	queue := make(chan chunk, queueChunks)
	go func() {
		defer close(queue)
		buf := make([]byte, maxChunk)
		var sent time.Time // when the link has finished sending what came before
		for {
			size, err := src.Read(buf)
			if err != nil {
				return
			}
			if now := time.Now(); now.After(sent) {
				sent = now
			}
			n.mu.Lock()
			delay := n.delays[link]
			n.mu.Unlock()
			for data := range slices.Chunk(bytes.Clone(buf[:size]), delay.chunkBytes()) {
				sent = sent.Add(delay.sending(len(data)))
				queue <- chunk{data, sent.Add(delay.flight(len(data)))}
			}
		}
	}()
	defer dst.Close()
	for c := range queue {
		select {
		case <-time.After(time.Until(c.due)):
		case <-n.ctx.Done():
		}
		if _, err := dst.Write(c.data); err != nil {
			_ = src.Close()
		}
	}
}
