package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A finding is a claim of a paper, and what came of it here.
type finding struct {
	Claim, Verdict string
	Controls       []string // if it was reversed
}

// A control tests a finding again, with one possible cause of a reversal taken away.
type control struct {
	what    string
	changes func() []estimate
}

// claim judges a finding, which holds where a change is above 0. The controls are run only if it is reversed somewhere.
func (r *runner) claim(text string, changes []estimate, controls ...control) {
	f := finding{Claim: text, Verdict: verdict(changes)}
	if slices.ContainsFunc(changes, estimate.negative) {
		for _, c := range controls {
			f.Controls = append(f.Controls, c.what+": "+lowerVerdict(c.changes()))
		}
	}
	r.found.Findings = append(r.found.Findings, f)
}

func (e estimate) negative() bool { return e.high < 0 }

func verdict(changes []estimate) string {
	text := lowerVerdict(changes)
	first := strings.IndexFunc(text, unicode.IsLetter)
	return text[:first] + strings.ToUpper(text[first:first+1]) + text[first+1:]
}

func lowerVerdict(changes []estimate) string {
	var holds, fails int
	for _, c := range changes {
		if c.low > 0 {
			holds++
		} else if c.negative() {
			fails++
		}
	}
	switch of := len(changes); {
	case holds+fails == 0:
		return "no clear difference"
	case holds == of:
		return "holds"
	case fails == of:
		return "**reversed**"
	case holds == 0:
		return fmt.Sprintf("**reversed** in %d of %d, unclear in the rest", fails, of)
	case fails == 0:
		return fmt.Sprintf("holds in %d of %d, unclear in the rest", holds, of)
	default:
		return fmt.Sprintf("holds in %d of %d, **reversed** in %d", holds, of, fails)
	}
}

func all(changes ...estimate) []estimate { return changes }
