package classify

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestNearestGivesEachSiteWhatItWouldAlone(t *testing.T) {
	job := naturalJob(19, 40)
	for site, together := range classifySites(t, Nearest{}, job) {
		alone, err := Nearest{}.Classify(t.Context(), Job{Train: job.Against(site), Test: job.Test})
		if err != nil {
			t.Fatal(err)
		}
		for row, want := range alone.Guesses {
			got := together.Guesses[row]
			// Only even votes, which score 0, are settled differently.
			if math.Abs(float64(got.Score-want.Score)) > 1e-6 || got.Class != want.Class && got.Score != 0 {
				t.Fatalf("site %d, row %d: got %v, and alone %v", site, row, got, want)
			}
		}
	}
}

func TestNearestFindsTheNeighbourInALargeSet(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	draw := func() []float32 { return []float32{rng.Float32(), rng.Float32(), rng.Float32()} }
	var job Job
	for row := range wholeSearch + 1 {
		job.Train.Rows, job.Train.Class = append(job.Train.Rows, draw()), append(job.Train.Class, 1+row%1000)
	}
	for range 100 {
		job.Test = append(job.Test, draw())
	}
	result, err := Nearest{}.Classify(t.Context(), job)
	if err != nil || newPivotIndex(job).cells < 100 {
		t.Fatal(err, newPivotIndex(job).cells)
	}
	agreed := 0
	for i, x := range job.Test {
		least, class := float32(math.MaxFloat32), 0
		for row, y := range job.Train.Rows {
			if d := (x[0]-y[0])*(x[0]-y[0]) + (x[1]-y[1])*(x[1]-y[1]) + (x[2]-y[2])*(x[2]-y[2]); d < least {
				least, class = d, job.Train.Class[row]
			}
		}
		if result.Guesses[i].Class == class {
			agreed++
		}
	}
	if agreed < 97 {
		t.Errorf("%d of 100 guesses are those of a whole search", agreed)
	}
}

func TestCautionNamesAClassifierThatScales(t *testing.T) {
	million, wang := Size{Trainings: 200, Train: 400_000, Test: 500_000, Width: 104, Sites: true}, Size{10, 16_200, 1800, 1200, false}
	for _, c := range []Classifier{NewSVM(Params{}), &KNN{K: 1}, &KFP{K: 1, Trees: 1000}} {
		large, small := FormatSizeWarning(c, million), FormatSizeWarning(c, wang)
		if !strings.Contains(large, "classifier nearest") || small != "" {
			t.Errorf("%T: %q for a million, and %q for 18,000", c, large, small)
		}
	}
	if text := FormatSizeWarning(Nearest{}, million); text != "" {
		t.Error(text)
	}
}
