package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func random(rng *rand.Rand, n int) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = rng.Float32()
	}
	return s
}

func penalties(rng *rand.Rand, n int) []float32 {
	s := make([]float32, n)
	for i := range s[1:] {
		s[i+1] = Barred * float32(rng.IntN(2))
	}
	return s
}

func pairs(rng *rand.Rand, n int) []Pair {
	s := make([]Pair, n)
	for i := range s {
		s[i] = Pair{int16(rng.IntN(4001) - 2000), int16(rng.IntN(4001) - 2000)}
	}
	return s
}

// terms keeps the products of pairs smaller than the addends, so that no sum is near zero.
func terms(rng *rand.Rand) (t *Terms) {
	t = new(Terms)
	for i := range Lanes {
		t.Times[i], t.Plus[i] = 1e-4*rng.Float32(), 1+rng.Float32()
	}
	return t
}

func TestAssemblyAgreesWithGo(t *testing.T) {
	if best() == plain {
		t.Skip("this processor has no assembly kernels")
	}
	const stride = 3 * Lanes
	kernels := []struct {
		name      string
		tolerance float64
		run       func(rng *rand.Rand, n int) []float32
	}{
		{"Squares", 1e-5, func(rng *rand.Rand, n int) []float32 {
			out := random(rng, Lanes*stride)
			Squares(out, stride, random(rng, n), random(rng, n))
			return out
		}},
		{"Dots", 1e-5, func(rng *rand.Rand, n int) []float32 {
			out := random(rng, Lanes*stride)
			Dots(out, random(rng, n), random(rng, n))
			return out
		}},
		{"Manhattan", 1e-5, func(rng *rand.Rand, n int) []float32 {
			out := random(rng, Lanes*stride)
			a, b := random(rng, n), random(rng, n)
			a[rng.IntN(n)], b[rng.IntN(n)] = float32(math.NaN()), float32(math.NaN())
			Manhattan(out, stride, a, b, random(rng, n/Lanes))
			return out
		}},
		{"Products", 1e-5, func(rng *rand.Rand, n int) []float32 {
			out, ta, tb := random(rng, Lanes*stride), terms(rng), terms(rng)
			ta.Plus[3] = -1e9
			Products(out, stride, pairs(rng, n), pairs(rng, n), ta, tb)
			return out
		}},
		{"Transpose", 0, func(rng *rand.Rand, _ int) []float32 {
			out := random(rng, Lanes*stride)
			Transpose(out, stride, random(rng, Lanes*stride))
			return out
		}},
		{"Decay", 3e-7, func(rng *rand.Rand, n int) []float32 {
			in, out := random(rng, n), random(rng, n+1)
			in[0], in[1] = 0, float32(math.Inf(1))
			Decay(out, in, 100*rng.Float32())
			return out
		}},
		{"Subtract", 1e-6, func(rng *rand.Rand, n int) []float32 {
			f := random(rng, n+1)
			Subtract(f[:n], random(rng, n), -rng.Float32())
			return f
		}},
		{"Step", 1e-3, func(rng *rand.Rand, n int) []float32 {
			f, penalty := random(rng, n), penalties(rng, n)
			for i := range f {
				f[i] += 2
			}
			i := Step(f, penalty, random(rng, n), random(rng, n), rng.Float32(), 6*rng.Float32())
			return append(f, f[i], penalty[i])
		}},
		{"Partner", 1e-3, func(rng *rand.Rand, n int) []float32 {
			f, penalty, k := random(rng, n), penalties(rng, n), random(rng, n)
			f[0], k[1] = 0, 1
			j, gap := Partner(f, penalty, k, 0.5)
			return []float32{gap, penalty[j], (0.5 - f[j]) * Gap(0.5-f[j]) / max(1-k[j], Flat)}
		}},
		{"Vote", 0, func(rng *rand.Rand, n int) (out []float32) {
			tallies, bias := make([]Tally, 2+n/Lanes), slices.Repeat([]float32{-1}, n/Lanes)
			for range 2 {
				bias[0] += 0.1
				Vote(&tallies[0], tallies[1:1+len(bias)], random(rng, n), random(rng, n*Lanes), bias)
			}
			for _, tally := range tallies {
				for c, wins := range tally.Wins {
					out = append(out, float32(wins), tally.Margin[c])
				}
			}
			return out
		}},
	}
	defer func() { use = best() }()
	for _, kernel := range kernels {
		for seed, n := range slices.Repeat([]int{Lanes, 2 * Lanes, 13 * Lanes, MaxSearch}, 5) {
			use = plain
			want := kernel.run(rand.New(rand.NewPCG(1, uint64(seed))), n)
			for use = vector; use <= best(); use++ {
				for i, got := range kernel.run(rand.New(rand.NewPCG(1, uint64(seed))), n) {
					if !(math.Abs(float64(got-want[i])) <= kernel.tolerance*math.Abs(float64(want[i]))) {
						t.Fatalf("%s, set %d, length %d: element %d is %g, want %g", kernel.name, use, n, i, got, want[i])
					}
				}
			}
		}
	}
}

func TestDecayIsExp(t *testing.T) {
	in, out := random(rand.New(rand.NewPCG(1, 1)), 1024), make([]float32, 1024)
	decayGo(out, in, -32)
	for i, x := range in {
		if want := math.Exp2(-32 * float64(x)); math.Abs(float64(out[i])/want-1) > 2e-7 {
			t.Fatalf("2^(-32*%g) is %g, want %g", x, out[i], want)
		}
	}
}

func BenchmarkSquares(b *testing.B) {
	const width = 247
	out, x, y := Floats(Lanes*Lanes), Floats(width*Lanes), Floats(width*Lanes)
	defer func() { use = best() }()
	for set, name := range []string{"Go", "Vector", "AVX-512"}[:best()+1] {
		use = isa(set)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Squares(out, Lanes, x, y)
			}
		})
	}
}
