// Package dataset cleans, balances and splits a set of traces for training. It
// reads the set twice: to build a TraceIndex, from which it makes a Plan, and to
// write the parts. Its memory grows with the number of traces, not of cells.
package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/cellshift/cellshift/eval/internal/ids"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// A key stands for an id or a conflux set.
type key uint64

func keyOf(kind, name string) key {
	sum := sha256.Sum256([]byte(kind + name))
	return key(binary.LittleEndian.Uint64(sum[:]))
}

func idKey(id string) key { return keyOf("id ", id) }

// An entry is what choosing needs to know of a trace.
type entry struct {
	id key
	// origin is set if the id is only a row's number.
	origin key
	// host is set for a background trace that names its site.
	host              key
	label, cells, day uint32
	// group is the one with the lowest id of the entries that share an ancestor or a conflux
	// set with this one, directly or through others.
	group uint32
}

// A TraceIndex lists the traces of a set.
type TraceIndex struct {
	// Digest is a SHA-256 of the traces, whatever format they came in.
	Digest      string
	entries     []entry
	labels      []string
	repeatCount int // of the traces that repeat an id
}

// Len is the number of traces.
func (c *TraceIndex) Len() int { return len(c.entries) }

// A groupLink says that an entry belongs with all others that have the same key.
type groupLink struct {
	key   key
	entry uint32
}

// IndexTraces reads all of r.
func IndexTraces(ctx context.Context, r trace.Reader) (*TraceIndex, error) {
	type seen struct {
		*trace.Trace
		sum [sha256.Size]byte
		entry
		links    [3]key // 0 where there is none
		groupKey trace.GroupKey
	}
	c, digest, labels := &TraceIndex{}, sha256.New(), map[string]uint32{}
	var links []groupLink
	var checker ids.Checker
	err := walk.Map(ctx, r, func() func(*trace.Trace) (seen, error) {
		var record []byte
		return func(t *trace.Trace) (seen, error) {
			record = trace.AppendRecord(record[:0], t)
			return seen{t, sha256.Sum256(record), entryOf(t), getGroupKeys(t), trace.HashGroup(t.Group())}, nil
		}
	}, func(t seen) error {
		if len(c.entries) == math.MaxInt32 {
			return errors.New("the input has more than the limit of 2147483647 traces")
		}
		if err := checker.Add(t.ID, t.groupKey, t.Model); err != nil {
			return err
		}
		name := norm.NFC.String(t.Label)
		label, ok := labels[name]
		if !ok {
			label = uint32(len(c.labels))
			c.labels, labels[name] = append(c.labels, name), label
		}
		i := uint32(len(c.entries))
		t.label, t.group = label, i
		c.entries = append(c.entries, t.entry)
		for _, k := range t.links {
			if k != 0 {
				links = append(links, groupLink{k, i})
			}
		}
		digest.Write(t.sum[:])
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.Digest = hex.EncodeToString(digest.Sum(nil))
	c.repeatCount = checker.RepeatCount
	join(c.entries, links)
	return c, nil
}

func entryOf(t *trace.Trace) entry {
	e := entry{id: idKey(t.ID), cells: uint32(len(t.Cells)), day: t.Day}
	if t.Numbered() {
		e.origin = keyOf("origin ", t.Origin)
	}
	if t.Label == "" && t.Host != "" {
		e.host = siteKey(t.Host)
	}
	return e
}

func siteKey(name string) key { return keyOf("site ", norm.NFC.String(name)) }

// getGroupKeys returns the keys that t shares with the rest of its group. The origin keeps
// apart the traces that two data sets happen to name alike.
func getGroupKeys(t *trace.Trace) (links [3]key) {
	if strings.HasPrefix(t.Origin, trace.GroupOrigin) {
		return [3]key{keyOf("origin ", t.Origin)}
	}
	links[0] = keyOf("id "+t.Origin+" ", t.ID)
	if t.Parent != "" {
		links[1] = keyOf("id "+t.Origin+" ", t.Parent)
	}
	if t.Set != "" {
		links[2] = keyOf("set "+t.Origin+" ", t.Set)
	}
	return links
}

// join merges the groups of the entries that are linked, by union and find.
func join(entries []entry, links []groupLink) {
	root := func(i uint32) uint32 {
		for entries[i].group != i {
			entries[i].group = entries[entries[i].group].group
			i = entries[i].group
		}
		return i
	}
	slices.SortFunc(links, func(a, b groupLink) int { return cmp.Compare(a.key, b.key) })
	for i := 1; i < len(links); i++ {
		if links[i].key != links[i-1].key {
			continue
		}
		a, b := root(links[i].entry), root(links[i-1].entry)
		if entries[b].id < entries[a].id {
			a, b = b, a
		}
		entries[b].group = a
	}
	for i := range entries {
		entries[i].group = root(uint32(i))
	}
}

// byID maps each id to its entry.
func (c *TraceIndex) byID() (map[key]uint32, error) {
	index := make(map[key]uint32, len(c.entries))
	for i, e := range c.entries {
		index[e.id] = uint32(i)
		if len(index) == i {
			return nil, errors.New("two traces of one input have the same id, so the inputs can't be paired")
		}
	}
	return index, nil
}
