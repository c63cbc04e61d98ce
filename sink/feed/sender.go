package feed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// A sender reads shards into one Publisher, ahead of the acknowledgements.
type sender struct {
	*Feed
	publisher  *stream.Publisher
	ackedCount uint64 // of the publisher's messages, those in stats.Published
	isRequeued bool   // shards were requeued, so this sender's acknowledgements are out of date

	shardID    string
	mark       shard.Mark
	incomplete bool

	batch    trace.Batch
	messages []stream.Message
}

// send returns nil once the feed is closing and all is acknowledged. It calls
// cancel, which must end ctx, if shards behind it become Pending.
func (f *Feed) send(ctx context.Context, cancel func()) error {
	s := &sender{Feed: f}
	s.publisher = stream.NewPublisher(ctx, f.to, stream.PublishOptions{
		Capacity: f.options.Capacity, Status: f.setStatus, LastReceipt: stream.Receipt(f.dir.Header().Acked),
		OnVerified: func(state stream.State) {
			if f.recordVerified(state) {
				s.isRequeued = true
				cancel()
			}
		},
	})
	defer s.publisher.Close()
	for sequence := uint64(0); ctx.Err() == nil; {
		var isClosing bool
		select {
		case <-f.closing:
			isClosing = true
		default:
		}
		var err error
		switch next, found := f.dir.NextPending(sequence); {
		case found:
			sequence, err = next.Sequence, s.sendShard(next)
		case isClosing:
			return s.publisher.Flush()
		default:
			err = s.publisher.WaitForWake(f.wake)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *sender) sendShard(entry sink.Shard) error {
	s.mu.Lock()
	s.opened[entry.ID] = true
	s.mu.Unlock()
	file, err := s.dir.OpenShard(entry.ID)
	if errors.Is(err, fs.ErrNotExist) {
		s.reportMissing([]string{entry.ID})
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()

	s.shardID, s.mark, s.incomplete = entry.ID, entry.Acked, entry.Incomplete
	if entry.IsSealed() {
		err = s.sendSealed(file)
	} else {
		err = s.sendBlocks(file, entry.IsOpen())
	}
	if _, isDamaged := errors.AsType[*shard.CorruptError](err); isDamaged {
		s.options.Warn(fmt.Errorf("%w; the rest of this shard is not published, and the file is kept", err))
		s.incomplete = true
	} else if err != nil {
		return err
	}
	s.recordAfterAck(true)
	return nil
}

// sendSealed does not skip a shard that is too large, since it cannot be published by hand.
func (s *sender) sendSealed(file *os.File) error {
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	return s.publisher.Publish(stream.Message{ID: stream.NumberedID(s.shardID, 0), Body: stream.Sealed, Data: data})
}

// sendBlocks returns when the shard has stopped growing, and all of it is sent.
func (s *sender) sendBlocks(file *os.File, isOpen bool) error {
	for {
		entry, end := s.dir.Get(s.shardID), int64(math.MaxInt64)
		if entry.Growing {
			end = entry.Size
		}
		reader := shard.Resume(io.NewSectionReader(file, s.mark.Offset, end-s.mark.Offset), file.Name(), s.mark)
		for reader.Mark().Offset < end {
			err := s.sendBlock(reader)
			if errors.Is(err, io.EOF) || isOpen && errors.Is(err, shard.ErrCut) {
				break
			} else if err != nil {
				return err
			}
		}
		if !entry.Growing {
			return nil
		}
		if err := s.publisher.WaitForWake(s.wake); err != nil {
			return err
		}
	}
}

// blockBuffers holds the buffers that unacknowledged records lie in.
var blockBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *sender) sendBlock(reader *shard.Reader) error {
	buffer, traceIndex := blockBuffers.Get().(*[]byte), s.mark.Traces
	defer s.publisher.AfterAck(func() { blockBuffers.Put(buffer) })
	s.messages = s.messages[:0]
	err := reader.NextRecords(buffer, func(t trace.Trace, record []byte) {
		id := stream.NumberedID(s.shardID, traceIndex)
		traceIndex++
		if t.FromStudy() {
			s.options.Warn(stream.ErrStudy)
			s.incomplete = true
			return
		}
		s.messages = append(s.messages, stream.Message{
			ID: id, Body: s.options.Body, Position: t.Position, Label: t.Label, Relay: t.Relay, Data: record,
		})
	})
	if err != nil {
		return err
	}
	for _, m := range s.messages {
		if m.Body == stream.JSON {
			s.batch.Reset()
			if _, err := s.batch.AddRecord(m.Data); err != nil {
				return &shard.CorruptError{File: s.shardID, Offset: s.mark.Offset, Err: err}
			}
			m.Data = jsonl.Append(nil, &s.batch.Traces[0])
		}
		if err := s.publisher.Publish(m); errors.Is(err, stream.ErrOversized) {
			s.options.Warn(fmt.Errorf("%w. The trace is left out, and its shard is kept", err))
			s.incomplete = true
			s.mu.Lock()
			s.stats.Oversized++
			s.mu.Unlock()
		} else if err != nil {
			return err
		}
	}
	s.mark = reader.Mark()
	s.recordAfterAck(false)
	return nil
}

// recordAfterAck records the sender's present position once the stream has acknowledged all before it.
func (s *sender) recordAfterAck(isLast bool) {
	a, incomplete := ack{shardID: s.shardID, mark: s.mark, isLast: isLast}, s.incomplete
	s.publisher.AfterAck(func() {
		if s.isRequeued {
			return
		}
		if isLast && incomplete {
			s.options.OnLoss(PartialShard, []string{a.shardID})
		}
		a.receipt = sink.Receipt(s.publisher.LastReceipt())
		s.recordAck(a, s.publisher.TakeMinAckedSeq(), incomplete)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stats.Published += s.publisher.AckedCount() - s.ackedCount
		s.ackedCount = s.publisher.AckedCount()
		if isLast {
			delete(s.opened, a.shardID)
			if incomplete {
				s.stats.Partial++
			}
		}
	})
}
