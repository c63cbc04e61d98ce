package compare

import (
	"cmp"
	"math"
	"strconv"

	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/internal/sheet"
)

// A field is one cell of results.csv, and its column.
type field struct{ name, text string }

func word(name, text string) field     { return field{name, string(sheet.AppendText(nil, text))} }
func integer(name string, n int) field { return field{name, strconv.Itoa(n)} }

// number is empty where there was nothing to count.
func number[T ~float64](name string, x T) field {
	if !metrics.Fraction(x).Known() {
		return field{name, ""}
	}
	return field{name, strconv.FormatFloat(float64(x), 'f', -1, 64)}
}

// fields has the same columns for every result, in a closed world too.
func (r *Results) fields(result *Result) []field {
	fields := []field{
		word("defense", result.Defense), word("classifier", result.Classifier), word("train", result.Train), word("test", result.Test),
		word("strongest", strconv.FormatBool(result.Strongest)),
		number("bandwidth_overhead", result.Cost.Bandwidth), number("latency_overhead", result.Cost.Latency),
	}
	for _, m := range metrics.Measures() {
		rate, name := result.Rate(m), string(m)
		fields = append(fields, number(name, rate.Value), number(name+"_low", rate.Low), number(name+"_high", rate.High))
	}
	return append(fields,
		number("majority_baseline", result.MajorityBaseline),
		number("bandwidth_overhead_out", result.Cost.BandwidthOut),
		number("bandwidth_overhead_in", result.Cost.BandwidthIn),
		word("link", r.Link), number("base_rate", cmp.Or(r.BaseRate, math.NaN())),
		word("setting", result.Setting), word("set", result.FeatureSet),
		integer("folds", result.Folds), integer("tested", result.Tested), word("predictions", result.Predictions),
		field{"seed", strconv.FormatUint(r.seed, 10)})
}

// renderCSV returns results.csv.
func (r *Results) renderCSV() (out []byte) {
	appendLine := func(fields []field, part func(field) string) {
		for _, f := range fields {
			out = append(out, part(f)...)
			out = append(out, ',')
		}
		out[len(out)-1] = '\n'
	}
	appendLine(r.fields(r.Results[0]), func(f field) string { return f.name })
	for _, result := range r.Results {
		appendLine(r.fields(result), func(f field) string { return f.text })
	}
	return out
}
