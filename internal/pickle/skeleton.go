package pickle

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// Estimates of what gopickle allocates for an opcode, in bytes.
const (
	markCost      = 256
	containerCost = 96
	valueCost     = 32
)

// maxRunLength bounds the Count of a Numbers, and so the memory that decoding one takes.
const maxRunLength = 1 << 16

// A skeleton is a pickle in which persistent ids replace the long strings and the runs of numbers.
type skeleton struct {
	file       *io.SectionReader
	opcodes    bytes.Buffer
	references []any // by persistent id

	memoryUsed, memoryLimit int64

	// A MARK and the numbers after it are pending until the next opcode shows whether a list takes them.
	isMarkPending bool
	pending       []number
	pendingOffset int64
	lastRun       *Numbers // set while the last opcodes written append it to a list
}

type number struct {
	value   float64
	isFloat bool
}

func (s *skeleton) build() error {
	scanner := newScanner(s.file, 0, s.file.Size())
	for scanner.code != opStop {
		offset := scanner.offset
		if err := scanner.scan(); err != nil {
			return err
		}
		if err := s.add(scanner, offset); err != nil {
			return err
		}
		if s.memoryUsed > s.memoryLimit {
			return fmt.Errorf("the pickle's objects need more memory than the limit of %d MiB "+
				"(%d MiB, and %d bytes for each byte of the file); store each trace as a NumPy array or a list of numbers",
				s.memoryLimit>>20, baseMemoryLimit>>20, memoryPerStoredByte)
		}
	}
	if scanner.offset < scanner.end {
		return fmt.Errorf("%d bytes follow the pickle; give each pickle.dump a file of its own", scanner.end-scanner.offset)
	}
	return nil
}

// add takes the opcode at offset, which scanner has just read.
func (s *skeleton) add(scanner *scanner, offset int64) error {
	switch code := scanner.code; {
	case formats[code].kind == kindNumber:
		value, isFloat, err := scanner.parseNumber()
		if len(s.pending) == maxRunLength {
			s.flush()
		}
		if len(s.pending) == 0 {
			s.pendingOffset = offset
		}
		s.pending = append(s.pending, number{value, isFloat})
		return err
	case code == opFrame:
	case code == opAppends && s.isMarkPending && len(s.pending) > 0, code == opAppend && !s.isMarkPending && len(s.pending) == 1:
		s.appendRun(offset)
	case code == opMark:
		s.flush()
		s.isMarkPending = true
	default:
		s.flush()
		s.lastRun = nil
		return s.copyOpcode(scanner)
	}
	return nil
}

// appendRun appends the pending numbers, which end at offset, to their list.
func (s *skeleton) appendRun(offset int64) {
	if s.lastRun == nil || s.lastRun.Count+len(s.pending) > maxRunLength {
		s.lastRun = &Numbers{file: s.file, offset: s.pendingOffset}
		s.writeReference(s.lastRun)
		s.opcodes.WriteByte(opAppend)
	}
	run := s.lastRun
	run.size, run.Count = offset-run.offset, run.Count+len(s.pending)
	for _, n := range s.pending {
		run.HasFloats = run.HasFloats || n.isFloat
	}
	s.isMarkPending, s.pending = false, s.pending[:0]
}

// flush writes the pending opcodes, which no list takes.
func (s *skeleton) flush() {
	if s.isMarkPending {
		s.opcodes.WriteByte(opMark)
		s.memoryUsed += markCost
		s.isMarkPending, s.lastRun = false, nil
	}
	for _, n := range s.pending {
		if n.isFloat {
			s.opcodes.Write(binary.BigEndian.AppendUint64([]byte{opBinFloat}, math.Float64bits(n.value)))
		} else {
			fmt.Fprintf(&s.opcodes, "%c%d\n", opInt, int64(n.value))
		}
		s.memoryUsed += valueCost
		s.lastRun = nil
	}
	s.pending = s.pending[:0]
}

func (s *skeleton) writeReference(object any) {
	fmt.Fprintf(&s.opcodes, "%c%d\n", opPersID, len(s.references))
	s.references = append(s.references, object)
	s.memoryUsed += containerCost
}

func (s *skeleton) copyOpcode(scanner *scanner) error {
	format := &formats[scanner.code]
	switch format.kind {
	case kindString:
		return s.copyString(scanner)
	case kindContainer:
		s.memoryUsed += containerCost
	default:
		s.memoryUsed += valueCost
	}
	s.memoryUsed += int64(len(scanner.argument))
	s.opcodes.WriteByte(scanner.code)
	s.opcodes.Write(scanner.argument)
	if format.isLine {
		s.opcodes.WriteByte('\n')
	}
	if scanner.code != opGlobal {
		return nil
	}
	// The module's name is followed by a line with the object's.
	if scanner.scanLine() != nil {
		return errTruncated
	}
	s.memoryUsed += int64(len(scanner.argument))
	s.opcodes.Write(scanner.argument)
	return s.opcodes.WriteByte('\n')
}

// copyString writes a short string with its escapes decoded, which gopickle doesn't do, and a long one as a reference.
func (s *skeleton) copyString(scanner *scanner) error {
	blob := Blob{file: s.file, offset: scanner.argumentOffset, size: scanner.argumentSize, code: scanner.code}
	text := scanner.argument
	if blob.code == opString {
		const quotes = 2
		if blob.size < quotes {
			return fmt.Errorf("the string at byte %d of the pickle has no quotes", blob.offset)
		}
		blob.offset, blob.size = blob.offset+1, blob.size-quotes
		if text != nil {
			text = text[1 : len(text)-1]
		}
	}
	if scanner.argumentSize > maxShortSize {
		s.writeReference(new(blob))
		return nil
	}
	text, err := decodeShort(text, blob.code)
	s.opcodes.WriteByte(opBinUnicode)
	s.opcodes.Write(binary.LittleEndian.AppendUint32(s.opcodes.AvailableBuffer(), uint32(len(text))))
	s.opcodes.Write(text)
	s.memoryUsed += valueCost + 2*int64(len(text))
	return err
}
