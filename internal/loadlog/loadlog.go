// Package loadlog defines the log that a crawl or a proxy keeps of its loads, and
// finds the traces of the loads that succeeded. A log written by any release is
// read by every later one.
package loadlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Name is the file in a crawl's or a proxy's directory that has a line for each load.
const Name = "crawl.jsonl"

// An Outcome says how a load ended.
type Outcome string

// The outcomes.
const (
	OK          Outcome = "ok"
	Small       Outcome = "small"       // too little HTML, as in a search engine's refusal
	Split       Outcome = "split"       // part of it left the marked circuit
	TimedOut    Outcome = "timeout"     // it did not finish in time
	Crashed     Outcome = "crash"       // the browser or the page's process ended
	Failed      Outcome = "error"       // an error page, or no connection
	Interrupted Outcome = "interrupted" // the crawl, the proxy, the client or the exit stopped during it
	Unrecorded  Outcome = "unrecorded"  // the exit did not confirm that it has a trace
)

// A Result describes one load.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Marked  string  `json:"marked,omitempty"` // the label that was sent to the exit, if one was
	ID      string  `json:"id,omitempty"`     // sent with that label; the ids of its traces start with it
	Status  int     `json:"status,omitempty"` // of the page's HTTP response
	Bytes   int     `json:"bytes,omitempty"`  // of its HTML, or all that a proxy's client received
	Browser string  `json:"browser,omitempty"`

	FinalURL string `json:"final_url,omitempty"` // after any redirects
	Title    string `json:"title,omitempty"`
	// FailedRequests counts the requests that failed or were still open at the
	// end. A proxy counts the connections that were never made.
	FailedRequests int  `json:"failed_requests"`
	Truncated      bool `json:"truncated,omitempty"` // its trace ends at the exit's CellTraceMaxCells
}

// An Entry is one line of the log.
type Entry struct {
	Time     time.Time `json:"time"`
	Seconds  float64   `json:"seconds"`
	Label    string    `json:"label"`
	URL      string    `json:"url"`      // a proxy knows only the first "host:port"
	Instance int       `json:"instance"` // from 0
	Attempt  int       `json:"attempt"`  // from 1
	Result
	Capture string `json:"capture,omitempty"` // its path in the directory
	// CaptureSHA256 tells the capture from a file that has since replaced it.
	CaptureSHA256 string `json:"capture_sha256,omitempty"`
	Screenshot    string `json:"screenshot,omitempty"` // its path in the directory

	Line int `json:"-"` // from 1; set by Parse
}

// Parse reads the text of the log at path. It returns the entries and the bytes
// that they take, which leaves out a last line that a crash has cut short.
func Parse(path string, text []byte) (entries []Entry, size int, err error) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		e := Entry{Line: number}
		err := json.Unmarshal(line, &e)
		e.Outcome = Outcome(strings.ToLower(strings.TrimSpace(string(e.Outcome)))) // people correct these by hand
		ended := bytes.HasSuffix(line, []byte("\n"))
		switch {
		case len(bytes.TrimSpace(line)) == 0:
		case err != nil && !ended && isTorn(line, len(entries) > 0):
			return entries, size, nil
		case err != nil && ended:
			return nil, 0, fmt.Errorf("%s:%d is damaged; repair or delete that line: %w", path, number, err)
		case err != nil || e.Outcome == "":
			return nil, 0, fmt.Errorf("%s:%d is not a line of a crawl's log; delete that line, or choose another directory", path, number)
		default:
			entries = append(entries, e)
		}
		size += len(line)
	}
	return entries, size, nil
}

// isTorn reports whether rest is what a crash may leave of a line: its start, or zeros.
func isTorn(rest []byte, followsEntry bool) bool {
	start := []byte(`{"time":"`)
	if followsEntry {
		start = start[:1] // the lines before show that this is a log
	}
	rest = bytes.TrimRight(rest, "\x00")
	return bytes.HasPrefix(rest, start) || bytes.HasPrefix(start, rest)
}
