package experiment

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/option"
)

// A Site is the result of one site's classifier in the natural world.
type Site struct {
	Label  string `json:"label"`
	Train  int    `json:"train"` // its visits in the training set
	Tested int    `json:"tested"`
	metrics.Summary
	Chosen *classify.Params `json:"chosen,omitempty"`
	Curve  []metrics.Point  `json:"curve"`
}

// A naturalTest is the natural world of one test set.
type naturalTest struct {
	trial
	report *Report
	tested []int // how many test rows each site has
	asked  []int // the sites that the user chose and that have a training visit, the most visited first
	sites  []int // those of them that get a classifier

	// For each test row: its index among a classifier's guesses, and its outcome for the last site recorded.
	indexes  []int32
	outcomes []metrics.Outcome
}

// natural follows section IV-D2 of the CellShift paper. Every classifier meets
// the whole test set, so each site keeps its real base rate.
func (e *Experiment) natural(task work.Task, reports []*Report) error {
	var naturalTests []*naturalTest
	for _, report := range reports {
		s, err := e.newNaturalTest(report)
		if err != nil {
			return report.dataset.wrapError(err)
		}
		naturalTests = append(naturalTests, s)
	}
	// The naturalTests have the same training rows.
	job := e.siteJob(reports[0].dataset, naturalTests[0].train)
	job.Asked = naturalTests[0].asked
	job.Sites = slices.DeleteFunc(slices.Clone(job.Asked), func(site int) bool { return len(findTestsOfSite(naturalTests, site)) == 0 })
	job.Test = listTests(naturalTests, classify.IsClassical(e.Classifier))
	e.warnIfTooLarge(sizeOfSites(job, reports[0].Features))

	var err error
	if c, shares := e.Classifier.(classify.SiteClassifier); shares {
		err = e.classifyTogether(task, c, job, naturalTests)
	} else {
		err = e.classifyInTurn(task, job, naturalTests)
	}
	if err != nil {
		return err
	}
	for _, s := range naturalTests {
		s.summarize()
	}
	return nil
}

func (e *Experiment) newNaturalTest(report *Report) (*naturalTest, error) {
	d := report.dataset
	t, err := e.splitDays(d)
	if err != nil {
		return nil, err
	}
	if d.trained < len(d.Rows) {
		if err := e.checkTrialDisjoint(d, t); err != nil {
			return nil, err
		}
	}
	visits, tested := make([]int, len(d.names)), make([]int, len(d.names))
	for _, row := range t.train {
		visits[d.Class[row]]++
	}
	for _, row := range t.test {
		tested[d.Class[row]]++
	}
	sites := sequence(1, len(d.names))
	slices.SortStableFunc(sites, func(a, b int) int { return visits[b] - visits[a] })
	if e.Monitored == nil {
		sites = sites[:min(len(sites), e.Sites)]
	}
	requestedCount := len(sites)
	asked := slices.DeleteFunc(sites, func(site int) bool { return visits[site] == 0 })
	sites = slices.DeleteFunc(slices.Clone(asked), func(site int) bool { return tested[site] < e.MinTests })
	if len(sites) == 0 {
		return nil, option.Errorf("no site has a visit to train on and %d to test on; lower {min-tests}, or change {train-days}",
			e.MinTests)
	}
	note := fmt.Sprintf("sites left out for having no training visit or fewer than %d test visits", e.MinTests)
	e.Notes.Add(note, requestedCount-len(sites))
	return &naturalTest{trial: t, report: report, tested: tested, asked: asked, sites: sites, outcomes: d.blankOutcomes(t.test)}, nil
}

// blankOutcomes returns outcomes that have only their units, numbered without gaps.
func (d *labeledDataset) blankOutcomes(rows []int) []metrics.Outcome {
	outcomes, numbers := make([]metrics.Outcome, len(rows)), map[int]int{}
	for i, row := range rows {
		number, known := numbers[d.Group[row]]
		if !known {
			number = len(numbers)
			numbers[d.Group[row]] = number
		}
		outcomes[i].Unit = number
	}
	return outcomes
}

// record scores the guesses of the classifier for a site with so many training visits.
func (s *naturalTest) record(site, visits int, result classify.Result) {
	report, d := s.report, s.report.dataset
	var kept []sitePrediction
	for i, row := range s.test {
		o, guess := &s.outcomes[i], result.Guesses[s.indexes[i]]
		o.Actual, o.Predicted, o.Score = oneIfEqual(d.Class[row], site), guess.Class, guess.Score
		// True negatives are nearly all of the outcomes, and too many to keep.
		if o.Actual+o.Predicted > 0 {
			kept = append(kept, newSitePrediction(row, len(report.Sites), guess))
		}
	}
	report.sitePredictions = append(report.sitePredictions, slices.Clone(kept))

	summary, curve := metrics.Summarize(s.outcomes, metrics.World{BaseRate: d.baseRate})
	summary.Set(metrics.WPR, metrics.Unknown) // there is no other site to name
	report.Sites = append(report.Sites, Site{
		Label: d.names[site], Train: visits, Tested: s.tested[site],
		Summary: summary, Chosen: result.Chosen, Curve: thin(curve, siteCurveStep),
	})
}

// summarize gives the report the medians of its sites.
func (s *naturalTest) summarize() {
	var summaries []metrics.Summary
	for _, site := range s.report.Sites {
		summaries = append(summaries, site.Summary)
	}
	s.report.describe()
	s.report.Tested, s.report.Summary = len(s.test), metrics.Medians(summaries)
}

func oneIfEqual(a, b int) int {
	if a == b {
		return 1
	}
	return 0
}

// splitDays trains on the first days and tests on the later ones. A test set
// with no days at all is taken to be later.
func (e *Experiment) splitDays(d *labeledDataset) (t trial, err error) {
	first, last, undated := math.MaxInt, 0, 0
	for row, in := range d.samples {
		if in.Day == 0 {
			undated++
		} else if row < d.trained {
			first, last = min(first, int(in.Day)), max(last, int(in.Day))
		}
	}
	t = trial{sequence(0, d.trained), sequence(d.trained, len(d.Rows))}
	separate := len(t.test) > 0
	switch {
	case separate && undated == len(d.Rows) && e.TrainDays == 0:
		return t, nil
	case undated > 0:
		return t, option.Errorf("the natural world needs the day of every instance, but %d have none; "+
			"without days, give the later instances as {test}", undated)
	case !separate:
		t.test, last = slices.Clone(t.train), first+cmp.Or(e.TrainDays, 7)-1
	case e.TrainDays > 0:
		last = first + e.TrainDays - 1
	}
	t.train = slices.DeleteFunc(t.train, func(row int) bool { return int(d.samples[row].Day) > last })
	trained := map[int]bool{}
	for _, row := range t.train {
		trained[d.Group[row]] = true
	}
	offered := len(t.test)
	t.test = slices.DeleteFunc(t.test, func(row int) bool { return int(d.samples[row].Day) <= last })
	later := len(t.test)
	t.test = slices.DeleteFunc(t.test, func(row int) bool { return trained[d.Group[row]] })
	e.Notes.Add("later instances left out for having a member of their group in the training days", later-len(t.test))
	if len(t.test) == 0 {
		return t, option.Errorf("training takes days %d to %d, which leaves no later day to test on; use fewer {train-days}", first, last)
	}
	if separate {
		e.Notes.Add("test instances left out for being no later than the training days", offered-len(t.test))
	}
	return t, nil
}
