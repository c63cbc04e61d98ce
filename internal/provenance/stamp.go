package provenance

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Why a file or directory is not known to be an output.
var (
	ErrUnknown = errors.New("is not known to be an output of cellshift")
	ErrChanged = errors.New("has changed since cellshift wrote it")
)

// A sum identifies a file's content. It guards against edits, not forgery.
type sum struct {
	Bytes  int64  `json:"bytes"`
	CRC32C string `json:"crc32c"`
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	buffers    = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

func newSum(size int64, crc uint32) sum {
	return sum{size, hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc))}
}

func sumOf(parts ...*io.SectionReader) (sum, error) {
	size, crc, err := checksum(parts...)
	return newSum(size, crc), err
}

func checksum(parts ...*io.SectionReader) (size int64, crc uint32, err error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	hash := crc32.New(castagnoli)
	for _, part := range parts {
		n, err := io.CopyBuffer(hash, part, buffer[:])
		if err != nil {
			return 0, 0, err
		}
		size += n
	}
	return size, hash.Sum32(), nil
}

// A stamp is a Record, with the sum of the file as it would be without the stamp.
type stamp struct {
	Format int `json:"cellshift"`
	sum
	Record

	content func(f io.ReaderAt) []*io.SectionReader // the bytes that the sum is of
}

const (
	format = 1
	// marker starts a stamp. It can't occur within one, where quotes are escaped.
	marker   = `{"cellshift":1,`
	maxStamp = maxRecord + 1<<10
)

// Embed stores r in f, which is otherwise complete, if its format has room.
func Embed(f *File, r Record) (embedded bool, err error) {
	c := carrierOf(f.file)
	if c == nil {
		return false, nil
	}
	info, err := f.file.Stat()
	if err != nil {
		return false, err
	}
	size := info.Size()
	s := stamp{Format: format, sum: sum{size, "00000000"}, Record: r.Bounded()}
	if c.announce != nil {
		if err := c.announce(f, size, len(c.wrap(marshal(s)))); err != nil {
			return false, err
		}
	}
	if s.sum, err = f.sum(); err != nil {
		return false, err
	}

	at := size - int64(c.closing)
	closing := make([]byte, c.closing)
	if _, err := f.file.ReadAt(closing, at); err != nil {
		return false, err
	}
	_, err = f.WriteAt(append(c.wrap(marshal(s)), closing...), at)
	return true, err
}

// Sidecar returns what to store at SidecarPath for f, which is complete.
func Sidecar(f *File, r Record) ([]byte, error) {
	content, err := f.sum()
	return append(marshal(stamp{Format: format, sum: content, Record: r.Bounded()}), '\n'), err
}

// SidecarPath names the hidden file that holds the provenance of the file at path.
func SidecarPath(path string) string {
	const longest = 200 // so that the sidecar's name is within the usual 255 bytes
	dir, name := filepath.Split(path)
	if len(name) > longest {
		name = fmt.Sprintf("%s-%08x", strings.ToValidUTF8(name[:longest], ""), crc32.ChecksumIEEE([]byte(name)))
	}
	return dir + "." + name + ".provenance"
}

// IsStamp reports whether the file at path is a sidecar or a directory's manifest.
func IsStamp(path string) bool {
	return readFirst(path, new(stamp)) == nil
}

func whole(f io.ReaderAt) *io.SectionReader { return io.NewSectionReader(f, 0, 1<<62) }

// openRegular never waits for a pipe's writer.
func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, ErrUnknown
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// readFirst decodes the stamp that the file at path starts with.
func readFirst(path string, into any) error {
	f, _, err := openRegular(path)
	if err != nil {
		return ErrUnknown
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, maxStamp))
	if err != nil {
		return err
	}
	line, _, _ := bytes.Cut(head, []byte("\n"))
	if !bytes.HasPrefix(line, []byte(marker)) || json.Unmarshal(line, into) != nil {
		return ErrUnknown
	}
	return nil
}

// findStamp returns the stamp of the file at path, if the file still has the
// size that it gives.
func findStamp(path string) (*stamp, error) {
	path, err := filepath.EvalSymlinks(path) // a sidecar lies beside the file, not the link
	if err != nil {
		return nil, err
	}
	f, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if c := carrierOf(f); c != nil {
		return c.extract(f, size)
	}

	s := &stamp{content: func(f io.ReaderAt) []*io.SectionReader { return []*io.SectionReader{whole(f)} }}
	if err := readFirst(SidecarPath(path), s); err != nil {
		return nil, err
	}
	if s.Bytes != size {
		return nil, ErrChanged
	}
	return s, nil
}

func (c *carrier) extract(f io.ReaderAt, size int64) (*stamp, error) {
	tail := make([]byte, min(size, maxStamp))
	if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
		return nil, err
	}
	start := bytes.LastIndex(tail, []byte(marker))
	if start < 0 {
		return nil, ErrUnknown
	}
	s := new(stamp)
	decoder := json.NewDecoder(bytes.NewReader(tail[start:]))
	if decoder.Decode(s) != nil {
		return nil, ErrChanged
	}

	wrapped := c.wrap(tail[start:][:decoder.InputOffset()])
	beforeClosing := tail[:max(len(tail)-c.closing, 0)]
	if s.Bytes != size-int64(len(wrapped)) || !bytes.HasSuffix(beforeClosing, wrapped) {
		return nil, ErrChanged
	}
	closing := int64(c.closing)
	s.content = func(f io.ReaderAt) []*io.SectionReader {
		return []*io.SectionReader{io.NewSectionReader(f, 0, s.Bytes-closing), io.NewSectionReader(f, size-closing, closing+1)}
	}
	return s, nil
}

// checkStamp reads all of the file at path, and holds it against its stamp.
func checkStamp(path string) error {
	s, err := findStamp(path)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	found, err := sumOf(s.content(f)...)
	if err == nil && found != s.sum {
		return ErrChanged
	}
	return err
}
