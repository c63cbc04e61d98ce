package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// verifyInterval is how long a change to the stream may go unnoticed.
const verifyInterval = 2 * time.Second

// ErrAckedMessagesLost reports a stream that no longer has messages that it acknowledged.
var ErrAckedMessagesLost = errors.New("the NATS server no longer has traces that it acknowledged: it lost power, or the stream was deleted")

// A Receipt identifies a message that a stream has stored.
type Receipt struct {
	Seq uint64 `json:"seq"`
	ID  string `json:"id"`
}

// connect makes one attempt, and sends the whole window again: the server may have lost
// the messages that it acknowledged after a gap. On a failure the caller closes p.conn.
func (p *Publisher) connect() (err error) {
	if p.conn, err = p.to.dial(p.ctx); err != nil {
		return err
	}
	s, err := p.conn.getOrCreateStream(p.to.Stream, p.opt.Capacity)
	if err == nil {
		err = p.verifyStream(s)
	}
	if err != nil {
		return p.conn.explain(err)
	}
	if p.windowSize > p.budget.free {
		return errAtMaxBytes
	}
	p.subject, p.maxMessageSize = getSubject(&s.CachedInfo().Config), p.conn.newState(s.CachedInfo()).MaxMessageSize
	p.inFlight, p.lastAckAt = nil, time.Now()
	if len(p.window) == 0 {
		p.backoff = Backoff{}
		p.opt.Status(nil)
	}
	if p.domain = cmp.Or(p.to.Auth.Domain, p.conn.ConnectedDomain()); p.domain == "" {
		err = p.conn.rejectSecondAck(p.subject)
	}
	for _, m := range p.window {
		err = cmp.Or(err, p.resend(m))
	}
	return p.conn.explain(err)
}

// refresh finds the failures that leave the connection open: acknowledgements that never
// arrive, and a stream that is changed, deleted, or on another server that loses power.
func (p *Publisher) refresh() error {
	if err := p.collectAcks(p.pollAck()); err != nil {
		return err
	}
	if len(p.window) > 0 && time.Since(p.lastAckAt) > RequestTimeout {
		return context.DeadlineExceeded
	}
	s, err := p.conn.getStream(p.to.Stream)
	if err != nil {
		return err
	}
	return p.verifyStream(s)
}

// verifyStream returns nil if s has all that it acknowledged, and will retain it.
func (p *Publisher) verifyStream(s jetstream.Stream) error {
	info := s.CachedInfo()
	if err := cmp.Or(checkConfig(&info.Config), p.conn.verifyReceipt(s, p.lastReceipt)); err != nil {
		return err
	}
	p.verifiedAt, p.verifiedCount = time.Now(), p.ackedCount
	if p.opt.OnVerified != nil {
		p.opt.OnVerified(p.conn.newState(info))
	}
	p.budget.free, p.budget.spent = getFreeBytes(info), p.windowSize
	if p.budget.needed > p.budget.free {
		return errAtMaxBytes
	}
	return nil
}

// verifyReceipt returns ErrAckedMessagesLost if s has lost its end, including the message
// of receipt. That is possible because an acknowledgement doesn't wait for the server's disk.
func (c *conn) verifyReceipt(s jetstream.Stream, receipt Receipt) error {
	state := s.CachedInfo().State
	if receipt.Seq > state.LastSeq {
		return ErrAckedMessagesLost
	} else if receipt.Seq == 0 || receipt.Seq < state.FirstSeq {
		return nil
	}
	m, err := s.GetMsg(c.ctx, receipt.Seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil // deleted on purpose
	} else if err == nil && m.Header.Get(nats.MsgIdHdr) != receipt.ID {
		return ErrAckedMessagesLost
	}
	return err
}

// isRemoved reports whether s has lost the message at seq, other than to a work queue's consumers.
func (c *conn) isRemoved(s jetstream.Stream, seq uint64) (bool, error) {
	info := s.CachedInfo()
	switch {
	case seq > info.State.LastSeq:
		return false, fmt.Errorf("%w: the stream has not stored message %d yet", ErrUnavailable, seq)
	case info.Config.Retention == jetstream.WorkQueuePolicy && info.State.Consumers > 0:
		return false, nil
	case seq < info.State.FirstSeq || info.State.Msgs == 0:
		return true, nil
	case info.State.Msgs == info.State.LastSeq-info.State.FirstSeq+1:
		return false, nil
	}
	_, err := s.GetMsg(c.ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return true, nil
	}
	return false, err
}

// maxPublishers is how many publishers may fill one stream at once without exceeding its max_bytes.
const maxPublishers = 16

var errAtMaxBytes = newStreamFullError("it is at its max_bytes")

// A byteBudget keeps a Publisher below a stream's max_bytes. Server 2.9 omits a message's overhead
// from its test for free space, and then deletes the oldest messages, even with discard: new.
type byteBudget struct {
	free   int64 // at the last verification
	spent  int64 // since then, or in flight then
	needed int64 // by the message that is waiting, if any
}

// allows reports whether a message of this size may be sent before the next verification.
func (b *byteBudget) allows(size int64) bool {
	return b.spent+size <= b.free/maxPublishers || b.spent == 0 && size <= b.free
}

// getFreeBytes reserves 1% of max_bytes, for publishers that race for the end of it.
func getFreeBytes(info *jetstream.StreamInfo) int64 {
	limit := info.Config.MaxBytes
	if limit <= 0 {
		return math.MaxInt64
	}
	return max(limit-limit/100-int64(info.State.Bytes), 0)
}
