package pickle

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

// The opcodes that are handled by name. Python's pickletools documents all of them.
const (
	opMark       = '('
	opStop       = '.'
	opAppend     = 'a'
	opAppends    = 'e'
	opGlobal     = 'c'
	opInt        = 'I'
	opBinFloat   = 'G'
	opString     = 'S'
	opUnicode    = 'V'
	opBinUnicode = 'X'
	opPersID     = 'P'
	opProto      = 0x80
	opFrame      = 0x95
)

type opcodeKind uint8

const (
	kindUnsupported opcodeKind = iota
	kindOther
	kindContainer // allocates a container or a memo entry
	kindNumber
	kindString
)

// An opcodeFormat gives an opcode's kind and the encoding of its argument.
type opcodeFormat struct {
	kind       opcodeKind
	fixedSize  int  // of the argument
	prefixSize int  // of the length that precedes the argument
	isLine     bool // the argument ends with a line feed
}

// formats has the opcodes with which Python writes lists, tuples, dicts, numbers, strings and NumPy's objects.
var formats = func() (table [256]opcodeFormat) {
	for codes, format := range map[string]opcodeFormat{
		".abesu0N\x88\x89\x98":     {kind: kindOther},
		"h\x80":                    {kind: kindOther, fixedSize: 1},
		"j":                        {kind: kindOther, fixedSize: 4},
		"\x95":                     {kind: kindOther, fixedSize: 8},
		"g":                        {kind: kindOther, isLine: true},
		"()]}dltR\x81\x85\x86\x87": {kind: kindContainer},
		"\x93\x94":                 {kind: kindContainer},
		"q":                        {kind: kindContainer, fixedSize: 1},
		"r":                        {kind: kindContainer, fixedSize: 4},
		"cp":                       {kind: kindContainer, isLine: true},
		"K":                        {kind: kindNumber, fixedSize: 1},
		"M":                        {kind: kindNumber, fixedSize: 2},
		"J":                        {kind: kindNumber, fixedSize: 4},
		"G":                        {kind: kindNumber, fixedSize: 8},
		"\x8a":                     {kind: kindNumber, prefixSize: 1},
		"FIL":                      {kind: kindNumber, isLine: true},
		"CU\x8c":                   {kind: kindString, prefixSize: 1},
		"BTX":                      {kind: kindString, prefixSize: 4},
		"\x8d\x8e\x96":             {kind: kindString, prefixSize: 8},
		"SV":                       {kind: kindString, isLine: true},
	} {
		for _, code := range []byte(codes) {
			table[code] = format
		}
	}
	return table
}()

const (
	bufferSize = 64 << 10
	// maxShortSize is the size of the longest argument that is read into memory.
	maxShortSize = 128
)

// A scanner reads the opcodes in a section of a file.
type scanner struct {
	reader *bufio.Reader
	offset int64 // of the next byte, in the file
	end    int64

	// These describe the last opcode.
	code           byte
	argument       []byte // nil if argumentSize is past maxShortSize; valid until the next scan
	argumentOffset int64
	argumentSize   int64
}

func newScanner(file io.ReaderAt, offset, size int64) *scanner {
	section := io.NewSectionReader(file, offset, size)
	return &scanner{reader: bufio.NewReaderSize(section, int(min(size+1, bufferSize))), offset: offset, end: offset + size}
}

// scan reads the next opcode and its argument.
func (s *scanner) scan() (err error) {
	if s.code, err = s.reader.ReadByte(); err == nil {
		s.offset++
		err = s.scanArgument(&formats[s.code])
	}
	if errors.Is(err, io.EOF) {
		return errTruncated
	}
	return err
}

func (s *scanner) scanArgument(format *opcodeFormat) error {
	switch {
	case format.kind == kindUnsupported:
		return fmt.Errorf("opcode 0x%02x at byte %d: the pickle is damaged, or holds more than lists, dicts and NumPy arrays",
			s.code, s.offset-1)
	case format.isLine:
		return s.scanLine()
	case format.prefixSize == 0:
		return s.scanBytes(uint64(format.fixedSize))
	}
	if err := s.scanBytes(uint64(format.prefixSize)); err != nil {
		return err
	}
	return s.scanBytes(parseUnsigned(s.argument))
}

func (s *scanner) scanBytes(size uint64) (err error) {
	if size > uint64(s.end-s.offset) {
		return errTruncated
	}
	s.argument, s.argumentOffset, s.argumentSize = nil, s.offset, int64(size)
	if size == 0 {
		return nil
	}
	if size <= maxShortSize {
		if s.argument, err = s.reader.Peek(int(size)); err != nil {
			return err
		}
	}
	s.offset += int64(size)
	_, err = s.reader.Discard(int(size))
	return err
}

func (s *scanner) scanLine() error {
	s.argumentOffset = s.offset
	for {
		line, err := s.reader.ReadSlice('\n')
		s.offset += int64(len(line))
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return err
		}
		s.argument, s.argumentSize = nil, s.offset-1-s.argumentOffset
		if s.argumentSize <= maxShortSize {
			s.argument = line[:len(line)-1]
		}
		return nil
	}
}

func parseUnsigned(littleEndian []byte) (value uint64) {
	for i, b := range littleEndian {
		value |= uint64(b) << (8 * i)
	}
	return value
}

// parseNumber returns the value of an opcode of kindNumber. Integers past 2^53 are rounded.
func (s *scanner) parseNumber() (value float64, isFloat bool, err error) {
	switch s.code {
	case 'K', 'M':
		return float64(parseUnsigned(s.argument)), false, nil
	case 'J', 0x8a:
		if s.argumentSize <= 8 {
			unusedBits := 64 - 8*len(s.argument)
			return float64(int64(parseUnsigned(s.argument)<<unusedBits) >> unusedBits), false, nil
		}
	case opBinFloat:
		return math.Float64frombits(binary.BigEndian.Uint64(s.argument)), true, nil
	case 'F':
		if value, err := strconv.ParseFloat(string(s.argument), 64); err == nil {
			return value, true, nil
		}
	default:
		if value, err := strconv.Atoi(string(bytes.TrimSuffix(s.argument, []byte("L")))); err == nil {
			return float64(value), false, nil
		}
	}
	return 0, false, fmt.Errorf("the number at byte %d of the pickle is damaged, or has more than 64 bits", s.argumentOffset)
}
