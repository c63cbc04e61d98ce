package torctl_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/torctl"
)

func ExampleMarkerHost() {
	for _, label := range []string{"site00", "Café"} {
		fmt.Println(torctl.MarkerHost(label, "0123456789abcdef\n"))
	}
	// Output:
	// site00.0123456789abcdef.cellshift.invalid <nil>
	// inqwnq5j.0123456789abcdef.b32.cellshift.invalid <nil>
}

func TestMarkerHostIsAHostName(t *testing.T) {
	name := regexp.MustCompile(`^([a-z0-9]{1,63}\.)+invalid$`)
	for size := 1; size <= torctl.MaxMarkerLabel; size++ {
		for _, letter := range []string{"a", " "} {
			host, err := torctl.MarkerHost(strings.Repeat(letter, size), strings.Repeat("0", 32))
			if err != nil || len(host) > 253 || !name.MatchString(host) {
				t.Errorf("%d times %q gave %q, %v", size, letter, host, err)
			}
		}
	}
}

func TestMarkerHostRefusals(t *testing.T) {
	const token = "0123456789abcdef"
	for _, c := range [][2]string{
		{"", token}, {"\xff", token}, {strings.Repeat("a", torctl.MaxMarkerLabel+1), token},
		{"a", token[:15]}, {"a", token + token + "0"}, {"a", token + ".x"},
	} {
		if _, err := torctl.MarkerHost(c[0], c[1]); err == nil || strings.Contains(err.Error(), token[:15]) {
			t.Errorf("label %q, token %q: %v; want an error without the token", c[0], c[1], err)
		}
	}
}
