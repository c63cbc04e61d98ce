package main

// Table III and Figure 4 of the CellShift paper.

import (
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/shift"
)

// A method is a way to make a training set of the exit's traces.
type method struct {
	name, title string
	printed     string // the accuracies of DF, Tik-Tok and RF in the paper
	untimed     bool
	guards      bool // its traces start with the guard's own cells
	set         func(r *runner, name string, factor int) string
}

var (
	repeated   = &method{name: "repeated", title: "Repeated", printed: "79, 81, 37", set: morphing(exits, "--method repeat")}
	netAugment = &method{name: "netaugment", title: "NetAugment", printed: "66", untimed: true, set: morphing(exits, "--method netaugment")}
	morphed    = &method{name: "morphed", title: "TraceMorph", printed: "90, 89, 73", set: morphing(exits, "--model paper")}
	refined    = &method{name: "refined", title: "TraceMorph, refined", guards: true, set: morphing(exits, "--model refined")}
	perfect    = &method{name: "true", title: "True entry, repeated", guards: true, set: morphing(truths, "--method repeat")}

	retracer = &method{
		name: "retracer", title: "Retracer", printed: "83, 82, 73", guards: true,
		set: func(r *runner, _ string, _ int) string { return r.retraced() },
	}
	movedNetAugment = &method{
		name: "moved-netaugment", title: "TraceMove, NetAugment", printed: "83", untimed: true,
		set: func(r *runner, name string, factor int) string {
			return morphing(r.moved(exits, shift.Paper), "--method netaugment")(r, name, factor)
		},
	}
)

func morphing(from, flags string) func(*runner, string, int) string {
	return func(r *runner, name string, factor int) string {
		return r.transform(fmt.Sprint(name, "-", factor), "morph", from, fmt.Sprint(factor, " ", flags, " ", wholeCircuits))
	}
}

func (r *runner) trainingSet(m *method, factor int) string { return m.set(r, m.name, factor) }

// A training is a network's result on the guard's traces.
type training struct {
	whole result
	// aligned is on traces that start as the training set's do.
	aligned result
}

func (r *runner) trainBy(n network, m *method, factor int) training {
	set, epochs := r.trainingSet(m, factor), r.Passes/factor
	if m.guards {
		whole := r.trainFor(epochs, n, set, entries)[0]
		return training{whole, whole}
	}
	results := r.trainFor(epochs, n, set, entries, r.aligned(entries))
	return training{results[0], results[1]}
}

func (m *method) suits(n network) bool { return !m.untimed || !n.timed }

// trainingSets is Table III.
func trainingSets(r *runner) {
	methods := []*method{repeated, retracer, netAugment, movedNetAugment, morphed, refined, perfect}
	networks := []network{df, tikTok, rf}
	trained := sideBySide(methods, func(m *method) []training {
		return sideBySide(networks, func(n network) training {
			if !m.suits(n) {
				return training{}
			}
			return r.trainBy(n, m, usualFactor)
		})
	})

	var t table
	t.add("Training set", df.title, tikTok.title, rf.title, "In the paper")
	for i, m := range methods {
		row := []any{m.title}
		for j, n := range networks {
			if m.suits(n) {
				row = append(row, trained[i][j].whole.accuracy())
			} else {
				row = append(row, "")
			}
		}
		t.add(append(row, m.printed)...)
	}
	r.found.Text = t.String()

	gains := func(better, worse *method, on func(training) result) (changes []estimate) {
		for j, n := range networks {
			if better.suits(n) && worse.suits(n) {
				a, b := trained[slices.Index(methods, better)][j], trained[slices.Index(methods, worse)][j]
				changes = append(changes, on(a).gain(on(b)))
			}
		}
		return changes
	}
	whole := func(t training) result { return t.whole }
	aligned := func(t training) result { return t.aligned }
	beats := func(text string, better, worse *method) {
		controls := []control{{"Aligned", func() []estimate { return gains(better, worse, aligned) }}}
		if better == morphed {
			controls = append(controls, control{"With `refined`", func() []estimate { return gains(refined, worse, whole) }})
		}
		r.claim(text, gains(better, worse, whole), controls...)
	}
	beats("TraceMorph is a better training set than repeated exit traces", morphed, repeated)
	beats("TraceMorph is better than Retracer", morphed, retracer)
	beats("TraceMorph is better than TraceMove with NetAugment", morphed, movedNetAugment)
	beats("Retracer is better than repeating", retracer, repeated)
	beats("TraceMove improves NetAugment", movedNetAugment, netAugment)
	beats("NetAugment alone is worse than repeating", repeated, netAugment)
}

// factors is Figure 4.
func factors(r *runner) {
	methods := []*method{movedNetAugment, morphed, refined}
	trained := sideBySide(methods, func(m *method) []training {
		return sideBySide(r.Factors, func(factor int) training { return r.trainBy(df, m, factor) })
	})

	f := figure{Title: "DF, tested on true entry traces", X: "training traces for each exit trace", Y: "accuracy (%)", Step: 2}
	for i, m := range methods {
		for j, factor := range r.Factors {
			f.add(m.title, float64(factor), trained[i][j].whole.accuracy())
		}
	}
	r.found.Figures = []figure{f}

	// diminishing is the gain up to the usual factor, less the gain after it.
	diminishing := func(m *method) []estimate {
		line := trained[slices.Index(methods, m)]
		first, usual, last := line[0].whole.right, line[slices.Index(r.Factors, usualFactor)].whole.right, line[len(line)-1].whole.right
		return all(meanOf(differences(differences(usual, first), differences(last, usual))))
	}
	r.claim("TraceMorph gains less after four traces than up to four", diminishing(morphed),
		control{"With `refined`", func() []estimate { return diminishing(refined) }})
}
