package trace

import "slices"

const (
	// hopCount is the number of hops that a circuit's set-up builds, each by one request and its response.
	hopCount = 3
	// linkCellCount is the length of conflux's handshake: LINK, LINKED and LINKED_ACK.
	linkCellCount = 3
	// turnaroundSlack is the scheduling delay, in microseconds, allowed on top of a client's turnaround time.
	turnaroundSlack = 50_000
	// handshakeTime is the microseconds within which an unloaded relay answers CREATE2.
	handshakeTime = 10_000
)

// A client that has no key for its guard builds the first hop with these cell commands.
const (
	cmdCreateFast  = 5
	cmdCreatedFast = 6
)

// FirstBegin returns the index of the cell that starts a circuit's first
// stream, or -1 if no relay command shows one. A conflux leg may carry a stream
// whose BEGIN took another leg, so a SWITCH, CONNECTED or DATA cell counts too.
func FirstBegin(cells []Cell) int {
	return slices.IndexFunc(cells, func(c Cell) bool {
		return c.Relay == RelayBegin || c.Relay == RelayConnected || c.Relay == RelayData || c.Relay == RelaySwitch
	})
}

// FindLoadStart returns the index of the load's first request: the first BEGIN
// where relay commands are visible, and otherwise the first cell after the
// circuit's set-up. It returns -1 if t is already trimmed, is a packet capture,
// has no set-up, or has nothing else.
func (t *Trace) FindLoadStart() int {
	if t.Trimmed || t.Wire != nil {
		return -1
	}
	if begin := FirstBegin(t.Cells); begin >= 0 {
		return begin
	}

	// The relay commands of the hops beyond the observer are encrypted, so their cells are counted.
	start := slices.IndexFunc(t.Cells, func(c Cell) bool { return !isSetupCell(c) })
	if start >= 0 && t.Cells[start].Relay == 0 {
		start = max(start, t.countSetupCells())
	}
	if start <= 0 || start == len(t.Cells) {
		return -1
	}
	return start
}

// Trim starts t at its first request, and returns what FindLoadStart did. The
// cells, timed from that request, overwrite dst, which may be t.Cells itself.
// If it returns -1, t is unchanged. Trimming a trace twice equals trimming it once.
func (t *Trace) Trim(dst []Cell) (start int) {
	start = t.FindLoadStart()
	if start < 0 {
		return start
	}
	load := append(dst[:0], t.Cells[start:]...)
	startTime := load[0].Time
	for i := range load {
		load[i].Time -= startTime
	}

	// A shift can delay the set-up's last responses past a request that followed them closely.
	for {
		i := slices.IndexFunc(load, func(c Cell) bool { return c.Dir == ToClient })
		if i <= 0 || !isSetupCell(load[i]) {
			break
		}
		load = slices.Delete(load, i, i+1)
	}
	t.Trimmed = len(load) < len(t.Cells)
	t.Cells = load
	return start
}

// isSetupCell reports whether the commands of c show that it builds or links a circuit.
func isSetupCell(c Cell) bool {
	switch c.Relay {
	case RelayExtend2, RelayExtended2, RelayLink, RelayLinked, RelayLinkedAck:
		return true
	}
	return c.Cmd == CmdCreate2 || c.Cmd == CmdCreated2 || c.Cmd == cmdCreateFast || c.Cmd == cmdCreatedFast
}

// countSetupCells returns the length of the set-up that t starts with, judged
// by directions and times, or 0 if there is none.
func (t *Trace) countSetupCells() int {
	cells, count := t.Cells, 2*hopCount
	switch t.Position {
	case Exit:
		count = 2
	case Middle:
		count = 4
	}
	if len(cells) <= count || !alternates(cells[:count]) {
		return 0
	}

	// The client sends each cell of a set-up as soon as it has the previous
	// response, so the gaps before its requests measure its turnaround time.
	var turnaround int64
	for i := 2; i < count; i += 2 {
		turnaround = max(turnaround, gapBefore(cells, i))
	}
	maxPromptGap := 2*turnaround + turnaroundSlack
	isDeclaredLeg := t.Set != "" && cells[0].Cmd != 0 && len(cells) > count+linkCellCount
	isLinked := isDeclaredLeg || startsConfluxLink(cells, count, maxPromptGap)
	if isLinked {
		count += linkCellCount
	}
	if isSetupCell(cells[0]) {
		return count
	}

	// With no commands, a page load can start with the same directions, so idle time must follow. A trace of
	// unknown position must also show a guard's local response to CREATE2: a client's may hold many circuits.
	isOneCircuit := t.Position >= Entry || t.Position == Unknown && gapBefore(cells, 1) <= max(turnaround, handshakeTime)
	isIdle := gapBefore(cells, count) > maxPromptGap && (isLinked || cells[count].Dir == ToServer)
	if cells[0].Cmd == 0 && isOneCircuit && isIdle {
		return count
	}
	return 0
}

// startsConfluxLink reports whether cells[i:] starts with conflux's handshake. BEGIN,
// CONNECTED and DATA have the same directions, but they follow idle time and get a response.
func startsConfluxLink(cells []Cell, i int, maxPromptGap int64) bool {
	next := i + linkCellCount
	if next >= len(cells) || !alternates(cells[i:next]) {
		return false
	}
	before, roundTrip, after := gapBefore(cells, i), gapBefore(cells, i+1), gapBefore(cells, next)
	if cells[next].Dir == ToClient && after <= 2*roundTrip {
		return false
	}
	// Congestion can delay LINK, but little compared with the idle time after the handshake.
	return before <= maxPromptGap || after > 10*before
}

// alternates reports whether the directions of cells alternate, starting toward the server.
func alternates(cells []Cell) bool {
	for i, c := range cells {
		if (c.Dir == ToServer) != (i%2 == 0) {
			return false
		}
	}
	return true
}

// gapBefore returns the microseconds from cells[i-1] to cells[i].
func gapBefore(cells []Cell, i int) int64 { return cells[i].Time - cells[i-1].Time }
