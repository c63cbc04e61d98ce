package identity

// This file names the files of an exported directory. The names declare the
// groups, so a copy of the directory without its hidden files still has them.
//
// A group's first trace is LABEL-N. Each further one is LABEL-N followed by its
// index in the group and the group's key, in decimal, so that other programs
// still read a label and an integer.

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/trace"
)

const (
	indexDigits    = 4
	maxMemberIndex = 9999
	keyDigits      = 20
)

// A FileNamer gives each trace a file name without an extension. Its zero value is ready.
type FileNamer struct {
	nextInstance map[string]uint64 // by prefix
	groups       map[prefixedGroup]namedGroup
}

type prefixedGroup struct {
	prefix string
	key    trace.GroupKey
}

type namedGroup struct {
	instance  uint64 // of its first trace
	lastIndex int
}

// NextName returns the name of the trace with this id and Group. The prefix is
// "LABEL-", or empty for background. A trace whose id is already such a name
// keeps its number if that is free, so that other programs find it under its old name.
func (n *FileNamer) NextName(prefix, id, group string) string {
	if n.groups == nil {
		n.nextInstance, n.groups = map[string]uint64{}, map[prefixedGroup]namedGroup{}
	}
	key := prefixedGroup{prefix, trace.HashGroup(group)}
	if named, found := n.groups[key]; found && group != "" && named.lastIndex < maxMemberIndex {
		named.lastIndex++
		n.groups[key] = named
		return fmt.Sprintf("%s%d%0*d%0*d", prefix, named.instance, indexDigits, named.lastIndex, keyDigits, key.key)
	}

	instance := n.nextInstance[prefix]
	if number, found := strings.CutPrefix(id, prefix); found {
		if previous, err := strconv.ParseUint(number, 10, 32); err == nil {
			instance = max(instance, previous)
		}
	}
	n.nextInstance[prefix], n.groups[key] = instance+1, namedGroup{instance: instance}
	return prefix + strconv.FormatUint(instance, 10)
}

// ParseMemberName reports whether name is that of a further trace of a group.
// If so, it returns the name of the group's first trace, and the group's key.
func ParseMemberName(name string) (firstName string, key trace.GroupKey, ok bool) {
	number := name[strings.LastIndexByte(name, '-')+1:]
	if len(number) <= indexDigits+keyDigits || strings.Trim(number, "0123456789") != "" {
		return "", 0, false
	}
	value, err := strconv.ParseUint(name[len(name)-keyDigits:], 10, 64)
	return name[:len(name)-indexDigits-keyDigits], trace.GroupKey(value), err == nil
}

// GroupOrigins maps each of a directory's names that belongs to a group of
// several traces to the Origin that declares this group.
func GroupOrigins(names []string) map[string]string {
	origins := map[string]string{}
	for _, name := range names {
		if firstName, key, ok := ParseMemberName(name); ok {
			origins[name], origins[firstName] = key.Origin(), key.Origin()
		}
	}
	return origins
}
