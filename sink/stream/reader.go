package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// What a Reader leaves out.
const (
	NoteCopies  = "repeated messages hidden"
	NoteForeign = "messages left out for not being traces"
	NoteRemoved = "messages removed from the stream before they were read"
	NoteOutside = "messages that the consumer's filter or starting point leaves out"
	NoteSealed  = "sealed shards left out, which only their study's key opens"
	NoteHeld    = "messages left to the other workers that hold them"
)

// ReadOptions adjusts a Reader.
type ReadOptions struct {
	// Follow waits for new messages and retries through any outage. The end of the
	// context is then the end of the input, and no error.
	Follow bool
	// DeliverNew starts after the stream's present end. A durable consumer that exists keeps its position.
	DeliverNew bool
	// Durable names a consumer whose position the server stores, and whose messages
	// are shared among all readers that name it. See Reader.Finish.
	Durable string
	// Unseal opens the body of a Sealed message. Without it such a message is an
	// error, or is left out if the stream has unencrypted traces too.
	Unseal func(name string, body []byte) (trace.Reader, error)
	// Status, if set, is called with each failure that is retried, and with nil at the end of the outage.
	Status func(failure error)
	Notes  *trace.Notes
}

// A Reader reads a stream from its first message to its present end. It is a trace.Reader.
type Reader struct {
	from       dialer
	opt        ReadOptions
	ctx        context.Context // ends the reading
	stop       context.CancelCauseFunc
	connCtx    context.Context // outlasts ctx, for the acknowledgements
	disconnect context.CancelFunc
	conn       atomic.Pointer[conn] // nil until the stream has been found
	running    sync.WaitGroup       // the goroutines that end with ctx
	extending  sync.WaitGroup       // the one that ends with connCtx

	queue       chan delivery
	queuedBytes atomic.Int64
	dequeued    chan struct{}
	err         error // set before queue is closed
	unacked     unackedMessages

	startSeq, endSeq uint64        // the input is the messages after startSeq, up to endSeq
	position         atomic.Uint64 // the highest sequence number that was delivered

	// Only Next uses these.
	seen                        *seenIDs
	hasUnencrypted, skipsSealed bool

	// Only the fetch goroutine uses these while it runs.
	positionID      string
	messageSize     int // an estimate for the next fetch
	backoff         Backoff
	hasWorked       bool // the consumer has been seen to work
	ephemeralName   string
	consumerDeleted bool
	outsideCounted  bool // NoteOutside has been computed
}

type delivery struct {
	header  nats.Header
	data    []byte
	seq     uint64
	key     string          // the same for all duplicates of a message
	unacked *unackedMessage // nil without Durable
	skipped bool
}

// NewReader connects, and fails if the stream doesn't exist. With Follow it waits
// for the stream to be created.
func NewReader(ctx context.Context, from Address, opt ReadOptions) (*Reader, error) {
	if opt.Status == nil {
		opt.Status = func(error) {}
	}
	r := &Reader{
		from: dialer{Address: from}, opt: opt, seen: newSeenIDs(seenWords),
		queue: make(chan delivery, 2*fetchMessages), dequeued: make(chan struct{}, 1),
		unacked: unackedMessages{bySeq: map[uint64]*unackedMessage{}, nearLimit: make(chan struct{}, 1)},
	}
	r.ctx, r.stop = context.WithCancelCause(ctx)
	r.connCtx, r.disconnect = context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, r.disconnect)
	err := r.findInputRange()
	if !stopWatching() {
		err = r.getStopError()
	}
	if err != nil {
		_ = r.Close()
		return nil, fmt.Errorf("%s: %w", from, err)
	}

	r.running.Go(func() {
		defer close(r.queue)
		if err := r.fetchAll(); err != nil {
			r.err = fmt.Errorf("%s: %w", from, err)
		}
	})
	if opt.Durable != "" {
		r.extending.Go(r.extendAckDeadlines)
	}
	return r, nil
}

func (r *Reader) findInputRange() error {
	_, s, err := r.openStream()
	for errors.Is(err, ErrUnavailable) {
		if err := r.waitToRetry(err); err != nil {
			return err
		}
		_, s, err = r.openStream()
	}
	switch {
	case errors.Is(err, errNoStream) && r.opt.Follow:
		return nil
	case errors.Is(err, errNoStream):
		return option.Errorf("%w; check its name, in which case matters, and any {nats-domain}, or wait for it with {follow}", errNoStream)
	case err != nil:
		return err
	}
	state := s.CachedInfo().State
	r.startSeq, r.endSeq = state.LastSeq, state.LastSeq
	if state.Msgs > 0 && !r.opt.DeliverNew {
		r.startSeq = state.FirstSeq - 1
	}
	return nil
}

// notify wakes the receiver of c, whose capacity is 1.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Next implements trace.Reader. A piece holds the messages that have arrived,
// so a trace never waits for others.
func (r *Reader) Next() (trace.Piece, error) {
	var messages []delivery
	for size := 0; len(messages) == 0 || size < trace.BatchCells && len(messages) < fetchMessages && len(r.queue) > 0; {
		d, isOpen := <-r.queue
		if !isOpen && r.err != nil {
			return nil, r.err
		} else if !isOpen {
			return nil, io.EOF
		}
		r.queuedBytes.Add(-int64(len(d.data)))
		if note := r.getSkipReason(d); note != "" {
			r.opt.Notes.Add(note, 1)
			d.skipped = true
		}
		messages, size = append(messages, d), size+len(d.data)
	}
	notify(r.dequeued)
	return func(b *trace.Batch) error { return r.decodeAll(b, messages) }, nil
}

func (r *Reader) getSkipReason(d delivery) string {
	switch {
	case d.header.Get(VersionHeader) == "":
		return NoteForeign
	case r.seen.add(d.key):
		return NoteCopies
	case isUnencrypted(d.header):
		r.hasUnencrypted = true
	case r.skipsSealed || r.opt.Unseal == nil && r.canSkipSealed():
		r.skipsSealed = true
		return NoteSealed
	}
	return ""
}

func isUnencrypted(h nats.Header) bool {
	return h.Get(VersionHeader) != "" && Body(h.Get(BodyHeader)) != Sealed
}

// canSkipSealed is false for a stream that seems to hold only a study, whose reader
// has omitted the key, and for one that deletes what is acknowledged. It is also
// false if the server doesn't respond: refusing a shard loses nothing.
func (r *Reader) canSkipSealed() bool {
	c := r.conn.Load()
	s, err := c.getStream(r.from.Stream)
	if err != nil || s.CachedInfo().Config.Retention != jetstream.LimitsPolicy {
		return false
	}
	state := s.CachedInfo().State
	return r.hasUnencrypted || slices.ContainsFunc([]uint64{state.FirstSeq, state.LastSeq}, func(seq uint64) bool {
		m, err := s.GetMsg(c.ctx, seq)
		return err == nil && isUnencrypted(m.Header)
	})
}

func (r *Reader) decodeAll(b *trace.Batch, messages []delivery) error {
	firstIndexByID := map[string]int{} // of the message, for each trace
	for index, d := range messages {
		traceCount := len(b.Traces)
		if err := r.decode(b, d); err != nil {
			return fmt.Errorf("%s: message %d: %w", r.from, d.seq, err)
		}
		for ; r.opt.Durable != "" && traceCount < len(b.Traces); traceCount++ {
			if _, exists := firstIndexByID[b.Traces[traceCount].ID]; !exists {
				firstIndexByID[b.Traces[traceCount].ID] = index
			}
		}
	}
	if r.opt.Durable == "" {
		return nil
	}
	b.Done = func(unfinished []trace.Trace) {
		finishedCount := len(messages)
		if len(unfinished) > 0 {
			// Filters remove traces from the batch, so an index in it doesn't identify the message.
			finishedCount = firstIndexByID[unfinished[0].ID]
		}
		r.unacked.markFinished(messages[:finishedCount])
	}
	return nil
}

func (r *Reader) decode(b *trace.Batch, d delivery) error {
	if d.skipped {
		return nil
	}
	err := addTrace(b, d.header, d.data)
	if !errors.Is(err, ErrSealed) || r.opt.Unseal == nil {
		return err
	}
	unsealed, err := r.opt.Unseal(d.header.Get(nats.MsgIdHdr), d.data)
	for err == nil {
		var piece trace.Piece
		if piece, err = unsealed.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = piece(b)
		}
	}
	return err
}

// Progress returns how many of the messages present at the start have been read.
// The total is 0 with Follow. It may be called from any goroutine.
func (r *Reader) Progress() (done, total int64) {
	if r.opt.Follow {
		return 0, 0
	}
	return int64(r.getPosition() - r.startSeq), int64(r.endSeq - r.startSeq)
}

func (r *Reader) getPosition() uint64 { return max(r.position.Load(), r.startSeq) }

// Close returns the unacknowledged messages to the server, and disconnects. It
// may be called while Next is blocked.
func (r *Reader) Close() error {
	r.stop(nil)
	defer time.AfterFunc(releaseDelay+time.Second, r.disconnect).Stop()
	r.running.Wait()
	if c := r.conn.Load(); c != nil {
		r.deleteEphemeral(c)
		_ = c.sendAcks(r.unacked.list(), "-NAK") // otherwise the server redelivers them after ack_wait
		c.close()
	}
	r.disconnect()
	r.extending.Wait()
	return nil
}
