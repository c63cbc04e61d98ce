package loadlog

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/trace"
)

// What a Matcher notes.
const (
	NoteFailed    = "traces of loads that failed"
	NoteUncertain = "traces left out because their label has both good and failed loads, and the log no ids"
)

const (
	maxLogBytes = 4 << 30
	maxNamed    = 100
)

// A Log is the entries of one file.
type Log struct {
	Path    string
	Entries []Entry
}

// Read reads a log, given its path or its directory's.
func Read(path string) (Log, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, Name)
	}
	content, err := text.ReadFile(path, maxLogBytes)
	if err != nil {
		return Log{}, err
	}
	entries, _, err := Parse(path, []byte(text.WithLineFeeds(content)))
	if err != nil {
		return Log{}, err
	}
	for _, e := range entries {
		if e.Marked != "" {
			return Log{Path: path, Entries: entries}, nil
		}
	}
	return Log{}, fmt.Errorf("%s has no load that was marked for an exit", path)
}

// A group is the loads that a trace can't be told apart by: one that has an id,
// or all that have none and share a marked label.
type group struct {
	label        string
	good, failed int
	traces       atomic.Int64
}

// A Matcher holds the traces of one input against some logs. It is safe for concurrent use.
type Matcher struct {
	logs          []Log
	byID, byLabel map[string]*group
	notes         *trace.Notes
}

// NewMatcher returns a Matcher that counts what it leaves out in notes.
func NewMatcher(logs []Log, notes *trace.Notes) *Matcher {
	m := &Matcher{logs: logs, byID: map[string]*group{}, byLabel: map[string]*group{}, notes: notes}
	for _, log := range logs {
		for i := range log.Entries {
			m.add(&log.Entries[i])
		}
	}
	return m
}

func (m *Matcher) findGroups(e *Entry) (groups map[string]*group, key string) {
	if e.ID != "" {
		return m.byID, e.ID
	}
	return m.byLabel, e.Marked
}

func (m *Matcher) add(e *Entry) {
	if e.Marked == "" {
		return
	}
	groups, key := m.findGroups(e)
	if groups[key] == nil {
		groups[key] = &group{label: cmp.Or(e.Label, e.Marked)}
	}
	// The trace of an unrecorded load may yet have come, and is then a good one.
	if e.Outcome == OK || e.Outcome == Unrecorded {
		groups[key].good++
	} else {
		groups[key].failed++
	}
}

// Keep reports whether a trace is known to be of a load that succeeded. If so, it
// gives the trace the log's label, which has no line number in it.
func (m *Matcher) Keep(t *trace.Trace) bool {
	g := m.byID[IDOf(t)]
	if g == nil {
		// A label that had no room for an id may itself end like one, and the daemon has then cut it.
		g = cmp.Or(m.byLabel[Tag(t.Label, IDOf(t))], m.byLabel[t.Label])
	}
	if g == nil {
		return false
	}
	g.traces.Add(1)
	switch {
	case g.good == 0:
		m.notes.Add(NoteFailed, 1)
	case g.failed > 0:
		m.notes.Add(NoteUncertain, 1)
	default:
		t.Label = g.label
	}
	return g.failed == 0
}

// FindUntraced returns the loads that succeeded, or may have, and of which
// Keep has seen no trace. Of a group that has too few traces, it returns the last loads.
func (m *Matcher) FindUntraced() (untraced map[*Entry]bool) {
	untraced = map[*Entry]bool{}
	loadCounts := map[*group]int64{}
	for _, log := range m.logs {
		for i := range log.Entries {
			e := &log.Entries[i]
			if e.Marked == "" || e.Outcome != OK && e.Outcome != Unrecorded {
				continue
			}
			groups, key := m.findGroups(e)
			g := groups[key]
			loadCounts[g]++
			if loadCounts[g] > g.traces.Load() && (e.ID == "" || g.traces.Load() == 0) {
				untraced[e] = true
			}
		}
	}
	return untraced
}

// Unmet names and counts the loads that have no trace, unless a later attempt has one.
func (m *Matcher) Unmet() (phrase string, count int) {
	type instance struct {
		label  string
		number int
	}
	untraced := m.FindUntraced()
	var named []string
	for _, log := range m.logs {
		lastTracedLine := map[instance]int{}
		for i := range log.Entries {
			if e := &log.Entries[i]; e.ID != "" && e.Outcome == OK && !untraced[e] {
				lastTracedLine[instance{e.Label, e.Instance}] = e.Line
			}
		}
		for i := range log.Entries {
			e := &log.Entries[i]
			if !untraced[e] || lastTracedLine[instance{e.Label, e.Instance}] > e.Line {
				continue
			}
			count++
			if count <= maxNamed {
				named = append(named, fmt.Sprintf("%q at %s:%d", e.Label, log.Path, e.Line))
			}
		}
	}
	if count > maxNamed {
		named = append(named, "…")
	}
	return fmt.Sprintf("loads that have no trace (%s)", strings.Join(named, ", ")), count
}
