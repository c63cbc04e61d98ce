package metrics

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var runs = flag.Int("runs", 100, "samples drawn for each check of the intervals' coverage")

// A population draws test sets. Outcomes in one unit share a part of their luck.
type population struct {
	name                  string
	monitored, background int                  // units
	copies, visits        func(*rand.Rand) int // in a monitored unit, and in one of background
	shared                float64              // the correlation within a unit
	skill                 float64
}

func (p population) draw(rng *rand.Rand, scale int) (outcomes []Outcome) {
	for unit := range scale * (p.monitored + p.background) {
		actual, size, skill := 1, p.copies(rng), p.skill
		if unit >= scale*p.monitored {
			actual, size, skill = 0, p.visits(rng), -p.skill
		}
		luck := func(common float64) float64 {
			return math.Sqrt(p.shared)*common + math.Sqrt(1-p.shared)*rng.NormFloat64()
		}
		detection, naming := rng.NormFloat64(), rng.NormFloat64()
		for range size {
			o := Outcome{Actual: actual, Predicted: 1, Score: float32(skill + luck(detection)), Unit: unit}
			wrong := luck(naming)+p.skill < 0
			if p.background == 0 && wrong {
				o.Score--
			}
			if p.background > 0 && o.Score < 0 {
				o.Predicted = 0
			} else if wrong {
				o.Predicted = 2
			}
			outcomes = append(outcomes, o)
		}
	}
	return outcomes
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	exactly := func(n int) func(*rand.Rand) int { return func(*rand.Rand) int { return n } }
	skewed := func(rng *rand.Rand) int { return 1 + int(5*rng.ExpFloat64()) }
	for _, p := range []population{
		{"independent", 200, 200, exactly(1), exactly(1), 0, 1},
		{"few", 15, 15, exactly(1), exactly(1), 0, 1},
		{"nearly perfect", 100, 100, exactly(1), exactly(1), 0, 2.6},
		{"chance", 150, 150, exactly(1), exactly(1), 0, 0},
		{"copies", 50, 50, exactly(5), exactly(5), 0.9, 1},
		{"ten background sites", 200, 10, exactly(1), exactly(30), 0.7, 1.5},
		{"uneven units", 40, 40, skewed, skewed, 0.7, 1},
		{"closed, with copies", 80, 0, exactly(4), exactly(1), 0.8, 1},
	} {
		t.Run(p.name, func(t *testing.T) {
			rng, world := rand.New(rand.NewPCG(1, 2)), World{Closed: p.background == 0, BaseRate: DefaultBaseRate}
			truth, _ := Summarize(p.draw(rng, *runs), world)
			covered, unitsIgnored := map[Measure]Fraction{}, Fraction(0)
			holds := func(s Summary, m Measure) Fraction {
				// An unknown rate claims nothing.
				if value := truth.Rate(m).Value; value < s.Rate(m).Low || value > s.Rate(m).High {
					return 0
				}
				return Of(1, *runs)
			}
			for range *runs {
				outcomes := p.draw(rng, 1)
				s, _ := Summarize(outcomes, world)
				for _, m := range Measures() {
					covered[m] += holds(s, m)
				}
				s, _ = Summarize(alone(outcomes...), world)
				unitsIgnored += holds(s, Accuracy)
			}
			t.Logf("%v; accuracy's if units are ignored: %v", covered, unitsIgnored)
			least := Fraction(0.95 - 2*math.Sqrt(0.95*0.05/float64(*runs)))
			for m, share := range covered {
				if share < least {
					t.Errorf("%s is covered in %v of samples", m, share)
				}
			}
			if p.shared > 0 && unitsIgnored > least {
				t.Error("the units of this population don't matter")
			}
		})
	}
}

func TestCopiesChangeNoInterval(t *testing.T) {
	one := func(*rand.Rand) int { return 1 }
	outcomes := population{"", 60, 90, one, one, 0, 1}.draw(rand.New(rand.NewPCG(1, 1)), 1)
	once, _ := Summarize(outcomes, World{BaseRate: 20})
	copied, _ := Summarize(slices.Repeat(outcomes, 10), World{BaseRate: 20})
	if fmt.Sprint(once) != fmt.Sprint(copied) {
		t.Errorf("%v became %v", once, copied)
	}
}

func TestIntervalsAtTheEnds(t *testing.T) {
	// All of 20 traces are found, and none of 5 background sites with 100 visits each is taken for one.
	var outcomes []Outcome
	var alarms Mean
	for i := range 20 {
		outcomes = append(outcomes, Outcome{1, 1, 1, i})
	}
	for i := range 500 {
		outcomes = append(outcomes, Outcome{0, 0, 0, 20 + i%5})
		alarms.Add(i%5, 0)
	}
	s, _ := Summarize(outcomes, World{BaseRate: 20})
	if s.TPRHigh != 1 || !near(s.TPRLow, Fraction(math.Pow(0.025, 1.0/20))) {
		t.Errorf("TPR is %v", s.Rate(TPR))
	}
	if s.FPRLow != 0 || !near(s.FPRHigh, Fraction(1-math.Pow(0.025, 1.0/5))) || alarms.Rate() != s.Rate(FPR) {
		t.Errorf("FPR is %v, and as a mean %v", s.Rate(FPR), alarms.Rate())
	}
	for _, m := range []Measure{RPrecision, AveragePrecision, BestPrecision} {
		if rate := s.Rate(m); rate.Value != 1 || rate.High != 1 || rate.Low > 0.5 {
			t.Errorf("%s is %v", m, rate)
		}
	}

	// A first false alarm must not make the FPR look safer.
	outcomes[20].Predicted = 1
	if worse, _ := Summarize(outcomes, World{BaseRate: 20}); worse.FPRHigh < s.FPRHigh {
		t.Errorf("FPR went from %v to %v", s.Rate(FPR), worse.Rate(FPR))
	}
}

func TestEachMeasureHasItsKeys(t *testing.T) {
	var s, back Summary
	for i, m := range Measures() {
		s.Set(m, Rate{Fraction(i), None, Fraction(i + 100)})
	}
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	var keys map[Measure]Fraction
	if json.Unmarshal(text, &keys) != nil || json.Unmarshal(text, &back) != nil || fmt.Sprint(back) != fmt.Sprint(s) {
		t.Fatalf("%s came back as %v", text, back)
	}
	for i, m := range Measures() {
		if keys[m] != Fraction(i) || keys[m+"_low"].Known() || keys[m+"_high"] != Fraction(i+100) || len(keys) != 3*len(Measures())+1 {
			t.Errorf("%s in %s", m, text)
		}
	}
}
