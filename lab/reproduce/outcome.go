package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An outcome is all that the page needs of a finished part.
type outcome struct {
	Scale    string
	Ended    time.Time
	Took     string
	Sets     map[string]string // the digest of each set that it read or recorded
	Commands []string          // that recorded
	Findings []finding
	Text     string   // its table or its sentence
	Figures  []figure // the panels of its picture
}

func newOutcome(s scale) outcome { return outcome{Scale: s.Name, Sets: map[string]string{}} }

func (p project) outcomePath(part part) string {
	return p.path(filepath.Join("kept", "parts", part.name+".json"))
}

// conclude notes what the part read, and how long its steps took.
func (r *runner) conclude() {
	for set := range r.digests.Range {
		r.found.Sets[set.(string)] = r.digest(set.(string))
	}
	var efforts []effort
	for _, e := range r.steps.Range {
		efforts = append(efforts, e.(effort))
	}
	r.found.Ended, r.found.Took = time.Now(), took(efforts)
}

// took gives, for each machine, the time during which any step ran. So neither a pause nor a step beside another adds to it.
func took(efforts []effort) string {
	slices.SortFunc(efforts, func(a, b effort) int { return a.Began.Compare(b.Began) })
	spent, busyUntil := map[string]time.Duration{}, map[string]time.Time{}
	for _, e := range efforts {
		if e.Began.After(busyUntil[e.On]) {
			busyUntil[e.On] = e.Began
		}
		if e.Ended.After(busyUntil[e.On]) {
			spent[e.On] += e.Ended.Sub(busyUntil[e.On])
			busyUntil[e.On] = e.Ended
		}
	}
	var each []string
	for _, on := range slices.Sorted(maps.Keys(spent)) {
		each = append(each, fmt.Sprintf("%.1f min on %s", spent[on].Minutes(), on))
	}
	return strings.Join(each, " and ")
}

// outdates reports whether o is the later of two outcomes that saw other traces in one set.
func (o outcome) outdates(earlier outcome) bool {
	for set, digest := range o.Sets {
		if other, both := earlier.Sets[set]; both && other != digest {
			return o.Ended.After(earlier.Ended)
		}
	}
	return false
}
