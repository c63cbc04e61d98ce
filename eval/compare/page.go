package compare

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"math"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/internal/text"
)

//go:embed page.html
var pageText string

// A page is what page.html shows.
type page struct {
	Assumptions               []string
	Sections                  []section
	Costs, Attacks            []figure
	Grids                     []grid
	Method, Notes, Provenance []string
}

// A section is the summary for one test set.
type section struct {
	Test, Summary string
	SeveralTrains bool
	Measures      []measure
	Rows          []sectionRow
}

// A sectionRow is the strongest attack on one defense.
type sectionRow struct {
	*Result
	Exposed []experiment.Label
}

func (r *Results) page(costs, attacks []figure, provenanceLines []string) ([]byte, error) {
	p := page{
		Assumptions: r.assumptions(), Costs: costs, Attacks: attacks, Grids: r.grids(),
		Method: r.method(), Notes: r.notes, Provenance: provenanceLines,
	}
	for _, results := range r.sections() {
		s := section{Test: results[0].Test, Summary: results[0].describeTestSet(), SeveralTrains: r.severalTrains(), Measures: r.measures()}
		for _, result := range results {
			s.Rows = append(s.Rows, sectionRow{result, result.exposed})
		}
		p.Sections = append(p.Sections, s)
	}
	layout, err := template.New("page").Funcs(template.FuncMap{
		"pieces": pieces, "percent": percent, "directions": directions, "share": share,
	}).Parse(pageText)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = layout.Execute(&out, p)
	return out.Bytes(), err
}

// Source is the picture itself, so that the page needs no other file. In an image, an SVG can run nothing.
func (f figure) Source() template.URL {
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(f.svg))
}

// pieces cuts a name where a line may break: after a colon or a slash, and within a long word.
func pieces(name string) (cut []string) {
	const longest = 20
	var piece []rune
	for _, r := range text.Printable(name) {
		piece = append(piece, r)
		if r == ':' || r == '/' || len(piece) == longest {
			cut, piece = append(cut, string(piece)), nil
		}
	}
	return append(cut, string(piece))
}

func directions(cost defense.Report) []string {
	if cost.Bandwidth == 0 {
		return nil
	}
	return []string{defense.Percent(cost.BandwidthOut, 0) + " out,", defense.Percent(cost.BandwidthIn, 0) + " in"}
}

func share(l experiment.Label) string {
	return fmt.Sprintf("%.0f of %d", math.Round(float64(l.Recall)*float64(l.Tested)), l.Tested)
}

func (r *Result) describeTestSet() string {
	how := "of another set"
	if r.Folds > 0 {
		how = fmt.Sprintf("in %d folds", r.Folds)
	}
	world := fmt.Sprintf("A closed world of %d sites", r.labels)
	if r.open() {
		world = fmt.Sprintf("An open world with %d monitored sites", r.labels)
	}
	return fmt.Sprintf("%s, tested on %d loads %s. The majority baseline is %s.",
		world, r.Tested, how, percent(float64(r.MajorityBaseline)))
}

func (r *Results) method() []string {
	lines := []string{
		fmt.Sprintf("Every defense and attack met the same split of the loads, drawn before any defense, with seed %d. "+
			"Copies of a trace, and the legs of one load, stay on one side of it.", r.seed),
		"Each load is tested once. Where a defense splits a load over several paths, the attacker trains on all and is tested on one.",
		"Bandwidth overhead is the padding over the real bytes; out is what the client sends. " +
			"Latency overhead is the delay of each load's last real cell over the loads' durations. Both are of the tested loads.",
		"Balanced accuracy is the mean recall of the classes. The majority baseline is the accuracy of always naming the commonest class.",
		"The intervals cover the sampling of the tested loads, and not the choice of sites, of training loads or of the strongest attack.",
	}
	if !r.simulation.KeepSetupCells {
		lines = append(lines, "Each trace starts at its first request, with or without a defense.")
	}
	if r.simulation.Copies > 1 {
		lines = append(lines, fmt.Sprintf("The attacker trained on %d defended copies of each load.", r.simulation.Copies))
	}
	if r.open() {
		return append(lines,
			"Right-site precision is the share of the attacker's claims that name the right site, and right-site recall the share "+
				"of monitored loads that are named rightly.",
			fmt.Sprintf("r-precision is that precision if there are %g unmonitored loads for each monitored one. "+
				"The strongest attack has the highest; "+
				"one with a recall under 20%% counts only with the lower end of its interval.", r.BaseRate))
	}
	return append(lines, "The strongest attack is the most accurate.")
}
