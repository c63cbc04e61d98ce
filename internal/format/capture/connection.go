package capture

import (
	"cmp"
	"net/netip"
	"slices"
)

// A connection is one TCP connection. Each array is indexed by the sending end.
// End 0 sent the first packet seen, until analyze makes it the client.
type connection struct {
	ends            [2]netip.AddrPort
	streams         [2]stream
	openerIndex     int    // the end that sent SYN; -1 if that wasn't seen
	initialSeq      uint32 // of that SYN
	includesHeaders bool   // see packet.includesHeader

	transcripts [2]transcript
	isTor       bool
}

// The indexes of an analyzed connection's ends.
const clientEnd, guardEnd = 0, 1

// A connectionTable sorts packets into connections.
type connectionTable struct {
	all         []*connection
	byEnds      map[[2]netip.AddrPort]*connection
	latest      *connection
	packetCount int64
}

func (t *connectionTable) add(p *packet) {
	t.packetCount++
	if p.size == 0 && !p.syn {
		return
	}
	c, ends, reversed := t.latest, [2]netip.AddrPort{p.from, p.to}, [2]netip.AddrPort{p.to, p.from}
	if c == nil || c.ends != ends && c.ends != reversed {
		c = t.byEnds[ends]
	}
	if c == nil || p.syn && !p.ack && c.isReopenedBy(p) {
		c = &connection{ends: ends, openerIndex: -1, includesHeaders: p.includesHeader}
		t.all, t.byEnds[ends], t.byEnds[reversed] = append(t.all, c), c, c
	}
	t.latest = c
	end := 0
	if p.from != c.ends[0] {
		end = 1
	}
	if p.syn && !p.ack {
		c.openerIndex, c.initialSeq = end, p.seq
	}
	// The two kinds differ only in copies of a packet from interfaces with other link headers.
	if p.size > 0 && p.includesHeader == c.includesHeaders {
		c.streams[end].add(p, arrival{p.time, t.packetCount})
	}
}

// isReopenedBy reports whether a SYN starts another connection between the same
// ports, and isn't this one's own, late or repeated.
func (c *connection) isReopenedBy(syn *packet) bool {
	if c.openerIndex >= 0 {
		return syn.seq != c.initialSeq
	}
	const maxDistance = 1 << 20
	return len(c.streams[0].segments) > 0 && c.streams[0].lastSeq-syn.seq > maxDistance && c.streams[1].lastSeq-syn.seq > maxDistance
}

// analyze reassembles the connections. It returns those that carry TLS, the
// largest first, and the largest of the others, which may be nil.
func (t *connectionTable) analyze(skipped *skippedFrames) (withTLS []*connection, largestOther *connection) {
	for _, c := range t.all {
		if c.includesHeaders && !c.subtractTCPHeaders() {
			skipped.hasTruncatedHeaders = true
		}
		c.analyze()
		switch {
		case c.carriesTLS():
			withTLS = append(withTLS, c)
		case c.countBytes() > 0 && (largestOther == nil || c.countBytes() > largestOther.countBytes()):
			largestOther = c
		}
	}
	slices.SortStableFunc(withTLS, func(a, b *connection) int { return cmp.Compare(b.countBytes(), a.countBytes()) })
	return withTLS, largestOther
}

func (c *connection) analyze() {
	if c.findClientIndex() != clientEnd {
		c.swapEnds()
	}
	var f framing
	if c.isSnapped() {
		f = detectSegmentFraming(&c.streams)
	}
	isPacketNumbered := c.streams[0].isPacketNumbered() || c.streams[1].isPacketNumbered()
	for i := range c.streams {
		if isPacketNumbered {
			c.streams[i].convertPacketNumbers()
		}
		c.transcripts[i] = c.streams[i].reassemble(f)
	}
	outgoing, incoming := c.transcripts[clientEnd].records, c.transcripts[guardEnd].records
	f, c.isTor = detectFraming(outgoing, incoming)
	f.countCells(outgoing)
	f.countCells(incoming)
}

func (c *connection) swapEnds() {
	slices.Reverse(c.ends[:])
	slices.Reverse(c.streams[:])
	slices.Reverse(c.transcripts[:])
}

// findClientIndex uses the most reliable property that distinguishes the ends.
func (c *connection) findClientIndex() int {
	if c.openerIndex >= 0 {
		return c.openerIndex
	}
	for _, isGuard := range []func(netip.AddrPort) bool{
		func(end netip.AddrPort) bool { return end.Port() == 443 || end.Port() == 9001 },
		func(end netip.AddrPort) bool { return !end.Addr().IsPrivate() },
		func(end netip.AddrPort) bool { return end.Port() == min(c.ends[0].Port(), c.ends[1].Port()) },
	} {
		if a, b := isGuard(c.ends[0]), isGuard(c.ends[1]); a && !b {
			return 1
		} else if b && !a {
			return 0
		}
	}
	return 0
}

func (c *connection) isSnapped() bool { return c.streams[0].isSnapped || c.streams[1].isSnapped }
func (c *connection) countBytes() int64 {
	return c.transcripts[0].byteCount + c.transcripts[1].byteCount
}
func (c *connection) countRecords() int {
	return len(c.transcripts[0].records) + len(c.transcripts[1].records)
}

func (c *connection) countHeaders() int {
	return c.transcripts[0].headerCount + c.transcripts[1].headerCount
}
func (c *connection) hasGaps() bool { return c.transcripts[0].hasGaps || c.transcripts[1].hasGaps }
func (c *connection) hasEstimates() bool {
	return c.isSnapped() && c.countRecords() != c.countHeaders()
}

func hasTor(conns []*connection) bool {
	return slices.ContainsFunc(conns, func(c *connection) bool { return c.isTor })
}

func (c *connection) carriesTLS() bool {
	if c.isSnapped() { // all its bytes are in records, but those are estimated
		return c.countRecords() > 0 && (c.isTor || c.countHeaders() > 0)
	}
	recordBytes := c.transcripts[0].recordBytes + c.transcripts[1].recordBytes
	// In a long run of random bytes, a few can pass for a record.
	isByChance := c.countBytes() > 4*maxRecord && recordBytes < c.countBytes()/10
	return recordBytes > 0 && !isByChance
}

// explainNoRecords returns why c, which doesn't carry TLS, gives no trace.
func (c *connection) explainNoRecords() error {
	// A capture can fall within one record, but seldom within one each way.
	hasNoHeader := len(c.streams[0].headers)+len(c.streams[1].headers) == 0
	isExchange := c.openerIndex >= 0 || c.transcripts[0].byteCount > 0 && c.transcripts[1].byteCount > 0
	if c.countBytes() > 2*maxRecord || hasNoHeader && isExchange {
		return newNotTLSError(c)
	}
	return ErrEmpty
}
