package metrics

// A Summary holds the rates of a set of outcomes, each with the ends of its 95% interval.
type Summary struct {
	// SitePrecision, if there were BaseRate background visits for each monitored one.
	RPrecision     Fraction `json:"r_precision"`
	RPrecisionLow  Fraction `json:"r_precision_low"`
	RPrecisionHigh Fraction `json:"r_precision_high"`

	// Given their own class, of all that were given a monitored class.
	SitePrecision     Fraction `json:"site_precision"`
	SitePrecisionLow  Fraction `json:"site_precision_low"`
	SitePrecisionHigh Fraction `json:"site_precision_high"`

	// Given their own class, of all.
	Accuracy     Fraction `json:"accuracy"`
	AccuracyLow  Fraction `json:"accuracy_low"`
	AccuracyHigh Fraction `json:"accuracy_high"`

	// The mean recall of the classes, of which the background is one.
	BalancedAccuracy     Fraction `json:"balanced_accuracy"`
	BalancedAccuracyLow  Fraction `json:"balanced_accuracy_low"`
	BalancedAccuracyHigh Fraction `json:"balanced_accuracy_high"`

	// The accuracy of always predicting the most frequent class of the tested instances.
	MajorityBaseline Fraction `json:"majority_baseline"`

	// Given any monitored class, of the monitored.
	TPR     Fraction `json:"tpr"`
	TPRLow  Fraction `json:"tpr_low"`
	TPRHigh Fraction `json:"tpr_high"`

	// Given any monitored class, of the background.
	FPR     Fraction `json:"fpr"`
	FPRLow  Fraction `json:"fpr_low"`
	FPRHigh Fraction `json:"fpr_high"`

	// Given their own class, of the monitored.
	WithinMonitored     Fraction `json:"within_monitored"`
	WithinMonitoredLow  Fraction `json:"within_monitored_low"`
	WithinMonitoredHigh Fraction `json:"within_monitored_high"`

	// Given a wrong monitored class, of the monitored.
	WPR     Fraction `json:"wpr"`
	WPRLow  Fraction `json:"wpr_low"`
	WPRHigh Fraction `json:"wpr_high"`

	// Monitored, of all that were given a monitored class.
	Precision     Fraction `json:"precision"`
	PrecisionLow  Fraction `json:"precision_low"`
	PrecisionHigh Fraction `json:"precision_high"`

	// The harmonic mean of TPR and Precision.
	F1     Fraction `json:"f1"`
	F1Low  Fraction `json:"f1_low"`
	F1High Fraction `json:"f1_high"`

	// The area under the precision-recall curve.
	AveragePrecision     Fraction `json:"average_precision"`
	AveragePrecisionLow  Fraction `json:"average_precision_low"`
	AveragePrecisionHigh Fraction `json:"average_precision_high"`

	// The curve's highest precision at a recall of MinRecall or more.
	BestPrecision     Fraction `json:"best_precision"`
	BestPrecisionLow  Fraction `json:"best_precision_low"`
	BestPrecisionHigh Fraction `json:"best_precision_high"`
}

// A Measure is one of a Summary's rates. Its value is its key in JSON.
type Measure string

// The measures.
const (
	RPrecision       Measure = "r_precision"
	SitePrecision    Measure = "site_precision"
	Accuracy         Measure = "accuracy"
	BalancedAccuracy Measure = "balanced_accuracy"
	TPR              Measure = "tpr"
	FPR              Measure = "fpr"
	WithinMonitored  Measure = "within_monitored"
	WPR              Measure = "wpr"
	Precision        Measure = "precision"
	F1               Measure = "f1"
	AveragePrecision Measure = "average_precision"
	BestPrecision    Measure = "best_precision"
)

// Measures lists all measures, starting with those that say most about the risk in an open world.
func Measures() []Measure {
	return []Measure{
		RPrecision, SitePrecision, Accuracy, BalancedAccuracy, TPR, FPR, WithinMonitored, WPR, Precision, F1,
		AveragePrecision, BestPrecision,
	}
}

// fields returns where a measure's value and the ends of its interval are kept.
func (s *Summary) fields(m Measure) (value, low, high *Fraction) {
	fields := map[Measure][3]*Fraction{
		RPrecision:       {&s.RPrecision, &s.RPrecisionLow, &s.RPrecisionHigh},
		SitePrecision:    {&s.SitePrecision, &s.SitePrecisionLow, &s.SitePrecisionHigh},
		Accuracy:         {&s.Accuracy, &s.AccuracyLow, &s.AccuracyHigh},
		BalancedAccuracy: {&s.BalancedAccuracy, &s.BalancedAccuracyLow, &s.BalancedAccuracyHigh},
		TPR:              {&s.TPR, &s.TPRLow, &s.TPRHigh},
		FPR:              {&s.FPR, &s.FPRLow, &s.FPRHigh},
		WithinMonitored:  {&s.WithinMonitored, &s.WithinMonitoredLow, &s.WithinMonitoredHigh},
		WPR:              {&s.WPR, &s.WPRLow, &s.WPRHigh},
		Precision:        {&s.Precision, &s.PrecisionLow, &s.PrecisionHigh},
		F1:               {&s.F1, &s.F1Low, &s.F1High},
		AveragePrecision: {&s.AveragePrecision, &s.AveragePrecisionLow, &s.AveragePrecisionHigh},
		BestPrecision:    {&s.BestPrecision, &s.BestPrecisionLow, &s.BestPrecisionHigh},
	}[m]
	return fields[0], fields[1], fields[2]
}

// Rate returns one measure.
func (s *Summary) Rate(m Measure) Rate {
	value, low, high := s.fields(m)
	return Rate{*value, *low, *high}
}

// Set changes one measure.
func (s *Summary) Set(m Measure, r Rate) {
	value, low, high := s.fields(m)
	*value, *low, *high = r.Value, r.Low, r.High
}

// Medians returns the median of each value, and of each end of an interval.
func Medians(summaries []Summary) (medians Summary) {
	for _, m := range Measures() {
		var values, lows, highs []Fraction
		for i := range summaries {
			r := summaries[i].Rate(m)
			values, lows, highs = append(values, r.Value), append(lows, r.Low), append(highs, r.High)
		}
		medians.Set(m, Rate{Median(values), Median(lows), Median(highs)})
	}
	var baselines []Fraction
	for i := range summaries {
		baselines = append(baselines, summaries[i].MajorityBaseline)
	}
	medians.MajorityBaseline = Median(baselines)
	return medians
}
