package main

// The closed-world experiments of section 6 of Oh, Li and Hopper.

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/trace"
)

// The paper's best feature set, and two that it set out to beat.
const (
	aggr4    = "Aggr4"
	cumulTLS = "cumulTLS"
	cumul    = "CUMUL"
)

// svm is the closed-world trial of the paper's classifier on some features.
func svm(features, in string) trial {
	return trial{name: "svm-" + features, spec: "svm@" + features, train: in}
}

// featureSets is Table 7.
func featureSets(r *runner) {
	sets := []string{
		"Total", "torCell", "roundedTCP", "roundedTLS", "burstIncoming", cumulTLS, cumul,
		"RespTotal", "RespTLS", "RcumulRespTorCell", "RcumulRespTLS", "Aggr2", "Aggr3", aggr4,
	}
	printed := []string{"35.5", "7.5", "12.7", "15.2", "26.7", "18.7", "", "26.1", "17.2", "53.4", "53.8", "62.2", "63.4", "64.0"}
	tested := sideBySide(sets, func(set string) result { return r.crossValidate(svm(set, captures)) })
	var rows [][]any
	for i, set := range sets {
		rows = append(rows, []any{set, tested[i].accuracy(), printed[i]})
	}
	r.found.Text = twoAbreast([]any{"Feature set", "Accuracy", "In the paper"}, rows).String()

	best := tested[slices.Index(sets, aggr4)]
	overChance := func(tested result) []estimate {
		return all(tested.accuracy().less(exactly(5 * 100 / float64(r.Keywords))))
	}
	r.claim("Keywords can be told apart far above chance (here: five times)", overChance(best),
		control{"With CUMUL for Aggr4", func() []estimate { return overChance(tested[slices.Index(sets, cumul)]) }})

	again := func(how string, change func(*trace.Trace)) func() []estimate {
		return func() []estimate {
			in := r.edit(captures, how, change)
			return all(r.crossValidate(svm(aggr4, in)).gain(r.crossValidate(svm(cumulTLS, in))))
		}
	}
	r.claim("The response's features (Aggr4) beat cumulTLS", all(best.gain(tested[slices.Index(sets, cumulTLS)])),
		control{"With up to 100 cells cut from each load's start", again("ragged", cutStart)},
		control{"On incoming cells alone", again("incoming", dropOutgoing)})
}

// cutStart takes away what a made-up engine gives to features that go by place: that all loads start alike.
func cutStart(t *trace.Trace) {
	cut := int(crc32.ChecksumIEEE([]byte(t.ID)) % 101)
	t.Cells = t.Cells[min(cut, len(t.Cells)/2):]
}

// dropOutgoing takes away all that could cut the response short.
func dropOutgoing(t *trace.Trace) {
	t.Cells = slices.DeleteFunc(t.Cells, func(c trace.Cell) bool { return c.Dir == trace.ToServer })
}

// javaScript is Figure 5.
func javaScript(r *runner) {
	pair := func(features string) (with, without estimate) {
		both := sideBySide([]string{scriptRun, oneShotRun}, func(run string) estimate {
			return r.crossValidate(svm(features, run+"/captures")).accuracy()
		})
		return both[0], both[1]
	}
	with, without := pair(aggr4)
	r.found.Text = fmt.Sprintf("In Firefox, on %d keywords with %d loads each, the closed-world accuracy is %v for typed queries, "+
		"and %v for one-shot queries without JavaScript.", r.FirefoxKeywords, r.FirefoxLoads, with, without)
	r.claim("Turning JavaScript off lowers the accuracy", all(with.less(without)),
		control{"By the response alone, which leaves out the typing", func() []estimate {
			with, without := pair("RcumulRespTLS")
			return all(with.less(without))
		}})
}

// defenses is Figure 6.
func defenses(r *runner) {
	specs := []string{
		compare.None, "buflo:duration=10", "buflo:duration=15", "buflo:duration=20", "buflo:duration=30",
		"tamaraw:multiple=100", "tamaraw:multiple=300", "tamaraw:multiple=1000", "tamaraw:multiple=2000", "front",
	}
	tested := sideBySide(specs, func(spec string) []result {
		return sideBySide([]string{aggr4, cumul}, func(features string) result {
			t := svm(features, captures)
			t.defense = spec
			return r.crossValidate(t)
		})
	})

	f := figure{Title: "SVM on Aggr4, closed world", X: "bandwidth overhead (%)", Y: "accuracy (%)", Step: 100}
	var rows [][]any
	var losses []estimate
	for i, spec := range specs {
		best, cost := tested[i][0], tested[i][0].Cost
		overheads := fmt.Sprintf("%.0f%%, %.0f%%", 100*cost.Bandwidth, 100*cost.Latency)
		rows = append(rows, []any{"`" + spec + "`", overheads, best.accuracy(), tested[i][1].accuracy()})
		name, _, _ := strings.Cut(spec, ":")
		f.add(name, 100*cost.Bandwidth, best.accuracy())
		if name == "buflo" || name == "tamaraw" { // the paper predates FRONT
			losses = append(losses, tested[0][0].gain(best))
		}
	}
	r.found.Text = twoAbreast([]any{"Defense", "Bandwidth, latency", aggr4, cumul}, rows).String()
	r.found.Figures = []figure{f}
	r.claim("BuFLO and Tamaraw lower the accuracy", losses)
}
