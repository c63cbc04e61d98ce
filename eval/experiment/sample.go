package experiment

// This file takes the file's order out of a set. The folds then depend only on the
// groups, the labels and the seed, and so are the same for all features and defenses.

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/internal/ids"
	"github.com/cellshift/cellshift/trace"
)

// A sample is one instance of an input.
type sample struct {
	*features.Instance
	values, first []float32
	extraRows     *[][]float32 // the other rows that a defense made of it; nil if there are none
	digest        uint64       // of values and first
	keys          groupKeys
	rowIndex      int    // in its input
	label         string // Label with composed accents, unless the labels are shuffled
}

// readSamples refuses an id under several models, and notes the ids that repeat.
func (e *Experiment) readSamples(data Data) ([]sample, error) {
	digests := data.Digests()
	if data.First != nil {
		for i, digest := range data.First.Digests() {
			digests[i] ^= bits.RotateLeft64(digest, 1)
		}
	}
	instances := data.Instances
	if data.Originals != nil {
		instances = data.Originals
	}

	var checker ids.Checker
	samples := make([]sample, len(instances))
	for i := range instances {
		in, row := &instances[i], i
		s := sample{Instance: in, keys: getGroupKeys(in), rowIndex: i, label: norm.NFC.String(in.Label)}
		if data.Originals != nil {
			row, s.extraRows = data.RowsOf[i][0], new([][]float32)
			for _, extra := range data.RowsOf[i][1:] {
				*s.extraRows = append(*s.extraRows, data.Row(extra))
			}
		}
		s.values, s.digest = data.Row(row), digests[row]
		if data.First != nil {
			s.first = data.First.Row(row)
		}
		if err := checker.Add(in.ID, s.keys.group, in.Model); err != nil {
			return nil, err
		}
		samples[i] = s
	}
	e.Notes.Add(ids.NoteRepeated, checker.RepeatCount)
	return samples, nil
}

// readGroups returns the groups of a set to train or validate on, in the seed's order.
func (e *Experiment) readGroups(data Data) ([][]sample, error) {
	samples, err := e.readSamples(data)
	if err != nil {
		return nil, err
	}
	groups := groupSamples(samples)
	shuffleGroups(groups, e.Seed)
	if e.Shuffle {
		shuffleLabels(groups, e.Seed)
	}
	return groups, nil
}

// shuffleGroups sorts groups by their keys, and then shuffles them by the seed.
// Within a group, content counts before ids, which an exported directory may have lost.
func shuffleGroups(groups [][]sample, seed uint64) {
	type keyedGroup struct {
		key     trace.GroupKey
		samples []sample
	}
	keyed := make([]keyedGroup, len(groups))
	for i, group := range groups {
		slices.SortFunc(group, func(a, b sample) int {
			return cmp.Or(strings.Compare(a.label, b.label), cmp.Compare(a.digest, b.digest),
				cmp.Compare(a.Day, b.Day), strings.Compare(a.ID, b.ID))
		})
		lowest := slices.MinFunc(group, func(a, b sample) int { return cmp.Compare(a.keys.group, b.keys.group) })
		keyed[i] = keyedGroup{lowest.keys.group, group}
	}
	slices.SortFunc(keyed, func(a, b keyedGroup) int { return cmp.Compare(a.key, b.key) })
	for i, from := range rand.New(rand.NewPCG(seed, 3)).Perm(len(groups)) {
		groups[i] = keyed[from].samples
	}
}

// shuffleLabels permutes the labels among the groups.
func shuffleLabels(groups [][]sample, seed uint64) {
	labels := make([]string, len(groups))
	for i, group := range groups {
		labels[i] = group[0].label
	}
	for i, from := range rand.New(rand.NewPCG(seed, 1)).Perm(len(groups)) {
		for j := range groups[i] {
			groups[i][j].label = labels[from]
		}
	}
}
