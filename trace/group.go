package trace

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Group names the traces that come from one page load, and so must stay on one
// side of any split: t, its augmented copies, and the other legs of its conflux
// set. It depends only on the fields that every format stores, and is empty if t has no ID.
func (t *Trace) Group() string {
	if strings.HasPrefix(t.Origin, GroupOrigin) {
		return "@" + t.Origin
	}
	group := cmp.Or(t.Parent, t.ID)
	// The paths of a splitting defense are a set that is named after their parent.
	if t.Set != "" && t.Set != t.Parent {
		group = "set " + t.Set
	}
	if t.Origin != "" {
		group += "@" + t.Origin
	}
	return group
}

// SplitGroup returns the two parts of a result of Group. The origin is empty
// unless the group comes from a file with no ids.
func SplitGroup(group string) (name, origin string) {
	if index := strings.LastIndexByte(group, '@'); index >= 0 {
		origin = group[index+1:]
		if _, ok := parseOriginDigest(origin); ok {
			return group[:index], origin
		}
	}
	return group, ""
}

// parseOriginDigest returns the 16 hexadecimal digits that end an Origin.
func parseOriginDigest(origin string) (digest uint64, ok bool) {
	digits := origin[strings.LastIndexByte(origin, '-')+1:]
	if len(digits) != 16 {
		return 0, false
	}
	digest, err := strconv.ParseUint(digits, 16, 64)
	return digest, err == nil
}

// A GroupKey is a hash of a group. File names store it, so it must never change.
type GroupKey uint64

// HashGroup returns the key of a result of Group. If the group has an origin, the
// high 32 bits depend on that alone, so that the order of keys ignores row numbers.
func HashGroup(group string) GroupKey {
	name, origin := SplitGroup(group)
	digest, hasOrigin := parseOriginDigest(origin)
	switch {
	case !hasOrigin:
		return GroupKey(xxhash.Sum64String(group))
	case strings.HasPrefix(origin, GroupOrigin):
		return GroupKey(digest)
	}
	return GroupKey(digest&^math.MaxUint32 | (digest^xxhash.Sum64String(name))&math.MaxUint32)
}

// Origin returns the Origin that puts a trace in the group with this key.
func (k GroupKey) Origin() string { return fmt.Sprintf("%s%016x", GroupOrigin, uint64(k)) }
