package classify

// This file extends the grid of a search while its best points lie at an edge.

import (
	"cmp"
	"math"
	"slices"
)

// An edge moves out by extensionSteps powers of two at a time, and stays within these limits. Past a great C with
// a small gamma, the kernel's float32 values are too coarse for the solver to converge.
const (
	extensionSteps     = 4
	minC, maxC         = 0x1p-11, 0x1p15
	minGamma, maxGamma = 0x1p-9, 0x1p10
)

const noteAtLimit = "searches that chose the limit of C or gamma, so a value past it may score higher"

func (p Params) isAtLimit() bool {
	return p.C == minC || p.C == maxC || p.Gamma == minGamma || p.Gamma == maxGamma
}

// A gridScorer returns a score of 0 or more for each of a grid's points. Only the first grid of a search counts as progress.
type gridScorer func(grid SVM, isFirst bool) ([]float64, error)

// minGain is the fraction by which an extension must raise the best score for its axis to be extended
// again. Less is a few held-out rows, and a search that followed those would cross a plateau at great cost.
const minGain = 0.01

// findLeaders returns the count best points, the smoothest first. A point
// outside the grid of s replaces another only if it scores strictly higher.
func (s SVM) findLeaders(count int, scoreGrid gridScorer) ([]Params, error) {
	points := s.points()
	scores, err := scoreGrid(s, true)
	if err != nil {
		return nil, err
	}
	// An axis of one value was given, and is not searched.
	isCFinal, isGammaFinal := len(s.C) == 1, len(s.Gamma) == 1
	for {
		best := leaders(points, scores, count)
		var grid SVM
		isFinal := &isCFinal
		if !isCFinal {
			grid.C, grid.Gamma = extendAxis(&s.C, s.Gamma, minC, maxC, best, func(p Params) (_, _ float64) { return p.C, p.Gamma })
		}
		if grid.C == nil && !isGammaFinal {
			isFinal = &isGammaFinal
			grid.Gamma, grid.C = extendAxis(&s.Gamma, s.C, minGamma, maxGamma, best, func(p Params) (_, _ float64) { return p.Gamma, p.C })
		}
		if grid.C == nil {
			slices.SortFunc(best, func(a, b Params) int { return cmp.Or(cmp.Compare(a.Gamma, b.Gamma), cmp.Compare(a.C, b.C)) })
			return best, nil
		}

		gridScores, err := scoreGrid(grid, false)
		if err != nil {
			return nil, err
		}
		*isFinal = slices.Max(gridScores) <= (1+minGain)*slices.Max(scores)
		points, scores = append(points, grid.points()...), append(scores, gridScores...)
	}
}

// extendAxis adds values past an end of axis at which one of best lies. It returns them, with the values
// of the other axis that are next to those points. It returns nil if there is none.
func extendAxis(axis *[]float64, other []float64, lowest, highest float64, best []Params,
	coordinates func(Params) (onAxis, onOther float64),
) (added, window []float64) {
	for _, end := range []struct{ value, factor float64 }{{slices.Max(*axis), 2}, {slices.Min(*axis), 0.5}} {
		from, to := len(other), 0
		for _, p := range best {
			if value, otherValue := coordinates(p); value == end.value {
				index := slices.Index(other, otherValue)
				from, to = min(from, max(0, index-1)), max(to, min(len(other), index+2))
			}
		}
		for step := 1.0; step <= extensionSteps && from < to; step++ {
			if value := end.value * math.Pow(end.factor, step); value >= lowest && value <= highest {
				added = append(added, value)
			}
		}
		if added != nil {
			slices.Sort(added)
			*axis = slices.Sorted(slices.Values(slices.Concat(*axis, added)))
			return added, other[from:to]
		}
	}
	return nil, nil
}
