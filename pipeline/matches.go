package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/trace"
)

// A nameFilter is the labels, relays or models that a Filter asks for, by their plain spelling.
type nameFilter struct {
	what  string
	names map[string]bool // nil for any
	seen  sync.Map
}

func newNameFilter(what string, names map[string]bool) *nameFilter {
	w := &nameFilter{what: what}
	if names != nil {
		w.names = map[string]bool{}
	}
	for name, on := range names {
		if on {
			w.names[list.Plain(name)] = true
		}
	}
	return w
}

// has reports whether a name is selected, and remembers that it was met.
func (w *nameFilter) has(name string) bool {
	if w.names == nil {
		return true
	}
	name = list.Plain(name)
	if !w.names[name] {
		return false
	}
	w.seen.LoadOrStore(name, true)
	return true
}

// unmet describes and counts the names that no trace had.
func (w *nameFilter) unmet() (phrase string, count int) {
	const maxListed = 10
	var quoted []string
	for _, name := range slices.SortedFunc(maps.Keys(w.names), trace.CompareLabels) {
		if _, seen := w.seen.Load(name); !seen {
			quoted = append(quoted, strconv.Quote(name))
		}
	}
	count = len(quoted)
	if count > maxListed {
		quoted = append(quoted[:maxListed], "…")
	}
	return fmt.Sprintf("%s that matched no trace (%s)", w.what, strings.Join(quoted, ", ")), count
}

// matches follows what a Filter meets in one input. Pieces are decoded on any
// core, so the result is checked by the last of them or at the input's end,
// whichever comes later.
type matches struct {
	labels, relays, models *nameFilter
	loads                  *loadlog.Matcher // nil for any
	input                  string
	mayKeepNone            bool
	notes                  *trace.Notes

	mu             sync.Mutex
	pending        int // pieces handed out and not yet decoded
	read, kept     int
	ended, checked bool
}

// describeInput returns how a message names an input.
func describeInput(name string) string {
	switch {
	case IsStream(name):
		return "the stream" // its URL may hold a password
	case name == Stdio:
		return "standard input"
	}
	return name
}

func newMatches(input string, opt *ReadOptions) *matches {
	m := &matches{
		labels: newNameFilter("labels", opt.Filter.Labels), relays: newNameFilter("relays", opt.Filter.Relays),
		models: newNameFilter("models", opt.Filter.Models), input: describeInput(input), notes: opt.Notes,
		// A worker sees only its share of a stream, and a follower only what came in its time.
		mayKeepNone: opt.MayKeepNone || opt.Stream.Follow || opt.Stream.Durable != "",
	}
	if opt.Filter.Loads != nil {
		m.loads = loadlog.NewMatcher(opt.Filter.Loads, opt.Notes)
	}
	return m
}

func (m *matches) startPiece() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending++
}

// countSkipped counts traces that a reader has filtered out without decoding them.
func (m *matches) countSkipped(count int) {
	m.notes.Add(NoteFiltered, count)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read += count
}

func (m *matches) endPiece(read, kept int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending--
	m.read += read
	m.kept += kept
	return m.checkResult()
}

func (m *matches) endInput() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
	return m.checkResult()
}

// checkResult names what matched nothing, and fails if the filter let no trace through.
func (m *matches) checkResult() error {
	if !m.ended || m.pending > 0 || m.checked {
		return nil
	}
	m.checked = true
	var reasons strings.Builder
	unmet := []func() (string, int){m.labels.unmet, m.relays.unmet, m.models.unmet}
	if m.loads != nil {
		unmet = append(unmet, m.loads.Unmet)
	}
	for _, describe := range unmet {
		phrase, count := describe()
		m.notes.Add(phrase, count)
		if count > 0 {
			reasons.WriteString("; there are " + phrase)
		}
	}
	if m.kept > 0 || m.read == 0 || m.mayKeepNone {
		return nil
	}
	return fmt.Errorf("%s: the filters leave no trace of the %d read%s", m.input, m.read, &reasons)
}
