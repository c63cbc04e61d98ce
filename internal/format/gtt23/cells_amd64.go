package gtt23

import (
	"golang.org/x/sys/cpu"

	"github.com/cellshift/cellshift/trace"
)

// decodeCellsVector decodes the first done cells, as decodeCellsFrom does. It leaves the check of the maximum time to that function.
func decodeCellsVector(cells []trace.Cell, src []byte) (done int, valid bool) {
	done = len(cells) &^ 3
	if done == 0 || !cpu.X86.HasAVX2 {
		return 0, true
	}
	return done, decodeCellsAVX2(&cells[0], &src[:done*cellSize][0], done)
}

// shuffleVector shuffles the first done cells, as shuffleFrom does.
func shuffleVector(e *encoder, cells []trace.Cell) (done int, hasStream bool) {
	done = min(len(cells), MaxCells) &^ 15
	if done == 0 || !cpu.X86.HasAVX2 {
		return 0, false
	}
	return done, shuffleAVX2(&e[planeHead], &cells[0], done)
}

//go:noescape
func decodeCellsAVX2(dst *trace.Cell, src *byte, count int) (valid bool)

//go:noescape
func shuffleAVX2(planes *byte, cells *trace.Cell, count int) (hasStream bool)
