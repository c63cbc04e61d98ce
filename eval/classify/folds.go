package classify

import "slices"

// A Fold lists the rows that are held out together, in order.
type Fold struct{ Test []int }

// Train lists the other rows of a set of n.
func (f Fold) Train(n int) []int {
	rows, held := make([]int, 0, n-len(f.Test)), f.Test
	for row := range n {
		if len(held) > 0 && held[0] == row {
			held = held[1:]
		} else {
			rows = append(rows, row)
		}
	}
	return rows
}

// groups lists the rows of each group, in the order of their first rows.
func (s Set) groups() (groups [][]int) {
	indexes := map[int]int{}
	for row, group := range s.Group {
		index, known := indexes[group]
		if !known {
			index = len(groups)
			indexes[group] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], row)
	}
	return groups
}

// Folds assigns whole groups to k stratified folds. Each group, the largest
// first, goes to the fold that has least of its classes, and of those to the
// smallest. The folds are as random as the order of the rows is.
func (s Set) Folds(k int) []Fold {
	groups := s.groups()
	slices.SortStableFunc(groups, func(a, b []int) int { return len(b) - len(a) })

	folds := make([]Fold, k)
	held := map[int][]int{} // by class and fold
	for _, class := range s.Class {
		if held[class] == nil {
			held[class] = make([]int, k)
		}
	}
	crowding := make([]int, k)
	for _, rows := range groups {
		clear(crowding)
		for _, row := range rows {
			for fold, n := range held[s.Class[row]] {
				crowding[fold] += n
			}
		}
		best := 0
		for fold, n := range crowding {
			if n < crowding[best] || n == crowding[best] && len(folds[fold].Test) < len(folds[best].Test) {
				best = fold
			}
		}
		for _, row := range rows {
			held[s.Class[row]][best]++
		}
		folds[best].Test = append(folds[best].Test, rows...)
	}
	return sorted(folds)
}

// FoldsInTurn assigns as most published results do: a class's n-th group goes to fold n mod k.
func (s Set) FoldsInTurn(k int) []Fold {
	folds, dealt := make([]Fold, k), map[int]int{}
	for _, rows := range s.groups() {
		class := s.Class[rows[0]]
		fold := &folds[dealt[class]%k]
		fold.Test = append(fold.Test, rows...)
		dealt[class]++
	}
	return sorted(folds)
}

func sorted(folds []Fold) []Fold {
	for _, fold := range folds {
		slices.Sort(fold.Test)
	}
	return folds
}
