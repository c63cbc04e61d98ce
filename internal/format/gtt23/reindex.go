package gtt23

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
	"github.com/cellshift/cellshift/internal/walk"
)

// An IndexResult says what UpdateIndexes did.
type IndexResult struct {
	RowCount int64
	Written  []string // the paths of the indexes that were missing or out of date
}

// UpdateIndexes gives the file at path an index of each indexed field that its rows have, in place.
// It writes only those that are missing or out of date.
func UpdateIndexes(ctx context.Context, path string) (result IndexResult, err error) {
	file, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return result, err
	}
	// libhdf5 holds this lock too, for as long as it has the file open.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return result, fmt.Errorf("%s is open in another program; close it there first", path)
	}
	r, err := NewReader(file, info.Size(), path, nil)
	if err != nil {
		return result, err
	}
	if r.data.Rows > math.MaxUint32 {
		return result, fmt.Errorf("%s has %d rows; the maximum for an index is %d", path, r.data.Rows, uint32(math.MaxUint32))
	}

	x := newIndexes(r.layout, filepath.Dir(path))
	defer x.close()
	digests, err := r.indexRows(ctx, x)
	if err != nil {
		return result, err
	}
	result.RowCount = int64(r.data.Rows - r.data.Unwritten())
	var outdated []*index
	for _, index := range x.all {
		if digest, err := r.digestIndex(index.field); err != nil || digest != digests[index.field] {
			outdated = append(outdated, index)
			result.Written = append(result.Written, "/"+indexPath(index.field))
		}
	}
	if len(outdated) == 0 {
		return result, nil
	}

	x.all = outdated
	out, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return result, err
	}
	if err := errors.Join(r.file.AppendDatasets(out, indexGroup, x.write), out.Close()); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

var entrySeed = maphash.MakeSeed()

// hashEntry hashes a row's number with its value. The sum over all rows is a digest of an index, in any order.
func hashEntry(value []byte, row uint64) uint64 {
	return maphash.Comparable(entrySeed, [2]uint64{maphash.Bytes(entrySeed, trimValue(value)), row})
}

func (r *Reader) digestIndex(f field) (digest uint64, err error) {
	err = r.visitIndex(f, func(value []byte, rows []uint64) error {
		for _, row := range rows {
			digest += hashEntry(value, row)
		}
		return nil
	})
	return digest, err
}

// indexRows adds every stored row to x, and returns the digest that each index must have. It decodes no cells.
func (r *Reader) indexRows(ctx context.Context, x *indexes) (digests [fieldCount]uint64, err error) {
	type chunkBatch struct {
		chunks []hdf5.Chunk
		stored *[]byte
	}
	next := func() (b chunkBatch, err error) {
		b.chunks, b.stored, err = r.readChunks()
		return b, err
	}
	head, tail := r.layout.head, r.layout.tail
	err = walk.InOrder(ctx, next, func() func(chunkBatch, *walk.Turn) error {
		var rows []uint64
		var fetched []byte // the head and the tail of each row
		content := make([]byte, r.data.Type.Size)
		return func(b chunkBatch, turn *walk.Turn) error {
			rows, fetched = rows[:0], fetched[:0]
			err := r.visitRows(b.chunks, b.stored, func(d *decoder, _ int, row uint64) error {
				rows, fetched = append(rows, row), append(append(fetched, head.of(d.row)...), tail.of(d.row)...)
				return nil
			})
			if err != nil {
				return err
			}
			if err := turn.Wait(); err != nil {
				return err
			}
			for i, row := range rows {
				parts := fetched[i*(head.size+tail.size):]
				copy(tail.of(content), parts[copy(head.of(content), parts):])
				for _, index := range x.all {
					digests[index.field] += hashEntry(r.layout.indexValue(index.field, content), row)
				}
				if err := x.add(content, uint32(row)); err != nil {
					return err
				}
			}
			return nil
		}
	})
	return digests, err
}
