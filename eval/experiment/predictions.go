package experiment

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/sheet"
)

type prediction struct {
	metrics.Outcome
	row          int
	trial        int // the fold
	neighborUnit int // as in metrics.Link
}

// A sitePrediction is a prediction of the natural world. There can be tens of millions, so it is small.
type sitePrediction struct {
	row   int32
	score float32
	// siteAndClass is twice the site's index in the report, plus 1 if the row was taken for it.
	siteAndClass int32
}

func newSitePrediction(row, site int, guess classify.Guess) sitePrediction {
	return sitePrediction{int32(row), guess.Score, int32(2*site + guess.Class)}
}

// backgroundName is "(background)", in as many more parentheses as part it from every label in any case or spacing.
func (d *labeledDataset) backgroundName() string {
	labels, taken := map[string]bool{}, map[string]bool{}
	for _, s := range d.samples {
		labels[s.Label] = true
	}
	for label := range labels {
		taken[strings.ToLower(list.Plain(label))] = true
	}
	name := "(background)"
	for taken[name] {
		name = "(" + name + ")"
	}
	return name
}

// classNames names what the classifier tells apart.
func (r *Report) classNames() []string {
	if r.Setting == BinaryLabel {
		return []string{r.BackgroundName, "monitored"}
	}
	names := slices.Clone(r.dataset.names)
	names[classify.Background] = r.BackgroundName
	return names
}

// inInputOrder returns the predictions as the input lists their instances.
func (r *Report) inInputOrder() []prediction {
	return slices.SortedStableFunc(slices.Values(r.predictions), func(a, b prediction) int {
		return r.dataset.samples[a.row].rowIndex - r.dataset.samples[b.row].rowIndex
	})
}

// TestedRows lists the instances of the tested set that the report is about. A closed
// world leaves the background's out, and a cap on the background some of them.
func (r *Report) TestedRows() (rows []int) {
	for _, p := range r.inInputOrder() {
		rows = append(rows, r.dataset.samples[p.row].rowIndex)
	}
	return rows
}

// WritePredictions writes a CSV row for each tested instance. In the natural world
// there is a row for each site and each instance that is, or was taken for, a visit to it.
func (r *Report) WritePredictions(to io.Writer) error {
	w := bufio.NewWriter(to)
	write := func(row int, predicted string, score float32, last []byte) {
		line := w.AvailableBuffer()
		for _, field := range []string{r.dataset.samples[row].ID, cmp.Or(r.dataset.label[row], r.BackgroundName), predicted} {
			line = append(sheet.AppendText(line, field), ',')
		}
		if !math.IsInf(float64(score), 0) {
			line = strconv.AppendFloat(line, float64(score), 'g', -1, 32)
		}
		line = append(append(line, ','), last...)
		_, _ = w.Write(append(line, '\n')) // Flush reports any failure
	}

	var last []byte
	if r.Setting == Natural {
		fmt.Fprintln(w, "id,label,predicted,score,site")
		for _, s := range r.sortSitePredictions() {
			site := r.Sites[s.siteAndClass/2].Label
			last = sheet.AppendText(last[:0], site)
			predicted := r.BackgroundName
			if s.siteAndClass%2 == 1 {
				predicted = site
			}
			write(int(s.row), predicted, s.score, last)
		}
		return w.Flush()
	}
	fmt.Fprintln(w, "id,label,predicted,score,fold")
	names := r.classNames()
	for _, p := range r.inInputOrder() {
		if r.Folds > 0 {
			last = strconv.AppendInt(last[:0], int64(p.trial), 10)
		}
		write(p.row, names[p.Predicted], p.Score, last)
	}
	return w.Flush()
}

func (r *Report) sortSitePredictions() []sitePrediction {
	all, samples := slices.Concat(r.sitePredictions...), r.dataset.samples
	slices.SortFunc(all, func(a, b sitePrediction) int {
		return cmp.Or(samples[a.row].rowIndex-samples[b.row].rowIndex, int(a.siteAndClass-b.siteAndClass))
	})
	return all
}
