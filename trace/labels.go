package trace

import (
	"cmp"
	"strings"
)

// MakeBackground clears t's label. The label replaces Host, so that the visits to
// one background site stay together even if they started at different hosts.
func (t *Trace) MakeBackground() {
	t.Host = cmp.Or(t.Label, t.Host)
	t.Label = ""
}

// CompareLabels is the order in which classes are numbered: whole numbers by
// their value, then other text, then the empty label of background traces.
func CompareLabels(a, b string) int {
	rank := func(label string) (int, string) {
		switch {
		case label == "":
			return 2, ""
		case strings.ContainsFunc(label, func(r rune) bool { return r < '0' || r > '9' }):
			return 1, ""
		}
		return 0, strings.TrimLeft(label, "0")
	}
	i, x := rank(a)
	j, y := rank(b)
	return cmp.Or(cmp.Compare(i, j), cmp.Compare(len(x), len(y)), strings.Compare(x, y), strings.Compare(a, b))
}
