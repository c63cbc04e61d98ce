package gtt23

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"strings"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/blosc"
	"github.com/cellshift/cellshift/trace"
)

// What a Writer counts in its notes.
const (
	NoteCut       = "traces cut to 5000 cells"
	NoteDay       = "days past 255 wrapped in the field day, and kept whole in full_day"
	NoteShortened = "traces with a field that doesn't fit GTT23's layout, which only cellshift reads whole"
)

// A head holds the fields before a row's cells.
type head [headSize]byte

func (h *head) number(f field, v int) {
	for i := range fields[f].size {
		h[fields[f].at+i] = byte(v >> (8 * i))
	}
}

// text stores s, or if it doesn't fit, its start and a hash of it all, so that
// two texts stay two. It reports whether s fits.
func (h *head) text(f field, s string) bool {
	dst := fields[f].of(h[:])
	if len(s) <= len(dst) && strings.IndexByte(s, 0) < 0 {
		copy(dst, s)
		return true
	}
	if f == fieldLabel || f == fieldHost {
		const kept = 19 // which leaves 96 bits of hash
		start, _, _ := strings.Cut(s[:min(len(s), kept)], "\x00")
		dst = dst[copy(dst, strings.ToValidUTF8(start, "")+"~"):]
	}
	sum := sha256.Sum256([]byte(s))
	copy(dst, hex.EncodeToString(sum[:]))
	return false
}

// set stores the fields of t, and reports whether reading gives them all back.
func (h *head) set(t *trace.Trace) (fits bool) {
	// Readers take the host for the label where there is none.
	host := t.Host
	if t.Label == "" || t.Host == "" {
		host = t.Label
	}
	// A trace that is no copy has its own id in uuid_gtt23, by which scripts join it with its input.
	fits = (t.Host == "" || host != t.Label) && (t.Parent == "" || t.Parent != t.ID)
	for _, text := range [...]struct {
		field
		string
	}{
		{fieldID, t.ID}, {fieldLabel, t.Label}, {fieldHost, host}, {fieldParent, cmp.Or(t.Parent, t.ID)},
		{fieldSet, t.Set}, {fieldModel, t.Model}, {fieldOrigin, t.Origin}, {fieldRelay, t.Relay},
	} {
		fits = h.text(text.field, text.string) && fits
	}

	h.number(fieldDay, int(wrapDay(t.Day)))
	if t.Day > math.MaxUint8 {
		h.number(fieldFullDay, int(t.Day))
	}
	h.number(fieldCopy, int(min(t.Copy, math.MaxUint16)))
	h.number(fieldLen, min(len(t.Cells), MaxCells))
	h.number(fieldPort, int(t.Port))
	h.number(fieldPosition, int(t.Position))
	h.number(fieldSendmeInc, int(t.SendmeInc))
	h.flag(fieldTruncated, t.Truncated || len(t.Cells) > MaxCells)
	h.flag(fieldStudy, t.Study)
	h.flag(fieldUntimed, t.Untimed)
	h.flag(fieldTrimmed, t.Trimmed)
	return fits && t.Copy <= math.MaxUint16
}

// wrapDay returns what the field day, which has one byte, holds for a day.
func wrapDay(day uint32) uint32 {
	if day == 0 {
		return 0
	}
	return 1 + (day-1)%math.MaxUint8
}

func (h *head) flag(f field, set bool) {
	if set {
		h.number(f, 1)
	}
}

// A row is stored as one blosc block, shuffled into 16 planes: plane i holds
// byte i of the head's every 16, then of each cell, then of the tail's. The
// low bytes of the times are noise, and are stored as they are. Their high
// bytes and the commands come in long runs, which zstd can state without a
// codec. Padding is stated as runs of zeros, and never built.
const (
	planeSize   = rowSize / cellSize
	planeHead   = headSize / cellSize
	planeTail   = planeHead + MaxCells
	planeWhole  = planeTail + tailSize/cellSize
	noisyPlanes = 4
	usedPlanes  = 11
)

// An encoder holds the planes of one row. Between rows they are zero.
type encoder [rowSize]byte

// appendRow appends the block of a row.
func (e *encoder) appendRow(dst []byte, h *head, cells []trace.Cell, whole []byte) []byte {
	for i := range planeHead {
		for plane, v := range h[i*cellSize:][:cellSize] {
			e[plane*planeSize+i] = v
		}
	}
	for i, v := range whole {
		e[i%cellSize*planeSize+planeWhole+i/cellSize] = v
	}
	tailEnd := planeTail
	if e.shuffle(cells) {
		e.markStream(cells)
		tailEnd = planeWhole
	}
	if len(whole) > 0 {
		tailEnd = planeWhole + (len(whole)+cellSize-1)/cellSize
	}

	b := blosc.NewBlock(dst)
	for i := range cellSize {
		plane, end := e[i*planeSize:][:planeSize], planeHead
		if i < usedPlanes {
			end += len(cells)
		}
		if i < noisyPlanes {
			b.Store(plane[:end])
		} else {
			b.StoreRuns(plane[:end])
		}
		clear(plane[:end])
		if tailEnd > planeTail {
			b.Repeat(0, planeTail-end)
			b.StoreRuns(plane[planeTail:tailEnd])
			clear(plane[planeTail:tailEnd])
			end = tailEnd
		}
		b.Repeat(0, planeSize-end)
	}
	return b.End()
}

// markStream sets a bit of the tail for each stream-level SENDME.
func (e *encoder) markStream(cells []trace.Cell) {
	for i, c := range cells {
		if c.Stream {
			at := i / 8
			e[at%cellSize*planeSize+planeTail+at/cellSize] |= 0x80 >> (i % 8)
		}
	}
}
