package metrics

import (
	"math"
	"slices"
)

// MinRecall is the recall that an attacker who tunes for precision must keep.
const MinRecall = 0.2

// A Point is where a classifier stands if it accepts the scores from Threshold up.
type Point struct {
	Threshold float32  `json:"threshold"`
	Recall    Fraction `json:"recall"`
	Precision Fraction `json:"precision"`
	FPR       Fraction `json:"fpr"`
	// These need the right site, so they leave out what is accepted but was given no monitored class.
	SiteRecall    Fraction `json:"site_recall"`
	SitePrecision Fraction `json:"site_precision"`
	RPrecision    Fraction `json:"r_precision"`
}

// A ranking holds a sample's outcomes from the highest score down.
type ranking struct {
	*sample
	World
	outcomes []ranked
	levels   []level
}

// A ranked is what a curve needs of an outcome. The natural world sorts hundreds of millions, so it is small.
type ranked struct {
	score float32
	unit  int32
	kind  uint8
	hit   bool
}

// A level is the outcomes that share a score, which no threshold parts.
type level struct {
	from, to int
	hits     int // down to and including this level
}

func rank(outcomes []Outcome, s *sample, world World) *ranking {
	r := &ranking{sample: s, World: world}
	if s.total.monitored() == 0 {
		return r
	}
	r.outcomes = make([]ranked, 0, len(outcomes))
	for _, o := range outcomes {
		if float64(o.Score) > math.Inf(-1) {
			r.outcomes = append(r.outcomes, ranked{o.Score, int32(o.Unit), uint8(o.kind()), world.hit(o)})
		}
	}
	sortDown(r.outcomes)
	r.levels = make([]level, 0, len(r.outcomes))
	var l level
	for i, o := range r.outcomes {
		if o.hit {
			l.hits++
		}
		if i+1 == len(r.outcomes) || r.outcomes[i+1].score != o.score {
			l.from, l.to = l.to, i+1
			r.levels = append(r.levels, l)
		}
	}
	return r
}

// sortDown puts the highest score first, by a radix sort.
func sortDown(outcomes []ranked) {
	const digitBits = 8 // an even number of passes ends where it began
	from, to := outcomes, make([]ranked, len(outcomes))
	for shift := 0; shift < 32; shift += digitBits {
		digit := func(score float32) uint8 {
			// The bits of a negative number already rise as it falls.
			bits := int32(math.Float32bits(score))
			return uint8((bits ^ (^bits >> 31 & math.MaxInt32)) >> shift)
		}
		var starts [1 << digitBits]int
		for i := range from {
			starts[digit(from[i].score)]++
		}
		sum := 0
		for i, n := range starts {
			starts[i], sum = sum, sum+n
		}
		for _, o := range from {
			at := &starts[digit(o.score)]
			to[*at] = o
			*at++
		}
		from, to = to, from
	}
}

func (w World) hit(o Outcome) bool {
	if w.Closed {
		return o.Actual == o.Predicted
	}
	return o.Actual != 0
}

func (r *ranking) curve() []Point {
	points := make([]Point, len(r.levels))
	weight, open := r.alarmWeight(r.BaseRate)
	monitored := r.total.monitored()
	var accepted counts
	for i, l := range r.levels {
		for _, o := range r.outcomes[l.from:l.to] {
			accepted[o.kind]++
		}
		named := accepted[right] + accepted[wrongSite]
		// Zero over zero is None.
		points[i] = Point{
			Threshold:     min(r.outcomes[l.from].score, math.MaxFloat32), // JSON has no infinity
			Recall:        Fraction(float64(l.hits) / monitored),
			Precision:     Of(l.hits, l.to),
			FPR:           Fraction(accepted.background() / r.total.background()),
			SiteRecall:    Fraction(accepted[right] / monitored),
			SitePrecision: Fraction(accepted[right] / (named + accepted[falseAlarm])),
			RPrecision:    None,
		}
		if open {
			points[i].RPrecision = Fraction(accepted[right] / (named + weight*accepted[falseAlarm]))
		}
	}
	return points
}

// An extra is an unseen unit that outranks all outcomes.
type extra struct{ hits, others, monitored float64 }

func (r *ranking) extremes() (best, worst extra) {
	size := r.typical[right]
	best = extra{hits: size, monitored: size}
	if r.Closed {
		return best, extra{others: size, monitored: size}
	}
	return best, extra{others: max(size, r.typical[falseAlarm])}
}

func (r *ranking) averagePrecision() Rate {
	if len(r.levels) == 0 {
		return Unknown
	}
	best, worst := r.extremes()
	area, _ := r.area(extra{})
	low, lowVariance := r.area(worst)
	high, highVariance := r.area(best)
	return around(Fraction(area), quantile(low, lowVariance, tail), quantile(high, highVariance, 1-tail))
}

// area returns the average precision with one more unit, and its variance by the
// delta method: the sum of the squares of its derivatives by each unit's weight.
func (r *ranking) area(top extra) (area, variance float64) {
	// pulls holds those derivatives, times the number of monitored instances.
	pulls := make([]float64, len(r.monitored))
	// What one more hit, or other outcome, does to the precisions of the levels so far.
	var byHit, byOther float64
	for i, l := range slices.Backward(r.levels) {
		hits := float64(l.hits)
		if i > 0 {
			hits -= float64(r.levels[i-1].hits)
		}
		accepted := float64(l.to) + top.hits + top.others
		precision := (float64(l.hits) + top.hits) / accepted
		area += hits * precision
		byHit += hits * (1 - precision) / accepted
		byOther -= hits * precision / accepted
		for _, o := range r.outcomes[l.from:l.to] {
			if o.hit {
				pulls[o.unit] += precision + byHit
			} else {
				pulls[o.unit] += byOther
			}
		}
	}
	monitored := r.total.monitored() + top.monitored
	area = (area + top.hits) / monitored

	pull := top.hits*(1+byHit) + top.others*byOther - top.monitored*area
	variance = pull * pull
	for i, n := range r.monitored {
		pull = pulls[i] - float64(n)*area
		variance += r.inflation.of(pull * pull)
	}
	return area, variance / (monitored * monitored)
}

// bestPrecision allows for the threshold's having been chosen on these same outcomes.
func (r *ranking) bestPrecision(curve []Point) Rate {
	chosen := highest(curve, MinRecall)
	if chosen < 0 {
		return Unknown
	}
	best, worst := r.extremes()
	// The best of many thresholds is lucky. Over recalls from 0.2 to 1, this chance
	// for each gives about tail for any (Miller and Siegmund, Biometrics 1982).
	const luckyTail = 0.004
	low := r.precisionAt(chosen).end(0, worst.others, luckyTail)

	// A threshold that falls just short of the recall here may reach it in truth.
	doubt := 2 * math.Sqrt(MinRecall*(1-MinRecall)*best.hits/r.total.monitored())
	high := r.precisionAt(highest(curve, Fraction(MinRecall-doubt))).end(best.hits, 0, 1-tail)
	return around(curve[chosen].Precision, low, high)
}

// highest finds the last point of greatest precision among those with enough recall, or returns -1.
func highest(curve []Point, recall Fraction) int {
	best := -1
	for i, p := range curve {
		if p.Recall >= recall && (best < 0 || p.Precision >= curve[best].Precision) {
			best = i
		}
	}
	return best
}

func (r *ranking) precisionAt(level int) (e estimate) {
	units := make([]struct{ hits, others float64 }, len(r.monitored))
	for _, o := range r.outcomes[:r.levels[level].to] {
		if o.hit {
			units[o.unit].hits++
		} else {
			units[o.unit].others++
		}
	}
	for _, unit := range units {
		e.add(unit.hits, unit.others)
	}
	return e.inflated(r.inflation)
}
