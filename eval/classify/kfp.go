package classify

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/setting"
)

// KFP is the k-fingerprinting attack of Hayes and Danezis (2016). A row's
// fingerprint is the leaf that it reaches in each tree of a random forest, and
// its neighbours are the training rows that share the most leaves with it.
type KFP struct {
	K     int // neighbours that must agree
	Trees int
}

var kfpEntry = entry{
	Name: "kfp",
	Help: "k-FP: nearest neighbours by the leaves of a random forest",
	New: func() (Attack, []setting.Setting) {
		c := &KFP{K: 1, Trees: 1000}
		trees := setting.Setting{Name: "trees", Help: "grow `N` trees", Value: setting.Count(&c.Trees, 10_000)}
		return Attack{Classifier: c, Set: "kfp"}, []setting.Setting{neighboursSetting(&c.K), trees}
	},
}

// Classify counts shared leaves through each leaf's list of rows, which costs
// far less than comparing every two fingerprints.
func (c KFP) Classify(ctx context.Context, job Job) (Result, error) {
	task := work.Reporting(ctx, job.Progress)
	train, test := job.Train, job.Test
	forest, err := c.grow(task.Part(0.95), train, job.Seed)
	if err != nil {
		return Result{}, err
	}
	// A block of rows goes through each tree while that is in the cache.
	guesses := make([]Guess, len(test))
	return Result{Guesses: guesses}, task.Part(0.05).Each(chunks(len(test), walkers), func() func(int) {
		distances, leaves := make([]float32, len(train.Rows)), make([][]int32, walkers*len(forest))
		knnVoter := newKNNVoter(c.K, train.Class, train.boost())
		return func(step int) {
			rows := chunk(test, step, walkers)
			var reached [walkers]int32
			for t := range forest {
				forest[t].walk(reached[:], rows)
				for i := range rows {
					leaves[i*len(forest)+t] = forest[t].leaf(reached[i])
				}
			}
			for i := 0; i < len(rows) && task.Err() == nil; i++ {
				countApart(distances, chunk(leaves, i, len(forest)))
				guesses[step*walkers+i] = knnVoter.decide(distances)
			}
		}
	})
}

// countApart sets each training row's distance to the number of the leaves that lack it.
func countApart(distances []float32, leaves [][]int32) {
	for row := range distances {
		distances[row] = float32(len(leaves))
	}
	for _, leaf := range leaves {
		for _, row := range leaf {
			distances[row]--
		}
	}
}

// maxFiled limits trees times training rows, which take 4 to 16 bytes each.
const maxFiled = 1 << 29

func (c KFP) grow(task work.Task, train Set, seed uint64) ([]tree, error) {
	if n := len(train.Rows); c.Trees*n > maxFiled {
		return nil, fmt.Errorf("%d trees on %d instances pass k-FP's limit; use at most %d trees", c.Trees, n, maxFiled/n)
	}
	// The splitter needs the rows in order of class, which also keeps a node's rows close in memory.
	byClass := make([]int, len(train.Rows))
	for row := range byClass {
		byClass[row] = row
	}
	slices.SortStableFunc(byClass, func(a, b int) int { return train.Class[a] - train.Class[b] })
	train = train.Pick(byClass)
	r, err := newRanking(task.Part(0.02), train.Rows)
	if err != nil {
		return nil, err
	}
	// A tree's sample is drawn from urn, in which a boosted row is repeated.
	var urn []int32
	owed, boost := 0.0, train.boost()
	for row, class := range train.Class {
		if class == Background {
			owed++
		} else {
			owed += boost
		}
		for ; owed >= 0.5; owed-- {
			urn = append(urn, int32(row))
		}
	}
	forest := make([]tree, c.Trees)
	return forest, task.Part(0.98).Each(c.Trees, func() func(int) {
		g := newTreeBuilder(task, r, train.Class, byClass)
		return func(i int) { forest[i] = g.grow(rand.NewPCG(seed, uint64(i)), urn) }
	})
}
