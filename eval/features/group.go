package features

// This file gives each row its group, and stores that in a file of features.

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/trace"
)

// InstanceOf returns what a row of features keeps of its trace.
func InstanceOf(t *trace.Trace) Instance {
	in := Instance{ID: t.ID, Label: t.Label, Group: t.Group(), Model: t.Model, Day: t.Day}
	if t.Label == "" {
		in.Site = t.Host
	}
	return in
}

// siteSeparator precedes a background row's site in its group field. A column
// of its own would shift the features for the programs that read the CSV.
const siteSeparator = " visiting "

// obsoleteSuffix matches what the files of the second release have after a group.
var obsoleteSuffix = regexp.MustCompile(`( copied from .*| with \d+\+\d+ cells)$`)

func (in *Instance) storedGroup() string {
	if in.Site == "" {
		return in.Group
	}
	return in.Group + siteSeparator + in.Site
}

// restoreGroups undoes storedGroup for a table that was read from a file. A row with no id gets its
// number. Unless it has a group, it is one of its own, whose origin is a digest of the row and the file.
func (t *Table) restoreGroups() {
	var unidentified []int
	for i := range t.Instances {
		in := &t.Instances[i]
		if in.Label == "" {
			in.Group, in.Site, _ = strings.Cut(in.Group, siteSeparator)
		}
		if strings.Contains(in.Group, " ") {
			in.Group = obsoleteSuffix.ReplaceAllString(in.Group, "")
		}
		if in.ID == "" {
			in.ID = strconv.Itoa(i + 1)
			if in.Group == "" {
				unidentified = append(unidentified, i)
			}
		}
	}
	if unidentified == nil {
		return
	}

	// A sum depends on the order of neither the rows nor the columns.
	digests := t.Reordered(t.NameOrder()).Digests()
	var fileDigest uint64
	for i := range digests {
		digests[i] ^= xxhash.Sum64String(t.Instances[i].Label)
		fileDigest += digests[i]
	}
	for _, i := range unidentified {
		in := &t.Instances[i]
		row := trace.Trace{ID: in.ID, Origin: fmt.Sprintf("%s%016x", trace.RowOrigin, digests[i]^fileDigest)}
		in.Group = row.Group()
	}
}
