package classify

import (
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// predict returns the guesses of each point's model.
func (t gridSegment) predict(task work.Task, models []model, test [][]float32) ([][]Guess, error) {
	guesses := make([][]Guess, len(t.points))
	for i := range guesses {
		guesses[i] = make([]Guess, len(test))
	}
	// A block of test rows shares one reading of the training rows and of each model.
	block := lanes * max(1, min(8, 1<<18/t.size))
	return guesses, task.Each(chunks(len(test), block), func() func(int) {
		x, squares := newPanels(block, t.x.width), newPanels(block, t.size)
		kernel := squares
		count := count{t.classes, t.firstWins, simd.Floats(2 * lanes * tileSize), make([]simd.Tally, block/lanes*len(t.classes))}
		if len(t.runs()) > 1 {
			kernel = newPanels(block, t.size)
		}
		return func(step int) {
			rows := chunk(test, step, block)
			used := chunks(len(rows), lanes)
			t.pack(x, rows)
			for i := range t.x.count() {
				for p := range used {
					simd.Squares(squares.at(p)[i*lanes*lanes:], lanes, t.x.at(i), x.at(p))
				}
			}
			for i, point := range t.points {
				if task.Err() != nil {
					return
				}
				if t.startsRun(i) {
					simd.Decay(kernel.values, squares.rows(0, len(rows)).values, float32(point.Gamma))
				}
				count.guess(chunk(guesses[i], step, block), models[i], kernel)
			}
		}
	})
}

const tileSize = lanes * lanes

// A count holds the one-vs-one problems between all classes for a block of test rows.
type count struct {
	classes   []span
	firstWins bool
	sums      []float32
	tallies   []simd.Tally // by panel of test rows, and class
}

// guess gives each test row the class that wins most one-vs-one problems. Of equals it
// takes the one whose worst margin is greatest, unless the first wins.
func (c count) guess(out []Guess, m model, kernel panels) {
	k := len(c.classes)
	var fresh simd.Tally
	for lane := range lanes {
		fresh.Margin[lane] = math.MaxFloat32
	}
	for i := range c.tallies {
		c.tallies[i] = fresh
	}
	// Taking a panel of classes against another at a time keeps all in the cache.
	for first := range chunks(k, lanes) {
		for second := first; second < chunks(k, lanes); second++ {
			for p := range chunks(len(out), lanes) {
				c.voteOnPairs(chunk(c.tallies, p, k), m, kernel.at(p), first, second)
			}
		}
	}
	background := slices.IndexFunc(c.classes, func(s span) bool { return s.class == Background })
	for row := range out {
		tallies, lane, winner := chunk(c.tallies, row/lanes, k), row%lanes, 0
		for a := range tallies {
			wins, most := tallies[a].Wins[lane], tallies[winner].Wins[lane]
			if wins > most || wins == most && !c.firstWins && tallies[a].Margin[lane] > tallies[winner].Margin[lane] {
				winner = a
			}
		}
		out[row] = Guess{Class: c.classes[winner].class, Score: tallies[winner].Margin[lane]}
		if background >= 0 {
			out[row].Score = -tallies[background].Margin[lane]
		}
	}
}

// voteOnPairs sets each class of one panel against the later classes of another.
func (c count) voteOnPairs(tallies []simd.Tally, m model, kernel []float32, first, second int) {
	// sum gives, by class, opponent and test row, the class's part of the decision.
	sum := func(sums []float32, classes, opponents int) []float32 {
		for i, s := range chunk(c.classes, classes, lanes) {
			from, to := s.first*lanes, (s.first+s.n)*lanes
			simd.Dots(sums[i*tileSize:], m.coef.at(opponents)[from:to], kernel[from:to])
		}
		return sums
	}
	own := sum(c.sums, first, second)
	theirs := own
	if second != first {
		theirs = sum(c.sums[lanes*tileSize:], second, first)
	}
	k := len(c.classes)
	for i := range chunk(c.classes, first, lanes) {
		a := first*lanes + i
		if b, end := max(a+1, second*lanes), min(k, (second+1)*lanes); b < end {
			j := b % lanes
			simd.Vote(&tallies[a], tallies[b:end], own[i*tileSize+j*lanes:], theirs[j*tileSize+i*lanes:], m.bias[a*k+b:])
		}
	}
}
