package features

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

func TestKruskalWallis(t *testing.T) {
	table := &Table{Instances: []Instance{{Label: "a"}, {Label: "a"}, {Label: "b"}, {Label: "b"}}}
	for _, c := range []struct {
		scores [2][]float64
		h      float64
	}{
		// Appendix C, where a's ranks are 5, 7, 1 and 3, and b's 8, 2, 4 and 6.
		{[2][]float64{{7.2, 2.7, 15, 6.5}, {10.3, 4.1, 3.9, 9.1}}, 12.0/(8*9)*(16*16/4+20*20/4) - 3*9},
		{[2][]float64{{1, 1, 2, 2}, {1, 1, 2, 2}}, 7},
		{[2][]float64{{0, 0, 0, 0}, {0, 0, 0, 0}}, 0},
	} {
		var r Ranking
		if err := r.Add(&Projection{table, c.scores}); err != nil {
			t.Fatal(err)
		}
		if got := r.Sets[0]; !(math.Abs(got.H-c.h) < 1e-12 && math.Abs(got.P-math.Erfc(math.Sqrt(c.h/2))) < 1e-9) {
			t.Errorf("%v gave %+v, expected H = %v", c.scores, got, c.h)
		}
	}
}

func TestProjectionEqualsFullPCA(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, shape := range [][2]int{{200, 60}, {5, 80}, {2, 9}, {50, 2}, {30, 1}} {
		table, dense := &Table{Instances: make([]Instance, shape[0]), Cols: shape[1]}, mat.NewDense(shape[0], shape[1], nil)
		for i := range shape[0] * shape[1] {
			table.Values = append(table.Values, 100+rng.Float32())
			dense.RawMatrix().Data[i] = float64(table.Values[i])
		}
		got, err := Project(t.Context(), table)
		var pc stat.PC
		if err != nil || !pc.PrincipalComponents(dense, nil) {
			t.Fatal(err)
		}
		var vectors mat.Dense
		pc.VectorsTo(&vectors)
		for k, scores := range got.Scores {
			expected := mat.NewVecDense(shape[0], nil)
			if k < shape[1] {
				v := mat.Col(nil, k, &vectors)
				floats.Scale(math.Copysign(1, floats.Max(v)+floats.Min(v)), v)
				expected.MulVec(dense, mat.NewVecDense(len(v), v))
				floats.AddConst(-stat.Mean(expected.RawVector().Data, nil), expected.RawVector().Data)
			}
			if !floats.EqualApprox(scores, expected.RawVector().Data, 1e-7) {
				t.Errorf("%v: component %d is %.3f, expected %.3f", shape, k+1, scores, expected.RawVector().Data)
			}
		}
	}
}

func TestProjectionOfEqualRows(t *testing.T) {
	got, err := Project(t.Context(), &Table{Instances: make([]Instance, 3), Cols: 6, Values: make([]float32, 18)})
	if err != nil || floats.Norm(got.Scores[0], 1)+floats.Norm(got.Scores[1], 1) != 0 {
		t.Errorf("got %v and %v", got, err)
	}
}
