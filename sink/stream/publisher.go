package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// At most this much is published and not yet acknowledged.
const (
	windowMessages = 4096
	windowBytes    = 8 << 20
)

// ErrOversized reports a message that the server or the stream would refuse.
var ErrOversized = errors.New("a trace is too large for one message")

// PublishOptions adjusts a Publisher.
type PublishOptions struct {
	Capacity Capacity
	// OutageTimeout is how long a failure may last before it is returned. With 0,
	// every failure is retried, unless it may have lost acknowledged messages.
	OutageTimeout time.Duration
	// Status, if set, is called with each failure that is retried, and with nil when the stream works.
	Status func(failure error)
	// LastReceipt is the last acknowledgement of an earlier run. The stream must still have that message.
	LastReceipt Receipt
	// OnVerified, if set, is called each time the stream is found to retain all that it has acknowledged.
	OnVerified func(State)
}

// A Publisher sends messages, and after any failure reconnects and repeats those
// that were not acknowledged. One goroutine at a time may use it, and after an
// error other than ErrOversized may only close it.
type Publisher struct {
	ctx     context.Context
	to      dialer
	opt     PublishOptions
	backoff Backoff
	ticker  *time.Ticker

	conn           *conn // nil while disconnected
	subject        string
	domain         string // that the stream's acknowledgements name
	maxMessageSize int
	header         header
	lastAckAt      time.Time // or when the window last was empty
	verifiedAt     time.Time

	window         []*pendingMessage              // from the oldest unacknowledged message, in the order of Publish
	inFlight       []*pendingMessage              // the unacknowledged ones, in the order in which they were last sent
	slots          [windowMessages]pendingMessage // the window's storage, used as a ring
	windowSize     int64
	budget         byteBudget
	ackedCount     uint64 // messages that have left the window
	verifiedCount  uint64 // ackedCount at verifiedAt
	minAckedSeq    uint64
	duplicateCount int
	lastReceipt    Receipt
}

type pendingMessage struct {
	Message
	size     int64 // an upper bound on its size in the stream
	natsMsg  nats.Msg
	future   jetstream.PubAckFuture
	seq      uint64 // 0 until it is acknowledged
	afterAck []func()
}

// NewPublisher returns a Publisher that works until ctx ends. It doesn't connect yet.
func NewPublisher(ctx context.Context, to Address, opt PublishOptions) *Publisher {
	if opt.Status == nil {
		opt.Status = func(error) {}
	}
	return &Publisher{ctx: ctx, to: dialer{Address: to}, opt: opt, lastReceipt: opt.LastReceipt, ticker: time.NewTicker(time.Second)}
}

// Connect retries only on ErrUnavailable, so that a wrong address is reported at once. Calling it is optional.
func (p *Publisher) Connect() error {
	for p.conn == nil {
		err := p.connect()
		if err != nil && !errors.Is(err, ErrUnavailable) {
			p.disconnect()
			return fmt.Errorf("%s: %w", p.to, err)
		}
		if err := p.handleFailure(err); err != nil {
			return err
		}
	}
	return nil
}

// Publish sends m once the window has space, and keeps m.Data until it is acknowledged.
func (p *Publisher) Publish(m Message) error {
	// A slow caller never fills the window, and so never reaches waitForEvent.
	if p.conn != nil && time.Since(p.verifiedAt) > verifyInterval {
		if err := p.handleFailure(p.refresh()); err != nil {
			return err
		}
	}
	for p.conn == nil || len(p.window) == windowMessages || p.windowSize >= windowBytes {
		if _, err := p.waitForEvent(nil); err != nil {
			return err
		}
	}
	if err := p.checkSize(&m); err != nil {
		return fmt.Errorf("%s: %w", p.to, err)
	}
	size := int64(m.getMaxSize() + len(p.subject))
	for p.budget.needed = size; p.conn == nil || !p.budget.allows(size); {
		if err := p.waitForAckOrRefresh(); err != nil {
			return err
		}
	}
	p.budget.needed = 0
	p.budget.spent += size

	if len(p.window) == 0 {
		p.lastAckAt = time.Now()
	}
	pending := &p.slots[(p.ackedCount+uint64(len(p.window)))%windowMessages]
	pending.Message, pending.size = m, size
	p.window, p.windowSize = append(p.window, pending), p.windowSize+size
	p.send(pending)
	return nil
}

func (p *Publisher) checkSize(m *Message) error {
	// The exact size requires the headers, which are built only if the upper bound exceeds the limit.
	if m.getMaxSize() > p.maxMessageSize {
		if _, size := p.header.encode(m); size+len(m.Data) > p.maxMessageSize {
			return fmt.Errorf("%w: it takes %d bytes and the limit is %d; raise the server's max_payload and the stream's max_msg_size",
				ErrOversized, size+len(m.Data), p.maxMessageSize)
		}
	}
	return nil
}

// withoutRetries keeps nats.go from sending a message again later, when its header map has been reused.
var withoutRetries = []jetstream.PublishOpt{jetstream.WithRetryAttempts(0)}

// send closes the connection on a failure, which the next wait handles.
func (p *Publisher) send(m *pendingMessage) {
	fields, _ := p.header.encode(&m.Message)
	m.natsMsg = nats.Msg{Subject: p.subject, Header: fields, Data: m.Data}
	future, err := p.conn.js.PublishMsgAsync(&m.natsMsg, withoutRetries...)
	m.future, m.seq = future, 0
	if err != nil {
		p.conn.cancel(err)
		return
	}
	p.inFlight = append(p.inFlight, m)
}

// AfterAck calls f, from within a method of p, once all that has been published so far is acknowledged.
func (p *Publisher) AfterAck(f func()) {
	if len(p.window) == 0 {
		f()
		return
	}
	newest := p.window[len(p.window)-1]
	newest.afterAck = append(newest.afterAck, f)
}

// Flush returns once the stream has acknowledged all that was published, and has been verified since.
func (p *Publisher) Flush() error {
	for len(p.window) > 0 || p.verifiedCount < p.ackedCount {
		if err := p.waitForAckOrRefresh(); err != nil {
			return err
		}
	}
	return nil
}

// WaitForWake handles acknowledgements, stream checks and reconnects until wake delivers.
func (p *Publisher) WaitForWake(wake <-chan struct{}) error {
	for {
		if woken, err := p.waitForEvent(wake); woken || err != nil {
			return err
		}
	}
}

func (p *Publisher) waitForAckOrRefresh() error {
	if p.conn != nil && len(p.window) == 0 {
		return p.handleFailure(p.refresh())
	}
	_, err := p.waitForEvent(nil)
	return err
}

// waitForEvent handles one of: a connection attempt, acknowledgements, a failure, a tick and wake.
func (p *Publisher) waitForEvent(wake <-chan struct{}) (woken bool, err error) {
	if p.conn == nil {
		err = p.handleFailure(p.connect())
		select {
		case <-wake:
			return true, err
		default:
			return false, err
		}
	}
	var acked <-chan *jetstream.PubAck
	var refused <-chan error
	if len(p.inFlight) > 0 {
		acked, refused = p.inFlight[0].future.Ok(), p.inFlight[0].future.Err()
	}
	select {
	case <-wake:
		return true, nil
	case ack := <-acked:
		err = p.collectAcks(ack, nil)
	case refusal := <-refused:
		err = explainRefusal(refusal)
	case <-p.conn.ctx.Done():
		err = context.Cause(p.conn.ctx)
	case <-p.ticker.C:
		if time.Since(p.verifiedAt) > verifyInterval {
			err = p.refresh()
		}
	}
	return false, p.handleFailure(err)
}

// handleFailure closes the connection after a failure, if there is one, and waits until a new attempt is due.
func (p *Publisher) handleFailure(failure error) error {
	if failure != nil && p.conn != nil {
		failure = p.conn.explain(failure)
		p.disconnect()
	}
	if failure == nil || p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	// Sending the window again doesn't repair these.
	if !isFinal(failure) && !errors.Is(failure, ErrAckedMessagesLost) && !IsUnsafeConfig(failure) {
		p.opt.Status(failure)
		failure = p.backoff.Wait(p.ctx, failure, p.opt.OutageTimeout)
	}
	if failure != nil {
		return fmt.Errorf("%s: %w", p.to, failure)
	}
	return nil
}

// DuplicateCount returns the number of messages that the stream had already, and discarded.
func (p *Publisher) DuplicateCount() int { return p.duplicateCount }

// LastReceipt returns the acknowledgement with the highest sequence number.
func (p *Publisher) LastReceipt() Receipt { return p.lastReceipt }

// TakeMinAckedSeq returns the lowest sequence number that was acknowledged since the last call, or 0.
func (p *Publisher) TakeMinAckedSeq() (seq uint64) {
	seq, p.minAckedSeq = p.minAckedSeq, 0
	return seq
}

// AckedCount returns the number of messages that the stream has acknowledged.
func (p *Publisher) AckedCount() uint64 { return p.ackedCount }

// Close disconnects without waiting for acknowledgements.
func (p *Publisher) Close() {
	p.ticker.Stop()
	p.disconnect()
}

func (p *Publisher) disconnect() {
	if p.conn != nil {
		p.conn.close()
		p.conn = nil
	}
}
