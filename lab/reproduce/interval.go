package main

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// An estimate is a figure with its 95% confidence interval. All are NaN where there was nothing to count.
type estimate struct{ value, low, high float64 }

func exactly(value float64) estimate { return estimate{value, value, value} }

// percent returns a rate and its interval, as a command reports them.
func percent[Fraction ~float64](value, low, high Fraction) estimate {
	return estimate{100 * float64(value), 100 * float64(low), 100 * float64(high)}
}

func (e estimate) margin() float64 { return (e.high - e.low) / 2 }

// less subtracts an estimate as if it were independent of e. This is Newcombe's interval, which suits rates near 0 and 100 too.
func (e estimate) less(other estimate) estimate {
	change := e.value - other.value
	return estimate{
		change,
		change - math.Hypot(e.value-e.low, other.high-other.value),
		change + math.Hypot(e.high-e.value, other.value-other.low),
	}
}

func (e estimate) String() string {
	if math.IsNaN(e.value) {
		return "–"
	}
	return fmt.Sprintf("%.1f (%.0f–%.0f)", e.value, e.low, e.high)
}

// differences pairs the loads or sites that both have, which takes their own difficulty out of an interval.
func differences(a, b map[string]float64) map[string]float64 {
	changes := map[string]float64{}
	for id, value := range a {
		if other, both := b[id]; both {
			changes[id] = value - other
		}
	}
	return changes
}

// meanOf returns a mean with Student's interval.
func meanOf(values map[string]float64) estimate {
	n := float64(len(values))
	if n < 2 {
		return exactly(math.NaN())
	}
	mean, stdev := stat.MeanStdDev(slices.Sorted(maps.Values(values)), nil)
	margin := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * stat.StdErr(stdev, n)
	return estimate{mean, mean - margin, mean + margin}
}
