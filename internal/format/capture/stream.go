package capture

// A stream is reassembled without keeping its payload. While the file is read,
// each segment leaves its offset in the stream, its first and last bytes, and
// whatever in it looks like a TLS header. The headers are chained afterwards,
// so the order of the packets, and where the capture starts, don't matter.

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

const (
	headerSize = 5
	edgeSize   = headerSize - 1
	maxRecord  = 1<<14 + 2048 // RFC 5246, section 6.2.3
)

// An arrival orders packets: by time, then by their index in the file.
type arrival struct{ time, number int64 }

func (a arrival) compare(b arrival) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	return cmp.Compare(a.number, b.number)
}

// A span is a range of a stream's bytes.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

type segment struct {
	span
	arrival
	head, tail [edgeSize]byte // unknownByte where not captured
}

// unknownByte is in no TLS header's first four bytes.
const unknownByte = 0xff

var unknownEdge = [edgeSize]byte{unknownByte, unknownByte, unknownByte, unknownByte}

// A header is five bytes that are valid as a TLS header.
type header struct {
	start        int64
	recordSize   int32 // with the header
	segmentIndex int32 // valid until the segments are sorted
}

func (h header) end() int64 { return h.start + int64(h.recordSize) }

// An event is a record or a payload, with the arrival that completed it.
type event struct {
	arrival
	size      int32
	cellCount int32 // of the cells that a record completes
}

// A stream is one direction of a TCP connection.
type stream struct {
	segments []segment
	headers  []header
	firstSeq uint32 // at offset 0
	lastSeq  uint32 // of the latest segment
	// isSnapped is set if the snap length truncated a payload, and hidesHeads if it left less than a TLS header of one.
	isSnapped, hidesHeads bool
}

// parseHeader returns the header whose bytes are h, at offset start, and whether it is valid.
func parseHeader(start int64, h []byte) (header, bool) {
	size := int32(h[3])<<8 | int32(h[4])
	isValid := isRecordType(h[0]) && h[1] == 3 && h[2] <= 4 && size > 0 && size <= maxRecord
	return header{start: start, recordSize: headerSize + size}, isValid
}

func isRecordType(b byte) bool { return b >= 20 && b <= 24 }

func (s *stream) add(p *packet, at arrival) {
	seq, start := p.seq, int64(0)
	if p.syn {
		seq++
	}
	index := len(s.segments)
	if index > 0 {
		start = s.segments[index-1].start + int64(int32(seq-s.lastSeq))
	} else {
		s.firstSeq = seq
	}
	s.lastSeq = seq
	seg, data := segment{span{start, start + int64(p.size)}, at, unknownEdge, unknownEdge}, p.payload
	copy(seg.head[:], data)
	if len(data) < p.size {
		s.isSnapped, s.hidesHeads = true, s.hidesHeads || len(data) < headerSize
	} else if len(data) >= edgeSize {
		copy(seg.tail[:], data[len(data)-edgeSize:])
	}
	if len(s.segments) == cap(s.segments) {
		s.segments = slices.Grow(s.segments, 2*len(s.segments)) // append grows a long one by only a quarter
	}
	s.segments = append(s.segments, seg)

	// The second byte of every header is 3.
	for i := 0; i+headerSize <= len(data); i++ {
		skip := bytes.IndexByte(data[i+1:len(data)-3], 3)
		if skip < 0 {
			break
		}
		i += skip
		if h, ok := parseHeader(start+int64(i), data[i:]); ok {
			h.segmentIndex = int32(index)
			s.headers = append(s.headers, h)
		}
	}
}

// A part is the bytes that a segment was the first to bring.
type part struct {
	span
	of *segment
}

// listParts returns the stream in order, with nothing twice.
func (s *stream) listParts() []part {
	slices.SortFunc(s.segments, func(a, b segment) int { return a.compare(b.arrival) })
	parts := make([]part, 0, len(s.segments))
	holes := []span{{math.MinInt64, math.MaxInt64}}
	for i := range s.segments {
		seg := &s.segments[i]
		from, _ := slices.BinarySearchFunc(holes, seg.start+1, func(h span, at int64) int { return cmp.Compare(h.end, at) })
		to, left := from, make([]span, 0, 2)
		for ; to < len(holes) && holes[to].start < seg.end; to++ {
			hole := holes[to]
			parts = append(parts, part{span{max(hole.start, seg.start), min(hole.end, seg.end)}, seg})
			if hole.start < seg.start {
				left = append(left, span{hole.start, seg.start})
			}
			if seg.end < hole.end {
				left = append(left, span{seg.end, hole.end})
			}
		}
		holes = slices.Replace(holes, from, to, left...)
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.start, b.start) })
	return parts
}

// getEdgeByte returns the byte at an offset in the first few parts, if it was kept.
func getEdgeByte(parts []part, at int64) byte {
	for _, p := range parts[:min(len(parts), headerSize)] {
		switch {
		case at < p.start || at >= p.end:
		case at < p.of.start+edgeSize:
			return p.of.head[at-p.of.start]
		case at >= p.of.end-edgeSize:
			return p.of.tail[at-p.of.end+edgeSize]
		}
	}
	return unknownByte
}

// findSplitHeaders adds the headers that no one segment holds.
func (s *stream) findSplitHeaders(parts []part) {
	for i, p := range parts {
		for at := max(p.start, p.end-edgeSize); at < p.end; at++ {
			if !isRecordType(getEdgeByte(parts[i:], at)) {
				continue
			}
			var h [headerSize]byte
			for j := range h {
				h[j] = getEdgeByte(parts[i:], at+int64(j))
			}
			// A segment that holds all of the header has already given it.
			if split, ok := parseHeader(at, h[:]); ok && p.of.end < at+headerSize {
				s.headers = append(s.headers, split)
			}
		}
	}
	slices.SortStableFunc(s.headers, func(a, b header) int { return cmp.Compare(a.start, b.start) })
}

// chainHeaders returns the records whose headers are real. Ciphertext can look
// like a header, so one that doesn't follow a record needs other evidence.
func (s *stream) chainHeaders(parts []part) []span {
	var records []span
	next := int64(math.MinInt64)
	for i, h := range s.headers {
		if h.start == next || h.start > next && s.isConfirmed(i, parts) {
			records, next = append(records, span{h.start, h.end()}), h.end()
		}
	}
	return records
}

// isConfirmed reports whether s.headers[index] is real, although no record ends at it.
func (s *stream) isConfirmed(index int, parts []part) bool {
	h := s.headers[index]
	_, isFollowed := slices.BinarySearchFunc(s.headers[index:], h.end(), func(h header, at int64) int { return cmp.Compare(h.start, at) })
	switch {
	case isFollowed:
		return true
	case s.isSnapped:
		p := findPart(parts, h.start)
		return p != nil && p.of.start == h.start
	}
	// Its record is the last before a gap. One that runs on into the gap would hide the real ones inside it.
	return findPart(parts, h.end()+edgeSize) == nil && findPart(parts, h.end()-1) != nil
}

// findPart returns the part that holds an offset, or nil.
func findPart(parts []part, at int64) *part {
	i, _ := slices.BinarySearchFunc(parts, at+1, func(p part, at int64) int { return cmp.Compare(p.end, at) })
	if i == len(parts) || parts[i].start > at {
		return nil
	}
	return &parts[i]
}

// A transcript is what one end of a connection sent.
type transcript struct {
	records, payloads []event
	// Bytes of payload: without duplicates, in whole records, and with duplicates.
	byteCount, recordBytes, capturedBytes int64
	headerCount                           int // of the records whose headers were captured
	hasGaps                               bool
}

// reassemble returns the whole records and the payloads. Each is timed as TCP delivers it:
// once it and all before it have arrived. f is used to estimate the records of a snapped stream.
func (s *stream) reassemble(f framing) (out transcript) {
	parts := s.listParts()
	s.findSplitHeaders(parts)
	records := s.chainHeaders(parts)
	out.headerCount = len(records)
	if s.isSnapped {
		records = estimateRecords(parts, records, f, s.hidesHeads)
	}
	for i := range s.segments {
		out.capturedBytes += s.segments[i].size()
	}

	out.records, out.payloads = make([]event, 0, len(records)), make([]event, 0, len(parts))
	var delivered arrival
	var contiguousStart int64 // of the bytes since the last gap
	for i, p := range parts {
		if i == 0 || p.start > parts[i-1].end {
			contiguousStart, out.hasGaps = p.start, i > 0
		}
		if i == 0 || p.of.compare(delivered) > 0 {
			delivered = p.of.arrival
		}
		out.payloads = append(out.payloads, event{arrival: delivered, size: int32(p.size())})
		out.byteCount += p.size()
		for ; len(records) > 0 && records[0].end <= p.end; records = records[1:] {
			if r := records[0]; r.start >= contiguousStart {
				out.records = append(out.records, event{arrival: delivered, size: int32(r.size() - headerSize)})
				out.recordBytes += r.size()
			}
		}
	}
	return out
}
