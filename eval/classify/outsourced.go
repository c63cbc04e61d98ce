package classify

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/eval/internal/deep"
	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/setting"
)

// An externalClassifier has another program do each job.
type externalClassifier struct {
	find   func(context.Context) (*deep.Program, error)
	resume string
}

func (o *externalClassifier) resumeSetting() setting.Setting {
	return setting.Setting{
		Name: "resume", Help: "keep the progress in `DIR`, so that the same command goes on from there", Value: setting.Text(&o.resume),
	}
}

func (o *externalClassifier) check(ctx context.Context) error {
	_, err := o.find(ctx)
	return err
}

const noteNoValidation = "trainings with no validation set, since fewer than two classes could spare instances for one"

// Classify numbers the classes for the program, and turns its probabilities into guesses.
func (o *externalClassifier) Classify(ctx context.Context, job Job) (result Result, err error) {
	program, err := o.find(ctx)
	if err != nil || len(job.Test) == 0 {
		return result, err
	}
	classes := classesOf(job.Train)
	train, valid := job.validation()
	if len(valid.Rows) == 0 {
		result.Notes = append(result.Notes, noteNoValidation)
	}
	tests := disguise(job.Test, job.Seed)

	theirs := &deep.Job{
		Train: renumber(train, classes), Valid: renumber(valid, classes),
		Classes: len(classes), Background: classes[0] == Background, Balance: job.Train.Balance,
		Seed: uint32(job.Seed ^ job.Seed>>32), Resume: o.resume, Progress: job.Progress, Say: job.Say,
	}
	for _, test := range tests {
		theirs.Test = append(theirs.Test, job.Test[test.row])
	}

	result.Guesses = make([]Guess, len(tests))
	err = program.Run(ctx, theirs, func(probabilities []float64) {
		test := tests[0]
		tests = tests[1:]
		best := mostProbable(probabilities, test.digest, job.FirstWins)
		score := logOdds(probabilities, best)
		if theirs.Background {
			score = -logOdds(probabilities, 0)
		}
		result.Guesses[test.row] = Guess{Class: classes[best], Score: score}
	})
	return result, err
}

// renumber gives each row the index of its class in classes, and leaves out a row that has none.
func renumber(s Set, classes []int) (labelled deep.Labelled) {
	for row, class := range s.Class {
		if index, known := slices.BinarySearch(classes, class); known {
			labelled.Rows = append(labelled.Rows, s.Rows[row])
			labelled.Class = append(labelled.Class, index)
		}
	}
	return labelled
}

type testRow struct {
	row    int
	digest uint64 // of the seed and the row's values
}

// disguise orders the test rows by their digests. A file's own order often gives the labels away.
func disguise(rows [][]float32, seed uint64) []testRow {
	tests := make([]testRow, len(rows))
	digest := xxhash.New()
	for i, row := range rows {
		digest.ResetWithSeed(seed)
		_, _ = digest.Write(spill.Bytes(row)) // it never fails
		tests[i] = testRow{i, digest.Sum64()}
	}
	slices.SortFunc(tests, func(a, b testRow) int { return cmp.Compare(a.digest, b.digest) })
	return tests
}

// mostProbable breaks a tie by the row's digest, so that no class is favoured.
func mostProbable(probabilities []float64, digest uint64, firstWins bool) int {
	most := slices.Max(probabilities)
	var tied []int
	for class, p := range probabilities {
		if p == most {
			tied = append(tied, class)
		}
	}
	if firstWins {
		return tied[0]
	}
	return tied[rand.New(rand.NewPCG(digest, 0)).IntN(len(tied))]
}

// logOdds sums the other classes' probabilities, which tells confident answers apart where 1 - p would round to 0.
func logOdds(probabilities []float64, class int) float32 {
	const least = 1e-300
	others := 0.0
	for other, p := range probabilities {
		if other != class {
			others += p
		}
	}
	return float32(math.Log(max(probabilities[class], least)) - math.Log(max(others, least)))
}
