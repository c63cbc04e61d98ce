package experiment_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/features"
)

// nearest guesses the class of the training row whose first feature is closest.
type nearest struct{}

func (nearest) Classify(ctx context.Context, job classify.Job) (classify.Result, error) {
	guesses := make([]classify.Guess, len(job.Test))
	for i, row := range job.Test {
		guesses[i].Score = -math.MaxFloat32
		for j, known := range job.Train.Rows {
			gap := row[0] - known[0]
			if score := -gap * gap; score > guesses[i].Score {
				guesses[i] = classify.Guess{Class: job.Train.Class[j], Score: score}
			}
		}
	}
	return classify.Result{Guesses: guesses}, ctx.Err()
}

// A classifier of your own is one method, and gets the same folds, leak guards and
// metrics as the others. run.Evaluate reads the features from traces or files instead.
func Example_classifier() {
	table := &features.Table{Cols: 1, Values: []float32{10, 11, 12, 50, 52, 54}}
	for i, label := range []string{"small", "small", "small", "large", "large", "large"} {
		table.Instances = append(table.Instances, features.Instance{ID: fmt.Sprint(i), Label: label})
	}
	e := experiment.Experiment{Classifier: nearest{}, Folds: 3}
	report, err := e.Run(context.Background(), experiment.Data{Table: table}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Tested, "tested, accuracy", float64(report.Accuracy))
	// Output: 6 tested, accuracy 1
}
