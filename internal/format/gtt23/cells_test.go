package gtt23

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func TestVectorDecodeAgreesWithGo(t *testing.T) {
	invalidTimes := []float64{math.NaN(), math.Inf(1), -1, -1e-7, 0, 1e30, trace.MaxTime / 1e6, trace.MaxTime/1e6 + 1}
	tracetest.Property(t, func(t *rapid.T) {
		for range 10 {
			count, seconds := rapid.IntRange(0, 21).Draw(t, "count"), 0.0
			src := rapid.SliceOfN(rapid.Byte(), count*cellSize, count*cellSize).Draw(t, "bytes")
			for cell := range slices.Chunk(src, cellSize) {
				seconds += rapid.SampledFrom([]float64{0, 0.5e-6, 1e-6, 0.123456, 1e8}).Draw(t, "gap")
				binary.LittleEndian.PutUint64(cell, math.Float64bits(seconds))
				cell[8] = rapid.SampledFrom([]byte{1, 0xff}).Draw(t, "direction")
			}
			if count > 0 {
				cell := src[cellSize*rapid.IntRange(0, count-1).Draw(t, "changed cell"):]
				switch rapid.IntRange(0, 2).Draw(t, "change") {
				case 1:
					binary.LittleEndian.PutUint64(cell, math.Float64bits(rapid.SampledFrom(invalidTimes).Draw(t, "time")))
				case 2:
					cell[8] = rapid.Byte().Draw(t, "direction")
				}
			}
			actual, expected := make([]trace.Cell, count), make([]trace.Cell, count)
			valid, expectedValid := decodeCells(actual, src), decodeCellsFrom(0, expected, src)
			if valid != expectedValid || valid && !slices.Equal(actual, expected) {
				t.Fatalf("got %v, %v; expected %v, %v", actual, valid, expected, expectedValid)
			}
		}
	})
}

func TestVectorShuffleAgreesWithGo(t *testing.T) {
	tracetest.Property(t, func(t *rapid.T) {
		cells := make([]trace.Cell, rapid.IntRange(1, 70).Draw(t, "count"))
		for i := range cells {
			kind := rapid.Uint32().Draw(t, "kind")
			time := rapid.Int64Range(0, trace.MaxTime).Draw(t, "time")
			cells[i] = trace.Cell{Time: time, Dir: int8(kind), Cmd: uint8(kind >> 8), Relay: uint8(kind >> 16)}
		}
		cells[rapid.IntRange(0, len(cells)-1).Draw(t, "stream cell")].Stream = rapid.Bool().Draw(t, "stream")
		actual, expected := new(encoder), new(encoder)
		if actual.shuffle(cells) != expected.shuffleFrom(0, cells) || *actual != *expected {
			t.Fatalf("the planes of %v differ", cells)
		}
	})
}
