package capture

// This file estimates the records whose headers a snap length removed. The
// number of bytes is exact, so only the boundaries between records are estimated.

import "time"

const (
	// maxTorContent is the most that tor writes in one record: one chunk of its output buffer.
	maxTorContent = 4048
	// minPause separates the flights of segments that a sender transmits back to back.
	minPause = int64(time.Millisecond)
)

// An estimator builds the records of one direction, in order.
type estimator struct {
	aligner
	records []span
	offset  int64 // of the first byte in no record
}

// estimateRecords returns knownRecords, with estimated ones for all other bytes of parts.
// Unless hidesHeads is set, every record that starts a segment is among the known ones.
func estimateRecords(parts []part, knownRecords []span, f framing, hidesHeads bool) []span {
	e := estimator{aligner: aligner{framing: f}}
	maxSegmentSize := findMaxSegmentSize(parts)
	for i, p := range parts {
		if i == 0 || p.start > parts[i-1].end && p.start > e.offset {
			e.offset = p.start
		}
		for ; len(knownRecords) > 0 && knownRecords[0].start <= p.end; knownRecords = knownRecords[1:] {
			known := knownRecords[0]
			e.splitUntil(known.start)
			e.offset = known.start
			// An empty record is added with the one that it precedes.
			if known.size() != f.prefixSize || len(knownRecords) > 1 && knownRecords[1].start == known.end {
				e.addRecord(known.size())
			}
		}
		isLast := i+1 == len(parts) || parts[i+1].start > p.end
		switch {
		case isLast && p.of.size()%maxSegmentSize == 0:
			// The capture ends inside a write, and so probably inside a record.
			if _, isAligned := e.countRecords(p.end - e.offset); isAligned {
				e.splitUntil(p.end)
			}
			e.splitUntil(p.end - max(0, p.end-e.offset)%(maxTorContent+f.getWireOverhead()))
		case isLast, hidesHeads && e.endsWrite(p, parts[i+1], maxSegmentSize):
			e.splitUntil(p.end)
		}
	}
	return e.records
}

// findMaxSegmentSize returns the most frequent size among those that a full Ethernet segment can have.
func findMaxSegmentSize(parts []part) int64 {
	const minSize, maxSize = 1200, 1460
	var counts [maxSize + 1]int
	best := int64(maxSize)
	for _, p := range parts {
		if size := p.of.size(); size >= minSize && size <= maxSize {
			counts[size]++
			if counts[size] > counts[best] {
				best = size
			}
		}
	}
	return best
}

// endsWrite reports whether p ends one of the sender's writes, and so a record. It takes two of three
// signs: its segment is not full, a pause follows it, and the bytes up to its end are whole cells.
func (e *estimator) endsWrite(p, next part, maxSegmentSize int64) bool {
	isShort := p.of.size()%maxSegmentSize != 0 // receive offload joins full segments
	isBeforePause := next.of.time-p.of.time >= minPause
	if isShort == isBeforePause {
		return isShort
	}
	_, isAligned := e.countRecords(p.end - e.offset)
	return isAligned
}

// countRecords returns the number of records in byteCount bytes: the smallest that
// leaves whole cells, or else the smallest that can hold the bytes.
func (e *estimator) countRecords(byteCount int64) (recordCount int64, isAligned bool) {
	overhead := e.getWireOverhead()
	minCount := (byteCount + maxTorContent + overhead - 1) / (maxTorContent + overhead)
	// With no upper bound, some count would leave whole cells by chance.
	const maxExtraCount = 16
	maxCount := min(minCount+min(minCount+2, maxExtraCount), byteCount/(e.cellSize+overhead)+1)
	for count := minCount; count <= maxCount; count++ {
		if e.isAligned(byteCount - count*overhead) {
			return count, true
		}
	}
	return minCount, false
}

// splitUntil adds records for the bytes before end, the largest first.
func (e *estimator) splitUntil(end int64) {
	overhead := e.getWireOverhead()
	if end-e.offset <= overhead {
		return
	}
	recordCount, _ := e.countRecords(end - e.offset)
	minCount := (end - e.offset + maxTorContent + overhead - 1) / (maxTorContent + overhead)
	for extraCount := recordCount - minCount; recordCount > 0; recordCount-- {
		// The extra records come last, and hold one cell each. Every record has some content.
		followingCount := recordCount - 1
		reservedBytes := followingCount*(overhead+1) + min(extraCount, followingCount)*(e.cellSize-1)
		size := end - e.offset - reservedBytes
		if followingCount > 0 {
			size = max(overhead+1, min(size, maxTorContent+overhead))
		}
		if size <= overhead {
			return
		}
		if e.prefixSize > 0 {
			e.addRecord(e.prefixSize)
		}
		e.addRecord(size - e.prefixSize)
	}
}

func (e *estimator) addRecord(size int64) {
	e.records = append(e.records, span{e.offset, e.offset + size})
	e.offset += size
	e.add(size - headerSize - e.overhead)
}
