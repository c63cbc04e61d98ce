package experiment

// This file splits a dataset into what is trained on and what is tested.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/internal/option"
)

// The ways to make folds. Both are stratified, and keep a group or a background site together.
const (
	FoldBySeed  = "seed"  // at random
	FoldByOrder = "order" // a label's n-th group in the input goes to fold n mod k
)

// A trial is the rows of a dataset that are trained on and tested on.
type trial struct{ train, test []int }

// defaultFoldCount applies where Folds is 0, if the rarest label can fill it.
const defaultFoldCount = 10

// makeAllTrials returns the trials of each dataset.
func (e *Experiment) makeAllTrials(datasets []*labeledDataset) ([][]trial, error) {
	trials := make([][]trial, len(datasets))
	for i, d := range datasets {
		var err error
		trials[i], err = e.makeTrials(d)
		if err != nil {
			return nil, d.wrapError(err)
		}
	}
	return trials, nil
}

func (e *Experiment) makeTrials(d *labeledDataset) (trials []trial, err error) {
	if d.trained < len(d.Rows) {
		t := trial{sequence(0, d.trained), sequence(d.trained, len(d.Rows))}
		e.Notes.Add("background test instances of a site that is also trained on", d.knownBackground(t))
		return []trial{t}, e.checkTrialDisjoint(d, t)
	}
	strata := d.strata()
	foldCount := cmp.Or(e.Folds, defaultFoldCount)
	for e.Folds == 0 && foldCount > 2 && d.checkGroupCounts(strata, foldCount) != nil {
		foldCount--
	}
	if err := d.checkGroupCounts(strata, foldCount); err != nil {
		return nil, err
	}
	folds := strata.Folds(foldCount)
	if e.FoldBy == FoldByOrder {
		folds = d.foldsByOrder(strata, foldCount)
	}
	for _, fold := range folds {
		if len(fold.Test) == 0 {
			return nil, fmt.Errorf("too many instances share an id or a parent to fill %d folds", foldCount)
		}
		trials = append(trials, trial{fold.Train(len(d.Rows)), fold.Test})
	}
	return trials, nil
}

// strata returns the world with the classes that each fold needs its share of.
// The first of two stages has a background of its own.
func (d *labeledDataset) strata() classify.Set {
	strata := d.Set
	if d.setting == TwoStage {
		strata.Class = slices.Clone(d.Class)
		for row, label := range d.label {
			if label == "" {
				strata.Class[row] = len(d.names)
			}
		}
	}
	return strata
}

func (d *labeledDataset) foldsByOrder(strata classify.Set, k int) []classify.Fold {
	order := sequence(0, len(d.Rows))
	slices.SortFunc(order, func(a, b int) int { return d.samples[a].rowIndex - d.samples[b].rowIndex })
	folds := strata.Pick(order).FoldsInTurn(k)
	for _, fold := range folds {
		for i, index := range fold.Test {
			fold.Test[i] = order[index]
		}
		slices.Sort(fold.Test)
	}
	return folds
}

// site names the unmonitored site that a row visits. It is empty for a monitored
// row, and for one that could be of any site.
func (d *labeledDataset) site(row int) string {
	if d.Class[row] != classify.Background {
		return ""
	}
	s := d.samples[row]
	if s.label == "" {
		return norm.NFC.String(s.Site)
	}
	if s.label == d.pool {
		return ""
	}
	return s.label
}

// joinSites makes one group of all visits to a background site among the rows from firstRow on,
// since the background stands for the sites that an attacker has never seen.
func (d *labeledDataset) joinSites(firstRow int) {
	if d.setting == Natural {
		return // its test set samples real visits
	}
	groups, firstIndex := newDisjointSets(len(d.Rows)), map[string]int{}
	for row := firstRow; row < len(d.Rows); row++ {
		if site := d.site(row); site != "" {
			unionByKey(groups, firstIndex, site, d.Group[row])
		}
	}
	for row := firstRow; row < len(d.Rows); row++ {
		d.Group[row] = groups.find(d.Group[row])
	}
}

// knownBackground counts the test visits to background sites that are trained on.
func (d *labeledDataset) knownBackground(t trial) (n int) {
	trained := map[string]bool{}
	for _, row := range t.train {
		trained[d.site(row)] = true
	}
	for _, row := range t.test {
		if site := d.site(row); site != "" && trained[site] {
			n++
		}
	}
	return n
}

// checkGroupCounts names the classes that have too few groups. A label must be in every
// fold, and a background in two, so that it is always trained on.
func (d *labeledDataset) checkGroupCounts(strata classify.Set, folds int) error {
	groups, seen := make([]int, len(d.names)+1), map[[2]int]bool{}
	for row, class := range strata.Class {
		if key := [2]int{class, strata.Group[row]}; !seen[key] {
			seen[key] = true
			groups[class]++
		}
	}
	for row, class := range strata.Class {
		if site := d.site(row); site != "" && groups[class] == 1 {
			return option.Errorf("%.60q is the only background site, so it can't be both trained on and tested; "+
				"monitor fewer labels, or if it stands for many sites name it alone with {background}", site)
		}
	}
	var short []string
	minCount := folds
	for class, n := range groups {
		name, needed := "the background", 2
		if class > 0 && class < len(d.names) {
			name, needed = fmt.Sprintf("%.60q", d.names[class]), folds
		}
		if n > 0 && n < needed {
			short = append(short, fmt.Sprintf("%s has %d", name, n))
			minCount = min(minCount, n)
		}
	}
	if len(short) == 0 {
		return nil
	}
	const shown = 5
	if len(short) > shown {
		short = append(short[:shown], fmt.Sprintf("and %d more labels are short", len(short)-shown))
	}
	hint := option.Errorf("record more, or name the labels that have enough with {monitored}")
	if minCount > 1 {
		hint = option.Errorf("use {folds} %d, %w", minCount, hint)
	}
	return fmt.Errorf("too few instances for %d folds (copies of one trace count once): %s; %w", folds, strings.Join(short, ", "), hint)
}
