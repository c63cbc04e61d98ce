package capture

// This file relates TLS records to Tor's cells.

import "slices"

// A framing is how cells are put in TLS records.
type framing struct {
	cellSize int64
	overhead int64 // what a record adds to its content, without the header
	// prefixSize is the size on the wire of the empty record that OpenSSL sends before each one under TLS 1.0.
	prefixSize int64
}

// getWireOverhead returns what is sent for each record besides its content.
func (f framing) getWireOverhead() int64 { return f.prefixSize + headerSize + f.overhead }

// framings starts with the default.
var framings = [...]framing{
	{514, 17, 0},  // TLS 1.3
	{514, 24, 0},  // TLS 1.2, AES-GCM
	{514, 16, 0},  // TLS 1.2, ChaCha20
	{512, 24, 0},  // link protocol 3, AES-GCM
	{512, 32, 0},  // link protocol 3, AES-CBC
	{512, 32, 37}, // the same under TLS 1.0
}

// An aligner finds the records of one direction that end at a cell's end.
type aligner struct {
	framing
	partialBytes int64 // of content, since the last such record
}

// isAligned reports whether so many more bytes of content are whole cells, alone or with the partial cell before them.
func (a *aligner) isAligned(contentSize int64) bool {
	remainder := contentSize % a.cellSize
	return contentSize > 0 && (remainder == 0 || remainder+a.partialBytes == a.cellSize)
}

// add accounts for the next record, and returns isAligned of it.
func (a *aligner) add(contentSize int64) bool {
	if a.isAligned(contentSize) {
		a.partialBytes = 0
		return true
	}
	a.partialBytes = (a.partialBytes + max(0, contentSize)) % a.cellSize
	return false
}

// alignment summarizes one direction's records under one framing.
type alignment struct {
	alignedCount int  // of the records that end at a cell's end
	recordCount  int  // of the records that have content
	isPlausible  bool // some record is aligned, or all are too little for a cell
}

func (f framing) measureAlignment(records []event) (result alignment) {
	a := aligner{framing: f}
	var contentBytes int64
	for _, r := range records {
		contentSize := int64(r.size) - f.overhead
		// Web servers write blocks of a power of two, which are multiples of 512 too.
		isBlock := contentSize > f.cellSize && contentSize&(contentSize-1) == 0
		if a.add(contentSize) && !isBlock {
			result.alignedCount++
		}
		if contentSize > 0 {
			result.recordCount++
			contentBytes += contentSize
		}
	}
	result.isPlausible = result.alignedCount > 0 || contentBytes < f.cellSize
	return result
}

// detectFraming returns the framing under which most records end at a cell's
// end, and whether so many do that the connection is Tor's. A record of other
// TLS traffic does so with a probability of about 2 in 514.
func detectFraming(outgoing, incoming []event) (best framing, isTor bool) {
	const minAlignedCount, minAlignedRatio = 3, 0.1
	maxCount := -1
	for _, f := range framings {
		out, in := f.measureAlignment(outgoing), f.measureAlignment(incoming)
		alignedCount, recordCount := out.alignedCount+in.alignedCount, out.recordCount+in.recordCount
		if alignedCount <= maxCount {
			continue
		}
		best, maxCount = f, alignedCount
		isFrequent := alignedCount >= minAlignedCount && float64(alignedCount) >= minAlignedRatio*float64(recordCount)
		isOnlyCells := alignedCount > 0 && alignedCount == recordCount // as on an idle connection, which tor pads
		isTor = isOnlyCells || isFrequent && out.isPlausible && in.isPlausible
	}
	return best, isTor
}

// detectSegmentFraming returns the framing under which most segments are one record of one cell.
func detectSegmentFraming(streams *[2]stream) framing {
	var counts [len(framings)]int
	for _, s := range streams {
		for _, seg := range s.segments {
			for i, f := range framings {
				if seg.size() == f.getWireOverhead()+f.cellSize {
					counts[i]++
				}
			}
		}
	}
	return framings[slices.Index(counts[:], slices.Max(counts[:]))]
}

// countCells sets the cellCount of one direction's records.
func (f framing) countCells(records []event) {
	var partialBytes int64
	for i, r := range records {
		partialBytes += max(0, int64(r.size)-f.overhead)
		records[i].cellCount, partialBytes = int32(partialBytes/f.cellSize), partialBytes%f.cellSize
	}
}
