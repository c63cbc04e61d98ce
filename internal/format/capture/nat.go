package capture

// This file finds the connections that a capture holds twice, before and after
// address translation, as one on the "any" interface of a container's host does.

import (
	"net/netip"
	"slices"
	"time"
)

// maxNATDelay bounds the time between the two copies of a packet. It includes the wait in an egress queue.
const maxNATDelay = int64(time.Second)

// A segmentKey is what translation doesn't change of a segment. It uses the
// end, since segmentation offload can split a segment between the two copies.
type segmentKey struct {
	senderIndex int
	endSeq      uint32
	tail        [edgeSize]byte
}

type segmentSighting struct {
	conn *connection
	time int64
}

// dropNATCopies returns conns with each connection once, under the client's address before translation.
func dropNATCopies(conns []*connection) []*connection {
	byGuard := map[netip.AddrPort][]*connection{}
	for _, c := range conns {
		byGuard[c.ends[guardEnd]] = append(byGuard[c.ends[guardEnd]], c)
	}
	isCopy := map[*connection]bool{}
	for _, group := range byGuard {
		if len(listClientAddrs(group)) < 2 {
			continue
		}
		slices.SortStableFunc(group, compareDistanceFromClient)
		sightings := map[segmentKey]segmentSighting{}
		for _, c := range group {
			original := c.findOriginal(sightings)
			if original == nil {
				c.forEachSegment(func(key segmentKey, time int64) { sightings[key] = segmentSighting{c, time} })
				continue
			}
			isCopy[c] = true
			if c.countBytes() > original.countBytes() {
				original.transcripts, original.isTor = c.transcripts, c.isTor
			}
		}
	}
	return slices.DeleteFunc(conns, func(c *connection) bool { return isCopy[c] })
}

// compareDistanceFromClient orders the copies of a connection. The one nearest to
// the client has its outgoing packets first, and its incoming packets last.
func compareDistanceFromClient(a, b *connection) int {
	outgoingA, outgoingB := a.streams[clientEnd].segments, b.streams[clientEnd].segments
	switch {
	case len(outgoingA) > 0 && len(outgoingB) > 0:
		return outgoingA[0].compare(outgoingB[0].arrival)
	case len(outgoingA) > 0 || len(outgoingB) > 0:
		return len(outgoingB) - len(outgoingA)
	}
	return b.streams[guardEnd].segments[0].compare(a.streams[guardEnd].segments[0].arrival)
}

func (c *connection) forEachSegment(visit func(key segmentKey, time int64)) {
	for senderIndex, s := range c.streams {
		for _, seg := range s.segments {
			visit(segmentKey{senderIndex, s.firstSeq + uint32(seg.end), seg.tail}, seg.time)
		}
	}
}

func (c *connection) countSegments() int {
	return len(c.streams[0].segments) + len(c.streams[1].segments)
}

// findOriginal returns the connection from another address that shares most segments of the shorter of the two, or nil.
func (c *connection) findOriginal(sightings map[segmentKey]segmentSighting) (original *connection) {
	matchCounts := map[*connection]int{}
	c.forEachSegment(func(key segmentKey, time int64) {
		other, found := sightings[key]
		if !found || max(time-other.time, other.time-time) > maxNATDelay || other.conn.ends[clientEnd].Addr() == c.ends[clientEnd].Addr() {
			return
		}
		matchCounts[other.conn]++
		if original == nil && 4*matchCounts[other.conn] >= 3*min(c.countSegments(), other.conn.countSegments()) {
			original = other.conn
		}
	})
	return original
}
