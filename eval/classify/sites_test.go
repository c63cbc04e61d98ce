package classify

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// naturalJob has sites whose rows lie on a coarse grid, so that many are equal, within a site and across sites.
// Its last two rows span every feature's range, and are negatives of every site.
func naturalJob(sites, visits int) SiteJob {
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(site int) []float32 {
		near := func(centre int) float32 { return float32(centre*3 + rng.IntN(5)) }
		return []float32{near(site % 5), near(site / 5), near(0)}
	}
	job := SiteJob{Visits: make([][]int, sites+1)}
	add := func(site int, values []float32) {
		row := len(job.Digest)
		job.Train.Rows, job.Train.Class = append(job.Train.Rows, values), append(job.Train.Class, site)
		job.Train.Group = append(job.Train.Group, row)
		job.Digest = append(job.Digest, uint64(values[0]*1e6+values[1]*1e3+values[2]))
		job.Visits[site] = append(job.Visits[site], row)
		if site == Background || len(job.Visits[site]) <= 10 {
			job.Negatives = append(job.Negatives, row)
		}
	}
	for i := range visits * (sites + 1) {
		add(i%(sites+1), draw(i%(sites+1)))
	}
	add(Background, []float32{0, 0, 0})
	add(Background, []float32{30, 30, 30})
	for site := 1; site <= sites; site++ {
		job.Sites = append(job.Sites, site)
		for range 10 {
			job.Test = append(job.Test, draw(site))
		}
	}
	job.Asked = job.Sites
	return job
}

func classifySites(t *testing.T, c SiteClassifier, job SiteJob) map[int]Result {
	t.Helper()
	results := map[int]Result{}
	err := c.ClassifySites(t.Context(), job, func(site int, result Result) {
		result.Guesses = slices.Clone(result.Guesses)
		results[site] = result
	})
	if err != nil || len(results) != len(job.Sites) {
		t.Fatalf("%d results for %d sites: %v", len(results), len(job.Sites), err)
	}
	return results
}

func TestSitesTogetherGetTheSVMOfEachAlone(t *testing.T) {
	svm, job := NewSVM(Params{C: 2, Gamma: 4}), naturalJob(19, 40)
	for site, together := range classifySites(t, svm, job) {
		alone, err := svm.Classify(t.Context(), Job{Train: job.Against(site), Test: job.Test})
		if err != nil {
			t.Fatal(err)
		}
		for row, want := range alone.Guesses {
			const slack = 0.02 // both stop at the solver's tolerance
			got := together.Guesses[row]
			if math.Abs(float64(got.Score-want.Score)) > slack || got.Class != want.Class && math.Abs(float64(want.Score)) > slack {
				t.Fatalf("site %d, row %d: got %v, and alone %v", site, row, got, want)
			}
		}
	}
}

func TestTheSitesSearchFindsWhatPartsThemWhicheverAreTested(t *testing.T) {
	// The least gamma can't part a site from the neighbours on all its sides.
	svm, job := SVM{C: []float64{1, 8}, Gamma: []float64{1e-6, 16}}, naturalJob(12, 30)
	all := classifySites(t, svm, job)
	job.Sites = []int{7}
	one := classifySites(t, svm, job)[7]
	if one.Chosen.Gamma < 16 || *one.Chosen != *all[1].Chosen {
		t.Errorf("chose %v for one site and %v for all", one.Chosen, all[1].Chosen)
	}

	err := svm.ClassifySites(t.Context(), naturalJob(3, 1), func(int, Result) {})
	if err == nil {
		t.Error("searched with one visit to each site")
	}
}
