package capture

// This file corrects the segments of captures that don't state their byte ranges directly.

import (
	"maps"
	"slices"
)

// isPacketNumbered reports whether the sequence numbers count packets, as the
// Shadow simulator's do: most segments then start one after the one before.
func (s *stream) isPacketNumbered() bool {
	const minSize = 20 // under which a step of 1 or 2 bytes is plausible
	var stepCount, unitStepCount int
	for i := 1; i < len(s.segments); i++ {
		previous := &s.segments[i-1]
		if step := s.segments[i].start - previous.start; step > 0 {
			stepCount++
			if step <= 2 && previous.size() > minSize { // a step of 2 skips a packet that was lost or overtaken
				unitStepCount++
			}
		}
	}
	return 2*unitStepCount > stepCount
}

// convertPacketNumbers replaces packet numbers by byte offsets.
func (s *stream) convertPacketNumbers() {
	sizes := s.findLargestSizes()
	offsets := make(map[int64]int64, len(sizes))
	var offset int64
	for _, number := range slices.Sorted(maps.Keys(sizes)) {
		if _, hasPrevious := sizes[number-1]; !hasPrevious {
			offset += headerSize + maxRecord // a gap of unknown size, which no record may span
		}
		offsets[number] = offset
		offset += sizes[number]
	}
	for i, h := range s.headers {
		number := s.segments[h.segmentIndex].start
		s.headers[i].start += offsets[number] - number
	}
	for i, seg := range s.segments {
		s.segments[i].span = span{offsets[seg.start], offsets[seg.start] + seg.size()}
	}
}

// findLargestSizes maps each start to the size of the largest segment there.
func (s *stream) findLargestSizes() map[int64]int64 {
	sizes := make(map[int64]int64, len(s.segments))
	for _, seg := range s.segments {
		sizes[seg.start] = max(sizes[seg.start], seg.size())
	}
	return sizes
}

// subtractTCPHeaders corrects the segments of a connection whose packets have
// includesHeader set, as with IPv6 over Ethernet at a snap length of 64. The
// smallest packet is a bare ACK, which gives the header's length. It reports
// false, and removes all segments, if there is no such packet.
func (c *connection) subtractTCPHeaders() bool {
	headerLength := int64(maxTCPHeader + 1)
	for _, s := range c.streams {
		for _, seg := range s.segments {
			headerLength = min(headerLength, seg.size())
		}
	}
	if headerLength > maxTCPHeader {
		c.streams = [2]stream{}
		return false
	}
	for i := range c.streams {
		s := &c.streams[i]
		sizes := s.findLargestSizes()
		s.segments = slices.DeleteFunc(s.segments, func(seg segment) bool {
			// A SYN, or an ACK with SACK blocks, has a longer header. No segment starts where its "payload" would end.
			_, isFollowed := sizes[seg.end-headerLength]
			return seg.size() == headerLength || seg.size() <= maxTCPHeader && (!isFollowed || seg.size() < sizes[seg.start])
		})
		for j := range s.segments {
			s.segments[j].end -= headerLength
		}
		s.headers = nil
	}
	return true
}
