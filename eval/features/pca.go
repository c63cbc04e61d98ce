package features

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A Projection places each row of a Table on its first two principal components.
type Projection struct {
	*Table
	Scores [2][]float64
}

// Project centres the features, without scaling them. Each component's largest
// coefficient is positive.
func Project(ctx context.Context, t *Table) (*Projection, error) {
	if t.Len() < 2 || t.Cols == 0 {
		return nil, errors.New("principal components need at least two traces with features")
	}
	// Sums round by their order, which must not be the file's.
	t = t.Reordered(t.NameOrder())
	order := t.contentOrder()
	mean := make([]float64, t.Cols)
	for _, i := range order {
		for j, x := range t.Row(i) {
			mean[j] += float64(x)
		}
	}
	for j := range mean {
		mean[j] /= float64(t.Len())
	}
	centre := func(dst []float64, i int) []float64 {
		for j, x := range t.Row(i) {
			dst[j] = float64(x) - mean[j]
		}
		return dst
	}
	components, err := topTwo(t.Cols, func(v []float64) ([]float64, error) {
		product := make([]float64, t.Cols)
		return product, inChunks(ctx, t.Len(), t.Cols/4, func(from, to int) ([]float64, error) {
			row, sum := make([]float64, t.Cols), make([]float64, t.Cols)
			for _, i := range order[from:to] {
				floats.AddScaled(sum, floats.Dot(centre(row, i), v), row)
			}
			return sum, nil
		}, func(sum []float64) error {
			floats.Add(product, sum)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	p, row := &Projection{Table: t}, make([]float64, t.Cols)
	for i := range t.Instances {
		centre(row, i)
		for k, component := range components {
			p.Scores[k] = append(p.Scores[k], floats.Dot(row, component))
		}
	}
	return p, nil
}

// topTwo returns the eigenvectors of the two largest eigenvalues of a scatter
// matrix, which is given as its product with a vector; one whose eigenvalue is 0
// is all zeros. Lanczos's method needs only a few dozen such products, where
// forming the matrix would cost one for each of thousands of columns.
func topTwo(size int, times func([]float64) ([]float64, error)) (vectors [2][]float64, _ error) {
	const maxSteps, negligible = 300, 1e-12
	rng := rand.New(rand.NewPCG(1, 2))
	var basis [][]float64
	orthogonalize := func(v []float64) (norm float64) {
		for range 2 { // once leaves too much rounding error
			for _, b := range basis {
				floats.AddScaled(v, -floats.Dot(v, b), b)
			}
		}
		return floats.Norm(v, 2)
	}
	steps := min(size, maxSteps)
	small := mat.NewSymDense(steps+1, nil)
	var values, next []float64
	var ritz mat.Dense
	for n := 1; n <= steps; n++ {
		if next == nil {
			next = make([]float64, size)
			for j := range next {
				next[j] = rng.NormFloat64()
			}
		}
		floats.Scale(1/orthogonalize(next), next)
		basis = append(basis, next)
		var err error
		if next, err = times(next); err != nil {
			return vectors, err
		}
		small.SetSym(n-1, n-1, floats.Dot(next, basis[n-1]))
		residual := orthogonalize(next)
		var eigen mat.EigenSym
		if !eigen.Factorize(small.SliceSym(0, n), true) {
			return vectors, errors.New("the principal components didn't converge")
		}
		values = eigen.Values(nil) // rising
		ritz.Reset()
		eigen.VectorsTo(&ritz)
		tolerance := negligible * values[n-1]
		if n > 3 && residual*max(abs(ritz.At(n-1, n-1)), abs(ritz.At(n-1, n-2))) <= tolerance {
			break
		}
		if residual > tolerance {
			small.SetSym(n-1, n, residual)
		} else {
			next = nil
		}
	}
	for k := range vectors {
		v, column := make([]float64, size), len(basis)-1-k
		vectors[k] = v
		if column < 0 || values[column] <= negligible*values[len(values)-1] {
			continue
		}
		for i, b := range basis {
			floats.AddScaled(v, ritz.At(i, column), b)
		}
		floats.Scale(math.Copysign(1, floats.Max(v)+floats.Min(v)), v)
	}
	return vectors, nil
}
