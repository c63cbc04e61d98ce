package classify

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/work"
	"github.com/cellshift/cellshift/internal/setting"
)

// Params are an RBF SVM's cost of an error and its kernel's narrowness.
type Params struct {
	C     float64 `json:"c"`
	Gamma float64 `json:"gamma"`
}

// An SVM is a support vector machine with the RBF kernel, one class against
// one. It solves the same problem as libsvm, to the same tolerance.
type SVM struct {
	// C and Gamma list the values that a search starts with, in ascending order. One value alone is not searched.
	C, Gamma []float64
	// FirstWins gives every tie to the lowest class, as scikit-learn does.
	FirstWins bool
}

var svmEntry = entry{
	Name: "svm",
	Help: "a support vector machine with the RBF kernel",
	New: func() (Attack, []setting.Setting) {
		s := NewSVM(Params{})
		return Attack{Classifier: s, Set: "cumul", KeywordSet: "aggr4"}, []setting.Setting{
			{Name: "c", Help: "the cost `C` of an error", Value: gridSetting{&s.C}},
			{Name: "gamma", Help: "the kernel's gamma, `G`", Value: gridSetting{&s.Gamma}},
			{Name: "first-wins", Help: "give ties to the first label, as scikit-learn does", Value: setting.Switch(&s.FirstWins)},
		}
	},
}

// A gridSetting puts one value in place of the powers of two that would be searched.
type gridSetting struct{ values *[]float64 }

func (g gridSetting) Type() string { return "X" }
func (g gridSetting) Check() error { return nil }

func (g gridSetting) String() string {
	return fmt.Sprintf("a search that starts with 2^%g to 2^%g", math.Log2(slices.Min(*g.values)), math.Log2(slices.Max(*g.values)))
}

func (g gridSetting) Set(text string) error {
	var value float64
	if err := setting.Number(&value, 1e-12, 1e12).Set(text); err != nil {
		return fmt.Errorf("%w, not its logarithm", err)
	}
	*g.values = []float64{value}
	return nil
}

// NewSVM returns an SVM with the given parameters. One that is zero is searched
// for, starting with the paper's grid: C from 2^-7 to 2^7, gamma from 2^-5 to 2^2.
func NewSVM(p Params) *SVM {
	values := func(given float64, from, to int) (grid []float64) {
		if given != 0 {
			return []float64{given}
		}
		for exponent := from; exponent <= to; exponent++ {
			grid = append(grid, math.Ldexp(1, exponent))
		}
		return grid
	}
	return &SVM{C: values(p.C, -7, 7), Gamma: values(p.Gamma, -5, 2)}
}

// Classify searches within the training set alone, so its guesses are not flattered by the search.
func (s SVM) Classify(ctx context.Context, job Job) (result Result, err error) {
	task := work.Reporting(ctx, job.Progress)
	s.FirstWins = s.FirstWins || job.FirstWins
	points := s.points()
	best := points[0]
	if len(points) > 1 {
		final := 1 / (1 + math.Sqrt(float64(len(points))))
		if best, err = s.search(task.Part(1-final), job.Train); err != nil {
			return result, err
		}
		task = task.Part(final)
		result.Chosen = &best
		if best.isAtLimit() {
			result.Notes = []string{noteAtLimit}
		}
	}
	err = s.grid(task, []Params{best}, job.Train, job.Test, func(_ int, guesses []Guess) { result.Guesses = guesses })
	return result, err
}

// points lists the grid with the smoothest first: by gamma, then by C.
func (s SVM) points() (points []Params) {
	for _, gamma := range s.Gamma {
		for _, c := range s.C {
			points = append(points, Params{c, gamma})
		}
	}
	return points
}

// A model has a coefficient for each training row and class.
const (
	maxCoefficients   = 1 << 29 // in one model
	batchCoefficients = 1 << 27 // in the models that are trained together, sharing their distances
)

// grid trains at each point, and passes its index and its guesses to use.
func (s SVM) grid(task work.Task, points []Params, train Set, test [][]float32, use func(point int, guesses []Guess)) error {
	l, err := newLayout(train, s.FirstWins)
	if err != nil {
		return err
	}
	// Each model's guesses take memory too.
	fit := max(1, batchCoefficients/(l.coefficients()+4*len(test)))
	if fit > len(s.C) {
		fit -= fit % len(s.C) // so that a gamma's points stay together
	}
	models := make([]model, min(fit, len(points)))
	for i := range models {
		models[i] = l.newModel()
	}
	for i := range chunks(len(points), fit) {
		b := gridSegment{l, chunk(points, i, fit)}
		part := task.Part(float64(len(b.points)) / float64(len(points)))
		if err := b.fill(part.Part(0.8), models); err != nil {
			return err
		}
		guesses, err := b.predict(part.Part(0.2), models, test)
		if err != nil {
			return err
		}
		for j, g := range guesses {
			use(i*fit+j, g)
		}
	}
	return nil
}
