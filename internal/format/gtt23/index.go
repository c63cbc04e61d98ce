package gtt23

import (
	"bytes"

	"github.com/cellshift/cellshift/internal/format/gtt23/internal/hdf5"
)

const (
	indexGroup    = "index"
	rowNumberSize = 4
)

// indexedFields are the fields that have an index, in the files that have them.
var indexedFields = []field{fieldID, fieldLabel, fieldDay, fieldPort, fieldLen, fieldParent, fieldCopy}

func indexName(f field) string {
	if f == fieldLabel {
		return "label"
	}
	return fields[f].name
}

func indexPath(f field) string { return indexGroup + "/" + indexName(f) }

// indexValue returns the value that the index of f lists a row under.
func (l *layout) indexValue(f field, row []byte) []byte {
	value := l.spans[f].of(row)
	if f == fieldLabel && value[0] == 0 && l.spans[fieldHost].size == len(value) {
		return l.spans[fieldHost].of(row)
	}
	return value
}

// trimValue removes the zeros that pad a text or a little-endian number to its type's size.
func trimValue(value []byte) []byte { return bytes.TrimRight(value, "\x00") }

func equalValues(a, b []byte) bool { return bytes.Equal(trimValue(a), trimValue(b)) }

// visitIndex calls visit with each value in the index of f and its rows, a long list in several calls.
func (r *Reader) visitIndex(f field, visit func(value []byte, rows []uint64) error) error {
	data, err := r.file.OpenDataset(indexPath(f))
	if err != nil {
		return err
	}
	value, member := data.Type.Member("value"), data.Type.Member("indexarr")
	if err := checkMember(value, fields[f].class, 0); err != nil {
		return err
	}
	isList := member.Type != nil && member.Type.Class == hdf5.List && member.Type.Size == hdf5.ListSize
	item := data.Type.Member("index")
	if isList {
		item.Type = member.Type.Base
	}
	if err := checkMember(item, hdf5.Integer, 0); err != nil {
		return err
	}

	lists, itemSize := r.file.NewListReader(), item.Type.Size
	var rows []uint64
	return data.VisitRows(func(entry []byte) error {
		visitItems := func(items []byte) error {
			for rows = rows[:0]; len(items) > 0; items = items[itemSize:] {
				rows = append(rows, hdf5.Uint(items[:itemSize]))
			}
			return visit(entry[value.At:][:value.Type.Size], rows)
		}
		if isList {
			return lists.VisitItems(entry[member.At:], itemSize, visitItems)
		}
		return visitItems(entry[item.At:][:itemSize])
	})
}
