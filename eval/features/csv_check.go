package features

// This file refuses what pandas, R and spreadsheets add to a table, which would be read as a feature or as a visit.

import (
	"fmt"
	"math"
	"regexp"
	"slices"
)

// metadataColumns describe a row, and are not features.
var metadataColumns = []string{"id", "label", "group", "day"}

// minCheckedRows is the number of rows from which a column is not an index or a label by chance.
const minCheckedRows = 10

var (
	// indexName is what pandas and R call a column of row numbers, which is skipped.
	indexName = regexp.MustCompile(`(?i)^(|unnamed: ?\d+(\.\d+)*|index|level_\d+|\.\.\.\d+)$`)
	labelName = regexp.MustCompile(`(?i)^(y$|y[ ._-]|label|class|target|(web)?site|category|keyword|answer)`)
	// numberedName is one of a series of features, as in the files that we write.
	numberedName = regexp.MustCompile(`(^f|_)[1-9]\d*$`)
	// resavedNumber is an integer, or a missing one, as pandas and R may write it.
	resavedNumber = regexp.MustCompile(`^(?:(\d+)(?:\.0)?|NA|NaN|nan|)$`)
	summaryName   = regexp.MustCompile(`(?i)^\s*((grand |sub)?totals?|sum|mean|average|all):?\s*$`)
)

// checkColumns refuses a column that gives the label away: a copy of it, or the
// row index of a table that was once sorted by label.
func (t *Table) checkColumns() error {
	for j, name := range t.Names {
		switch {
		case t.Len() < minCheckedRows:
		case labelName.MatchString(name) && t.isLabelCopy(j):
			return fmt.Errorf("column %.40q is a copy of the label, and would be read as a feature; delete it", name)
		case !numberedName.MatchString(name) && t.isRowIndex(j):
			return fmt.Errorf(`column %.40q is a row index, and would be read as a feature; delete it, or name it "id"`, name)
		}
	}
	return nil
}

// isRowIndex reports whether a column holds distinct integers that are in order, or that leave few gaps.
func (t *Table) isRowIndex(column int) bool {
	var values []float64
	for i := range t.Instances {
		x := float64(t.Row(i)[column])
		if x != math.Trunc(x) || i > 0 && x == values[i-1] {
			return false
		}
		values = append(values, x)
	}
	isRising := slices.IsSorted(values)
	slices.Reverse(values)
	if isRising || slices.IsSorted(values) {
		return true
	}
	// Among n random integers from a range of n*n/40, one repeats all but surely.
	slices.Sort(values)
	n := float64(len(values))
	return values[len(values)-1]-values[0] < max(n, n*n/40) && len(slices.Compact(values)) == t.Len()
}

// isLabelCopy reports whether a column has one value for each label, and a different one for each.
func (t *Table) isLabelCopy(column int) bool {
	valueOf, values := map[string]float32{}, map[float32]bool{}
	for i, in := range t.Instances {
		x := t.Row(i)[column]
		if first, found := valueOf[in.Label]; found && first != x {
			return false
		}
		valueOf[in.Label], values[x] = x, true
	}
	return len(values) > 1 && len(values) == len(valueOf)
}

// restoreNumbers undoes what pandas and R do to a column of integers with
// gaps, so that 7.0 is the label 7 of another file, and NA is background.
func (t *Table) restoreNumbers() {
	isText := func(in Instance) bool { return !resavedNumber.MatchString(in.Label) }
	if slices.ContainsFunc(t.Instances, isText) {
		return
	}
	for i, in := range t.Instances {
		t.Instances[i].Label = resavedNumber.FindStringSubmatch(in.Label)[1]
	}
}

// checkLastRow refuses a last row with no group and a label of its own, if that label is empty or the row is titled as a summary.
func (t *Table) checkLastRow(fields []string) error {
	if t.Len() < 2 {
		return nil
	}
	last := t.Instances[t.Len()-1]
	sharesLabel := slices.ContainsFunc(t.Instances[:t.Len()-1], func(in Instance) bool { return in.Label == last.Label })
	isTitled := slices.ContainsFunc(fields, summaryName.MatchString) && (last.Label == "" || !sharesLabel)
	isOnlyUnlabeled := last.Label == "" && !sharesLabel && t.Len() > minCheckedRows
	if last.Group == "" && (isTitled || isOnlyUnlabeled) {
		return fmt.Errorf("the last row, %.40q, looks like a row of totals, and would be read as a visit; "+
			"delete it or, if it is a visit, move it up", fields[0])
	}
	return nil
}
