package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/setup"
)

const (
	// One fetch requests at most fetchMessages, and about fetchBytes.
	fetchMessages = 1024
	fetchBytes    = 4 << 20
	// fetchExpiry is below the 10 s at which nats.go requests heartbeats, with which a server ignores a fetch past max_waiting.
	fetchExpiry = 10*time.Second - time.Millisecond
	// After this long without a message, the reader requests the consumer's state.
	idleInterval       = 100 * time.Millisecond
	followIdleInterval = 2 * time.Second
	// releaseDelay is how long a worker that stops waits for the messages in transit to it.
	releaseDelay = 250 * time.Millisecond
)

var errEndOfInput = errors.New("end of input")

// fetchAll fills the queue until the end of the input, over as many connections as that takes.
func (r *Reader) fetchAll() error {
	for r.ctx.Err() == nil {
		c, s, err := r.openStream()
		if err == nil {
			err = c.explain(r.consume(c, s))
		}
		switch {
		case r.ctx.Err() != nil:
			continue
		case errors.Is(err, errEndOfInput):
			r.noteRemoved(r.endSeq + 1)
			r.deleteEphemeral(c)
			return nil
		case isFinal(err), setup.Is(err) && !r.hasWorked:
			return err
		case c != nil:
			c.close()
		}
		if err := r.waitToRetry(err); err != nil && r.ctx.Err() == nil {
			return err
		}
	}
	return r.getStopError()
}

func (r *Reader) getStopError() error {
	if err := context.Cause(r.ctx); !r.opt.Follow || isFinal(err) {
		return err
	}
	return nil
}

// waitToRetry reports a failure, and returns nil when the next attempt is due.
func (r *Reader) waitToRetry(failure error) error {
	r.opt.Status(failure)
	timeout := OutageTimeout
	if r.opt.Follow {
		timeout = 0
	}
	if err := r.backoff.Wait(r.ctx, failure, timeout); err != nil {
		return finalError{err}
	}
	return nil
}

func (r *Reader) markHealthy() {
	r.hasWorked = true
	r.backoff.reset(r.opt.Status)
}

// A fetcher reads one consumer over one connection.
type fetcher struct {
	*Reader
	conn          *conn
	consumer      jetstream.Consumer
	messages      <-chan jetstream.Msg // of the current fetch
	receivedCount uint64
	idleSince     time.Time
}

func (r *Reader) consume(c *conn, s jetstream.Stream) error {
	consumer, err := r.openConsumer(c, s)
	if err != nil {
		return err
	}
	state := s.CachedInfo().State
	r.messageSize = max(r.messageSize, int(state.Bytes/max(state.Msgs, 1)), 1)
	f := &fetcher{Reader: r, conn: c, consumer: consumer, idleSince: time.Now()}
	for err == nil {
		// The queue has space for a whole fetch, so every delivered message is tracked at once.
		for r.ctx.Err() == nil && (len(r.queue) > fetchMessages/2 || r.queuedBytes.Load() > fetchBytes/2) {
			select {
			case <-r.dequeued:
			case <-r.ctx.Done():
			}
			f.idleSince = time.Now()
		}
		err = cmp.Or(r.ctx.Err(), f.checkEnd())
		if err == nil {
			err = f.fetchBatch()
		}
	}
	return err
}

func (f *fetcher) checkEnd() error {
	if f.opt.Durable == "" && !f.opt.Follow && f.getPosition() >= f.endSeq {
		return errEndOfInput
	}
	return nil
}

// An expiryContext sets a fetch's expiry on the server, which nats.go derives from the deadline.
// It ends only when it is cancelled, since a real deadline would discard messages in transit.
type expiryContext struct {
	context.Context
	expiry time.Duration
}

func (c expiryContext) Deadline() (time.Time, bool) { return time.Now().Add(c.expiry), true }

// fetchBatch limits a fetch by its number of messages alone. A replicated consumer sends the 409 status
// of a byte limit before the last messages, which nats.go's Fetch then discards until ack_wait.
func (f *fetcher) fetchBatch() error {
	config := &f.consumer.CachedInfo().Config
	count := applyLimit(fetchBytes, config.MaxRequestMaxBytes) / f.messageSize
	count = applyLimit(min(max(count, 1), fetchMessages), config.MaxRequestBatch)
	ctx, cancel := context.WithCancel(f.conn.ctx)
	defer cancel()
	expiry := applyLimit(fetchExpiry, config.MaxRequestExpires)
	batch, err := f.consumer.Fetch(count, jetstream.FetchContext(expiryContext{ctx, expiry}))
	if err != nil {
		return err
	}
	err = f.receiveBatch(batch)
	if f.opt.Durable != "" && errors.Is(err, errEndOfInput) {
		// Close returns these to the other workers.
		defer time.AfterFunc(releaseDelay, cancel).Stop()
		for m := range f.messages {
			_, _ = f.track(m) // otherwise the server redelivers it after ack_wait
		}
	}
	return err
}

// applyLimit returns the lower of value and limit. A limit of 0 or less is none.
func applyLimit[N int | uint64 | time.Duration](value, limit N) N {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

func (f *fetcher) receiveBatch(batch jetstream.MessageBatch) (err error) {
	interval := idleInterval
	if f.opt.Follow {
		interval = followIdleInterval
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	f.messages = batch.Messages()
	maxSize := 0
	for err == nil {
		select {
		case m, isOpen := <-f.messages:
			if !isOpen {
				f.messageSize = cmp.Or(maxSize, f.messageSize)
				return f.handleFetchEnd(batch.Error(), maxSize == 0)
			}
			maxSize = max(maxSize, len(m.Data())+1)
			f.messageSize = max(f.messageSize, maxSize)
			err = cmp.Or(f.enqueue(m), f.checkEnd())
		case <-ticker.C:
			if len(f.messages) == 0 && time.Since(f.idleSince) >= interval/2 {
				err = f.checkIdleConsumer(false)
			}
		case <-f.ctx.Done():
			err = errEndOfInput
		}
	}
	return err
}

func (f *fetcher) handleFetchEnd(err error, isEmpty bool) error {
	switch {
	case err == nil && !isEmpty:
		return nil
	case err == nil, errors.Is(err, jetstream.ErrConsumerLeadershipChanged):
		return f.checkIdleConsumer(false)
	case strings.Contains(err.Error(), "MaxWaiting"):
		return f.checkIdleConsumer(true)
	case errors.Is(err, nats.ErrNoResponders):
		return errNoConsumer
	case errors.Is(err, jetstream.ErrConsumerDeleted):
		f.consumerDeleted = true
	}
	return err
}

// track converts m, and with Durable adds it to the unacknowledged messages.
func (f *fetcher) track(m jetstream.Msg) (delivery, error) {
	metadata, err := m.Metadata()
	if err != nil {
		return delivery{}, err
	}
	d := delivery{header: m.Headers(), data: m.Data(), seq: metadata.Sequence.Stream}
	if d.key = trimReplacementSuffix(d.header.Get(nats.MsgIdHdr)); d.key == "" {
		d.key = fmt.Sprint(d.seq, " ", metadata.Timestamp.UnixNano())
	}
	f.receivedCount++
	if f.opt.Durable != "" {
		d.unacked, err = f.unacked.add(d.seq, m.Reply())
	} else if metadata.Sequence.Consumer != f.receivedCount {
		err = errors.New("messages were lost in transit from the server")
	}
	return d, err
}

func (f *fetcher) enqueue(m jetstream.Msg) error {
	d, err := f.track(m)
	if err != nil {
		return err
	}
	f.idleSince = time.Now()
	f.markHealthy()
	if !f.opt.Follow && d.seq > f.endSeq {
		return errEndOfInput
	}
	f.noteRemoved(d.seq)
	if d.seq > f.position.Load() {
		f.position.Store(d.seq)
		f.positionID = d.header.Get(nats.MsgIdHdr)
	}
	f.queuedBytes.Add(int64(len(d.data)))
	f.queue <- d
	return nil
}

// noteRemoved counts the messages before seq that were removed ahead of an ephemeral consumer.
func (r *Reader) noteRemoved(seq uint64) {
	if next := r.getPosition() + 1; r.opt.Durable == "" && seq > next {
		r.opt.Notes.Add(NoteRemoved, int(seq-next))
	}
}
