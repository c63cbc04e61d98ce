package classify

import (
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// A tree is a decision tree with every training row filed under its leaf.
type tree struct {
	root  int32
	nodes []node
	ends  []int32 // leaf i holds rows[ends[i]:ends[i+1]]
	rows  []int32
}

// A node sends a row to its first child if the feature is at most the
// threshold. A child is an index into nodes, or the complement of a leaf's number.
type node struct {
	feature   int32
	threshold float32
	children  [2]int32
}

// leaf returns the training rows in a leaf.
func (t *tree) leaf(number int32) []int32 { return t.rows[t.ends[number]:t.ends[number+1]] }

// walkers is how many rows go down a tree together.
const walkers = 256

// walk sets leaves[i] to the leaf that rows[i] reaches. All rows take one
// step before any takes the next, so that no step waits for the last one's loads.
func (t *tree) walk(leaves []int32, rows [][]float32) {
	var under [walkers]uint8 // the rows that are still under way
	for i := range rows {
		leaves[i], under[i] = t.root, uint8(i)
	}
	for n := len(rows) * oneIf(t.root >= 0); n > 0; {
		kept := 0
		for _, i := range under[:n] {
			at := &t.nodes[leaves[i]]
			next := at.children[oneIf(rows[i][at.feature] > at.threshold)]
			leaves[i], under[uint8(kept)] = next, i
			kept += oneIf(next >= 0)
		}
		n = kept
	}
	for i := range rows {
		leaves[i] = ^leaves[i]
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// A treeBuilder grows trees as Breiman's random forest does: on a bootstrap sample, until each leaf is pure.
type treeBuilder struct {
	splitter
	task          work.Task
	class, number []int
	tree          tree

	times          []uint16 // by row, how often it was drawn
	drawn, scratch []simd.Draw
	others         []int32
}

// MaxClasses is the most classes that any classifier takes.
const MaxClasses = 1 << (32 - simd.TimesBits)

// newTreeBuilder takes rows in order of class, and the number by which each is to be filed.
func newTreeBuilder(task work.Task, r *ranking, class, number []int) *treeBuilder {
	return &treeBuilder{
		splitter: newSplitter(r), task: task, class: class, number: number,
		times: make([]uint16, r.n), drawn: make([]simd.Draw, r.n), scratch: make([]simd.Draw, r.n), others: make([]int32, r.n),
	}
}

func (g *treeBuilder) grow(source *rand.PCG, urn []int32) tree {
	g.reset(source)
	clear(g.times)
	for range urn {
		times := &g.times[urn[g.below(len(urn))]]
		*times = min(*times+1, simd.MaxTimes)
	}
	var drawn, others int
	for row, times := range g.times {
		g.drawn[drawn] = simd.Draw{Row: int32(row), Tag: uint32(g.class[row])<<simd.TimesBits | uint32(times)}
		g.others[others] = int32(row)
		drawn += oneIf(times > 0)
		others += oneIf(times == 0)
	}
	g.tree = tree{nodes: g.tree.nodes[:0], ends: append(g.tree.ends[:0], 0), rows: make([]int32, 0, len(g.class))}
	root := g.branch(g.drawn[:drawn], g.others[:others])
	return tree{root, slices.Clone(g.tree.nodes), slices.Clone(g.tree.ends), g.tree.rows}
}

// branch grows the subtree for some rows of the sample, and files the others with them.
func (g *treeBuilder) branch(drawn []simd.Draw, others []int32) int32 {
	t := &g.tree
	best, found := g.bestSplit(drawn)
	if !found || g.task.Err() != nil {
		for _, d := range drawn {
			t.rows = append(t.rows, int32(g.number[d.Row]))
		}
		for _, row := range others {
			t.rows = append(t.rows, int32(g.number[row]))
		}
		t.ends = append(t.ends, int32(len(t.rows)))
		return ^int32(len(t.ends) - 2)
	}
	ranks := g.column(best.feature, len(drawn))
	d, next := partitionInOrder(drawn, g.scratch, ranks, best.rank)
	threshold := g.between(best.feature, best.rank, next)
	o := partition(others, ranks, g.values[best.feature], threshold)

	at := len(t.nodes)
	t.nodes = append(t.nodes, node{feature: best.feature, threshold: threshold})
	children := [2]int32{g.branch(drawn[:d], others[:o]), g.branch(drawn[d:], others[o:])}
	t.nodes[at].children = children
	return int32(at)
}

// partition moves to the front the rows whose rank has a value of at most threshold, and counts them.
func partition(rows []int32, ranks column, values []float32, threshold float32) (front int) {
	for i, row := range rows {
		rows[i], rows[front] = rows[front], row
		front += oneIf(values[ranks.rank(row)] <= threshold)
	}
	return front
}

// partitionInOrder moves the draws of rank cut or less to the front, and keeps the
// order on each side. It returns their number, and the least rank of the rest.
func partitionInOrder(drawn, scratch []simd.Draw, ranks column, cut uint16) (front int, next uint16) {
	// The ranks up to cut wrap round to gaps greater than any other.
	first, gap := uint32(cut)+1, uint32(simd.MaxRank)
	for i, d := range drawn {
		rank := uint32(ranks.rank(d.Row))
		drawn[front], scratch[i-front] = d, d
		front += oneIf(rank < first)
		gap = min(gap, rank-first)
	}
	copy(drawn[front:], scratch)
	return front, uint16(first + gap)
}
