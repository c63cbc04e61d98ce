//go:build !amd64

package gtt23

import "github.com/cellshift/cellshift/trace"

func decodeCellsVector([]trace.Cell, []byte) (done int, valid bool) { return 0, true }

func shuffleVector(*encoder, []trace.Cell) (done int, hasStream bool) { return 0, false }
