package classify

import (
	"sync"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A memo keeps the squared distances from a row to all of a large class, for the first rows that there is room for.
// The same rows move in round after round, at every C and gamma, and in the pairs of that class with every other.
type memo struct {
	mu       sync.Mutex
	capacity int
	lines    map[line][]float32
}

// A line names the distances from a row to a class, by where each starts in the layout.
type line struct{ row, class int }

// The capacity of a memo, in distances.
const (
	sharedMemo = 1 << 26 // a layout's
	localMemo  = 1 << 21 // a goroutine's
)

func newMemo(capacity int) *memo { return &memo{capacity: capacity, lines: map[line][]float32{}} }

// find returns a line if it is known. If not, it returns a place for its n distances while there is room.
func (m *memo) find(l line, n int) (squares []float32, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	squares, known = m.lines[l]
	if !known && m.capacity >= n {
		m.capacity -= n
		squares = simd.Floats(n)
	}
	return squares, known
}

func (m *memo) add(l line, squares []float32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lines[l] = squares
}

// A move is a change in one row's beta, as the rows of one class feel it.
type move struct {
	change  float32
	squares []float32 // to those rows: known, or to be filled in, or nil
	known   bool
	line    line
	memo    *memo
}

// follow updates the gradient for the rows whose betas have changed.
func (p *largePair) follow(task work.Task, moved []int, changes []float32) {
	a, b := p.classes[p.pair.a], p.classes[p.pair.b]
	p.followIn(task, a, p.f[:simd.Pad(a.n)], moved, changes)
	p.followIn(task, b, p.f[simd.Pad(a.n):], moved, changes)
}

// followIn updates f, the gradient of one class. Its sums are the same whatever the memos hold.
func (p *largePair) followIn(task work.Task, class span, f []float32, moved []int, changes []float32) {
	moves := make([]move, len(moved))
	var unknown []int
	for i, row := range moved {
		from, index := p.locate(row)
		m := move{change: changes[i], line: line{index, class.first}, memo: p.memo}
		if from.small() {
			m.memo = p.local
		}
		if !class.small() {
			m.squares, m.known = m.memo.find(m.line, len(f))
		}
		if !m.known {
			unknown = append(unknown, row)
		}
		moves[i] = m
	}
	x := p.gather(unknown)

	// One step takes as many of the class's rows as the cache holds.
	const stepRows = 512
	follow := func(step int) {
		var fresh [lanes * stepRows]float32
		var kernel, sums [stepRows]float32
		part := chunk(f, step, stepRows)
		n, made := len(part), 0
		for _, m := range moves {
			squares := fresh[made%lanes*n:][:n]
			if m.known {
				squares = chunk(m.squares, step, stepRows)
			} else {
				if made%lanes == 0 {
					squaresAcross(fresh[:], x.rows(made, lanes), p.x.rows(class.first+step*stepRows, n))
				}
				if m.squares != nil {
					copy(m.squares[step*stepRows:], squares)
				}
				made++
			}
			simd.Decay(kernel[:], squares, p.gamma)
			simd.Subtract(sums[:n], kernel[:], m.change)
		}
		simd.Subtract(part, sums[:], -1)
	}
	steps := chunks(len(f), stepRows)
	if p.spread {
		_ = task.Each(steps, func() func(int) { return follow }) // the caller sees the same error
	} else {
		for step := 0; step < steps && task.Err() == nil; step++ {
			follow(step)
		}
	}

	for _, m := range moves {
		if !m.known && m.squares != nil {
			m.memo.add(m.line, m.squares)
		}
	}
}
