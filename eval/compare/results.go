package compare

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/text"
)

// A Result is how one attack, trained on one set, did on one test set under one defense.
type Result struct {
	Defense    string `json:"defense"`
	Classifier string `json:"classifier"`
	Train      string `json:"train"`
	Test       string `json:"test"` // Train, in a cross-validation
	FeatureSet string `json:"set"`  // of features
	Setting    string `json:"setting"`
	Folds      int    `json:"folds,omitempty"`
	Tested     int    `json:"tested"`
	// Strongest marks the best of the results that share Defense and Test.
	Strongest bool `json:"strongest"`
	metrics.Summary
	// Cost is measured on the loads that were tested.
	Cost        defense.Report `json:"cost"`
	Predictions string         `json:"predictions"` // a file in the output

	sweep      string
	undefended bool
	classical  bool
	withoutIDs bool
	baseRate   float64
	labels     int                // that are monitored
	exposed    []experiment.Label // the few that were named most often
}

func newResult(d Defense, attack Attack, train, test *defendedFeatures, report *experiment.Report) *Result {
	const maxExposedCount = 3
	exposed := slices.DeleteFunc(slices.Clone(report.Labels), func(l experiment.Label) bool { return !(l.Recall > 0) })
	slices.SortStableFunc(exposed, func(a, b experiment.Label) int { return cmp.Compare(b.Recall, a.Recall) })
	return &Result{
		Defense: d.Name, Classifier: attack.Name, Train: train.name, Test: test.name,
		Setting: report.Setting, Folds: report.Folds, Tested: report.Tested, Summary: report.Summary,
		Cost:  test.sumCosts(report),
		sweep: cmp.Or(d.Sweep, d.Name), undefended: d.Defense == nil,
		classical: report.ClassicalOnly, baseRate: report.BaseRate,
		withoutIDs: report.WithoutIDs > 0,
		labels:     len(report.Labels), exposed: slices.Clone(exposed[:min(len(exposed), maxExposedCount)]),
	}
}

// String is the result in one line.
func (r *Result) String() string {
	name, m := "accuracy", metrics.Accuracy
	if r.open() {
		name, m = "r-precision", metrics.RPrecision
	}
	sets := r.Train
	if r.Folds == 0 {
		sets += " to " + r.Test
	}
	return fmt.Sprintf("%s against %s (%s): %s %v", r.Classifier, r.Defense, sets, name, rate(r.Rate(m)))
}

func (r *Result) open() bool { return r.Setting != experiment.Closed }

// silent reports whether the attack took every load for background, and so has no precision.
func (r *Result) silent() bool { return r.open() && !r.SitePrecision.Known() }

// lacksBackground reports whether an open world's test set had only monitored loads, and so has no r-precision.
func (r *Result) lacksBackground() bool { return r.open() && !r.FPR.Known() }

func compareStrength(a, b *Result) int {
	if a.open() {
		return cmp.Or(cmp.Compare(a.trustedPrecision(), b.trustedPrecision()), cmp.Compare(a.WithinMonitored, b.WithinMonitored))
	}
	return cmp.Compare(a.Accuracy, b.Accuracy)
}

// trustedPrecision is the r-precision or, for an attack that names few loads, the lower end of
// its interval. One lucky guess and no other would otherwise be the strongest attack of all.
func (r *Result) trustedPrecision() metrics.Fraction {
	if r.WithinMonitored < metrics.MinRecall {
		return r.RPrecisionLow
	}
	return r.RPrecision
}

// Results are a whole comparison's, by defense, then training set, attack and test set.
type Results struct {
	Results []*Result `json:"results"`
	// Link is the one on which the defenses were simulated.
	Link string `json:"link"`
	// BaseRate is the background visits for each monitored one, in r-precision.
	BaseRate float64 `json:"base_rate,omitempty"`
	// ClassicalOnly is set if no attack was a neural network.
	ClassicalOnly bool `json:"classical_only"`
	// Trained counts this run's trainings, and Reused those that it found already done.
	Trained int `json:"-"`
	Reused  int `json:"-"`

	simulation defense.Options
	seed       uint64
	notes      []string
}

// conclude fills in what follows from all the results.
func (r *Results) conclude() {
	for _, results := range groupBy(r.Results, func(r *Result) [2]string { return [2]string{r.Defense, r.Test} }) {
		slices.MaxFunc(results, compareStrength).Strongest = true
	}
	r.Link, r.BaseRate = r.simulation.Link.String(), r.Results[0].baseRate
	r.ClassicalOnly = !slices.ContainsFunc(r.Results, func(r *Result) bool { return !r.classical })
}

// groupBy keeps the order within each group, and puts the groups in the order of their first results.
func groupBy[K comparable](results []*Result, key func(*Result) K) (groups [][]*Result) {
	indexes := map[K]int{}
	for _, r := range results {
		index, known := indexes[key(r)]
		if !known {
			index = len(groups)
			indexes[key(r)] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], r)
	}
	return groups
}

func byDefense(r *Result) string { return r.Defense }
func byTrain(r *Result) string   { return r.Train }
func byTest(r *Result) string    { return r.Test }

// sections returns the strongest attack on each defense, for each test set.
func (r *Results) sections() [][]*Result {
	strongest := slices.DeleteFunc(slices.Clone(r.Results), func(r *Result) bool { return !r.Strongest })
	var sections [][]*Result
	for _, tested := range groupBy(r.Results, byTest) {
		other := func(r *Result) bool { return r.Test != tested[0].Test }
		sections = append(sections, slices.DeleteFunc(slices.Clone(strongest), other))
	}
	return sections
}

// severalTrains reports whether one test set met attacks that were trained on different sets.
func (r *Results) severalTrains() bool {
	return r.Results[0].Folds == 0 && len(groupBy(r.Results, byTrain)) > 1
}

// noDefense reports whether only attacks and sets are compared.
func (r *Results) noDefense() bool {
	return !slices.ContainsFunc(r.Results, func(r *Result) bool { return !r.undefended })
}

func (r *Results) open() bool { return r.Results[0].open() }

// A measure is a rate, with its name for people.
type measure struct {
	Name string
	key  metrics.Measure
}

// measures lists the rates that say most about the risk, the most telling first.
func (r *Results) measures() []measure {
	if !r.open() {
		return []measure{{"Accuracy", metrics.Accuracy}, {"Balanced accuracy", metrics.BalancedAccuracy}}
	}
	return []measure{
		{fmt.Sprintf("r-precision at r=%g", r.BaseRate), metrics.RPrecision},
		{"Right-site precision", metrics.SitePrecision},
		{"Right-site recall", metrics.WithinMonitored},
		{"Balanced accuracy", metrics.BalancedAccuracy},
	}
}

// assumptions are what a reader must know before trusting the figures.
func (r *Results) assumptions() []string {
	lines := []string{"The link is assumed to be unlimited, so padding delays no real cell. A bottleneck would add latency."}
	if link := r.simulation.Link; link != (defense.Link{}) {
		lines[0] = fmt.Sprintf("The link is assumed to carry %g Mbit/s down and %g up, so padding delays the real cells behind it.",
			link.Down, link.Up)
	}
	if r.ClassicalOnly {
		lines = append(lines, "These results rest only on classical attacks. "+
			"A neural network, such as rf, may do far better against a defense.")
	}
	if slices.ContainsFunc(r.Results, func(r *Result) bool { return r.withoutIDs }) {
		lines = append(lines, experiment.RemarkWithoutIDs)
	}
	if slices.ContainsFunc(r.Results, (*Result).silent) {
		lines = append(lines, "An attack that took every load for background has a dash for its precisions.")
	}
	if slices.ContainsFunc(r.Results, (*Result).lacksBackground) {
		lines = append(lines, "A test set with no background has a dash for r-precision, and its right-site precision is too high.")
	}
	return lines
}

// WriteText prints each defense's cost beside its strongest attack.
func (r *Results) WriteText(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	sections := r.sections()
	for _, section := range sections {
		if len(sections) > 1 {
			fmt.Fprintf(t, "tested on %s\n", text.Printable(section[0].Test))
		}
		fmt.Fprint(t, "defense\tbandwidth\tlatency\tstrongest attack")
		for _, m := range r.measures() {
			fmt.Fprint(t, "\t", strings.ToLower(m.Name))
		}
		for _, result := range section {
			fmt.Fprintf(t, "\n%s\t%s\t%s\t%s", text.Printable(result.Defense),
				percent(result.Cost.Bandwidth), percent(result.Cost.Latency), text.Printable(result.Classifier))
			if r.severalTrains() {
				fmt.Fprint(t, " on ", text.Printable(result.Train))
			}
			for _, m := range r.measures() {
				fmt.Fprint(t, "\t", m.Of(result))
			}
		}
		fmt.Fprintf(t, "\n\n%s\n", section[0].describeTestSet())
		if len(sections) > 1 {
			fmt.Fprintln(t)
		}
	}
	fmt.Fprintln(t, strings.Join(r.assumptions(), "\n"))
	return t.Flush()
}

// The names in a report's directory.
const (
	PageName  = "report.html"
	CSVName   = "results.csv"
	TableName = "table.tex"
)

// RenderFiles returns the report's files by name. The page shows the lines of the provenance.
func (r *Results) RenderFiles(provenance []string) (map[string][]byte, error) {
	costs, err := r.costFigures()
	if err != nil {
		return nil, err
	}
	attacks, err := r.attackFigures()
	if err != nil {
		return nil, err
	}
	page, err := r.page(costs, attacks, provenance)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{PageName: page, CSVName: r.renderCSV(), TableName: r.latex()}
	for _, f := range slices.Concat(costs, attacks) {
		files[f.Name+".svg"], files[f.Name+".pdf"] = f.svg, f.pdf
	}
	return files, nil
}
