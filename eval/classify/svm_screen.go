package classify

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// competitorCount is how many other classes a held-out row meets in the screening: those with the rows nearest to it.
const competitorCount = 2

// screen adds to each point's score the held-out rows whose class beats their competing classes. A row that is lost is
// nearly always lost to one of those, so this ranks the points much as all one-vs-one problems would, from a few of the pairs.
func (s SVM) screen(task work.Task, points []Params, t trial, scores []float64) error {
	l, err := newLayout(t.train, s.FirstWins)
	if err != nil {
		return err
	}
	sc := &screening{gridSegment: gridSegment{l, points}, held: newPanels(len(t.held.Rows), l.x.width)}
	l.pack(sc.held, t.held.Rows)
	indexes := map[int]int{}
	for index, class := range l.classes {
		indexes[class.class] = index + 1
	}
	for _, class := range t.held.Class {
		sc.own = append(sc.own, indexes[class]-1)
	}
	if err := sc.draw(task.Part(0.1)); err != nil {
		return err
	}

	sc.lost = make([]atomic.Bool, len(points)*len(sc.own))
	pairs := slices.SortedFunc(maps.Keys(sc.rowsByPair), func(p, q pair) int { return cmp.Or(p.a-q.a, p.b-q.b) })
	newCallback := func() solutionCallback { return (&screeningScorer{screening: sc, task: task}).keep }
	if err := sc.train(task.Part(0.9), pairs, newCallback); err != nil {
		return err
	}
	for point := range points {
		for row, own := range sc.own {
			if own >= 0 && !sc.lost[point*len(sc.own)+row].Load() {
				scores[point] += t.worth[row]
			}
		}
	}
	return nil
}

// A screening holds the one-vs-one problems of some held-out rows with their competing classes.
type screening struct {
	gridSegment
	held       panels
	own        []int          // the index of each row's class in the layout, or -1
	rowsByPair map[pair][]int // the rows that meet each one-vs-one problem
	lost       []atomic.Bool  // by point and row
}

// draw finds the entrants.
func (s *screening) draw(task work.Task) error {
	found := make([][]int, len(s.own))
	err := task.Each(s.held.count(), func() func(int) {
		tile, nearest := simd.Floats(tileSize), make([][lanes]float32, len(s.classes))
		return func(panel int) {
			// With so few classes, all compete.
			if len(s.classes) > competitorCount+1 {
				for c, class := range s.classes {
					nearest[c] = s.nearest(class, s.held.at(panel), tile)
				}
			}
			for lane, own := range chunk(s.own, panel, lanes) {
				found[panel*lanes+lane] = findCompetitors(own, nearest, lane)
			}
		}
	})
	s.rowsByPair = map[pair][]int{}
	for row, own := range s.own {
		for _, competitor := range found[row] {
			p := pair{min(own, competitor), max(own, competitor)}
			s.rowsByPair[p] = append(s.rowsByPair[p], row)
		}
	}
	return err
}

// nearest returns the least squared distance from each row of a panel to a class.
func (l *layout) nearest(class span, panel, tile []float32) (least [lanes]float32) {
	for lane := range least {
		least[lane] = math.MaxFloat32
	}
	x := l.rows(class)
	for i := range x.count() {
		simd.Squares(tile, lanes, x.at(i), panel)
		for at, square := range tile[:min(lanes, class.n-i*lanes)*lanes] {
			if square < least[at%lanes] {
				least[at%lanes] = square
			}
		}
	}
	return least
}

// findCompetitors returns the other classes that are nearest in one lane.
func findCompetitors(own int, nearest [][lanes]float32, lane int) (found []int) {
	for own >= 0 && len(found) < min(competitorCount, len(nearest)-1) {
		next := -1
		for c := range nearest {
			if c != own && !slices.Contains(found, c) && (next < 0 || nearest[c][lane] < nearest[next][lane]) {
				next = c
			}
		}
		found = append(found, next)
	}
	return found
}

// A screeningScorer collects a pair's solutions for one gamma as the rows of a panel, and decides them all at once.
type screeningScorer struct {
	*screening
	task          work.Task
	coef          []float32
	bias          []float32 // of each solution so far
	entered, sums []float32
	kernel        []float32
}

func (r *screeningScorer) keep(p pair, point int, d *dual) {
	r.coef = grow(r.coef, len(d.beta)*lanes)
	for i, beta := range d.beta {
		r.coef[i*lanes+len(r.bias)] = float32(beta)
	}
	r.bias = append(r.bias, float32(d.bias()))
	if next := point + 1; next == len(r.points) || r.startsRun(next) || len(r.bias) == lanes {
		r.decide(p, next-len(r.bias))
		r.bias = r.bias[:0]
	}
}

// decide marks the rows that lose by the collected solutions, the first of which is that of point first.
func (r *screeningScorer) decide(p pair, first int) {
	a, b := r.rows(r.classes[p.a]), r.rows(r.classes[p.b])
	r.kernel, r.sums = grow(r.kernel, len(r.coef)), grow(r.sums, tileSize)
	r.entered = grow(r.entered, lanes*r.held.width)
	entered := panels{r.entered, r.held.width}
	for rows := range slices.Chunk(r.rowsByPair[p], lanes) {
		if r.task.Err() != nil {
			return
		}
		for lane, row := range rows {
			entered.copyRow(lane, r.held, row)
		}
		squaresAcross(r.kernel, a, entered)
		squaresAcross(r.kernel[a.count()*tileSize:], b, entered)
		simd.Decay(r.kernel, r.kernel, float32(r.points[first].Gamma))
		simd.Dots(r.sums, r.coef, r.kernel)
		for i, bias := range r.bias {
			for lane, row := range rows {
				if aWins := r.sums[i*lanes+lane]+bias > 0; aWins != (r.own[row] == p.a) {
					r.lost[(first+i)*len(r.own)+row].Store(true)
				}
			}
		}
	}
}
