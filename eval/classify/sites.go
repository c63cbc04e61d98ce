package classify

// This file has what the natural world's classifiers share.

import (
	"context"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
)

// A SiteJob is the natural world: for each of some sites, a binary classifier
// that learns the site's visits against a sample of all other sites.
type SiteJob struct {
	// Train holds every training row, with its site as its class. All sites meet the same Test.
	Job
	Digest    []uint64 // of each training row; equal for equal rows
	Visits    [][]int  // the training rows of each class
	Negatives []int    // the sample, which has rows of every site
	// Asked lists the sites that the user chose, and Sites those of them that get a classifier.
	// Only Sites depends on the test set, so nothing may be learnt from it.
	Asked, Sites []int
}

// A SiteClassifier does a SiteJob faster than it would do each site's Job.
type SiteClassifier interface {
	// ClassifySites calls use for each of job.Sites in turn. The site is class 1, and the guesses last until use returns.
	ClassifySites(ctx context.Context, job SiteJob, use func(site int, result Result)) error
}

// others returns the negatives of a site's classifier.
func (j SiteJob) others(site int) []int {
	return slices.DeleteFunc(slices.Clone(j.Negatives), func(row int) bool { return j.Train.Class[row] == site })
}

// Against returns what a site's classifier learns from: its visits as class 1, and then the background.
func (j SiteJob) Against(site int) Set {
	set := j.Train.Pick(slices.Concat(j.Visits[site], j.others(site)))
	set.Balance = true
	for i, class := range set.Class {
		set.Class[i] = Background
		if class == site {
			set.Class[i] = 1
		}
	}
	return set
}

// uniqueRows are training rows without their repeats. Short traces are mostly repeats.
type uniqueRows struct {
	rows  []int
	times []float64 // how often each occurs
}

func (j SiteJob) uniqueRows(rows []int) (b uniqueRows) {
	indexes := make(map[uint64]int, len(rows))
	for _, row := range rows {
		index, known := indexes[j.Digest[row]]
		if !known {
			index = len(b.rows)
			indexes[j.Digest[row]] = index
			b.rows, b.times = append(b.rows, row), append(b.times, 0)
		}
		b.times[index]++
	}
	return b
}

// heldScores is how many scores wait in memory to be used (512 MiB).
const heldScores = 1 << 27

// A scorer fills in a score for each of some sites and each test row. Above zero, the row is taken for a visit.
type scorer func(task work.Task, sites []int, scores [][]float32) error

// inBatches scores as many sites at a time as memory allows, and passes on each one's guesses in result.
func (j SiteJob) inBatches(task work.Task, score scorer, result Result, use func(int, Result)) error {
	const maxSiteCount = 1024
	fit := min(maxSiteCount, max(1, heldScores/len(j.Test)))
	scores := make([][]float32, chunks(len(j.Sites), chunks(len(j.Sites), fit)))
	for i := range scores {
		scores[i] = make([]float32, len(j.Test))
	}
	result.Guesses = make([]Guess, len(j.Test))
	for sites := range slices.Chunk(j.Sites, len(scores)) {
		batch := task.Part(float64(len(sites)) / float64(len(j.Sites)))
		if err := score(batch.Part(0.8), sites, scores[:len(sites)]); err != nil {
			return err
		}
		for i, site := range sites {
			for row, score := range scores[i] {
				result.Guesses[row] = Guess{Score: score}
				if score > 0 {
					result.Guesses[row].Class = 1
				}
			}
			use(site, result)
			batch.Part(0.2 / float64(len(sites))).Done()
			if err := task.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}
