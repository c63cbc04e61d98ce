package stream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setup"
)

const (
	// ackWait is how long the server waits before it redelivers the messages of a worker that died.
	ackWait = 15 * time.Second
	// ephemeralTimeout is how long the server keeps the consumer of a reader that died.
	ephemeralTimeout = 3 * RequestTimeout
)

// openStream reconnects if the last connection is closed, and returns the stream once it is verified.
func (r *Reader) openStream() (c *conn, s jetstream.Stream, err error) {
	if c = r.conn.Load(); c == nil || c.ctx.Err() != nil {
		if c, err = r.from.dial(r.connCtx); err != nil {
			return nil, nil, err
		}
	}
	if s, err = c.getStream(r.from.Stream); err == nil {
		err = r.verifyPosition(c, s)
	}
	if err != nil {
		defer c.close()
		return nil, nil, c.explain(err)
	}
	r.conn.Store(c)
	return c, s, nil
}

// verifyPosition checks that s is still the stream that was being read. One that has lost
// its end reuses those sequence numbers, so a follower reads it again from the start, with
// the duplicates hidden, and must not acknowledge the old numbers.
func (r *Reader) verifyPosition(c *conn, s jetstream.Stream) error {
	state := s.CachedInfo().State
	err := c.verifyReceipt(s, Receipt{r.position.Load(), r.positionID})
	if !errors.Is(err, ErrAckedMessagesLost) && state.LastSeq >= r.startSeq {
		return err
	}
	if !r.opt.Follow {
		return finalError{ErrAckedMessagesLost}
	}
	r.position.Store(0)
	r.startSeq, r.consumerDeleted = max(state.FirstSeq, 1)-1, false
	obsolete := r.unacked.list()
	for _, m := range obsolete {
		m.isObsolete.Store(true)
	}
	r.unacked.remove(obsolete)
	return nil
}

// openConsumer returns the durable consumer, or else an ephemeral one that starts after the last delivered message.
func (r *Reader) openConsumer(c *conn, s jetstream.Stream) (consumer jetstream.Consumer, err error) {
	if r.opt.Durable != "" {
		consumer, err = r.openDurable(c.ctx, s)
	} else {
		r.deleteEphemeral(c)
		consumer, err = s.CreateConsumer(c.ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.getPosition() + 1,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
			InactiveThreshold: applyLimit(ephemeralTimeout, s.CachedInfo().Config.ConsumerLimits.InactiveThreshold),
		})
		if err == nil {
			r.ephemeralName = consumer.CachedInfo().Name
		}
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.Code == 400 && refusal.ErrorCode != codeNoPeers {
		fix := "check the stream's and the account's limits on consumers"
		return nil, option.Errorf("%w; a work queue needs {durable}", setup.New("the stream refuses a reader: "+refusal.Description, fix))
	}
	return consumer, err
}

// deleteEphemeral frees the consumer's slot in the limit on consumers.
func (r *Reader) deleteEphemeral(c *conn) {
	if r.ephemeralName != "" {
		_ = c.js.DeleteConsumer(c.ctx, r.from.Stream, r.ephemeralName) // otherwise it expires
		r.ephemeralName = ""
	}
}

func (r *Reader) openDurable(ctx context.Context, s jetstream.Stream) (jetstream.Consumer, error) {
	consumer, err := s.Consumer(ctx, r.opt.Durable)
	isMissing := errors.Is(err, jetstream.ErrConsumerNotFound)
	if (isMissing || r.consumerDeleted) && r.position.Load() > 0 {
		// A new one would start again, and this reader would hide all of it as duplicates.
		return nil, finalError{errors.New("the consumer " + r.opt.Durable + " was deleted while it was being read, " +
			"and with it the record of what is done; a new run starts from the stream's first message")}
	}
	r.consumerDeleted = false
	if isMissing {
		config := jetstream.ConsumerConfig{
			Durable: r.opt.Durable, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: -1,
		}
		if r.opt.DeliverNew {
			config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.startSeq+1
		}
		consumer, err = s.CreateConsumer(ctx, config)
	}
	if errors.Is(err, jetstream.ErrConsumerExists) {
		return nil, errors.New("another worker has just created the consumer, with another starting point")
	} else if errors.Is(err, jetstream.ErrNotPullConsumer) {
		return nil, r.newConsumerError("pushes its messages", "use a pull consumer")
	} else if err != nil {
		return nil, err
	}

	config := &consumer.CachedInfo().Config
	switch {
	case config.AckPolicy != jetstream.AckExplicitPolicy:
		return nil, r.newConsumerError("would lose the traces of a worker that dies", "use one with explicit acks")
	case config.MaxDeliver > 0:
		return nil, r.newConsumerError("would lose the traces of a worker that dies", "set its max_deliver to -1")
	case config.HeadersOnly:
		return nil, r.newConsumerError("delivers no bodies", "turn its headers_only off")
	case len(config.PriorityGroups) > 0:
		return nil, r.newConsumerError("delivers only to a Priority Group", "remove its priority_groups")
	}
	r.unacked.ackWait.Store(int64(slices.Min(append([]time.Duration{config.AckWait}, config.BackOff...))))
	r.unacked.maxAckPending.Store(int64(config.MaxAckPending))
	return consumer, r.countOutside(ctx, s, consumer.CachedInfo())
}

func (r *Reader) newConsumerError(problem, fix string) error {
	return setup.New("the consumer "+r.opt.Durable+" "+problem, fix+", or name a new one for cellshift to create")
}

// countOutside notes, once, the messages that the consumer will never deliver. It refuses a filter that matches none.
func (r *Reader) countOutside(ctx context.Context, s jetstream.Stream, info *jetstream.ConsumerInfo) error {
	if r.outsideCounted {
		return nil
	}
	filters := info.Config.FilterSubjects
	if info.Config.FilterSubject != "" {
		filters = []string{info.Config.FilterSubject}
	}
	storedCount := s.CachedInfo().State.Msgs
	matchingCount := storedCount
	if len(filters) > 0 {
		matchingCount = 0
	}
	for _, filter := range filters {
		filtered, err := s.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return err
		}
		for _, count := range filtered.State.Subjects {
			matchingCount += count
		}
	}
	if storedCount > 0 && matchingCount == 0 {
		return r.newConsumerError("has a filter that matches none of the stream's messages", "remove its filter_subject")
	}
	if info.Config.DeliverPolicy != jetstream.DeliverAllPolicy && info.Delivered.Consumer == 0 {
		matchingCount = info.NumPending
	}
	if storedCount > matchingCount {
		r.opt.Notes.Add(NoteOutside, int(storedCount-matchingCount))
	}
	r.outsideCounted = true
	return nil
}
