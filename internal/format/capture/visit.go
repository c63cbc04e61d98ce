// Package capture reads pcap and pcapng files of a Tor client's connections to
// its guards. It reassembles the connections, and keeps only the time, direction
// and size of each TLS record: no address and no payload.
package capture

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// A Record is a TLS record or a TCP payload, as an observer sees it.
type Record = trace.Transfer

// A Visit is a capture, or the part of one between two idle gaps.
type Visit struct {
	trace.Wire
	Cells       []trace.Cell // each has the time of the record that completes it
	IsTruncated bool         // the file ends in the middle of a packet
}

// Options adjusts the reading of captures. The zero value is the default.
type Options struct {
	Flow   Flow
	Split  time.Duration // start another visit after so long without a record; 0 for never
	Labels string        // a CSV file that gives each capture's label
	// LabelFrom selects the component of each path that is the label, if Labels is empty.
	LabelFrom LabelSource
	// Claims, if set, remembers across inputs which capture each row of
	// Labels has labelled, so that one row can't label two.
	Claims map[string]string
}

// The counters that Read adds to.
const (
	NoteTruncated        = "captures truncated in a packet, read up to their last whole record"
	NoteGaps             = "captures that miss segments, read without the records in them"
	NoteEstimated        = "captures with a short snap length, whose records were estimated from the packets' lengths"
	NoteHeadersTruncated = "captures read without the packets whose IP or TCP headers the snap length truncates"
	NoteNotTor           = "captures read although their connection is not like Tor"
	NoteMerged           = "captures with several connections merged into one trace"
	NoteOthers           = "other TLS connections left out"
	NoteNATCopies        = "connections captured both before and after address translation, read once"
)

// Read returns the visits in one capture.
func Read(r io.Reader, opt Options, notes *trace.Notes) ([]Visit, error) {
	var d decoder
	table := connectionTable{byEnds: map[[2]netip.AddrPort]*connection{}}
	isTruncated, err := readPackets(r, &d, &table)
	if err != nil {
		return nil, err
	}
	withTLS, largestOther := table.analyze(&d.skippedFrames)
	switch {
	case len(withTLS) == 0 && largestOther == nil:
		return nil, d.findCause()
	case len(withTLS) == 0:
		return nil, largestOther.explainNoRecords()
	case opt.Flow == Flow{} && largestOther != nil && largestOther.countBytes() > 9*withTLS[0].countBytes() && !hasTor(withTLS):
		return nil, largestOther.explainNoRecords() // probably a pluggable transport, beside a little HTTPS
	}
	countWithCopies := len(withTLS)
	withTLS = dropNATCopies(withTLS)
	selected, err := opt.Flow.selectConnections(withTLS)
	if err != nil {
		return nil, err
	}

	if err := checkSequenceNumbers(selected); err != nil {
		return nil, err
	}
	records, payloads := mergeConnections(selected)
	visits, err := splitVisits(records, payloads, opt.Split)
	if err != nil {
		return nil, err
	}
	visits[len(visits)-1].IsTruncated = isTruncated

	for note, applies := range map[string]bool{
		NoteTruncated:        isTruncated,
		NoteGaps:             slices.ContainsFunc(selected, (*connection).hasGaps),
		NoteEstimated:        slices.ContainsFunc(selected, (*connection).hasEstimates),
		NoteHeadersTruncated: d.hasTruncatedHeaders,
		NoteNotTor:           !hasTor(selected),
		NoteMerged:           len(selected) > 1,
	} {
		if applies {
			notes.Add(note, 1)
		}
	}
	notes.Add(NoteOthers, len(withTLS)-len(selected))
	notes.Add(NoteNATCopies, countWithCopies-len(withTLS))
	return visits, nil
}

// checkSequenceNumbers fails if more of the payload is duplicated than retransmissions and interfaces can explain.
func checkSequenceNumbers(conns []*connection) error {
	const maxCopies = 10
	var byteCount, capturedBytes int64
	for _, c := range conns {
		byteCount += c.countBytes()
		capturedBytes += c.transcripts[clientEnd].capturedBytes + c.transcripts[guardEnd].capturedBytes
	}
	if capturedBytes > maxCopies*byteCount {
		return errSequenceNumbers
	}
	return nil
}

// mergeConnections returns the events of conns in order of arrival, with negative sizes toward the client.
func mergeConnections(conns []*connection) (records, payloads []event) {
	if len(conns) == 1 {
		outgoing, incoming := conns[0].transcripts[clientEnd], conns[0].transcripts[guardEnd]
		return mergeEvents(outgoing.records, negateSizes(incoming.records)), mergeEvents(outgoing.payloads, negateSizes(incoming.payloads))
	}
	recordsA, payloadsA := mergeConnections(conns[:len(conns)/2])
	recordsB, payloadsB := mergeConnections(conns[len(conns)/2:])
	return mergeEvents(recordsA, recordsB), mergeEvents(payloadsA, payloadsB)
}

func negateSizes(events []event) []event {
	for i := range events {
		events[i].size = -events[i].size
	}
	return events
}

// mergeEvents joins two lists that are in order of arrival.
func mergeEvents(a, b []event) []event {
	merged := make([]event, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if b[0].compare(a[0].arrival) < 0 {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return append(append(merged, a...), b...)
}

// splitVisits splits records, which is not empty, wherever it pauses for gap or longer.
func splitVisits(records, payloads []event, gap time.Duration) ([]Visit, error) {
	var visits []Visit
	for len(records) > 0 {
		n, m := 1, 0
		for n < len(records) && (gap <= 0 || records[n].time-records[n-1].time < int64(gap)) {
			n++
		}
		// A payload in the pause goes with the nearer visit.
		for m < len(payloads) && (n == len(records) || payloads[m].time <= records[n-1].time/2+records[n].time/2) {
			m++
		}
		visit, err := newVisit(records[:n], payloads[:m])
		if err != nil {
			return nil, err
		}
		visits, records, payloads = append(visits, visit), records[n:], payloads[m:]
	}
	return visits, nil
}

func newVisit(records, payloads []event) (Visit, error) {
	cellCount := 0
	for _, r := range records {
		cellCount += int(r.cellCount)
	}
	if cellCount > trace.MaxCells {
		return Visit{}, option.Errorf("%w; split the capture into visits with {idle-gap}", trace.ErrTooLong)
	}
	start := records[0].time
	v := Visit{
		Wire:  trace.Wire{Records: convertEvents(records, start), Payloads: convertEvents(payloads, start)},
		Cells: make([]trace.Cell, 0, cellCount),
	}
	for i, r := range v.Records {
		cell := trace.Cell{Time: r.Time, Dir: trace.ToServer}
		if r.Size < 0 {
			cell.Dir = trace.ToClient
		}
		for range records[i].cellCount {
			v.Cells = append(v.Cells, cell)
		}
	}
	return v, nil
}

// convertEvents returns events with their times in microseconds since start.
func convertEvents(events []event, start int64) []Record {
	records := make([]Record, len(events))
	for i, e := range events {
		// The difference can pass the range of an int64 only in a damaged file.
		records[i] = Record{Time: int64(min(uint64(max(e.time, start)-start)/1000, trace.MaxTime)), Size: e.size}
	}
	return records
}

// computeDigest distinguishes v from the visits of other data sets, whose files have the same names.
func (v *Visit) computeDigest() string {
	content := make([]byte, 0, 12*len(v.Records))
	for _, r := range v.Records {
		content = binary.LittleEndian.AppendUint64(content, uint64(r.Time))
		content = binary.LittleEndian.AppendUint32(content, uint32(r.Size))
	}
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}
