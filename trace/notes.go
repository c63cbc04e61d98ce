package trace

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Notes counts whatever a job left out or cut, so that its summary can say so.
// It is safe for concurrent use, and a nil *Notes counts nothing.
type Notes struct {
	mu     sync.Mutex
	counts map[string]int64
}

// Add counts n more of what, a plural phrase such as "traces cut to 5000 cells".
func (s *Notes) Add(what string, n int) {
	if s == nil || n == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int64{}
	}
	s.counts[what] += int64(n)
}

// Counts returns a copy of the counts.
func (s *Notes) Counts() map[string]int64 {
	counts := map[string]int64{}
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.Copy(counts, s.counts)
	}
	return counts
}

// Lines returns each phrase with its count, in alphabetical order.
func (s *Notes) Lines() []string {
	counts := s.Counts()
	lines := slices.Sorted(maps.Keys(counts))
	for i, what := range lines {
		lines[i] = fmt.Sprintf("%s: %d", what, counts[what])
	}
	return lines
}
