package pickle

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
)

// A Numbers stands in a list for Count consecutive items, all of them numbers.
type Numbers struct {
	Count     int
	HasFloats bool

	file         io.ReaderAt
	offset, size int64
}

// AppendTo reads the numbers from the file, and appends them to values.
func (n *Numbers) AppendTo(values []float64) ([]float64, error) {
	for scanner := newScanner(n.file, n.offset, n.size); scanner.offset < scanner.end; {
		if err := scanner.scan(); err != nil {
			return nil, err
		}
		if formats[scanner.code].kind != kindNumber {
			continue
		}
		value, _, err := scanner.parseNumber()
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// A Blob stands for a long str or bytes.
type Blob struct {
	file         io.ReaderAt
	offset, size int64
	code         byte // the opcode, which tells how the content is escaped
	isLatin1     bool
}

// OpenString returns a reader of a string or a *Blob: the bytes of a bytes, or the UTF-8 of a str.
func OpenString(object any) (content io.Reader, ok bool) {
	switch s := object.(type) {
	case string:
		return strings.NewReader(s), true
	case *Blob:
		content = io.NewSectionReader(s.file, s.offset, s.size)
		if s.code == opString || s.code == opUnicode {
			content = transform.NewReader(content, unescaper{isUnicode: s.code == opUnicode})
		}
		if s.isLatin1 {
			content = transform.NewReader(content, charmap.ISO8859_1.NewEncoder())
		}
		return content, true
	}
	return nil, false
}

// EncodeLatin1 stands for _codecs.encode(text, "latin1"), with which Python 3 writes bytes in protocols 0 to 2.
func EncodeLatin1(text any) (any, error) {
	switch s := text.(type) {
	case string:
		return charmap.ISO8859_1.NewEncoder().String(s)
	case *Blob:
		encoded := *s
		encoded.isLatin1 = true
		return &encoded, nil
	}
	return nil, errors.New("_codecs.encode is applied to no string")
}

func decodeShort(text []byte, code byte) ([]byte, error) {
	if code != opString && code != opUnicode {
		return text, nil
	}
	decoded, _, err := transform.Bytes(unescaper{isUnicode: code == opUnicode}, text)
	return decoded, err
}

// An unescaper decodes the strings of protocol 0: Python 2's repr of a str or,
// with isUnicode, raw-unicode-escape, which it turns into UTF-8.
type unescaper struct {
	transform.NopResetter
	isUnicode bool
}

const maxEscapeSize = len(`\U00000000`)

func (u unescaper) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		switch c := src[read]; {
		case len(dst)-written < utf8.UTFMax:
			return written, read, transform.ErrShortDst
		case c != '\\' && u.isUnicode:
			written += utf8.EncodeRune(dst[written:], rune(c))
			read++
		case c != '\\':
			dst[written] = c
			written++
			read++
		case len(src)-read < maxEscapeSize && !atEOF:
			return written, read, transform.ErrShortSrc
		default:
			decodedSize, escapeSize, err := u.decodeEscape(dst[written:], src[read:min(len(src), read+maxEscapeSize)])
			if err != nil {
				return written, read, fmt.Errorf("a string in the pickle has a damaged escape: %w", err)
			}
			written += decodedSize
			read += escapeSize
		}
	}
	return written, read, nil
}

// decodeEscape writes to dst what the escape at the start of src stands for.
func (u unescaper) decodeEscape(dst, src []byte) (decodedSize, escapeSize int, err error) {
	switch {
	case u.isUnicode && !bytes.HasPrefix(src, []byte(`\u`)) && !bytes.HasPrefix(src, []byte(`\U`)):
		dst[0] = '\\'
		return 1, 1, nil
	case len(src) >= 4 && src[1] == 'x': // nearly every byte of an array
		_, err := hex.Decode(dst, src[2:4])
		return 1, 4, err
	}
	value, _, rest, err := strconv.UnquoteChar(string(src), '\'')
	return utf8.EncodeRune(dst, value), len(src) - len(rest), err
}
