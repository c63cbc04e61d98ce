package experiment

import (
	"bufio"
	"io"
	"math"
	"strconv"

	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/sheet"
)

func rates(p metrics.Point) [6]metrics.Fraction {
	return [...]metrics.Fraction{p.Recall, p.Precision, p.FPR, p.SiteRecall, p.SitePrecision, p.RPrecision}
}

// thin keeps a curve's ends, and each point whose recalls or precisions are a step from the last one kept.
func thin(curve []metrics.Point, step float64) (kept []metrics.Point) {
	for i, p := range curve {
		if i == 0 || i == len(curve)-1 || differByStep(p, kept[len(kept)-1], step) {
			kept = append(kept, p)
		}
	}
	return kept
}

func differByStep(a, b metrics.Point, step float64) bool {
	a.FPR = b.FPR // no plot shows it
	others := rates(b)
	for i, rate := range rates(a) {
		if math.Abs(float64(rate-others[i])) >= step {
			return true
		}
	}
	return false
}

// WriteCurve writes a CSV row for each threshold, from the highest down. In the
// natural world it has only the points of each site's Curve, after the site's name.
func (r *Report) WriteCurve(to io.Writer) error {
	w := bufio.NewWriter(to)
	write := func(start []byte, curve []metrics.Point) {
		for _, p := range curve {
			line := strconv.AppendFloat(append(w.AvailableBuffer(), start...), float64(p.Threshold), 'g', -1, 32)
			for _, rate := range rates(p) {
				line = append(line, ',')
				if rate.Known() {
					line = strconv.AppendFloat(line, float64(rate), 'g', -1, 64)
				}
			}
			_, _ = w.Write(append(line, '\n')) // Flush reports any failure
		}
	}
	header := "threshold,recall,precision,fpr,site_recall,site_precision,r_precision\n"
	if r.Setting == Natural {
		header = "site," + header
	}
	_, _ = w.WriteString(header)
	write(nil, r.wholeCurve)
	for _, site := range r.Sites {
		write(append(sheet.AppendText(nil, site.Label), ','), site.Curve)
	}
	return w.Flush()
}
