package daemon

import (
	"iter"
	"sync"
	"time"

	"github.com/cellshift/cellshift/collector"
)

const (
	// queueBytes is about ten seconds of a 1 Gbit/s exit, packed.
	queueBytes = 8 << 20
	// circuitBytes is charged for each circuit's fields and label.
	circuitBytes = 512
	// enqueueTimeout is how long put waits for space, while tor's own backlog fills.
	enqueueTimeout = time.Second
	// sealEnqueueTimeout takes its place in a study, where the consumer pauses to seal a whole batch.
	sealEnqueueTimeout = 15 * time.Second
	// pace is the least time between two batches. Traces that close within it
	// share a block and a system call; one that closes alone doesn't wait.
	pace = 20 * time.Millisecond
	// livePace takes its place where subscribers are waiting.
	livePace = 2 * time.Millisecond
)

// A queue carries finished circuits from one goroutine to another, in two batches
// that are swapped: one fills while the other is stored.
type queue struct {
	pace, enqueueTimeout time.Duration

	ready   chan struct{} // the filling batch has something in it
	swapped chan struct{} // the batches have been swapped
	busy    stopwatch     // runs while a batch is being stored

	mu      sync.Mutex
	filling circuitBatch
	stalled bool // put has timed out on this batch
}

type circuitBatch struct {
	circuits []collector.Circuit
	packed   []byte
}

func newQueue() *queue {
	return &queue{
		pace: pace, enqueueTimeout: enqueueTimeout,
		ready: make(chan struct{}, 1), swapped: make(chan struct{}, 1), filling: newCircuitBatch(queueBytes),
	}
}

// newCircuitBatch reserves all its space at once; the kernel supplies only what is used.
func newCircuitBatch(size int) circuitBatch { return circuitBatch{packed: make([]byte, 0, size)} }

func (l *circuitBatch) fits(c *collector.Circuit) bool {
	return len(l.circuits) == 0 || len(l.packed)+len(c.Packed)+(len(l.circuits)+1)*circuitBytes <= cap(l.packed)
}

// add copies c into l.
func (l *circuitBatch) add(c *collector.Circuit) {
	added := *c
	l.packed = append(l.packed, c.Packed...)
	added.Packed = l.packed[len(l.packed)-len(c.Packed):]
	l.circuits = append(l.circuits, added)
}

func (l *circuitBatch) reset() {
	clear(l.circuits)
	l.circuits, l.packed = l.circuits[:0], l.packed[:0]
}

// put copies c into the queue, or reports false if the queue stays full. Once
// it has waited in vain, it doesn't wait again until the consumer has moved.
func (q *queue) put(c *collector.Circuit) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.filling.fits(c) {
		if q.stalled {
			return false
		}
		q.stalled = true
		select {
		case <-q.swapped: // from a swap that nobody was waiting for
		default:
		}
		q.mu.Unlock()
		select {
		case <-q.swapped:
		case <-time.After(q.enqueueTimeout):
		}
		q.mu.Lock()
	}
	q.filling.add(c)
	if len(q.filling.circuits) == 1 {
		sendSignal(q.ready)
	}
	return true
}

// close ends batches once it has yielded everything. No put may follow.
func (q *queue) close() { close(q.ready) }

// batches yields the circuits in the order that they were put. Each slice is
// valid until the next.
func (q *queue) batches() iter.Seq[[]collector.Circuit] {
	return func(yield func([]collector.Circuit) bool) {
		empty := newCircuitBatch(queueBytes)
		for range q.ready {
			began := time.Now()
			q.mu.Lock()
			full := q.filling
			q.filling, q.stalled = empty, false
			sendSignal(q.swapped)
			q.mu.Unlock()
			q.busy.start()
			if !yield(full.circuits) {
				return
			}
			q.busy.stop()
			full.reset()
			empty = full
			time.Sleep(q.pace - time.Since(began))
		}
	}
}

func sendSignal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
