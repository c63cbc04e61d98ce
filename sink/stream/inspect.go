package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/setup"
)

// A State describes a stream at the time of one check.
type State struct {
	FirstSeq       uint64
	MaxAge         time.Duration
	WorkQueue      bool // consumers delete the messages that they acknowledge
	MaxMessageSize int  // the lower of max_payload and max_msg_size, which include the headers
}

func (c *conn) newState(info *jetstream.StreamInfo) State {
	return State{
		FirstSeq: info.State.FirstSeq, MaxAge: info.Config.MaxAge, WorkQueue: info.Config.Retention == jetstream.WorkQueuePolicy,
		MaxMessageSize: applyLimit(int(c.MaxPayload()), int(info.Config.MaxMsgSize)),
	}
}

// withStream calls use on a new connection. Its stream is nil if there is none.
func (a Address) withStream(ctx context.Context, use func(*conn, jetstream.Stream) error) error {
	c, err := (&dialer{Address: a}).dial(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", a, err)
	}
	defer c.close()
	s, err := c.getStream(a.Stream)
	if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
		err = use(c, s)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a, c.explain(err))
	}
	return nil
}

// Inspect returns the state of a stream, which may be missing, and changes nothing. The state is
// also valid with an unsafe configuration, and with ErrAckedMessagesLost, which refers to last.
func Inspect(ctx context.Context, a Address, last Receipt) (state State, err error) {
	err = a.withStream(ctx, func(c *conn, s jetstream.Stream) error {
		if s != nil {
			state = c.newState(s.CachedInfo())
			return cmp.Or(c.verifyReceipt(s, last), checkConfig(&s.CachedInfo().Config))
		}
		state.MaxMessageSize = int(c.MaxPayload())
		if last.Seq > 0 {
			return ErrAckedMessagesLost
		}
		return nil
	})
	return state, err
}

// Check reports why a Publisher could not write to a. It changes nothing, and
// assumes that a missing stream will be created.
func Check(ctx context.Context, a Address, capacity Capacity) error {
	return a.withStream(ctx, func(c *conn, s jetstream.Stream) error {
		if s == nil {
			return c.checkCreateLimits(a.Stream, capacity)
		}
		info := s.CachedInfo()
		hasMaxMessages := info.Config.MaxMsgs > 0 && info.State.Msgs >= uint64(info.Config.MaxMsgs)
		hasMaxBytes := getFreeBytes(info) <= info.Config.MaxBytes/100
		if err := checkConfig(&info.Config); err != nil || !hasMaxMessages && !hasMaxBytes {
			return err
		}
		return newStreamFullError("it is at its limit")
	})
}

// checkCreateLimits predicts from the account's limits whether the server would refuse to create a stream.
func (c *conn) checkCreateLimits(name string, capacity Capacity) error {
	account, err := c.js.AccountInfo(c.ctx)
	if err != nil {
		return err
	}
	tier, isTiered := account.Tiers[fmt.Sprint("R", max(capacity.Replicas, 1))]
	if !isTiered {
		tier = account.Tier
	}
	hasJetStream, _ := c.ConnectedServerJetStream()
	isLocal := hasJetStream && account.Domain == c.ConnectedDomain()
	switch limits := tier.Limits; {
	case capacity.Replicas > 1 && isLocal && c.ConnectedClusterName() == "":
		return setup.New(fmt.Sprintf("a server that is in no cluster cannot keep %d replicas", capacity.Replicas), "ask for 1")
	case limits.MaxStreams > 0 && tier.Streams >= limits.MaxStreams:
		return newCreateError(name, codeTooManyStreams, fmt.Sprintf("the account has its maximum of %d streams", limits.MaxStreams))
	case limits.MaxBytesRequired && capacity.MaxBytes == 0:
		return newCreateError(name, codeMaxBytesRequired, "the account requires a limit on each stream's size")
	case limits.StoreMaxStreamBytes > 0 && capacity.MaxBytes > limits.StoreMaxStreamBytes:
		return newCreateError(name, codeMaxBytesTooLarge, fmt.Sprintf("the account allows a stream %d bytes", limits.StoreMaxStreamBytes))
	case limits.MaxStore > 0 && capacity.MaxBytes > limits.MaxStore:
		return newCreateError(name, codeNoStorage, fmt.Sprintf("the account may store %d bytes", limits.MaxStore))
	}
	return nil
}
