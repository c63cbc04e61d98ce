package stream

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/setup"
)

// pollAck returns the response to the oldest message in flight, or nil and nil if none has arrived.
func (p *Publisher) pollAck() (*jetstream.PubAck, error) {
	if len(p.inFlight) == 0 {
		return nil, nil
	}
	// Err allocates a channel, so the two are not in one select.
	select {
	case ack := <-p.inFlight[0].future.Ok():
		return ack, nil
	default:
	}
	select {
	case err := <-p.inFlight[0].future.Err():
		return nil, explainRefusal(err)
	default:
		return nil, nil
	}
}

// collectAcks handles the response to the oldest message in flight, and those that have arrived after it.
func (p *Publisher) collectAcks(ack *jetstream.PubAck, err error) error {
	defer p.advanceWindow()
	var s jetstream.Stream // requested at the first duplicate
	for ; ack != nil; ack, err = p.pollAck() {
		m := p.inFlight[0]
		p.inFlight = p.inFlight[1:]
		if err := p.checkAckSource(ack); err != nil {
			return err
		}
		if !ack.Duplicate {
			m.seq = ack.Sequence
			continue
		}
		if s == nil || ack.Sequence > s.CachedInfo().State.LastSeq {
			if s, err = p.conn.getStream(p.to.Stream); err != nil {
				return err
			}
		}
		if err := p.resolveDuplicate(s, m, ack.Sequence); err != nil {
			return err
		}
	}
	return err
}

// checkAckSource refuses the acknowledgement of another stream, whose sequence numbers mean nothing in this one.
func (p *Publisher) checkAckSource(ack *jetstream.PubAck) error {
	if ack.Domain != p.domain && p.to.Auth.Domain == "" {
		// A leaf node may pass an account's requests to another domain than its own.
		account, err := p.conn.js.AccountInfo(p.conn.ctx)
		if err != nil {
			return err
		}
		p.domain = account.Domain
	}
	if ack.Stream != p.to.Stream || ack.Domain != p.domain {
		return newSharedSubjectError(p.subject)
	}
	return nil
}

// resolveDuplicate handles a message that s discarded for having the id of the one at seq. A stream
// remembers the id of a message that has been removed, so in that case m is sent again under another id.
func (p *Publisher) resolveDuplicate(s jetstream.Stream, m *pendingMessage, seq uint64) error {
	removed, err := p.conn.isRemoved(s, seq)
	if err != nil {
		return err
	}
	if !removed {
		m.seq = seq
		p.duplicateCount++
		return nil
	}
	// Every publisher that finds the message at seq removed derives the same id.
	m.ID = trimReplacementSuffix(m.ID) + "~" + strconv.FormatUint(seq, 10)
	p.lastAckAt = time.Now()
	return p.resend(m)
}

// trimReplacementSuffix returns the id that a message had before resolveDuplicate.
func trimReplacementSuffix(id string) string {
	if index := strings.LastIndexByte(id, '~'); index >= 0 {
		if _, err := strconv.ParseUint(id[index+1:], 10, 64); err == nil {
			return id[:index]
		}
	}
	return id
}

func (p *Publisher) resend(m *pendingMessage) error {
	if p.checkSize(&m.Message) != nil {
		return finalError{fmt.Errorf("an unacknowledged trace exceeds max_payload or max_msg_size, now %d bytes", p.maxMessageSize)}
	}
	p.send(m)
	return nil
}

// advanceWindow removes the acknowledged messages from the start of the window.
func (p *Publisher) advanceWindow() {
	if len(p.window) == 0 || p.window[0].seq == 0 {
		return
	}
	for len(p.window) > 0 && p.window[0].seq != 0 {
		m := p.window[0]
		p.window = p.window[1:]
		p.ackedCount, p.windowSize = p.ackedCount+1, p.windowSize-m.size
		p.minAckedSeq = applyLimit(m.seq, p.minAckedSeq)
		if m.seq > p.lastReceipt.Seq {
			p.lastReceipt = Receipt{m.seq, m.ID}
		}
		for _, f := range m.afterAck {
			f()
		}
		*m = pendingMessage{}
	}
	p.lastAckAt = time.Now()
	p.backoff.reset(p.opt.Status)
}

func explainRefusal(err error) error {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	isStreamFull := refusal.ErrorCode == codeStoreFailed && refusal.Description != "store is closed"
	if isStreamFull || refusal.ErrorCode == codeServerFull || refusal.ErrorCode == codeAccountFull {
		return newStreamFullError(refusal.Description)
	}
	return errors.New("the stream refused a trace: " + refusal.Description)
}

func newSharedSubjectError(subject string) error {
	return setup.New("a second stream also acknowledges the subject "+subject+", as when a leaf node and its hub each have one",
		"delete one of the two, or give it another subject")
}

// rejectSecondAck closes c if its first message gets two different acknowledgements. nats.go
// reports only the faster one, and without domains that may be from either of two streams of one name.
func (c *conn) rejectSecondAck(subject string) error {
	var first *nats.Msg
	compareAck := func(ack *nats.Msg) {
		if ack.Subject == first.Subject && !bytes.Equal(ack.Data, first.Data) {
			c.cancel(newSharedSubjectError(subject))
		}
	}
	_, err := c.Subscribe(c.Opts.InboxPrefix+".*.*", func(reply *nats.Msg) {
		if first != nil {
			compareAck(reply)
		} else if bytes.HasPrefix(reply.Data, []byte(`{"stream"`)) {
			// Narrowing the subscription fails only on a closed connection.
			first = reply
			_, _ = c.Subscribe(first.Subject, compareAck)
			_ = reply.Sub.Drain()
		}
	})
	return err
}
