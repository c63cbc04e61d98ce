package browser

import "sync"

// progress follows a tab's documents and requests, from its engine's events.
type progress struct {
	mu sync.Mutex
	// The main frame's documents are numbered from 1.
	committed, loaded int
	navigation        string // the id of a navigation that has no document yet, or ""
	openRequests      map[string]bool
	failedCount       int

	changed chan struct{} // signalled when a navigation ends or a document has loaded
}

func newProgress() *progress {
	return &progress{openRequests: map[string]bool{}, changed: make(chan struct{}, 1)}
}

func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *progress) onNavigationStart(id string) { p.update(func() { p.navigation = id }) }

// onNavigationAbort is for a navigation that leaves the document as it is, such as a download.
func (p *progress) onNavigationAbort(id string) {
	p.update(func() {
		if p.navigation == id {
			p.navigation = ""
		}
	})
}

func (p *progress) onCommit(url string) {
	p.update(func() {
		p.navigation = ""
		if url != blank {
			p.committed++
		}
	})
}

func (p *progress) onLoad() { p.update(func() { p.loaded = p.committed }) }

func (p *progress) onRequestStart(id string) { p.update(func() { p.openRequests[id] = true }) }

func (p *progress) onRequestEnd(id string, failed bool) {
	p.update(func() {
		if failed && p.openRequests[id] {
			p.failedCount++
		}
		delete(p.openRequests, id)
	})
}

// getDocumentCount returns how many documents the main frame has had, and
// whether the last has loaded with no navigation after it.
func (p *progress) getDocumentCount() (count int, isLoaded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed, p.navigation == "" && p.loaded == p.committed
}

func (p *progress) countFailedRequests() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failedCount + len(p.openRequests)
}
