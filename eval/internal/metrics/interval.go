package metrics

// This file makes the intervals. Units are taken to be independent, unless an Inflation
// says otherwise, and the outcomes within a unit may depend on each other in any way.
//
// Each end comes from the sample with one more unit, which was not seen: for the
// upper end one that is all for the rate, and for the lower one all against it.
// The end is a quantile of the beta distribution that has that sample's rate and
// its variance between units. With one outcome to a unit this is exactly the
// interval of Clopper and Pearson, and copying every outcome changes nothing.

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// tail is the chance that each end of an interval leaves out.
const tail = 0.025

// sizes finds the mean size of the unit that an outcome lies in.
type sizes struct{ sum, squares float64 }

func (s *sizes) add(size float64) { s.addMany(1, size) }

func (s *sizes) addMany(n, size float64) {
	s.sum += n * size
	s.squares += n * size * size
}

func (s sizes) typical() float64 {
	if s.sum == 0 {
		return 0
	}
	return s.squares / s.sum
}

// An estimate is a rate of pro / (pro + con), with the sums over its units that give its variance.
type estimate struct{ pro, con, proPro, proCon, conCon float64 }

// add adds a unit.
func (e *estimate) add(pro, con float64) { e.addMany(1, pro, con) }

// addMany adds n equal units.
func (e *estimate) addMany(n, pro, con float64) {
	e.pro += n * pro
	e.con += n * con
	e.proPro += n * pro * pro
	e.proCon += n * pro * con
	e.conCon += n * con * con
}

// inflated returns e with more variance.
func (e estimate) inflated(by Inflation) estimate {
	return estimate{e.pro, e.con, by.of(e.proPro), by.of(e.proCon), by.of(e.conCon)}
}

// end returns a quantile of the rate after adding one more unit.
func (e estimate) end(pro, con, chance float64) Fraction {
	e.add(pro, con)
	whole := e.pro + e.con
	p, q := e.pro/whole, e.con/whole
	spread := q*q*e.proPro - 2*p*q*e.proCon + p*p*e.conCon
	return quantile(p, spread/(whole*whole), chance)
}

// rate takes the weights of an unseen unit that is all for the rate, and of one that is all against it.
func (e estimate) rate(best, worst float64) Rate {
	if e.pro+e.con == 0 {
		return Unknown
	}
	return around(Fraction(e.pro/(e.pro+e.con)), e.end(0, worst, tail), e.end(best, 0, 1-tail))
}

// around makes sure that an interval holds its value, which rounding could undo.
func around(value, low, high Fraction) Rate { return Rate{value, min(low, value), max(high, value)} }

// quantile is rounded, so that the order in which units were summed doesn't show.
func quantile(mean, variance, chance float64) Fraction {
	if mean > 0 && mean < 1 && variance > 0 {
		trials := mean * (1 - mean) / variance
		mean = mathext.InvRegIncBeta(mean*trials, (1-mean)*trials, chance)
	}
	const steps = 1e8
	return Fraction(math.Round(mean*steps) / steps)
}

// A Mean is the rate of events among instances that lie in units. Its zero value is empty.
type Mean struct {
	Inflation Inflation

	indexes map[int]int
	units   []struct{ events, instances float64 }
}

// Add counts an instance, whose event is 0, 1 or a share of one.
func (m *Mean) Add(unit int, event float64) {
	index, known := m.indexes[unit]
	if !known {
		if m.indexes == nil {
			m.indexes = map[int]int{}
		}
		index = len(m.units)
		m.indexes[unit] = index
		m.units = append(m.units, struct{ events, instances float64 }{})
	}
	m.units[index].events += event
	m.units[index].instances++
}

// Rate returns the mean and its interval.
func (m *Mean) Rate() Rate {
	var e estimate
	var size sizes
	for _, unit := range m.units {
		e.add(unit.events, unit.instances-unit.events)
		size.add(unit.instances)
	}
	unseen := m.Inflation.of(size.typical())
	return e.inflated(m.Inflation).rate(unseen, unseen)
}
