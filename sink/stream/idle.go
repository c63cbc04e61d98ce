package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/setup"
)

// checkIdleConsumer finds out why no message arrives. It returns errEndOfInput if the input
// is complete, and nil if more may come. atMaxWaiting says that the server refused the last fetch.
func (f *fetcher) checkIdleConsumer(atMaxWaiting bool) error {
	ctx, cancel := context.WithCancel(f.conn.ctx)
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()
	info, err := f.consumer.Info(ctx)
	switch {
	case f.ctx.Err() != nil:
		return errEndOfInput
	case len(f.messages) > 0:
		return nil // on a slow network, the response waits behind them and may time out
	case err != nil:
		return err
	}
	isPending := info.NumPending > 0 && (f.opt.Follow || info.Delivered.Stream < f.endSeq)
	isInTransit := f.opt.Durable == "" && info.Delivered.Consumer > f.receivedCount
	switch {
	case atMaxWaiting && (isPending || f.opt.Follow):
		return f.waitToRetry(fmt.Errorf("the consumer lets only %d workers wait for traces (its max_waiting)", info.Config.MaxWaiting))
	case isPending || isInTransit:
		return f.checkBlockedConsumer(info)
	case f.opt.Follow:
		f.idleSince = time.Now()
		f.markHealthy()
		return nil
	case f.opt.Durable == "":
		return errEndOfInput
	case atMaxWaiting:
		time.Sleep(idleInterval)
	}
	return f.checkOtherWorkers(info)
}

// checkBlockedConsumer handles a consumer that has messages to deliver.
func (f *fetcher) checkBlockedConsumer(info *jetstream.ConsumerInfo) error {
	limit, idleTime := info.Config.MaxAckPending, time.Since(f.idleSince)
	isFull := limit > 0 && info.NumAckPending >= limit
	unacked := f.unacked.list()
	holdsLimit := isFull && len(unacked) > 0
	switch {
	case holdsLimit && (f.unacked.isContinuous.Load() || len(selectFinished(unacked)) < len(unacked)):
		f.idleSince = time.Now() // this worker's output is the bottleneck
	case holdsLimit && (len(unacked) >= limit || idleTime > getRedeliveryTimeout(info)):
		// Workers that all acknowledge only at their end would deadlock.
		problem := fmt.Sprintf("the consumer %s lets only %d traces wait for an output to be finished", info.Name, limit)
		return finalError{setup.New(problem, "set its max_ack_pending to -1, or write to a directory or a stream, which store as they go")}
	case info.Paused:
		return f.waitToRetry(fmt.Errorf("the consumer %s is paused", info.Name))
	case idleTime > apiTimeout && isFull:
		return f.waitToRetry(fmt.Errorf("other workers hold all of the %d traces that the consumer's max_ack_pending allows", limit))
	case idleTime > apiTimeout:
		return fmt.Errorf("the consumer %s has messages, but delivers none", info.Name)
	}
	return nil
}

// getRedeliveryTimeout returns how long to wait for the unacknowledged messages of a worker that may have died.
func getRedeliveryTimeout(info *jetstream.ConsumerInfo) time.Duration {
	return min(info.Config.AckWait+2*time.Second, OutageTimeout)
}

// checkOtherWorkers ends the input once the messages that other workers hold would have been redelivered, had those died.
func (f *fetcher) checkOtherWorkers(info *jetstream.ConsumerInfo) error {
	unackedCount, idleTime := f.unacked.count(), time.Since(f.idleSince)
	otherCount := info.NumAckPending - unackedCount
	switch {
	case unackedCount > 0 && f.unacked.isContinuous.Load():
		// While acknowledgements are in transit, the two counts are not comparable.
	case otherCount <= 0:
		return errEndOfInput
	case idleTime > getRedeliveryTimeout(info):
		f.opt.Notes.Add(NoteHeld, otherCount)
		return errEndOfInput
	case idleTime > apiTimeout:
		f.opt.Status(fmt.Errorf("other workers hold the last traces, which come back after %v if they have died", info.Config.AckWait))
		return nil
	}
	f.markHealthy()
	return nil
}
