package experiment

// This file trains and tests the natural world's classifiers.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// negativesPerSite is the most training instances that one other site gives a classifier.
const negativesPerSite = 10

// siteJob returns what the sites learn from, which is these rows of d. It has no sites or test rows yet.
func (e *Experiment) siteJob(d *labeledDataset, rows []int) classify.SiteJob {
	job := classify.SiteJob{Visits: make([][]int, len(d.names)), Digest: make([]uint64, len(rows))}
	if len(rows) == d.trained {
		job.Train = classify.Set{Rows: d.Rows[:d.trained], Class: d.Class[:d.trained], Group: d.Group[:d.trained]}
	} else {
		job.Train = d.Pick(rows)
	}
	for i, row := range rows {
		job.Visits[d.Class[row]] = append(job.Visits[d.Class[row]], i)
		job.Digest[i] = d.samples[row].digest
	}

	// A row with no label is a site of its own.
	taken := map[string]int{}
	for _, i := range rand.New(rand.NewPCG(e.Seed, 2)).Perm(len(rows)) {
		label := d.label[rows[i]]
		taken[label]++
		if label == "" || taken[label] <= negativesPerSite {
			job.Negatives = append(job.Negatives, i)
		}
	}
	slices.Sort(job.Negatives)
	return job
}

// listTests returns the rows of the test sets, and tells each where its own are.
// Short traces are mostly equal to others, and if merge is set those are listed once.
func listTests(naturalTests []*naturalTest, merge bool) (rows [][]float32) {
	indexes := map[uint64]int32{}
	for _, s := range naturalTests {
		s.indexes = make([]int32, len(s.test))
		for i, row := range s.test {
			sample := s.report.dataset.samples[row]
			index, known := indexes[sample.digest]
			if !known {
				index = int32(len(rows))
				rows = append(rows, sample.values)
			}
			if merge {
				indexes[sample.digest] = index
			}
			s.indexes[i] = index
		}
	}
	return rows
}

// classifyTogether has the classifier do all the sites at once.
func (e *Experiment) classifyTogether(task work.Task, c classify.SiteClassifier, job classify.SiteJob, naturalTests []*naturalTest) error {
	d := naturalTests[0].report.dataset
	for _, site := range job.Sites {
		if !slices.ContainsFunc(job.Negatives, func(row int) bool { return job.Train.Class[row] != site }) {
			return fmt.Errorf("site %.60q: %w", d.names[site], errOneClass)
		}
	}
	ctx := e.fillJob(&job.Job, task, d, "")
	return c.ClassifySites(ctx, job, func(site int, result classify.Result) {
		if site == job.Sites[0] {
			e.note(result)
		}
		for _, s := range findTestsOfSite(naturalTests, site) {
			s.record(site, len(job.Visits[site]), result)
		}
	})
}

var errOneClass = errors.New("there are fewer than two classes to train on")

// classifyInTurn gives the classifier a job for each site.
func (e *Experiment) classifyInTurn(task work.Task, all classify.SiteJob, naturalTests []*naturalTest) error {
	d := naturalTests[0].report.dataset
	valid := e.siteJob(d.valid, d.valid.all())
	for n, site := range all.Sites {
		job := classify.Job{Train: all.Against(site), Valid: valid.Against(site), Test: all.Test}
		own := findTestsOfSite(naturalTests, site)
		if len(naturalTests) > 1 {
			job.Test = listTests(own, classify.IsClassical(e.Classifier))
		}
		result, err := e.classifyJob(task.Part(1/float64(len(all.Sites))), d, fmt.Sprintf("site %d/%d: ", n+1, len(all.Sites)), job)
		if err != nil {
			return fmt.Errorf("site %.60q: %w", d.names[site], err)
		}
		for _, s := range own {
			s.record(site, len(all.Visits[site]), result)
		}
	}
	return nil
}

// findTestsOfSite returns the naturalTests that report on a site.
func findTestsOfSite(naturalTests []*naturalTest, site int) []*naturalTest {
	return slices.DeleteFunc(slices.Clone(naturalTests), func(s *naturalTest) bool { return !slices.Contains(s.sites, site) })
}
