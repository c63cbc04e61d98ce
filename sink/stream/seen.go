package stream

import (
	"hash/maphash"
	"strconv"
	"strings"
)

// seenWords is how many words a seenIDs remembers at least. Twice as many take 40 MiB.
const seenWords = 1 << 19

// A seenIDs remembers message ids in bounded memory. Ids that end in a number
// share a word of 64 bits with their neighbours, so it reaches back 33 million
// of those, or half a million others.
type seenIDs struct {
	seed              maphash.Seed
	limit             int
	current, previous map[uint64]uint64
}

func newSeenIDs(limit int) *seenIDs {
	return &seenIDs{seed: maphash.MakeSeed(), limit: limit, current: map[uint64]uint64{}}
}

// add records id, and reports whether it had been recorded before.
func (s *seenIDs) add(id string) bool {
	type word struct {
		source string
		index  uint64
	}
	w, bit := word{id, 1 << 63}, uint64(1)
	if dot := strings.LastIndexByte(id, '.'); dot >= 0 {
		digits := id[dot+1:]
		if n, err := strconv.ParseUint(digits, 10, 64); err == nil && (digits[0] != '0' || digits == "0") {
			w, bit = word{id[:dot], n / 64}, 1<<(n%64)
		}
	}
	key := maphash.Comparable(s.seed, w)
	bits, found := s.current[key]
	if !found {
		bits = s.previous[key]
		if len(s.current) >= s.limit {
			s.previous, s.current = s.current, map[uint64]uint64{}
		}
	}
	s.current[key] = bits | bit
	return bits&bit != 0
}
