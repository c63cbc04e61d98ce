package main

// Table I of the CellShift paper.

import (
	"fmt"
	"math"

	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// gaps holds each of the six distances from the truth, by circuit.
type gaps [len(distance.Names)]map[string]float64

// gapsBetween keeps each pair's distances, which the command doesn't print, so that differences can be paired.
func (r *runner) gapsBetween(set, truth string) (g gaps) {
	r.digest(set)
	r.digest(truth)
	seen := map[string]distance.Directions{}
	for _, t := range r.read(truth) {
		seen[t.ID] = distance.DirectionsOf(t.Cells)
	}
	for i := range g {
		g[i] = map[string]float64{}
	}
	for _, t := range r.read(set) {
		partner, paired := seen[t.ID]
		if !paired {
			continue
		}
		six := distance.Between(distance.DirectionsOf(t.Cells), partner)
		for i, value := range six.All() {
			g[i][t.ID] = *value
		}
	}
	return g
}

// beyond returns how much further g is from the truth than other, by each distance.
func (g gaps) beyond(other gaps) (changes []estimate) {
	for i := range g {
		changes = append(changes, meanOf(differences(g[i], other[i])))
	}
	return changes
}

func distances(r *runner) {
	retraced := replayed("1")
	exit, retracer := r.gapsBetween(exits, truths), r.gapsBetween(retraced, truths)
	paper, refined := r.gapsBetween(r.moved(exits, shift.Paper), truths), r.gapsBetween(r.moved(exits, shift.Refined), truths)

	printed := [...]string{"293, 335, 251", "147, 175, 126", "75.8, 91.0, 63.7", "21.9, 22.3, 20.1", "0.250, 0.292, 0.210",
		"0.0295, 0.0350, 0.0252"}
	var t table
	t.add("Distance", "Exit", "Retracer", "`paper`", "`refined`", "In the paper: exit, Retracer, TraceMove")
	for i, name := range distance.Names {
		row := []any{name}
		digits := min(4, max(0, 2-math.Floor(math.Log10(meanOf(exit[i]).value))))
		for _, g := range []gaps{exit, retracer, paper, refined} {
			mean := meanOf(g[i])
			row = append(row, fmt.Sprintf("%.[1]*[2]f ± %.[1]*[3]f", int(digits), mean.value, mean.margin()))
		}
		t.add(append(row, printed[i])...)
	}
	told := sideBySide([]string{shift.Paper, shift.Refined}, r.toldFromTruth)
	t.add("k-FP's accuracy at telling it from the truth (chance is 50)", "", "", told[0], told[1], "")
	r.found.Text = t.String()

	// Without the guard's own cells, all sets start alike.
	aligned := func(set string) gaps { return r.gapsBetween(set, r.aligned(truths)) }
	r.claim("TraceMove brings exit traces nearer the guard's", exit.beyond(paper),
		control{"Aligned", func() []estimate { return aligned(exits).beyond(aligned(r.moved(exits, shift.Paper))) }})
	r.claim("Retracer takes them further away", retracer.beyond(exit),
		control{"Aligned", func() []estimate { return aligned(r.aligned(retraced)).beyond(aligned(exits)) }},
		control{"Aligned, and replayed on the steady network", func() []estimate {
			return aligned(r.aligned(replayed(elsewhere))).beyond(aligned(exits))
		}},
		control{"Aligned, on the first 100 cells, which have few SENDMEs", func() []estimate {
			truth := r.opening(r.aligned(truths))
			return r.gapsBetween(r.opening(r.aligned(retraced)), truth).beyond(r.gapsBetween(r.opening(exits), truth))
		}})
}

// toldFromTruth is how often a forest tells a model's traces from the guard's. Each site's
// circuits are dealt to the two sides in turn, so the sides share no circuit and have the same sites.
func (r *runner) toldFromTruth(model string) estimate {
	sources := []string{truths, entries, r.moved(exits, model), r.moved(entryRun+"/exit", model)}
	const recorded = 2
	turns, shifted := map[string]int{}, map[string]bool{}
	set := r.gather("true-or-"+model, sources, func(source int, t *trace.Trace) bool {
		for i := range t.Cells {
			t.Cells[i].Time -= t.Cells[i].Time % 1000
		}
		if source >= recorded {
			t.Label = "shifted"
			return shifted[t.ID]
		}
		turns[t.Label]++
		shifted[t.ID] = turns[t.Label]%2 == 0
		t.Label = "true"
		return !shifted[t.ID]
	})
	return r.crossValidate(trial{name: "kfp", spec: r.forest(), train: set}).accuracy()
}

func (s scale) forest() string { return fmt.Sprint("kfp:trees=", s.Trees) }
