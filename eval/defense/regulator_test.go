package defense

import (
	"math"
	"testing"
)

func TestGapWidensExponentially(t *testing.T) {
	for x := 1e-9; x < 1e4; x *= 1.1 {
		expected := min(3610*math.Exp(x), slowestGap)
		if got := widened(3610, x); math.Abs(got/expected-1) > 1e-11 {
			t.Errorf("by e to the %g: got %g, expected %g", x, got, expected)
		}
	}
}
