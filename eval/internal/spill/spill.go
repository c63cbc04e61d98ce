// Package spill keeps arrays that are too large for memory in files. Most of a
// network's input is padding, so pages of zeros are left as holes and take no disk.
package spill

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pageSize = 4096

// Bytes returns the memory of values, which is little-endian on the machines that we build for.
func Bytes[T float32 | int32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

// A Writer fills an empty file.
type Writer struct {
	buffer *bufio.Writer
	pages  *pages
}

// NewWriter returns a Writer to file, which stays the caller's to close.
func NewWriter(file *os.File) *Writer {
	p := &pages{file: file}
	return &Writer{bufio.NewWriterSize(p, 256*pageSize), p}
}

func (w *Writer) Write(data []byte) (int, error) { return w.buffer.Write(data) }

// Finish writes what is left.
func (w *Writer) Finish() error {
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	return w.pages.file.Truncate(w.pages.size)
}

// pages writes the pages that are not all zero.
type pages struct {
	file  *os.File
	size  int64
	zeros [pageSize]byte
}

func (p *pages) Write(data []byte) (int, error) {
	for page := range slices.Chunk(data, pageSize) {
		if !bytes.Equal(page, p.zeros[:len(page)]) {
			if _, err := p.file.WriteAt(page, p.size); err != nil {
				return 0, err
			}
		}
		p.size += int64(len(page))
	}
	return len(data), nil
}

// Floats is an array in a temporary file. The file has no name, so nobody else
// can open it and nothing is left of it when the process ends, however it ends.
type Floats struct {
	file     *os.File
	writer   *Writer
	mapped   []byte
	closed   chan struct{}
	trimming sync.WaitGroup
}

// CreateUnlinked creates a file with no name in dir, or in the temporary directory if dir is empty.
func CreateUnlinked(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".cellshift-features-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// NewFloats returns an empty array.
func NewFloats() (*Floats, error) {
	file, err := CreateUnlinked("")
	if err != nil {
		return nil, err
	}
	return &Floats{file: file, writer: NewWriter(file), closed: make(chan struct{})}, nil
}

// Append adds values. It must not be called after Map.
func (f *Floats) Append(values []float32) error {
	_, err := f.writer.Write(Bytes(values))
	return err
}

// Map returns all the values. They can't be changed, nor used after Close.
func (f *Floats) Map() ([]float32, error) {
	err := f.writer.Finish()
	size := int(f.writer.pages.size)
	if err != nil || size == 0 {
		return nil, err
	}
	f.mapped, err = unix.Mmap(int(f.file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	f.trimming.Go(f.trim)
	return unsafe.Slice((*float32)(unsafe.Pointer(&f.mapped[0])), size/4), nil
}

// trim keeps handing the pages that were read back to the file cache. Otherwise
// they count as the process's, and a batch scheduler would end it for their size.
func (f *Floats) trim() {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-f.closed:
			return
		case <-ticker.C:
			_ = unix.Madvise(f.mapped, unix.MADV_DONTNEED) // only advice
		}
	}
}

// Close frees the array.
func (f *Floats) Close() error {
	close(f.closed)
	f.trimming.Wait()
	if f.mapped == nil {
		return f.file.Close()
	}
	return errors.Join(unix.Munmap(f.mapped), f.file.Close())
}
