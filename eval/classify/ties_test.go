package classify

import (
	"slices"
	"testing"
)

func TestTiedNeighboursShareThePlaces(t *testing.T) {
	// One row of class 1 is nearest. Seven tie behind it: five of class 1, and two of class 2.
	class := []int{2, 2, 1, 1, 1, 1, 1, 1}
	distances := []float32{5, 5, 5, 5, 5, 5, 5, 1}
	for k, want := range map[int]int{1: 1, 2: 1, 3: 1, 4: Background} {
		if got := newKNNVoter(k, class, 1).decide(distances); got.Class != want {
			t.Errorf("k = %d: got class %d, want %d", k, got.Class, want)
		}
	}
	open, level := []int{Background, Background, 1}, make([]float32, 3)
	if newKNNVoter(1, open, 1).decide(level).Class != Background || newKNNVoter(1, open, 3).decide(level).Class != 1 {
		t.Error("a tie didn't go by the weight of each side")
	}
}

func TestSVMIgnoresHowClassesAreNumbered(t *testing.T) {
	const classes = 12
	sizes := append([]int{0}, slices.Repeat([]int{15}, classes)...)
	train, test := blobs(1, 4, 3, sizes...), blobs(2, 4, 3, sizes...)
	reversed := train
	reversed.Class = nil
	for _, class := range train.Class {
		reversed.Class = append(reversed.Class, classes+1-class)
	}
	for _, firstWins := range []bool{false, true} {
		svm := &SVM{C: []float64{8}, Gamma: []float64{1}, FirstWins: firstWins}
		got, err := guess(t, svm, train, test.Rows)
		mirrored, err2 := guess(t, svm, reversed, test.Rows)
		same := slices.EqualFunc(got, mirrored, func(a, b Guess) bool { return a.Class == classes+1-b.Class })
		if err != nil || err2 != nil || same == firstWins {
			t.Errorf("where the first wins is %v, the guesses are the same is %v (%v, %v)", firstWins, same, err, err2)
		}
	}
}

func TestFoldsEvenOutGroupsOfAnySize(t *testing.T) {
	set := Set{Class: []int{1, 1, 1, 1, 2, 2, 1, 1, 1, 1}, Group: []int{0, 1, 2, 3, 4, 5, 6, 6, 6, 6}}
	folds := set.Folds(2)
	if !slices.Equal(folds[0].Test, []int{4, 6, 7, 8, 9}) || !slices.Equal(folds[1].Test, []int{0, 1, 2, 3, 5}) {
		t.Errorf("got %v", folds)
	}
}
