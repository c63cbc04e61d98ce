package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setup"
)

const (
	// maxUnackedCount bounds the messages that wait for one file to be finished.
	maxUnackedCount = 500_000
	ackInterval     = 200 * time.Millisecond
)

var errNoConsumer = errors.New("the consumer or its server is gone")

// An unackedMessage omits the body, which a jetstream.Msg would keep in memory.
type unackedMessage struct {
	seq        uint64
	reply      string
	isFinished atomic.Bool // the caller has processed its traces
	isObsolete atomic.Bool // the stream has lost it, and seq may now be another message's
}

// unackedMessages is the set of messages that a durable consumer has delivered to one Reader.
type unackedMessages struct {
	isContinuous  atomic.Bool   // AcknowledgeContinuously was called
	nearLimit     chan struct{} // notified when max_ack_pending calls for acknowledgements
	ackWait       atomic.Int64
	maxAckPending atomic.Int64

	mu    sync.Mutex
	bySeq map[uint64]*unackedMessage
}

func (u *unackedMessages) add(seq uint64, reply string) (*unackedMessage, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.bySeq[seq] = &unackedMessage{seq: seq, reply: reply}
	if len(u.bySeq) > maxUnackedCount {
		return nil, finalError{option.Errorf("more than the limit of %d traces wait for the output to be finished; "+
			"with {durable}, write to a directory or a stream, which store as they go", maxUnackedCount)}
	}
	return u.bySeq[seq], nil
}

func (u *unackedMessages) count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.bySeq)
}

// list returns the messages in no particular order.
func (u *unackedMessages) list() []*unackedMessage {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Collect(maps.Values(u.bySeq))
}

func (u *unackedMessages) remove(messages []*unackedMessage) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, m := range messages {
		if u.bySeq[m.seq] == m {
			delete(u.bySeq, m.seq)
		}
	}
}

func (u *unackedMessages) markFinished(deliveries []delivery) {
	for _, d := range deliveries {
		d.unacked.isFinished.Store(true)
	}
	// The limit is shared with the other workers.
	if limit := int(u.maxAckPending.Load()); limit > 0 && u.count() >= limit/8 {
		notify(u.nearLimit)
	}
}

func selectFinished(messages []*unackedMessage) []*unackedMessage {
	return slices.DeleteFunc(slices.Clone(messages), func(m *unackedMessage) bool { return !m.isFinished.Load() })
}

// extendAckDeadlines keeps the server from redelivering this worker's messages while it runs.
func (r *Reader) extendAckDeadlines() {
	extendedAt := time.Now()
	for ticks := time.Tick(50 * time.Millisecond); r.connCtx.Err() == nil; {
		select {
		case <-r.connCtx.Done():
		case <-ticks:
		}
		if time.Since(extendedAt) >= time.Duration(r.unacked.ackWait.Load())/3 {
			extendedAt = time.Now()
			_ = r.conn.Load().sendAcks(r.unacked.list(), "+WPI") // fetchAll reports a connection that has failed
		}
	}
}

// AcknowledgeContinuously acknowledges the finished traces five times a second, and more often
// near the consumer's max_ack_pending, until Finish or Close. Each time it first calls store, on
// another goroutine, and a failure of store ends the input with that error. store may be nil.
func (r *Reader) AcknowledgeContinuously(store func() error) {
	r.unacked.isContinuous.Store(true)
	r.running.Go(func() {
		for ticks := time.Tick(ackInterval); ; {
			select {
			case <-r.ctx.Done():
				return
			case <-ticks:
			case <-r.unacked.nearLimit:
			}
			finished, err := r.storeFinished(store)
			if err == nil {
				if err = r.acknowledge(finished); !setup.Is(err) {
					continue // after an outage, the next round repeats them
				}
			}
			r.stop(finalError{err})
			return
		}
	})
}

// storeFinished calls store, and returns the messages that were finished before the call.
func (r *Reader) storeFinished(store func() error) ([]*unackedMessage, error) {
	finished := selectFinished(r.unacked.list())
	if store == nil {
		return finished, nil
	}
	return finished, store()
}

func (r *Reader) acknowledge(messages []*unackedMessage) error {
	c := r.conn.Load()
	if err := c.sendAcks(messages, "+ACK"); err != nil {
		return c.explain(err)
	}
	r.unacked.remove(messages)
	return nil
}

// Finish stops reading, calls store, which may be nil, and then acknowledges the finished traces,
// so that the Durable consumer never delivers them again. Under trace.All, a trace is finished
// once the loop has moved past it: the one at which the loop breaks is delivered again.
func (r *Reader) Finish(ctx context.Context, store func() error) error {
	r.stop(nil)
	r.running.Wait()
	finished, err := r.storeFinished(store)
	if err != nil {
		return err
	}
	var backoff Backoff
	for failure := r.acknowledge(finished); failure != nil; {
		r.opt.Status(failure)
		if backoff.Wait(ctx, failure, RequestTimeout) != nil {
			return fmt.Errorf("%s: the output is stored, but %d messages could not be acknowledged, and will be delivered again: %w",
				r.from, len(finished), failure)
		}
		r.conn.Load().close()
		if _, _, failure = r.openStream(); failure == nil {
			failure = r.acknowledge(finished)
		}
	}
	return nil
}

// sendAcks sends body to the reply subject of each message, and waits for the server to process them.
// It uses c only if there is a message.
func (c *conn) sendAcks(messages []*unackedMessage, body string) error {
	messages = slices.DeleteFunc(slices.Clone(messages), func(m *unackedMessage) bool { return m.isObsolete.Load() })
	if len(messages) == 0 {
		return nil
	}
	slices.SortFunc(messages, func(a, b *unackedMessage) int { return cmp.Compare(a.seq, b.seq) })
	last := len(messages) - 1
	for _, m := range messages[:last] {
		if err := c.Publish(m.reply, []byte(body)); err != nil {
			return err
		}
	}
	// The server processes them in order, so one response confirms all.
	ctx, cancel := context.WithTimeout(c.ctx, apiTimeout)
	defer cancel()
	_, err := c.RequestWithContext(ctx, messages[last].reply, []byte(body))
	if errors.Is(err, nats.ErrNoResponders) {
		return errNoConsumer
	}
	return err
}
