package trace

// BatchCells is about how many cells belong in one Batch: enough to outweigh
// the cost of handing it on, and few enough to stay in a core's cache.
const BatchCells = 1 << 16

// A Batch is a list of traces whose cells share one reused buffer. The zero
// Batch is empty and ready for use.
type Batch struct {
	Traces []Trace
	// Done, if a Piece sets it, is called once the traces have been processed, so that their
	// source may forget them. A caller that stops early passes the rest of Traces as unfinished.
	Done   func(unfinished []Trace)
	buffer []Cell
	cells  int
}

// Alloc returns room for n cells, with arbitrary contents, valid until Reset.
func (b *Batch) Alloc(n int) []Cell {
	used := len(b.buffer)
	if n > cap(b.buffer)-used {
		// Earlier traces keep the old buffer alive, so nothing is copied.
		b.buffer, used = make([]Cell, 0, max(n, 2*cap(b.buffer))), 0
	}
	b.buffer = b.buffer[:used+n]
	return b.buffer[used : used+n : used+n]
}

// Add appends t without copying its cells.
func (b *Batch) Add(t Trace) {
	b.Traces = append(b.Traces, t)
	b.cells += len(t.Cells)
}

// Cells counts the cells added since Reset.
func (b *Batch) Cells() int { return b.cells }

// Full reports whether b is large enough to be handed on.
func (b *Batch) Full() bool { return b.cells >= BatchCells || len(b.Traces) >= BatchCells/16 }

// Reset empties b. The cells of its traces will be overwritten.
func (b *Batch) Reset() {
	b.Traces, b.Done, b.buffer, b.cells = b.Traces[:0], nil, b.buffer[:0], 0
}
