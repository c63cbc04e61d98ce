package main

// The open-world experiments of section 6 of Oh, Li and Hopper.

import (
	"fmt"
	"strings"

	"github.com/cellshift/cellshift/trace"
)

// opened adds the background to a trial.
func opened(t trial) trial {
	t.open = true
	return t
}

// capped keeps so many loads of the background.
func capped(t trial, background int) trial {
	t.name += fmt.Sprint("-", background)
	t.flags = fmt.Sprint("--max-background ", background)
	return opened(t)
}

// firstKeywords returns the captures of so many keywords, and the background's.
func (r *runner) firstKeywords(n int) string {
	if n == r.Keywords {
		return captures
	}
	return r.regroup(n, "")
}

// labellings returns the SVM's result on so many keywords with one label for them all, and with a label for each.
func (r *runner) labellings(features string, keywords int) (binary, multiple result) {
	both := sideBySide([]string{r.regroup(keywords, "monitored"), r.firstKeywords(keywords)}, func(in string) result {
		return r.crossValidate(opened(svm(features, in)))
	})
	return both[0], both[1]
}

// A rival is a row of Table 3.
type rival struct {
	title, printed string
	trial
}

// rivals are the paper's classifier, then those that it is compared with.
func (r *runner) rivals() []rival {
	knn := func(k int) trial {
		return trial{name: fmt.Sprint("knn-", k, "-", aggr4), spec: fmt.Sprint("knn:k=", k, "@", aggr4), train: captures}
	}
	return []rival{
		{"SVM", "64.0, 82.6, 8.1, 91.1, 56.5", svm(aggr4, captures)},
		{"SVM on cumulTLS:104", "18.7, 35.0, 3.9, –, 8.9", svm(cumulTLS+":104", captures)},
		{"k-FP", "40.3, 65.4, 0.03, –, 35.8", trial{name: "kfp-" + aggr4, spec: r.forest() + "@" + aggr4, train: captures}},
		{"k-NN, k = 1", "44.5, 88.2, 22.9, –, 41.1", knn(1)},
		{"k-NN, k = 2", "42.3, 32.9, 4.7, –, 24.5", knn(2)},
		{"k-NN, k = 3", "43.7, 18.7, 1.7, –, 16.1", knn(3)},
	}
}

// keywordClassifiers is Tables 3 and 8.
func keywordClassifiers(r *runner) {
	const closed, open = 0, 1
	rivals := append(r.rivals(), rival{"SVM on CUMUL", "", svm(cumul, captures)})
	tested := sideBySide(rivals, func(rival rival) []result {
		return sideBySide([]trial{rival.trial, opened(rival.trial)}, r.crossValidate)
	})
	var t table
	t.add("Classifier", "Closed-world accuracy", "TPR", "FPR", "Precision", "Right keyword", "The same in the paper")
	for i, rival := range rivals {
		among := tested[i][open]
		t.add(rival.title, tested[i][closed].accuracy(),
			among.tpr(), among.fpr(), among.precision(), among.withinMonitored(), rival.printed)
	}
	binary, _ := r.labellings(aggr4, r.Keywords)
	t.add("SVM, binary labels", "", binary.tpr(), binary.fpr(), binary.precision(), "", "–, 93.1, 14.9, 86.3, –")
	binary, _ = r.labellings(cumul, r.Keywords)
	t.add("SVM on CUMUL, binary labels", "", binary.tpr(), binary.fpr(), binary.precision(), "", "")
	r.found.Text = t.String()

	// svmLead is by how much the SVM names more keywords rightly than each of the paper's others.
	svmLead := func(world int) (gains []estimate) {
		for _, other := range tested[1 : len(tested)-1] {
			gains = append(gains, tested[0][world].gain(other[world]))
		}
		return gains
	}
	r.claim("The SVM on Aggr4 names the keyword more often than the paper's other classifiers", svmLead(open),
		control{"In the closed world, where no load is lost to the background", func() []estimate { return svmLead(closed) }})

	claim := func(text string, change func(binary, multiple result) estimate) {
		with := func(keywords int) []estimate {
			return all(change(r.labellings(aggr4, keywords)), change(r.labellings(cumul, keywords)))
		}
		r.claim(text, with(r.Keywords), control{"With as many background loads as monitored ones", func() []estimate {
			return with(r.Background / r.KeywordLoads)
		}})
	}
	claim("Binary labels give the higher recall", func(binary, multiple result) estimate { return binary.tpr().less(multiple.tpr()) })
	claim("Multiple labels give the higher precision", func(binary, multiple result) estimate {
		return multiple.precision().less(binary.precision())
	})
}

// queriesAmongPages is Tables 4 to 6, for the lab's one engine.
func queriesAmongPages(r *runner) {
	set := r.gather("queries-and-pages", []string{keywordRun + "/truth", entries, truths}, func(source int, t *trace.Trace) bool {
		if source == 0 {
			t.Label = "query"
			return true
		}
		// All visits to a site then share a fold.
		t.Host, t.Label = t.Label, ""
		return true
	})
	pages := r.Sites * (r.EntryLoads + r.ExitLoads)
	sizes := []int{pages * 4 / 10, pages * 8 / 10, pages}
	tested := sideBySide(sizes, func(size int) result { return r.crossValidate(capped(svm(cumul, set), size)) })
	var rates []string
	for _, result := range tested {
		rates = append(rates, fmt.Sprintf("Among %d pages the TPR is %v and the FPR %v.",
			result.Tested-len(result.right), result.tpr(), result.fpr()))
	}
	r.found.Text = "The SVM on CUMUL reads the guard's traces, and is tested on sites that it never saw. " +
		strings.Join(rates, " ") + " The paper has at least 98.6 and 0."

	found := func(tested result) []estimate {
		return all(tested.tpr().less(exactly(90)), exactly(10).less(tested.fpr()))
	}
	r.claim("Queries can be found among pages (here: a TPR over 90, an FPR under 10)", found(tested[len(sizes)-1]),
		control{"With k-FP, which sees times too", func() []estimate {
			return found(r.crossValidate(trial{name: "kfp", spec: r.forest(), train: set, open: true}))
		}})
}

// keywordCounts is Figure 4.
func keywordCounts(r *runner) {
	var trials []trial
	var titles []string
	for _, n := range r.KeywordCounts {
		trials = append(trials, opened(svm(aggr4, r.firstKeywords(n))))
		titles = append(titles, fmt.Sprint(n, " keywords"))
	}
	fewer := r.Background / 4
	trials = append(trials, capped(svm(aggr4, captures), fewer))
	titles = append(titles, fmt.Sprintf("%d, and a background of %d", r.Keywords, fewer))
	tested := sideBySide(trials, r.crossValidate)

	header, rows := []any{""}, [][]any{{"TPR"}, {"Precision"}, {"Right keyword"}}
	for i, result := range tested {
		header = append(header, titles[i])
		for j, rate := range all(result.tpr(), result.precision(), result.withinMonitored()) {
			rows[j] = append(rows[j], rate)
		}
	}
	var t table
	t.add(header...)
	for _, row := range rows {
		t.add(row...)
	}
	r.found.Text = t.String()

	fewest, most, lessBackground := tested[0], tested[len(tested)-2], tested[len(tested)-1]
	r.claim("With more keywords, fewer are named rightly", all(fewest.withinMonitored().less(most.withinMonitored())),
		control{"Without the background, whose share falls", func() []estimate {
			few, many := r.crossValidate(svm(aggr4, trials[0].train)), r.crossValidate(svm(aggr4, captures))
			return all(few.accuracy().less(many.accuracy()))
		}})
	r.claim("More background lowers the recall", all(lessBackground.tpr().less(most.tpr())))
}
