package features

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/format/capture"
)

// A Sample is what features are computed from.
type Sample struct {
	Records  []capture.Record // TLS records
	Payloads []capture.Record // TCP payloads

	scratch  []float64
	portions portions
}

// A kind is one of the named sets.
type kind struct {
	name string
	// width is the number of values. A sequence is cut or padded with zeros to
	// it, and the user may choose another.
	width    int
	sequence bool
	// add appends the values. It may append more or fewer than n.
	add func(v []float32, s *Sample, n int) []float32
}

// respWidth makes Aggr4 the 247 values that Oh et al. settle on.
const respWidth = 119

var kinds = []kind{
	{"Total", 5, false, total},
	{"torCell", 1000, true, torCell},
	{"roundedTCP", 1000, true, roundedTCP},
	{"roundedTLS", 1000, true, roundedTLS},
	{"Unique", 1000, true, unique},
	{"burstOutgoing", burstOutgoingWidth, false, burstOutgoing},
	{"cumulTLS", 1000, true, cumulTLS},
	{"burstIncoming", 400, true, burstIncoming},
	{"RespTLS", 1000, true, response.sizes},
	{"RespTotal", 4, false, response.total},
	{"cumulRespTLS", 1000, true, response.runningBytes},
	{"cumulRespTorCell", 1000, true, response.runningCells},
	{"RcumulRespTLS", respWidth, true, reversed(response.runningBytes)},
	{"RcumulRespTorCell", respWidth, true, reversed(response.runningCells)},
	{"ReqTLS", 1000, true, request.sizes},
	{"ReqTotal", 4, false, request.total},
	{"cumulReqTLS", 1000, true, request.runningBytes},
	{"cumulReqTorCell", 1000, true, request.runningCells},
	{"RcumulReqTLS", respWidth, true, reversed(request.runningBytes)},
	{"RcumulReqTorCell", respWidth, true, reversed(request.runningCells)},
	{"CUMUL", 4 + cumulPoints, false, cumul},
	{"knn", knnWidth, false, knn},
	{"kfp", kfpWidth, false, kfp},
	{"directions", 5000, true, directions},
	{"timing", 5000, true, timing},
	{"gaps", 5000, true, gaps},
	{"TAM", 2 * tamSlots, false, tam},
	{"MTAF", mtafChannels * mtafSlots, false, mtaf},
}

// aggregates are the sets that are made of others. RQ and RP head the columns of the paper's Table 2.
var aggregates = []struct {
	name  string
	parts []string
}{
	{"RQ", []string{"ReqTLS"}},
	{"RP", []string{"RespTLS"}},
	{"Aggr2", []string{"Total", "RcumulRespTLS"}},
	{"Aggr3", []string{"Total", "RcumulRespTLS", "RespTotal"}},
	{"Aggr4", []string{"Total", "RcumulRespTLS", "RespTotal", "RcumulRespTorCell"}},
}

// SetNames lists the names that ParseSet takes.
func SetNames() []string {
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	for _, a := range aggregates {
		names = append(names, a.name)
	}
	return names
}

// A Set is a choice of features.
type Set struct {
	Name  string
	parts []kind
}

// ParseSet reads one of SetNames in any letter case. NAME:N gives a sequence N
// values, and NAME+NAME joins sets.
func ParseSet(text string) (Set, error) {
	var set Set
	var names []string
	for term := range strings.SplitSeq(text, "+") {
		typed, length, sized := strings.Cut(strings.TrimSpace(term), ":")
		name, parts := lookUp(typed)
		if parts == nil {
			return Set{}, fmt.Errorf("unknown feature set %q; use one of %s", typed, strings.Join(SetNames(), ", "))
		}
		if sized {
			if err := resize(parts, length); err != nil {
				return Set{}, fmt.Errorf("%s: %w", term, err)
			}
			name += ":" + length
		}
		names, set.parts = append(names, name), append(set.parts, parts...)
	}
	set.Name = strings.Join(names, "+")
	if set.Cols() > MaxCols {
		return Set{}, fmt.Errorf("%s has more than the limit of %d features", text, MaxCols)
	}
	return set, nil
}

func lookUp(typed string) (name string, parts []kind) {
	for _, k := range kinds {
		if strings.EqualFold(typed, k.name) {
			return k.name, []kind{k}
		}
	}
	for _, a := range aggregates {
		if strings.EqualFold(typed, a.name) {
			for _, part := range a.parts {
				_, k := lookUp(part)
				parts = append(parts, k...)
			}
			return a.name, parts
		}
	}
	return "", nil
}

func resize(parts []kind, length string) error {
	n, err := strconv.Atoi(length)
	if err != nil || n < 1 || n > MaxCols {
		return fmt.Errorf("the length must be a number from 1 to %d", MaxCols)
	}
	if !slices.ContainsFunc(parts, func(k kind) bool { return k.sequence }) {
		return fmt.Errorf("this set always has %d values", parts[0].width)
	}
	for i := range parts {
		if parts[i].sequence {
			parts[i].width = n
		}
	}
	return nil
}

// timedKinds are the sets that use times.
var timedKinds = []string{"knn", "kfp", "timing", "gaps", "TAM", "MTAF"}

// needsTimes reports whether any feature comes from the times of the records.
func (s Set) needsTimes() bool {
	return slices.ContainsFunc(s.parts, func(k kind) bool { return slices.Contains(timedKinds, k.name) })
}

// Cols returns the number of features.
func (s Set) Cols() (n int) {
	for _, k := range s.parts {
		n += k.width
	}
	return n
}

// Fits reports whether t could hold this set, by its columns' names or else their number.
func (s Set) Fits(t *Table) bool {
	return t.Cols == s.Cols() && (t.Names == nil || slices.EqualFunc(t.Names, s.Columns(), strings.EqualFold))
}

// Append appends the Cols features of sample to v.
func (s Set) Append(v []float32, sample *Sample) []float32 {
	sample.portions.known = false // the caller may have changed its records
	for _, k := range s.parts {
		end := len(v) + k.width
		v = k.add(v, sample, k.width)
		v = append(v, make([]float32, max(0, end-len(v)))...)[:end]
	}
	return v
}

// Columns returns the names of the features.
func (s Set) Columns() []string {
	var names []string
	for _, k := range s.parts {
		for i := range k.width {
			names = append(names, k.name+"_"+strconv.Itoa(i+1))
		}
	}
	return names
}

// formatSetName is the inverse of Columns: it returns text for ParseSet.
func formatSetName(columns []string) string {
	var terms []string
	for i, column := range columns {
		if i+1 < len(columns) && !strings.HasSuffix(columns[i+1], "_1") {
			continue
		}
		name, width, _ := strings.Cut(column, "_")
		if _, parts := lookUp(name); parts != nil && strconv.Itoa(parts[0].width) != width {
			name += ":" + width
		}
		terms = append(terms, name)
	}
	return strings.Join(terms, "+")
}
