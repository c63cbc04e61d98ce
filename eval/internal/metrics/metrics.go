// Package metrics scores a classifier's predictions as the keyword-fingerprinting
// and CellShift papers do, and says how sure each figure is.
package metrics

// An Outcome is what a classifier made of one instance. Class 0 is the
// background, and every other class is monitored.
type Outcome struct {
	Actual, Predicted int
	// Score ranks the outcomes for the curve. At minus infinity, no threshold accepts it.
	Score float32
	// Unit is the same for outcomes that may not be independent, such as those of
	// one trace's copies. Units are small numbers from 0, and some may go unused.
	Unit int
}

// A World says how outcomes are scored.
type World struct {
	// Closed is set if there is no background. The curve's hits are then the right
	// answers, and otherwise the monitored instances.
	Closed bool
	// BaseRate is r-precision's r: the background visits for each monitored one.
	BaseRate float64
	// Inflation widens every interval.
	Inflation Inflation
}

// DefaultBaseRate is the r of Wang (IEEE S&P 2020).
const DefaultBaseRate = 20

// The kinds of outcome. Those before falseAlarm are of monitored instances.
const (
	right      = iota // given its own class
	wrongSite         // given another monitored class
	missed            // taken for background
	falseAlarm        // background that was given a monitored class
	ignored           // background that was taken for it
	kinds
)

func (o Outcome) kind() int {
	switch {
	case o.Actual == 0 && o.Predicted == 0:
		return ignored
	case o.Actual == 0:
		return falseAlarm
	case o.Predicted == 0:
		return missed
	case o.Predicted != o.Actual:
		return wrongSite
	}
	return right
}

// correctness is 1 if the prediction is right, and otherwise 0.
func (o Outcome) correctness() float64 {
	if o.Actual == o.Predicted {
		return 1
	}
	return 0
}

// A counts holds a number for each kind of outcome.
type counts [kinds]float64

func (t counts) monitored() float64 { return t[right] + t[wrongSite] + t[missed] }

func (t counts) background() float64 { return t[falseAlarm] + t[ignored] }

func (t *counts) weigh(weights *counts) (sum float64) {
	for kind := range t {
		sum += t[kind] * weights[kind]
	}
	return sum
}

// A ratio is pro / (pro + con), where each kind of outcome adds its weight to either side.
type ratio struct{ pro, con counts }

// ratios defines the measures that need no curve. A false alarm counts alarmWeight times in r-precision.
func ratios(alarmWeight float64) map[Measure]ratio {
	return map[Measure]ratio{
		RPrecision:      {counts{right: 1}, counts{wrongSite: 1, falseAlarm: alarmWeight}},
		SitePrecision:   {counts{right: 1}, counts{wrongSite: 1, falseAlarm: 1}},
		Accuracy:        {counts{right: 1, ignored: 1}, counts{wrongSite: 1, missed: 1, falseAlarm: 1}},
		TPR:             {counts{right: 1, wrongSite: 1}, counts{missed: 1}},
		FPR:             {counts{falseAlarm: 1}, counts{ignored: 1}},
		WithinMonitored: {counts{right: 1}, counts{wrongSite: 1, missed: 1}},
		WPR:             {counts{wrongSite: 1}, counts{right: 1, missed: 1}},
		Precision:       {counts{right: 1, wrongSite: 1}, counts{falseAlarm: 1}},
		F1:              {counts{right: 2, wrongSite: 2}, counts{missed: 1, falseAlarm: 1}},
	}
}

// A sample is a set of outcomes, counted by unit.
type sample struct {
	// lone counts the units that are a single outcome, which most are, and larger holds each of the others.
	lone   counts
	larger []counts
	// monitored has each unit's number of monitored outcomes.
	monitored []int32
	total     counts
	// unitSizes has each unit's number of outcomes, and largerIndex the index in larger of one that has several.
	unitSizes, largerIndex []int32
	// typical is, for each kind, the size of a unit that could have such outcomes.
	typical   counts
	inflation Inflation
}

func newSample(outcomes []Outcome, inflation Inflation) *sample {
	last := -1
	for i := range outcomes {
		last = max(last, outcomes[i].Unit)
	}
	unitSizes := make([]int32, last+1)
	for i := range outcomes {
		unitSizes[outcomes[i].Unit]++
	}
	s := &sample{monitored: make([]int32, last+1), inflation: inflation}
	s.unitSizes, s.largerIndex = unitSizes, make([]int32, last+1)
	for unit, size := range unitSizes {
		if size > 1 {
			s.largerIndex[unit] = int32(len(s.larger))
			s.larger = append(s.larger, counts{})
		}
	}
	for _, o := range outcomes {
		kind := o.kind()
		if unitSizes[o.Unit] > 1 {
			s.larger[s.largerIndex[o.Unit]][kind]++
		} else {
			s.lone[kind]++
		}
		if kind < falseAlarm {
			s.monitored[o.Unit]++
		}
	}

	s.total = s.lone
	monitored, background := sizes{s.lone.monitored(), s.lone.monitored()}, sizes{s.lone.background(), s.lone.background()}
	for _, unit := range s.larger {
		monitored.add(unit.monitored())
		background.add(unit.background())
		for kind, n := range unit {
			s.total[kind] += n
		}
	}
	m, b := inflation.of(monitored.typical()), inflation.of(background.typical())
	s.typical = counts{right: m, wrongSite: m, missed: m, falseAlarm: b, ignored: b}
	return s
}

// alarmWeight is what a false alarm must count for the background to have that base rate.
func (s *sample) alarmWeight(baseRate float64) (weight float64, known bool) {
	if s.total.monitored() == 0 || s.total.background() == 0 {
		return 0, false
	}
	return baseRate * s.total.monitored() / s.total.background(), true
}

func (s *sample) rate(r ratio) Rate {
	var e estimate
	for kind, n := range s.lone {
		e.addMany(n, r.pro[kind], r.con[kind])
	}
	for i := range s.larger {
		e.add(s.larger[i].weigh(&r.pro), s.larger[i].weigh(&r.con))
	}
	var best, worst float64
	for kind, size := range s.typical {
		best, worst = max(best, size*r.pro[kind]), max(worst, size*r.con[kind])
	}
	return e.inflated(s.inflation).rate(best, worst)
}

// balancedAccuracy returns the mean recall of the classes that have outcomes, and the largest class's fraction of all outcomes.
func (s *sample) balancedAccuracy(outcomes []Outcome) (balanced Rate, majority Fraction) {
	type classCounts struct{ total, right, loneTotal, loneRight float64 }
	var classes []classCounts
	for _, o := range outcomes {
		if o.Actual >= len(classes) {
			classes = append(classes, make([]classCounts, o.Actual+1-len(classes))...)
		}
		class, right := &classes[o.Actual], o.correctness()
		class.total, class.right = class.total+1, class.right+right
		if s.unitSizes[o.Unit] == 1 {
			class.loneTotal, class.loneRight = class.loneTotal+1, class.loneRight+right
		}
	}

	// An outcome weighs 1 over the size of its class.
	var e estimate
	var size sizes
	var recallSum, classCount, largest float64
	for _, class := range classes {
		if class.total > 0 {
			recallSum, classCount, largest = recallSum+class.right/class.total, classCount+1, max(largest, class.total)
			e.addMany(class.loneRight, 1/class.total, 0)
			e.addMany(class.loneTotal-class.loneRight, 0, 1/class.total)
			size.addMany(class.loneTotal, 1/class.total)
		}
	}
	larger := make([]struct{ right, wrong float64 }, len(s.larger))
	for _, o := range outcomes {
		if s.unitSizes[o.Unit] > 1 {
			unit := &larger[s.largerIndex[o.Unit]]
			unit.right += o.correctness() / classes[o.Actual].total
			unit.wrong += (1 - o.correctness()) / classes[o.Actual].total
		}
	}
	for _, unit := range larger {
		e.add(unit.right, unit.wrong)
		size.add(unit.right + unit.wrong)
	}
	unseen := s.inflation.of(size.typical())
	balanced = e.inflated(s.inflation).rate(unseen, unseen)
	return around(Fraction(recallSum/classCount), balanced.Low, balanced.High), Of(int(largest), len(outcomes))
}

// Summarize returns the rates of the outcomes, and their curve in order of recall.
func Summarize(outcomes []Outcome, world World) (Summary, []Point) {
	var summary Summary
	s := newSample(outcomes, world.Inflation)
	weight, open := s.alarmWeight(world.BaseRate)
	for measure, r := range ratios(weight) {
		summary.Set(measure, s.rate(r))
	}
	if !open {
		summary.Set(RPrecision, Unknown)
	}

	balanced, majority := s.balancedAccuracy(outcomes)
	summary.Set(BalancedAccuracy, balanced)
	summary.MajorityBaseline = majority

	ranked := rank(outcomes, s, world)
	curve := ranked.curve()
	summary.Set(AveragePrecision, ranked.averagePrecision())
	summary.Set(BestPrecision, ranked.bestPrecision(curve))
	return summary, curve
}
