package simd

import "math"

// The tiles keep four sums in registers at a time.

func squaresGo(out []float32, stride int, a, b []float32) {
	for r := range Lanes {
		for c := 0; c < Lanes; c += 4 {
			var s0, s1, s2, s3 float32
			for k := 0; k < len(a); k += Lanes {
				x, y := a[k+r], b[k+c:k+c+4]
				d0, d1, d2, d3 := x-y[0], x-y[1], x-y[2], x-y[3]
				s0, s1, s2, s3 = s0+d0*d0, s1+d1*d1, s2+d2*d2, s3+d3*d3
			}
			*(*[4]float32)(out[r*stride+c:]) = [4]float32{s0, s1, s2, s3}
		}
	}
}

func dotsGo(out []float32, stride int, a, b []float32) {
	for r := range Lanes {
		for c := 0; c < Lanes; c += 4 {
			var s0, s1, s2, s3 float32
			for k := 0; k < len(a); k += Lanes {
				x, y := a[k+r], b[k+c:k+c+4]
				s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
			}
			*(*[4]float32)(out[r*stride+c:]) = [4]float32{s0, s1, s2, s3}
		}
	}
}

func manhattanGo(out []float32, stride int, a, b, weights []float32) {
	for r := range Lanes {
		for c := 0; c < Lanes; c += 4 {
			var s0, s1, s2, s3 float32
			for k := 0; k < len(a); k += Lanes {
				x, y, w := a[k+r], b[k+c:k+c+4], weights[k/Lanes]
				s0, s1, s2, s3 = s0+w*Gap(x-y[0]), s1+w*Gap(x-y[1]), s2+w*Gap(x-y[2]), s3+w*Gap(x-y[3])
			}
			*(*[4]float32)(out[r*stride+c:]) = [4]float32{s0, s1, s2, s3}
		}
	}
}

func productsGo(out []float32, stride int, a, b []Pair, ta, tb *Terms) {
	for r := range Lanes {
		var sums [Lanes]int32
		for k := 0; k < len(a); k += Lanes {
			x0, x1 := int32(a[k+r][0]), int32(a[k+r][1])
			for c, y := range (*[Lanes]Pair)(b[k:]) {
				sums[c] += x0*int32(y[0]) + x1*int32(y[1])
			}
		}
		for c, sum := range sums {
			out[r*stride+c] = max(float32(sum)*tb.Times[c]*ta.Times[r]+(ta.Plus[r]+tb.Plus[c]), 0)
		}
	}
}

// Gap returns the absolute value of a difference, or 0 for NaN.
func Gap(difference float32) float32 {
	bits := math.Float32bits(difference) &^ (1 << 31)
	if bits > 0xff<<23 {
		bits = 0
	}
	return math.Float32frombits(bits)
}

func transposeGo(out []float32, stride int, in []float32) {
	for r := range Lanes {
		for c, v := range in[r*stride:][:Lanes] {
			out[c*stride+r] = v
		}
	}
}

func decayGo(out, in []float32, scale float32) {
	for i, v := range in {
		x := max(v*scale, -60)
		whole := int32(x - 0.5)
		x -= float32(whole)
		// This is 2^x, and the whole part goes straight into the exponent.
		y := 1 + x*(0.69314720+x*(0.24022648+x*(0.055503325+x*(0.0096184374+x*(0.0013398874+x*0.00015353362)))))
		out[i] = math.Float32frombits(math.Float32bits(y) + uint32(whole<<23))
	}
}

func subtractGo(f, in []float32, times float32) {
	for i := range f {
		f[i] -= times * in[i]
	}
}

func stepGo(f, penalty, ki, kj []float32, delta, near float32) (best int) {
	top := float32(-math.MaxFloat32)
	for i := range f {
		f[i] -= delta * (ki[i] - kj[i])
		if v := f[i] + penalty[i] - near; v > top {
			best, top = i, v
		}
	}
	return best
}

func partnerGo(f, penalty, ki []float32, top float32) (best int, gap float32) {
	var most float32
	for i := range f {
		if d := top - f[i] + penalty[i]; d > 0 {
			gap = max(gap, d)
			if gain := d * d / max(1-ki[i], Flat); gain > most {
				best, most = i, gain
			}
		}
	}
	return best, gap
}

func voteGo(one *Tally, others []Tally, own, theirs, bias []float32) {
	for i := range others {
		other := &others[i]
		for c := range Lanes {
			decision := own[i*Lanes+c] + theirs[i*Lanes*Lanes+c] + bias[i]
			one.Margin[c], other.Margin[c] = min(one.Margin[c], decision), min(other.Margin[c], -decision)
			if decision > 0 {
				one.Wins[c]++
			} else {
				other.Wins[c]++
			}
		}
	}
}
