package classify

// This file judges from counts alone whether a classifier can do a job.

import (
	"fmt"
	"math"
)

// A Size counts a job: so many trainings, each on Train rows of Width features and tested on Test rows.
type Size struct {
	Trainings, Train, Test, Width int
	// Sites is set if the trainings are those of a SiteJob.
	Sites bool
}

// Past these, a classifier doesn't scale to a job.
const (
	maxHours = 2
	maxGiB   = 4
)

// FormatSizeWarning says why c doesn't scale to a job of that size, and names a classifier that does.
// It is empty if c scales, or if nothing is known of it.
func FormatSizeWarning(c Classifier, size Size) string {
	e, known := c.(interface{ costEstimate(Size) costEstimate })
	if !known {
		return ""
	}
	need := e.costEstimate(size)
	hours, gib := need.seconds*float64(size.Trainings)/3600, (need.bytes+4*size.values())/(1<<30)
	var cost string
	switch {
	case hours > maxHours:
		cost = fmt.Sprintf("%.0f hours of processor time", hours)
	case gib > maxGiB:
		cost = fmt.Sprintf("%.0f GiB of memory", math.Ceil(gib))
	default:
		return ""
	}
	return fmt.Sprintf("%s doesn't scale to this job: training on %d instances may take about %s in all; "+
		"the classifier %s does millions in minutes", need.name, size.Train, cost, nearestEntry.Name)
}

func (s Size) values() float64 { return float64(s.Train+s.Test) * float64(s.Width) }

// A costEstimate is what one training and its test take, besides the features themselves.
// The rates are those of a core with AVX2, and the data can move the time severalfold.
type costEstimate struct {
	name           string
	seconds, bytes float64
}

// differences is how many differences of features a core sums in a second.
const differences = 3e10

func (s SVM) costEstimate(size Size) costEstimate {
	n, tested := float64(size.Train), float64(size.Test)
	passes := math.Sqrt(float64(len(s.C) * len(s.Gamma)))
	if size.Sites {
		// The search is of a fixed size, and one pass over the test set serves all sites.
		passes, tested = 0.5, tested/float64(size.Trainings)
	}
	return costEstimate{"the SVM", n * (passes*n + tested) * float64(size.Width) / differences, 4 * n * float64(size.Width)}
}

func (KNN) costEstimate(size Size) costEstimate {
	n := float64(size.Train)
	return costEstimate{"k-NN", n * size.values() / differences, 4 * n * float64(size.Width)}
}

func (c KFP) costEstimate(size Size) costEstimate {
	const split, walk, compare = 3e-9, 1e-7, 1e-9 // seconds for a row: in a node, in a tree, and against another
	n, trees := float64(size.Train), float64(c.Trees)
	growing := trees * n * math.Log2(n+1) * math.Sqrt(float64(size.Width)) * split
	return costEstimate{"k-FP", growing + float64(size.Test)*(trees*walk+n*compare), n * (8*trees + 4*float64(size.Width))}
}
