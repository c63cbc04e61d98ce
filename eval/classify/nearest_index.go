package classify

// This file finds near rows without measuring the distance to all of them.

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

const (
	// A training set of up to wholeSearch rows is one cell, and so the search is exact.
	wholeSearch = 20_000
	// A training row is filed in so many cells, since its neighbours may lie across a border.
	filings = 4
	// A block of rows is measured against a cell while that is in the cache.
	atlasBlock = 4 * lanes
)

// A pivotIndex splits the space into cells, each around a training row that is its pivot.
// A test row meets only the training rows that are filed in its own cell.
type pivotIndex struct {
	scaler
	train, test [][]float32
	pivots      panels
	cells       int
}

// newPivotIndex takes as many pivots as the square root of the training rows, which makes finding a cell about as costly as searching it.
func newPivotIndex(job Job) *pivotIndex {
	rows, missing := job.Train.Rows, nan
	if job.Missing != nil {
		missing = *job.Missing
	}
	wanted := 1
	if len(rows) > wholeSearch {
		wanted = int(math.Sqrt(float64(len(rows))))
	}
	var pivots [][]float32
	for i := range wanted {
		row := rows[i*len(rows)/wanted]
		if !slices.ContainsFunc(pivots, func(pivot []float32) bool { return slices.Equal(pivot, row) }) {
			pivots = append(pivots, row)
		}
	}
	a := &pivotIndex{scaler: newScaler(rows, missing), train: rows, test: job.Test, cells: len(pivots)}
	a.pivots = a.packed(nil, pivots)
	return a
}

// packed scales rows into panels, which lie in buffer if that is large enough.
func (a *pivotIndex) packed(buffer []float32, rows [][]float32) panels {
	width := len(a.train[0])
	p := panels{grow(buffer, simd.Pad(len(rows))*width), width}
	a.pack(p, rows)
	if !math.IsNaN(float64(a.missing)) {
		p.fillMissing()
	}
	return p
}

// A distanceBuffer measures blocks of rows, and keeps its memory between them.
type distanceBuffer struct {
	*pivotIndex
	block   panels
	squares []float32
}

// measure passes on the squared distances from each of rows to the first n of x.
func (r *distanceBuffer) measure(rows [][]float32, x panels, n int, use func(i int, squares []float32)) {
	stride := x.count() * lanes
	r.block, r.squares = r.packed(r.block.values, rows), grow(r.squares, atlasBlock*stride)
	for j := range x.count() {
		for i := range r.block.count() {
			simd.Squares(r.squares[(i*stride+j)*lanes:], stride, r.block.at(i), x.at(j))
		}
	}
	for i := range rows {
		use(i, r.squares[i*stride:][:n])
	}
}

// file lists for each cell, in order, the rows that have its pivot among their k nearest.
func (a *pivotIndex) file(task work.Task, rows [][]float32, k int) ([][]int, error) {
	k = min(k, a.cells)
	homes := make([]int32, k*len(rows))
	err := task.Each(chunks(len(rows), atlasBlock), func() func(int) {
		r, least := distanceBuffer{pivotIndex: a}, make([]float32, k)
		return func(step int) {
			r.measure(chunk(rows, step, atlasBlock), a.pivots, a.cells, func(i int, squares []float32) {
				nearestCells(chunk(homes, step*atlasBlock+i, k), least, squares)
			})
		}
	})
	filed := make([][]int, a.cells)
	for i, cell := range homes {
		filed[cell] = append(filed[cell], i/k)
	}
	return filed, err
}

// nearestCells fills cells with the indexes of the least squares, and least with those squares.
func nearestCells(cells []int32, least, squares []float32) {
	last := len(least) - 1
	for i := range least {
		least[i] = math.MaxFloat32
	}
	for cell, square := range squares {
		if square >= least[last] {
			continue
		}
		at := last
		for ; at > 0 && square < least[at-1]; at-- {
			least[at], cells[at] = least[at-1], cells[at-1]
		}
		least[at], cells[at] = square, int32(cell)
	}
}

// A voter is a training row that stands for all the equal ones of its side.
type voter struct {
	row, side int
	votes     float32
}

func (b uniqueRows) appendVoters(voters []voter, side int, worth float64) []voter {
	for i, row := range b.rows {
		voters = append(voters, voter{row, side, float32(worth * b.times[i])})
	}
	return voters
}

// A classVotes is the least squared distance to a side, and the votes of its rows at that distance.
type classVotes struct {
	side          int
	square, votes float32
	row           int32 // the first of those rows
}

var noVotes = classVotes{square: math.MaxFloat32}

func (p *classVotes) join(other classVotes) {
	switch {
	case other.square < p.square:
		p.square, p.votes, p.row = other.square, other.votes, other.row
	case other.square == p.square:
		p.votes += other.votes
	}
}

// countVotes gives use, from any goroutine, each test row with the classVotes for each side in its cell. The
// voters of a side must be together, and the classVotes have their order. It passes over a cell with no voter.
func (a *pivotIndex) countVotes(task work.Task, voters []voter, use func(row int, tallies []classVotes)) error {
	rows := make([][]float32, len(voters))
	for i, v := range voters {
		rows[i] = a.train[v.row]
	}
	members, err := a.file(task.Part(0.4), rows, filings)
	if err != nil {
		return err
	}
	visitors, err := a.file(task.Part(0.1), a.test, 1)
	if err != nil {
		return err
	}

	// A crowded cell is several steps, so that all cores have work.
	type step struct{ members, visitors []int }
	var steps []step
	for cell, filed := range members {
		for some := range slices.Chunk(visitors[cell], 16*atlasBlock) {
			if len(filed) > 0 {
				steps = append(steps, step{filed, some})
			}
		}
	}
	return task.Part(0.5).Each(len(steps), func() func(int) {
		r := distanceBuffer{pivotIndex: a}
		var x panels
		var tallies []classVotes
		return func(i int) {
			local := pick(voters, steps[i].members)
			x = a.packed(x.values, pick(rows, steps[i].members))
			for block := range slices.Chunk(steps[i].visitors, atlasBlock) {
				r.measure(pick(a.test, block), x, len(local), func(j int, squares []float32) {
					tallies = appendClassVotes(tallies[:0], local, squares)
					use(block[j], tallies)
				})
			}
		}
	})
}

func appendClassVotes(tallies []classVotes, voters []voter, squares []float32) []classVotes {
	p := classVotes{side: voters[0].side, square: math.MaxFloat32}
	for i, v := range voters {
		if v.side != p.side {
			tallies = append(tallies, p)
			p = classVotes{side: v.side, square: math.MaxFloat32}
		}
		if squares[i] <= p.square {
			p.join(classVotes{square: squares[i], votes: v.votes, row: int32(v.row)})
		}
	}
	return append(tallies, p)
}
