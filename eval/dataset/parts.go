package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/trace"
)

// A Part is one output. Either every part has a Fraction or every part has Days.
type Part struct {
	Name     string
	Fraction float64 // of each label's traces, relative to the other parts' shares
	Days     trace.Ranges
}

const maxParts = 100

// ParseShares reads a split such as "train=80,test=20". Up to three parts need
// no names: they are all; train and test; or train, valid and test.
func ParseShares(list string) ([]Part, error) {
	fields := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '/' || r == ':' })
	defaultNames := map[int][]string{1: {"all"}, 2: {"train", "test"}, 3: {"train", "valid", "test"}}[len(fields)]
	parts := make([]Part, len(fields))
	for i, field := range fields {
		name, number, named := strings.Cut(field, "=")
		if !named && defaultNames != nil {
			name, number = defaultNames[i], field
		}
		share, err := strconv.ParseFloat(strings.Trim(number, " %"), 64)
		if err != nil || !(share > 0 && share < 1e9) {
			return nil, fmt.Errorf("%q is not a share above 0; write a list like train=80,valid=10,test=10", field)
		}
		parts[i] = Part{Name: strings.TrimSpace(name), Fraction: share}
	}
	return parts, CheckParts(parts)
}

// ParseDays reads a part such as "train=1-7".
func ParseDays(word string) (Part, error) {
	name, list, ok := strings.Cut(word, "=")
	if !ok {
		return Part{}, fmt.Errorf("%q names no part; write it like train=1-7", word)
	}
	days, err := trace.ParseRanges(list)
	return Part{Name: strings.TrimSpace(name), Days: days}, err
}

// CheckParts reports whether the parts can be told apart by name and by day.
func CheckParts(parts []Part) error {
	if len(parts) < 1 || len(parts) > maxParts {
		return fmt.Errorf("there must be 1 to %d parts", maxParts)
	}
	for i, p := range parts {
		if p.Name == "" || strings.Trim(strings.ToLower(p.Name), "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			return fmt.Errorf("%q can't name a part; use letters, digits and _", p.Name)
		}
		for _, q := range parts[:i] {
			if strings.EqualFold(p.Name, q.Name) {
				return fmt.Errorf("two parts are named %s", p.Name)
			}
			starts := func(in, of Part) bool {
				return slices.ContainsFunc(of.Days, func(days [2]uint32) bool { return in.Days.Has(days[0]) })
			}
			if starts(p, q) || starts(q, p) {
				return fmt.Errorf("parts %s and %s share a day; make a data set for each", q.Name, p.Name)
			}
		}
	}
	return nil
}
