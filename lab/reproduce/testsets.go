package main

// Table II of the CellShift paper.

import (
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func testSets(r *runner) {
	const exit, retracer, paper, refined, truth, steady = 0, 1, 2, 3, 4, 5
	sets := []string{
		exit: exits, retracer: replayed("1"), paper: r.moved(exits, shift.Paper), refined: r.moved(exits, shift.Refined),
		truth: truths, steady: replayed(elsewhere),
	}
	tested := sideBySide(tenNetworks, func(n network) []result { return r.train(n, entries, sets...) })

	var t table
	t.add("Network", "Exit", "Retracer", "`paper`", "`refined`", "True entry", "In the paper: exit, Retracer, TraceMove")
	for i, n := range tenNetworks {
		row := []any{n.title}
		for _, result := range tested[i][:steady] {
			row = append(row, result.accuracy())
		}
		t.add(append(row, n.printed)...)
	}
	r.found.Text = t.String()

	gains := func(better, worse int) (changes []estimate) {
		for _, results := range tested {
			changes = append(changes, results[better].gain(results[worse]))
		}
		return changes
	}
	// These controls take a new training, so only the networks that reverse a finding get one.
	retrained := func(what string, better, worse int, train string, tests ...string) control {
		return control{what + ", where reversed", func() (changes []estimate) {
			for i, change := range gains(better, worse) {
				if change.negative() {
					results := r.train(tenNetworks[i], train, tests...)
					changes = append(changes, results[better].gain(results[worse]))
				}
			}
			return changes
		}}
	}
	aligned := func(better, worse int) control {
		return retrained("Aligned", better, worse, r.aligned(entries), sets[exit], r.aligned(sets[retracer]), sets[paper])
	}
	// A guard's cells are paced by the links, as a replay's are and an exit's are not.
	even := func(set string) string { return r.edit(set, "even", spaceEvenly) }
	untimed := retrained("With cells evenly spaced in time", exit, retracer, even(entries), even(sets[exit]), even(sets[retracer]))

	r.claim("Moved traces are a better test set than exit traces", gains(paper, exit), aligned(paper, exit),
		control{"With true entry traces for moved ones", func() []estimate { return gains(truth, exit) }})
	r.claim("Retracer's are a worse one", gains(exit, retracer), aligned(exit, retracer), untimed,
		control{"Replayed on the steady network", func() []estimate { return gains(exit, steady) }})
}

// spaceEvenly leaves a trace only the order of its cells.
func spaceEvenly(t *trace.Trace) {
	const gap = 10_000 // microseconds
	for i := range t.Cells {
		t.Cells[i].Time = int64(i) * gap
	}
}
