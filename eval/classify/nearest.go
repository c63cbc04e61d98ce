package classify

import (
	"context"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/setting"
)

// Nearest gives a row the class of its nearest training row, by Euclidean distance. It learns
// nothing that is a site's own, and searches only a part of a large set, so it scales to millions of rows.
type Nearest struct{}

var nearestEntry = entry{
	Name: "nearest",
	Help: "the nearest neighbour by plain distance; for millions of instances",
	New:  func() (Attack, []setting.Setting) { return Attack{Classifier: Nearest{}, Set: "cumul"}, nil },
}

// Classify lets all the rows at the least distance vote.
func (Nearest) Classify(ctx context.Context, job Job) (Result, error) {
	all := SiteJob{Job: job, Digest: make([]uint64, len(job.Train.Rows))}
	members := map[int][]int{}
	var classes []int // in the rows' order, which is random and settles the last ties
	for row, class := range job.Train.Class {
		if members[class] == nil {
			classes = append(classes, class)
		}
		members[class] = append(members[class], row)
		all.Digest[row] = xxhash.Sum64(spill.Bytes(job.Train.Rows[row]))
	}
	var voters []voter
	boost := job.Train.boost()
	for _, class := range classes {
		worth := boost
		if class == Background {
			worth = 1
		}
		voters = all.uniqueRows(members[class]).appendVoters(voters, class, worth)
	}

	guesses, open := make([]Guess, len(job.Test)), members[Background] != nil
	err := newPivotIndex(job).countVotes(work.Reporting(ctx, job.Progress), voters, func(row int, tallies []classVotes) {
		guesses[row] = elect(tallies, open)
	})
	return Result{Guesses: guesses}, err
}

// elect scores its guess as k-NN does, by the nearest rows for and against it, or in an open world those of the background.
func elect(tallies []classVotes, open bool) Guess {
	winner := noVotes
	for _, p := range tallies {
		if p.square < winner.square || p.square == winner.square && p.votes > winner.votes {
			winner = p
		}
	}
	pro, con := noVotes, noVotes
	for _, p := range tallies {
		if open && p.side != Background || !open && p.side == winner.side {
			pro.join(p)
		} else {
			con.join(p)
		}
	}
	return Guess{winner.side, lead(pro, con), 1 + winner.row}
}

// lead is above zero if pro is the nearer, and lies between -1 and 1.
func lead(pro, con classVotes) float32 {
	if pro.square == con.square {
		return 0
	}
	near, far := math.Sqrt(float64(pro.square)), math.Sqrt(float64(con.square))
	return float32((far - near) / (far + near))
}

// ClassifySites searches once for all the sites. Each gets what Classify would give it, among the same cells.
func (Nearest) ClassifySites(ctx context.Context, job SiteJob, use func(int, Result)) error {
	a := newPivotIndex(job.Job)
	score := func(task work.Task, sites []int, scores [][]float32) error {
		// With n sites, side i is a site's visits, side n+i its rows among the negatives, and side 2n the other negatives.
		n, indexes := len(sites), map[int]int{}
		for i, site := range sites {
			indexes[site] = i
		}
		negatives := make([][]int, n+1)
		for _, row := range job.Negatives {
			index, known := indexes[job.Train.Class[row]]
			if !known {
				index = n
			}
			negatives[index] = append(negatives[index], row)
		}
		var voters []voter
		for i, site := range sites {
			others, visits := len(job.Negatives)-len(negatives[i]), job.Visits[site]
			voters = job.uniqueRows(visits).appendVoters(voters, i, max(1, float64(others)/float64(len(visits))))
			for row := range scores[i] {
				scores[i][row] = -1 // unless the row's cell has a visit
			}
		}
		for i, rows := range negatives {
			voters = job.uniqueRows(rows).appendVoters(voters, n+i, 1)
		}
		return a.countVotes(task, voters, func(row int, tallies []classVotes) { scoreSites(tallies, scores, row) })
	}
	return job.inBatches(work.Reporting(ctx, job.Progress), score, Result{}, use)
}

// scoreSites sets each site's visits against the nearest negatives that aren't its own.
func scoreSites(tallies []classVotes, scores [][]float32, row int) {
	n := len(scores)
	split, _ := slices.BinarySearchFunc(tallies, n, func(p classVotes, side int) int { return p.side - side })
	visits, negatives := tallies[:split], tallies[split:]
	without := func(side int) classVotes {
		rest := noVotes
		for _, p := range negatives {
			if p.side != side {
				rest.join(p)
			}
		}
		return rest
	}
	all := without(-1)
	for _, pro := range visits {
		con := all
		// A site's negatives are among its visits, so they can matter only if those are as near.
		if pro.square <= all.square {
			con = without(n + pro.side)
		}
		score := lead(pro, con)
		if score == 0 {
			const slight = 1e-9 // less than any lead by distance
			score = slight * (pro.votes - con.votes) / (pro.votes + con.votes)
		}
		scores[pro.side][row] = score
	}
}
