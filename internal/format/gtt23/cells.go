package gtt23

import (
	"encoding/binary"
	"math"

	"github.com/cellshift/cellshift/trace"
)

// This file has the two loops over every cell. Each starts with a vector kernel, if the CPU has one, and finishes in Go.

// micros returns the time at the start of b in microseconds, plus a half, so
// that dropping the fraction rounds it. The conversion rules out a fused
// multiply-add, whose result differs between CPUs.
func micros(b []byte) float64 {
	return float64(math.Float64frombits(binary.LittleEndian.Uint64(b))*1e6) + 0.5
}

// decodeCells decodes cells in GTT23's own layout. It reports false if any has an invalid direction or time, or is out of order.
func decodeCells(cells []trace.Cell, src []byte) bool {
	done, valid := decodeCellsVector(cells, src)
	return valid && decodeCellsFrom(done, cells, src)
}

func decodeCellsFrom(first int, cells []trace.Cell, src []byte) bool {
	var last float64
	var directions byte
	if first > 0 {
		last = micros(src[(first-1)*cellSize:])
	}
	for i := first; i < len(cells); i++ {
		c := (*[cellSize]byte)(src[i*cellSize:])
		time := micros(c[:])
		if !(time >= last) {
			return false
		}
		last, directions = time, directions|(c[8]+1)&^2
		cells[i] = trace.Cell{Time: int64(time), Dir: int8(c[8]), Cmd: c[9], Relay: c[10]}
	}
	return directions == 0 && last <= trace.MaxTime
}

// shuffle spreads at most MaxCells cells over the planes, and reports whether any is a stream-level SENDME.
func (e *encoder) shuffle(cells []trace.Cell) (hasStream bool) {
	done, hasStream := shuffleVector(e, cells)
	return e.shuffleFrom(done, cells) || hasStream
}

func (e *encoder) shuffleFrom(first int, cells []trace.Cell) (hasStream bool) {
	for i := first; i < min(len(cells), MaxCells); i++ {
		c, at := &cells[i], planeHead+i
		time := math.Float64bits(float64(c.Time) / 1e6)
		for plane := range 8 {
			e[at+plane*planeSize] = byte(time >> (8 * plane))
		}
		e[at+8*planeSize], e[at+9*planeSize], e[at+10*planeSize] = byte(c.Dir), c.Cmd, c.Relay
		hasStream = hasStream || c.Stream
	}
	return hasStream
}
