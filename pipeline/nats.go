package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

// NoteStoredBefore counts the results that a stream left out as copies.
const NoteStoredBefore = "messages that the stream already had"

// StreamOptions adjusts the inputs and outputs that are NATS streams.
type StreamOptions struct {
	Context    context.Context // ends the work, or with Follow the input; nil for none
	Auth       stream.Auth
	Follow     bool   // as in stream.ReadOptions; an output then outlasts any outage too
	DeliverNew bool   // as in stream.ReadOptions
	Durable    string // as in stream.ReadOptions; use Input.Finish, or give the output the same and use Transfer
	Capacity   stream.Capacity
	Status     func(failure error) // as in stream.ReadOptions
}

// IsStream reports whether name stands for a NATS stream.
func IsStream(name string) bool { return stream.IsURL(name) }

func (o StreamOptions) parseAddress(name string) (context.Context, stream.Address, error) {
	a, err := stream.ParseURL(name)
	if err == nil && a.Stream == "" {
		err = fmt.Errorf("%s names no stream; write it as %sSTREAM", name, a)
	}
	a.Auth = o.Auth
	return cmp.Or(o.Context, context.Background()), a, err
}

func openStream(name string, opt ReadOptions) (*Input, error) {
	ctx, from, err := opt.Stream.parseAddress(name)
	if err != nil {
		return nil, err
	}
	reading := stream.ReadOptions{
		Follow: opt.Stream.Follow, DeliverNew: opt.Stream.DeliverNew, Durable: opt.Stream.Durable,
		Status: opt.Stream.Status, Notes: opt.Notes,
	}
	if len(opt.keys) > 0 {
		reading.Unseal = func(id string, body []byte) (trace.Reader, error) {
			return opt.keys.unseal(fmt.Sprintf("shard %.50q", id), bytes.NewReader(body))
		}
	}
	r, err := stream.NewReader(ctx, from, reading)
	if err != nil {
		return nil, err
	}
	return &Input{opt: opt, reader: r, source: r, stream: r}, nil
}

// A streamOutput publishes as it goes, so Abort can take nothing back.
type streamOutput struct {
	body   stream.Body
	group  string // the durable consumer whose results these are, if any
	source string // otherwise ids are this and a number
	notes  *trace.Notes
	stop   context.CancelFunc

	mu        sync.Mutex
	publisher *stream.Publisher
	sentCount uint64
	err       error
}

func createStream(name string, opt WriteOptions) (Output, error) {
	ctx, to, err := opt.Stream.parseAddress(name)
	if err != nil {
		return nil, err
	}
	o := &streamOutput{body: stream.Record, group: opt.Stream.Durable, source: strings.ToLower(rand.Text()[:16]), notes: opt.Notes}
	if strings.EqualFold(opt.Format, jsonlFormat.name) {
		o.body = stream.JSON
	} else if opt.Format != "" && !strings.EqualFold(opt.Format, shardFormat.name) {
		return nil, option.Errorf("a stream holds native records, or JSON with {to} jsonl, but not %s", opt.Format)
	}
	settings := stream.PublishOptions{Capacity: opt.Stream.Capacity, OutageTimeout: stream.OutageTimeout, Status: opt.Stream.Status}
	if opt.Stream.Follow {
		settings.OutageTimeout = 0
	}
	ctx, o.stop = context.WithCancel(ctx)
	o.publisher = stream.NewPublisher(ctx, to, settings)
	if err := o.publisher.Connect(); err != nil {
		o.Abort()
		return nil, err
	}
	return o, nil
}

func (o *streamOutput) Encode(traces []trace.Trace) (trace.Commit, error) {
	messages, err := stream.Encode(make([]stream.Message, 0, len(traces)), traces, o.body)
	for i := 0; i < len(messages) && o.group != ""; i++ {
		messages[i].ID = stream.ContentID(o.group, messages[i].Data)
	}
	return func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		for i := 0; i < len(messages) && o.err == nil; i++ {
			if o.group == "" {
				messages[i].ID = stream.NumberedID(o.source, o.sentCount)
			}
			o.sentCount, o.err = o.sentCount+1, o.publisher.Publish(messages[i])
		}
		return o.err
	}, err
}

// Sync implements syncer.
func (o *streamOutput) Sync() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = o.publisher.Flush()
	}
	return o.err
}

func (o *streamOutput) Close() error {
	defer o.Abort()
	err := o.Sync()
	o.notes.Add(NoteStoredBefore, o.publisher.DuplicateCount())
	return err
}

func (o *streamOutput) Abort() {
	o.stop()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.publisher.Close()
	o.err = cmp.Or(o.err, errors.New("the stream is closed"))
}
