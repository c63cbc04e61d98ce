package trace

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Ranges is a set of days or ports, as pairs of a first and a last.
type Ranges [][2]uint32

// ParseRanges reads a list such as "1-7,10,43-".
func ParseRanges(list string) (Ranges, error) {
	var ranges Ranges
	for part := range strings.SplitSeq(strings.ReplaceAll(list, "–", "-"), ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		} else if strings.TrimSpace(last) == "" {
			last = strconv.FormatUint(math.MaxUint32, 10)
		}
		from, fromErr := strconv.ParseUint(strings.TrimSpace(first), 10, 32)
		to, toErr := strconv.ParseUint(strings.TrimSpace(last), 10, 32)
		if fromErr != nil || toErr != nil || to < from {
			return nil, fmt.Errorf("%q is not a number or a rising range; write a list like 1-7,10,43-", part)
		}
		ranges = append(ranges, [2]uint32{uint32(from), uint32(to)})
	}
	return ranges, nil
}

// Has reports whether n is in the set.
func (r Ranges) Has(n uint32) bool {
	return slices.ContainsFunc(r, func(pair [2]uint32) bool { return pair[0] <= n && n <= pair[1] })
}
