package features

const cumulPoints = 100

// cumul is the set of Panchenko et al., "Website Fingerprinting at Internet
// Scale" (NDSS 2016): four totals, then the signed running sum at evenly spaced
// points of the unsigned one.
func cumul(v []float32, s *Sample, _ int) []float32 {
	t := tallyOf(s.Records)
	v = append(v, float32(t.in), float32(t.out), float32(t.inBytes), float32(t.outBytes))
	// Positions are multiplied by cumulPoints, which keeps them whole.
	var passed, sum int64
	step := t.inBytes + t.outBytes
	point := step
	for _, r := range s.Records {
		size := int64(r.Size) * cumulPoints
		passed, sum = passed+abs(size), sum+size
		for ; point <= passed && step > 0; point += step {
			back := passed - point
			if size < 0 {
				back = -back
			}
			v = append(v, float32(float64(sum-back)/cumulPoints))
		}
	}
	return v
}

func directions(v []float32, s *Sample, n int) []float32 {
	for _, r := range first(s.Records, n) {
		v = append(v, float32(r.Size>>31|1))
	}
	return v
}
